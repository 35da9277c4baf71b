"""The drain role's steps. `plan` answers as the upgrade's does, so that one rollout serves both."""

from __future__ import annotations

from typing import Any

from ...verify.rdmakit.base import records
from ...verify.rdmakit.base.frozen import replace
from ...verify.rdmakit.base.text import printable
from ...verify.rdmakit.plans import disruption
from ...verify.rdmakit.upgrade import kubectl, turns
from ..plugin_utils.action import PLAN, Action

_OPTIONS = ("slurm", "slurm_name", "kubeconfig", "drain", "resume", "before", "after", "acceptance", "timeout")


class ActionModule(Action):
    def _reason(self) -> str:
        return printable(" ".join(str(self._task.args.get("reason", "")).split()))

    def _on_node(self, step: str, **more: object) -> dict[str, Any]:
        return self.on_node(
            "turn",
            step=step,
            **more,
            options={name: self.values[f"upgrade_{name}"] for name in _OPTIONS},
            reason=self._reason(),
            **{name: self.values[name] for name in ("link_wait", "check_timeout")},
        )

    def _plan(self) -> dict[str, Any]:
        plan = records.load(disruption.Plan, self.task_vars["ansible_facts"][PLAN]["disruption"], "the node's answer")
        changes = tuple(one for one in plan.changes if self.task_vars.get(f"__rdmakit_runs_{one.role}"))
        plan, drains = replace(plan, changes=changes), turns.wants_draining(plan, self.values)
        if not changes and not (plan.unfinished and drains):
            return {"changed": False}
        found = self._on_node("plan", drains=drains) if drains or plan.manager else {}
        if found.get("failed"):
            return found
        way = str(found["way"]) if drains else ""
        turns.require_way_out(plan, way, self.values)
        if way and (cluster := kubectl.for_host(self.values, self.task_vars, "site")):
            cluster.check()
        others = [subnet.others for subnet in plan.subnets] if any(one.reboots for one in changes) else []
        # A node with new addresses need not reach one that has the old, and an earlier run may have given it some.
        readdressed = plan.unfinished or any(one.role == "network" for one in changes)
        answer = {
            "changed": False,
            "changes": [one.words for one in changes] or ["finishes an earlier run"],
            "drained": way,
            "manager": plan.manager,
            "standby": None if None in others else all(others),
            "needs_standby": bool(others) and not self.values["upgrade_last_manager"],
            "partners": "finished" if readdressed else "any",
        }
        if not way and not plan.manager:
            return answer
        return {**answer, "stage": "upgrading" if plan.unfinished else "planned", "ready": bool(found["ready"])}

    def act(self) -> dict[str, Any]:
        step = self._task.args["step"]
        if step == "plan":
            return self._plan()
        # Kubernetes comes first, so that the node's own note of an unfinished turn outlasts the cordon.
        cluster, note = kubectl.for_host(self.values, self.task_vars, "site"), ""
        if cluster and step == "drain":
            cluster.drain()
        elif cluster and step == "failed":
            cluster.cordon(f"failed: {self._reason()}")
        elif cluster and step == "resume":
            note = cluster.uncordon()
        answer = self._on_node(step)
        return {**answer, "note": f"{note} {answer.get('note', '')}".strip()} if note else answer

"""Takes a node out of service for a change, and puts it back: through Slurm, or the site's own commands.

In Kubernetes the controller does that (kubectl.py), and this side only knows that it does.
"""

from __future__ import annotations

import os
import time
from typing import Any

from ..base import programs
from ..base.errors import InputError
from ..facts import rdma_users
from ..facts.tree import Tree
from ..knowledge.starters import KUBELETS
from ..schedulers import cap, drain_policy
from ..schedulers.interface import Node
from ..schedulers.slurm import Slurm

# These begin the reasons of our drains. Each playbook resumes only its own, and the health check neither.
MARK, SITE_MARK = "rdmakit upgrade: ", "rdmakit site: "
_DRAINED_BY_ANOTHER = 3
_LOOK_SECONDS = 5
_EARLIER = " | "  # In our reason, it comes before that of NHC's drain.
_CAUSE_CHARACTERS = 100


def shell(what: str, command: str | None, seconds: float, *also_fine: int, **variables: str) -> int:
    """Run one of the site's commands, if it has one."""
    if not command:
        return 0
    os.environ.update(variables)
    code, output, errors = programs.run(["sh", "-c", command], seconds)
    if code is None or code not in (0, *also_fine):
        raise InputError(f"{what} failed{f' with status {code}' if code else ''}: {(errors or output).strip()[-500:]}")
    return code


class Scheduler:
    def __init__(self, options: dict[str, Any], tree: Tree, mark: str = MARK) -> None:
        self._mark = mark
        self._options, self._seconds, self._tree = options, options["timeout"], tree
        slurm = Slurm(name=options["slurm_name"]) if options["slurm"] and not options["drain"] else None
        self._slurm = slurm if slurm and slurm.scontrol else None
        self._cordoned = list(KUBELETS) if options.get("kubeconfig") else []  # The daemons that kubectl stills.

    @property
    def way(self) -> str:
        """How the node is drained. Empty if it is not."""
        ways = {
            "in Slurm": self._slurm,
            "by rdmakit_upgrade_drain": self._options["drain"],
            "by kubectl": self._cordoned,
        }
        return " and ".join(way for way, used in ways.items() if used)

    def _nhcs_reason(self, node: Node) -> str:
        reason = node.reason.rpartition(_EARLIER)[2] if node.reason.startswith(self._mark) else node.reason
        return reason if node.drained and reason.startswith(cap.NHC) else ""

    def check(self) -> None:
        """Raise unless draining can work, or no job runs or can start here."""
        if self._slurm:
            if others := rdma_users.schedulers(self._tree, but=["slurmd", *self._cordoned]):
                raise InputError(
                    f"It runs {', '.join(others)} too, whose jobs a drain in Slurm does not end. "
                    "For a kubelet, set rdmakit_upgrade_kubeconfig. "
                    "Or set rdmakit_upgrade_drain and rdmakit_upgrade_resume to commands that drain it in both."
                )
            try:
                self._slurm.own()
            except InputError as error:
                raise InputError(f"{error}. For a node outside Slurm, set rdmakit_upgrade_slurm to false") from error
        elif self._cordoned and not self._options["drain"]:
            if others := rdma_users.agents(self._tree, but=self._cordoned):
                raise InputError(
                    f"It runs {', '.join(others[:8])} too, whose jobs kubectl does not end. "
                    "Set rdmakit_upgrade_drain and rdmakit_upgrade_resume, or stop them first."
                )
        elif not self.way and (users := [*rdma_users.agents(self._tree), *rdma_users.jobs(self._tree)]):
            raise InputError(
                f"It runs {', '.join(users[:8])}, and there is no way to drain it: no scontrol is used here. "
                "Set rdmakit_upgrade_kubeconfig, or rdmakit_upgrade_drain and rdmakit_upgrade_resume, "
                "or stop them first."
            )

    def drain(self, why: str) -> bool:
        """Drain the node, or renew the reason. Tell whether the site's command did so, and nobody else had."""
        if self._slurm:
            node = self._slurm.own()
            if earlier := self._nhcs_reason(node):  # NHC would resume the node as soon as its own checks pass.
                self._slurm.drain(f"{self._mark}{why[:_CAUSE_CHARACTERS]}{_EARLIER}{earlier}")
            elif (
                not node.out_of_service
                or node.reason.startswith(self._mark)
                or (cap.is_ours(node) and not drain_policy.is_kept_by_hand(node))
            ):
                self._slurm.drain(self._mark + why)
            elif not node.drained:  # It is down, and could come back by itself in the middle of the upgrade.
                self._slurm.drain(node.reason or "down")
            return False
        command = self._options["drain"]
        code = shell(
            "rdmakit_upgrade_drain", command, self._seconds, _DRAINED_BY_ANOTHER, RDMAKIT_REASON=self._mark + why
        )
        return bool(command) and code == 0

    def wait_until_idle(self) -> None:
        if not self.way:  # The plan may be hours old.
            self.check()
        deadline = time.monotonic() + self._seconds
        while self._slurm and self._slurm.own().busy:
            if time.monotonic() > deadline:
                raise InputError(f"its jobs still run after {self._seconds} s (rdmakit_upgrade_timeout)")
            time.sleep(_LOOK_SECONDS)

    def resume(self, resumes: bool) -> str:
        """Put the node back if it is ours to. Return a note if it is not."""
        if self._slurm:
            node = self._slurm.own()
            if earlier := self._nhcs_reason(node):
                self._slurm.drain(earlier)
                return f"It stays drained until NHC resumes it: {earlier}"
            if node.reason.startswith(self._mark):
                self._slurm.update(State="RESUME")
            elif node.out_of_service:
                return f"It stays out of service, since somebody else took it out: {node.reason}"
        elif resumes:
            shell("rdmakit_upgrade_resume", self._options["resume"], self._seconds)
        elif self._options["drain"]:
            return "It stays drained, since it was drained before this run."
        return ""

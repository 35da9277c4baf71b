"""Puts the hosts of an upgrade in order, from what their `plan` steps found."""

from __future__ import annotations

from typing import Any

from ansible.utils.display import Display

from ...verify.rdmakit.errors import InputError
from ...verify.rdmakit.report.text import printable, some_names
from ...verify.rdmakit.upgrade import rollout
from ..plugin_utils.action import Action


class ActionModule(Action):
    _requires_connection = False

    def act(self) -> dict[str, Any]:
        listed, groups = self.task_vars["ansible_play_hosts"], self.task_vars["groups"]
        plans = {str(name): self.task_vars["hostvars"][name]["__rdmakit_upgrade"] for name in listed}
        hosts = [rollout.Host(name, plan["stage"], plan["manager"]) for name, plan in plans.items()]
        order = rollout.arrange(hosts, last_manager=self.values["upgrade_last_manager"])
        if order["canary"] and self.values["mesh"] and len(groups.get("rdmakit_nodes", groups["all"])) < 2:
            raise InputError("There is no second node to exchange data with. To do without, set rdmakit_mesh to false.")
        lines = [f"{part}: {some_names(names)}" for part, names in order.items() if names]
        lines += [f"{name} gets {some_names(plans[name]['coming'])}" for name in order["canary"]]
        Display().display("\n".join(map(printable, lines)) or "There is nothing to upgrade.")
        return {"changed": False, "parts": {name: part for part, names in order.items() for name in names}}

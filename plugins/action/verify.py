"""Checks the node and starts its part in the mesh or, given the ticket from that, collects the mesh's result."""

from __future__ import annotations

import math
from typing import Any

from ..plugin_utils import meeting
from ..plugin_utils.action import Action

_JOIN_SECONDS = 30


class ActionModule(Action):
    def act(self) -> dict[str, Any]:
        if "ticket" in self._task.args:
            return self.on_node("collect", ticket=self._task.args["ticket"])
        host, hosts, values = self.task_vars["inventory_hostname"], self._task.args["hosts"], self.values
        mesh = None
        if values["mesh"] and len(hosts) > 1:
            # The last host starts its part only after all the hosts before it have been checked.
            waves = math.ceil(len(hosts) / self.task_vars.get("ansible_forks", 1))
            places = meeting.addresses(hosts, self.task_vars["hostvars"])
            seconds = waves * (values["check_timeout"] + _JOIN_SECONDS)
            mesh = meeting.request(values, host, places, self._task.args["token"], seconds)
        return self.on_node("verify", host=host, timeout=values["check_timeout"], strict=values["strict"], mesh=mesh)

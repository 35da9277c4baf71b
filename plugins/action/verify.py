"""Checks the node and starts its part in the mesh or, given the ticket from that, collects the mesh's result."""

from __future__ import annotations

import ipaddress
import math
from typing import Any

from ..plugin_utils.action import Action

_JOIN_SECONDS = 30


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return address == "localhost"


class ActionModule(Action):
    def _addresses(self) -> dict[str, str]:
        """Return how the hosts reach each other: as the controller does, unless that leads through itself."""
        found = {}
        for host in self._task.args["hosts"]:
            theirs = self.task_vars["hostvars"][host]
            reached_at = str(theirs.get("ansible_host", host))
            stated = theirs["__rdmakit_values"]["mesh_address"]
            found[str(host)] = str(stated or (host if _is_loopback(reached_at) else reached_at))
        return found

    def act(self) -> dict[str, Any]:
        if "ticket" in self._task.args:
            return self.on_node("collect", ticket=self._task.args["ticket"])
        host, values = self.task_vars["inventory_hostname"], self.values
        mesh = None
        if values["mesh"] and len(self._task.args["hosts"]) > 1:
            # The last host starts its part only after all the hosts before it have been checked.
            waves = math.ceil(len(self._task.args["hosts"]) / self.task_vars.get("ansible_forks", 1))
            mesh = {
                "self": host,
                "addresses": self._addresses(),
                "token": self._task.args["token"],
                "port": values["mesh_port"],
                "join_timeout": waves * (values["check_timeout"] + _JOIN_SECONDS),
                "timeout": values["mesh_timeout"],
                "sample": values["mesh_sample"],
                "bandwidth": values["bandwidth"],
                "min_share": values["bandwidth_min_share"],
            }
        return self.on_node("verify", host=host, timeout=values["check_timeout"], strict=values["strict"], mesh=mesh)

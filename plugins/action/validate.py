"""Refuses a misspelt or mistyped variable, on the controller."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.action import Action


class ActionModule(Action):
    _requires_connection = False

    def act(self) -> dict[str, Any]:
        return {"changed": False, "ansible_facts": {"__rdmakit_values": self.values}}

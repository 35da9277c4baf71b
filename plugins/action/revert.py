"""Returns the `commands` that take the node's packages back to the versions in `before`."""

from __future__ import annotations

from typing import Any

from ..plugin_utils.action import Action


class ActionModule(Action):
    def act(self) -> dict[str, Any]:
        return self.on_node("revert", before=self._task.args["before"], restore=self._task.args.get("restore", []))

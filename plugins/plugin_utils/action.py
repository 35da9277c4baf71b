"""What the collection's actions share."""

from __future__ import annotations

import base64
import json
from typing import Any

from ansible.plugins.action import ActionBase

from ...verify.rdmakit import bundle
from ...verify.rdmakit.errors import InputError
from . import variables

INSTALL_FOLDER = "/usr/local/lib/rdmakit"


class Action(ActionBase):  # type: ignore[misc]
    """An action that starts from validated variables, and reports bad input as one message."""

    _supports_check_mode = True
    values: dict[str, Any]
    task_vars: dict[str, Any]

    def act(self) -> dict[str, Any]:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self.task_vars = task_vars or {}
        try:
            self.values = variables.read(self.task_vars, self._templar.template)
            return self.act()
        except InputError as error:
            return {"failed": True, "msg": str(error)}
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

    def run_module(self, name: str, **arguments: object) -> dict[str, Any]:
        result: dict[str, Any] = self._execute_module(f"rdmakit.stack.{name}", arguments, task_vars=self.task_vars)
        result.pop("invocation", None)
        return result

    def on_node(self, task: str, **request: object) -> dict[str, Any]:
        """Ship the rdmakit package to the node, and run one module of `rdmakit.deploy` there."""
        return self.run_module(
            "node",
            request=json.dumps({"task": task, "settings": variables.node_settings(self.values), **request}),
            bundle=base64.b64encode(bundle.zipapp()).decode(),
            python=self.values["python"],
            installed=INSTALL_FOLDER,
        )

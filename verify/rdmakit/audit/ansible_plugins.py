"""An action and a callback for the audit's playbook. Only Ansible imports this file, from a copy beside the playbook.

A module would need a temporary folder on the node, and a Python that suits this release of Ansible.
"""

from __future__ import annotations

import json
import os
import shlex
import signal
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.plugins.callback import CallbackBase

_MOST_OUTPUT = 16 << 20
_SHARED_CONNECTION = "-C -o ControlMaster=auto -o ControlPersist=60s"  # Ansible's default.


def _end_children() -> None:
    """After a timeout ssh is still running. From 2.19 on, each task has a process group of its own."""
    if os.getpgrp() == os.getpid():
        handler = signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(os.getpid(), signal.SIGTERM)
        signal.signal(signal.SIGTERM, handler)


class ActionModule(ActionBase):  # type: ignore[misc]
    """Runs the command in the file `command`, with the file `package` as its input."""

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        folder, connection = Path(__file__).parents[1], self._connection
        if connection.transport == "ssh" and connection.get_option("ssh_args") == _SHARED_CONNECTION:
            connection.set_option("ssh_args", "")  # One command needs no session that stays open afterwards.
        words = [*json.loads((folder / "command").read_text()), *map(str, self._task.args["pythons"])]
        try:
            done = self._low_level_execute_command(
                shlex.join(words), in_data=(folder / "package").read_bytes(), encoding_errors="replace"
            )
        except BaseException:
            _end_children()
            raise
        # Ansible acts on many a key, so all that the node said is one text.
        return {"reply": json.dumps([done["stdout"][-_MOST_OUTPUT:], done["stderr"][-_MOST_OUTPUT:]])}


class CallbackModule(CallbackBase):  # type: ignore[misc]
    """Prints a line of JSON for each host as soon as it is done."""

    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "rdmakit_audit"

    def _say(self, event: str, result: Any) -> None:
        is_new = hasattr(result, "result")  # From 2.19 on.
        host, said = (result.host, result.result) if is_new else (result._host, result._result)
        fields = {key: said[key] for key in ("msg", "reply") if key in said}
        line = {"rdmakit": "late" if "timedout" in said else event, "host": host.get_name(), **fields}
        print(f"\n{json.dumps(line, default=str)}", flush=True)

    def v2_runner_on_ok(self, result: Any) -> None:
        self._say("ok", result)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._say("failed", result)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self._say("unreachable", result)

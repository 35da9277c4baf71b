"""Runs one step of a host's upgrade, and keeps its progress and baseline on the controller."""

from __future__ import annotations

import hashlib
import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ansible.utils.color import ANSIBLE_COLOR
from ansible.utils.display import Display

from ...verify.rdmakit.base import files, records
from ...verify.rdmakit.base.errors import InputError
from ...verify.rdmakit.base.frozen import replace
from ...verify.rdmakit.base.text import printable
from ...verify.rdmakit.model import snapshot_file
from ...verify.rdmakit.model.result_file import sound_result
from ...verify.rdmakit.model.upgrade_progress import UNDER_WAY, Progress
from ...verify.rdmakit.output.text import changes_as_text
from ...verify.rdmakit.upgrade import kubectl
from ..plugin_utils.action import Action

_PREFIX = "upgrade_"


def _digest(command: str | None) -> str | None:
    """Return what stands for the controller's command on nodes and in files, since it may hold a password."""
    if not command or re.fullmatch("sha256:[0-9a-f]{64}", command):
        return command
    return f"sha256:{hashlib.sha256(command.encode()).hexdigest()}"


class ActionModule(Action):
    _supports_check_mode = False

    def _path(self, kind: str) -> str:
        folder = Path(self.task_vars.get("inventory_dir") or ".") / Path(self.values["upgrade_dir"]).expanduser()
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make rdmakit_upgrade_dir {folder}: {error.strerror}") from error
        return str(folder / f"{quote(self.task_vars['inventory_hostname'], safe='')}.{kind}.json")

    def _progress(self) -> Progress:
        path = self._path("progress")
        if not Path(path).exists():
            return Progress()
        found = records.load(Progress, files.parse_json(files.read_text(path, "progress", 16 * files.MIB), path), path)
        if found.schema != 1:
            raise InputError(f"{path} has format version {found.schema}; this rdmakit reads version 1")
        return replace(found, reimage=_digest(found.reimage))

    def _with_our_command(self, progress: Progress) -> Progress:
        """A node only tells that it is diskless. The command for that comes from the inventory alone."""
        if progress.reimage is None:
            return progress
        if not self.values["upgrade_reimage"]:
            raise InputError("The node says that it is diskless, and rdmakit_upgrade_reimage is not set.")
        return replace(progress, reimage=_digest(self.values["upgrade_reimage"]))

    def _show_diff(self, document: object, stage: str) -> None:
        try:
            result = sound_result(document)
        except ValueError as error:
            raise InputError(f"the node's diff is damaged: {error}") from error
        kind = "rollback-diff" if stage == "rolling-back" else "diff"
        files.write(self._path(kind), json.dumps(document, indent=1) + "\n")
        Display().display(changes_as_text(result, ANSIBLE_COLOR))

    def _in_kubernetes(self, step: str, progress: Progress) -> str:
        """Do the controller's part of a step, before the node's, and return a note on it."""
        cluster = kubectl.for_host(self.values, self.task_vars, "upgrade")
        if cluster is None:
            return ""
        if step == "plan":
            cluster.check()
        elif step == "drain":
            cluster.drain()
        elif step == "roll_back":
            cluster.cordon(f"failed: {progress.reason}")
        elif step == "finish" and progress.stage == "rolling-back":
            cluster.cordon(f"rolled back: {progress.reason}")
        elif step == "finish":
            return cluster.uncordon()
        return ""

    def act(self) -> dict[str, Any]:
        step, progress = self._task.args["step"], self._progress()
        values = {**self.values, "upgrade_reimage": _digest(self.values["upgrade_reimage"])}
        if progress.reimage is not None and progress.stage in UNDER_WAY:
            self._with_our_command(progress)
        note = self._in_kubernetes(step, progress)
        answer = self.on_node(
            "upgrade",
            step=step,
            progress=records.dump(progress),
            options={name.removeprefix(_PREFIX): value for name, value in values.items() if name.startswith(_PREFIX)},
            reason=printable(" ".join(str(self._task.args.get("reason", "")).split())),
            baseline=files.read_text(self._path("before"), "baseline", snapshot_file.SIZE_LIMIT)
            if step == "verify"
            else "",
            **{name: values[name] for name in ("allow_reboot", "link_wait", "check_timeout")},
        )
        if note:
            answer["note"] = f"{note} {answer.get('note', '')}".strip()
        if "snapshot" in answer:  # Before the progress, which relies on it.
            files.write(self._path("before"), str(answer.pop("snapshot")))
        if "progress" in answer:
            progress = self._with_our_command(records.load(Progress, answer.pop("progress"), "the node's answer"))
            files.write(self._path("progress"), json.dumps(records.dump(progress), indent=1) + "\n")
        if "diff" in answer:
            self._show_diff(answer.pop("diff"), progress.stage)
        changed = step in ("drain", "install", "roll_back", "finish")
        return {
            **answer,
            "changed": changed,
            "reason": progress.reason,
            "diskless": progress.reimage is not None,
            "is": progress.stage,
        }

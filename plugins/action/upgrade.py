"""Runs one step of a host's upgrade, and keeps its progress and baseline on the controller."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ansible.utils.color import ANSIBLE_COLOR
from ansible.utils.display import Display

from ...verify.rdmakit import files, records, snapshot
from ...verify.rdmakit.errors import InputError
from ...verify.rdmakit.report.document import from_document
from ...verify.rdmakit.report.text import changes_as_text, printable
from ...verify.rdmakit.upgrade.rollout import Progress
from ..plugin_utils.action import Action

_PREFIX = "upgrade_"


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
        return found

    def act(self) -> dict[str, Any]:
        step, values, progress = self._task.args["step"], self.values, self._progress()
        answer = self.on_node(
            "upgrade",
            step=step,
            progress=records.dump(progress),
            options={name.removeprefix(_PREFIX): value for name, value in values.items() if name.startswith(_PREFIX)},
            reason=printable(" ".join(str(self._task.args.get("reason", "")).split())),
            baseline=files.read_text(self._path("before"), "baseline", snapshot.SIZE_LIMIT) if step == "verify" else "",
            **{name: values[name] for name in ("allow_reboot", "link_wait", "check_timeout")},
        )
        if "snapshot" in answer:  # Before the progress, which relies on it.
            files.write(self._path("before"), answer.pop("snapshot"))
        if "progress" in answer:
            progress = records.load(Progress, answer.pop("progress"), "the node's answer")
            files.write(self._path("progress"), json.dumps(records.dump(progress), indent=1) + "\n")
        if "diff" in answer:
            kind = "rollback-diff" if progress.stage == "rolling-back" else "diff"
            files.write(self._path(kind), json.dumps(answer["diff"], indent=1) + "\n")
            Display().display(changes_as_text(from_document(answer.pop("diff")), ANSIBLE_COLOR))
        changed = step in ("drain", "install", "roll_back", "finish")
        return {
            **answer,
            "changed": changed,
            "reason": progress.reason,
            "reimage": progress.reimage,
            "is": progress.stage,
        }

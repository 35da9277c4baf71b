"""Puts the Ansible collection into the wheel. An editable install gets none, since its copy would go stale."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_FOLDERS = ("inventory", "meta", "playbooks", "plugins", "roles", "verify")


class CollectionHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # Hatch packs a file once only, and verify/ is in the wheel twice. So the collection is packed from a copy.
        self._copy = Path(tempfile.mkdtemp())
        if version == "standard":
            shutil.copy(Path(self.root, "galaxy.yml"), self._copy)
            for name in _FOLDERS:
                shutil.copytree(Path(self.root, name), self._copy / name, ignore=shutil.ignore_patterns("__pycache__"))
            build_data["force_include"][str(self._copy)] = "ansible_collections/rdmakit/stack"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self._copy)

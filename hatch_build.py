"""Puts the Ansible collection with the manual, the man pages and the shell completion into the wheel.

An editable install gets none of them, since its copies would go stale.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_FILES = ("CHANGELOG.md", "LICENSE", "README.md", "galaxy.yml")
_FOLDERS = ("docs", "inventory", "meta", "playbooks", "plugins", "roles", "verify")


class CollectionHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = Path(tempfile.mkdtemp())
        if version == "standard":
            build_data["force_include"][self._collection()] = "ansible_collections/rdmakit/stack"
            build_data["shared_data"][self._shell_files()] = "share"

    def _collection(self) -> str:
        """Hatch packs a file once only, and verify/ is in the wheel twice. So the collection is packed from a copy."""
        copy = self._scratch / "collection"
        for name in _FOLDERS:
            shutil.copytree(Path(self.root, name), copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in _FILES:
            shutil.copy(Path(self.root, name), copy)
        return str(copy)

    def _shell_files(self) -> str:
        share = str(self._scratch / "share")
        # pip's isolated build keeps its libraries on PYTHONPATH, so that is added to.
        paths = filter(None, (f"{self.root}/verify", f"{self.root}/lab", os.environ.get("PYTHONPATH")))
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
        subprocess.run(
            [sys.executable, "-B", f"{self.root}/scripts/shell_files.py", share], env=environment, check=True
        )
        return share

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self._scratch)

"""Puts the Ansible collection into the wheel. An editable install gets none, since its copy would go stale."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_COLLECTION = (
    "galaxy.yml",
    "meta/**/*",
    "playbooks/**/*",
    "plugins/**/*",
    "roles/**/*",
    "verify/**/*",
    "inventory/**/*",
)


class CollectionHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        for path in (path for pattern in _COLLECTION for path in root.glob(pattern)):
            if version == "standard" and path.is_file() and "__pycache__" not in path.parts:
                build_data["force_include"][str(path)] = f"ansible_collections/rdmakit/stack/{path.relative_to(root)}"

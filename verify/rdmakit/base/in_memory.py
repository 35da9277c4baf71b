"""Lets a process go on importing this package after the zip file that it came from is deleted."""

from __future__ import annotations

import os
import sys
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_loader

from . import pyz


class _Sources(SourceLoader):
    def __init__(self) -> None:
        self._files = pyz.sources()

    def get_filename(self, fullname: str) -> str:
        stem = fullname.replace(".", "/")
        return f"{stem}.py" if f"{stem}.py" in self._files else f"{stem}/__init__.py"

    def get_data(self, path: str) -> bytes:
        return self._files[path]

    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        return spec_from_loader(fullname, self) if self.get_filename(fullname) in self._files else None


def keep_package() -> None:
    """Read the whole package now, unless it is installed in a folder."""
    if not os.path.isdir(pyz.FOLDER):
        sys.meta_path.insert(0, _Sources())

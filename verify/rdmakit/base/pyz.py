"""This package's own files, for carrying it to a node or into a sandbox."""

from __future__ import annotations

import io
import os
import sys
import zipfile

FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))  # The package's. It can lie in a zipapp.
_PACKAGE = "rdmakit"
_KINDS = (".py", ".json")
_MAIN = b"from rdmakit.cli import main\nraise SystemExit(main())\n"


def sources() -> dict[str, bytes]:
    """Return the files by their paths, which start with `rdmakit/`. This also works from inside a zipapp."""
    if not os.path.isdir(FOLDER):
        with zipfile.ZipFile(os.path.dirname(FOLDER)) as archive:
            return {name: archive.read(name) for name in archive.namelist() if name.startswith(f"{_PACKAGE}/")}
    found = {}
    for folder, _, names in os.walk(FOLDER):
        for name in () if folder.startswith(f"{FOLDER}/testinfra") else names:  # That runs on the controller.
            if name.endswith(_KINDS):
                with open(f"{folder}/{name}", "rb") as source:
                    found[f"{_PACKAGE}{folder[len(FOLDER) :]}/{name}"] = source.read()
    return dict(sorted(found.items()))


def copy_archive() -> int | None:
    """Return the descriptor of a copy in memory of the zip file that this package is imported from, if it is.

    The file itself cannot be held open: on NFS, its folder could then not be removed.
    """
    if os.path.isdir(FOLDER):
        return None
    from . import memory_file  # ctypes is slow to import.

    with open(os.path.dirname(FOLDER), "rb") as archive:
        return memory_file.create(archive.read())


def import_through(archive: int) -> None:
    """Have this process and its children import from that copy, so that the zip file may be deleted."""
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == _PACKAGE and hasattr(module, "__path__"):
            module.__path__ = [f"/proc/{os.getpid()}/fd/{archive}/{name.replace('.', '/')}"]


def zipapp() -> bytes:
    """Return the package as one executable file."""
    result = io.BytesIO()
    result.write(b"#!/usr/bin/python3 -I\n")
    with zipfile.ZipFile(result, "w") as archive:
        for name, content in {"__main__.py": _MAIN, **sources()}.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return result.getvalue()

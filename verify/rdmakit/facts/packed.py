"""A capture that comes as a tarball."""

from __future__ import annotations

import os
import shutil
import signal
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from ..base import tarball
from .tree import TOP_FOLDERS, Tree

# The plugins of sos whose output a reader asks for. A test holds this list to the readers.
SOS_PLUGINS = ("boot", "date", "infiniband", "kernel", "mellanox_firmware", "networking", "pci")
_NEVER_READ = (("var", "log"), ("var", "crash"), ("sos_logs",), ("sos_reports",), ("sos_strings",))


def _is_wanted(parts: tarball.Parts) -> bool:
    """Most of a sosreport is logs. The capture may be the archive's top, or a folder in it."""
    inside = parts if parts and parts[0] in TOP_FOLDERS else parts[1:]
    if inside[:1] == ("sos_commands",) and len(inside) > 1:
        return inside[1] in SOS_PLUGINS
    return inside[:1] not in _NEVER_READ and inside[:2] not in _NEVER_READ and parts[:2] not in _NEVER_READ


@contextmanager
def _undisturbed() -> Iterator[None]:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child has a copy of the tree.
        with _undisturbed():
            shutil.rmtree(folder, ignore_errors=True)


def _top(folder: str) -> str:
    names = os.listdir(folder)
    if len(names) != 1 or names[0] in TOP_FOLDERS:
        return folder
    inner = os.path.join(folder, names[0])
    return inner if os.path.isdir(inner) and not os.path.islink(inner) else folder


class PackedTree(Tree):
    """It is unpacked into a private folder, which lasts until `close`, or as long as the tree or the process does."""

    def __init__(self, path: str) -> None:
        with _undisturbed():
            folder = tempfile.mkdtemp(prefix="rdmakit-")
            self._remove = weakref.finalize(self, _remove, folder, os.getpid())
        try:
            tarball.unpack(path, folder, _is_wanted)
            super().__init__(_top(folder))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with _undisturbed():
            self._remove()

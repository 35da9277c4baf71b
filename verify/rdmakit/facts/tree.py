"""Forgiving access to a file tree: the live one, or a capture whose links must not lead out of it."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence

from ..base import programs
from ..base.text import natural
from ..knowledge.paths import BUNDLE_MANIFEST
from ..model.facts import Line

READ_SECONDS = 12  # A read of a live node that takes longer has hung.
TOP_FOLDERS = ("sys", "proc", "etc", "sos_commands")  # A capture has at least one of them.
_TEXT_LIMIT = 1 << 20
_MOST_LINKS = 40
NOWHERE = "/\0"  # No call accepts this path.
_RDMA_CLASS = "/sys/class/infiniband"
_PCI_BUS = "/sys/bus/pci/devices"


def _read(path: str, limit: int, offset: int) -> bytes:
    """`open` would cost more than most of these reads, and set aside `limit` bytes for each."""
    source, data = os.open(path, os.O_RDONLY), bytearray()
    try:
        if offset:
            os.lseek(source, offset, os.SEEK_SET if offset > 0 else os.SEEK_END)
        while len(data) < limit and (more := os.read(source, min(limit - len(data), 1 << 16))):
            data += more
    finally:
        os.close(source)
    return bytes(data)


class Tree:
    """Paths are as the machine itself names them. What cannot be read is None."""

    def __init__(self, root: str | None = None) -> None:
        self.live = root is None
        self._root = os.path.realpath(root).rstrip("/") if root else ""
        self._folders: dict[str, str] = {"/": ""}
        # What a capture lacks, but shows in another place.
        self._links: dict[str, str] = {}
        self._files: dict[str, str] = {}
        if not self.live:
            self._complete()

    @property
    def has_top_folder(self) -> bool:
        return any(self.exists(f"/{name}") for name in TOP_FOLDERS)

    @property
    def is_bundle(self) -> bool:
        """Tell whether this is a support bundle, which holds facts and not a machine's files."""
        return not self.live and self.exists(f"/{BUNDLE_MANIFEST}") and not self.has_top_folder

    def close(self) -> None:
        """Free what was unpacked for this tree. A folder needs nothing."""

    def _complete(self) -> None:
        from . import ibstat

        links = {}
        for kind in ("infiniband", "net"):
            for address in () if self.exists(f"/sys/class/{kind}") else self.unsorted(_PCI_BUS):
                for name in self.unsorted(f"{_PCI_BUS}/{address}/{kind}"):
                    folder = self.real(f"{_PCI_BUS}/{address}/{kind}/{name}")
                    links.update({f"/sys/class/{kind}/{name}": folder, f"{folder}/device": "../.."})
        self._links, self._folders = links, {"/": ""}
        shown = ibstat.as_sysfs(self.text("/sos_commands/infiniband/ibstat") or "")
        self._files = {f"{_RDMA_CLASS}/{path}": content for path, content in shown.items()}

    def _follow(self, path: str, links: int = 0) -> str:
        folder, _, name = path.rpartition("/")
        if folder and folder not in self._folders:
            self._folders[folder] = self._follow(folder, links)
        folder = self._folders[folder or "/"]
        if name in ("", ".", ".."):
            return folder.rpartition("/")[0] if name == ".." else folder
        try:
            target = os.readlink(f"{self._root}{folder}/{name}")
        except (OSError, ValueError):
            target = self._links.get(f"{folder}/{name}", "")
        if not target:
            return f"{folder}/{name}"
        if links >= _MOST_LINKS:
            return NOWHERE
        return self._follow(target if target.startswith("/") else f"{folder}/{target}", links + 1)

    def real(self, path: str) -> str:
        """Return a path with its links resolved."""
        try:
            return self._follow(path) or "/"
        except RecursionError:
            return NOWHERE

    def outside(self, path: str) -> str:
        """Return the path under which a program reaches a file."""
        return path if self.live else self._root + self.real(path)

    def data(self, path: str, limit: int = _TEXT_LIMIT, offset: int = 0) -> bytes | None:
        """Return up to `limit` bytes of a file. A negative offset counts from its end."""
        if not self.live and not ((status := self.status(path)) and stat.S_ISREG(status.st_mode)):
            return self._files[path].encode()[:limit] if path in self._files else None  # Never a FIFO or a device.
        try:
            # On a live node a read may block, and the caller's deadline deals with it.
            return _read(self.outside(path), limit, offset)
        except (OSError, ValueError, OverflowError):
            return None

    def text(self, path: str, limit: int = _TEXT_LIMIT) -> str | None:
        data = self.data(path, limit)
        return None if data is None else data.decode(errors="replace").strip()

    def value(self, path: str) -> str | None:
        """Return a sysfs attribute that is text."""
        text = self.text(path, 4096)
        return None if not text or "\0" in text or "\ufffd" in text else text

    def number(self, path: str) -> int | None:
        """Return a sysfs attribute that is decimal, or hexadecimal with 0x."""
        text = self.value(path) or ""
        if not re.fullmatch(r"0x[0-9a-fA-F]{1,16}|-?[0-9]{1,20}", text):
            return None
        number = int(text, 16 if text.startswith("0x") else 10)
        return number if number.bit_length() <= 64 else None

    def names(self, folder: str) -> list[str] | None:
        """Return a folder's entries, with numbers in their natural order."""
        inside = f"{folder}/"
        found = {
            path[len(inside) :].partition("/")[0] for path in (*self._links, *self._files) if path.startswith(inside)
        }
        try:
            found.update(os.listdir(self.outside(folder)))
        except (OSError, ValueError):
            if not found:
                return None
        return sorted(sorted(found), key=natural)

    def unsorted(self, folder: str) -> list[str]:
        """Return the entries of a folder that may be large or absent."""
        try:
            return os.listdir(self.outside(folder))
        except (OSError, ValueError):
            return []

    def status(self, path: str) -> os.stat_result | None:
        try:
            return os.stat(self.outside(path))
        except (OSError, ValueError):
            return None

    def exists(self, path: str) -> bool:
        return self.status(path) is not None

    def link(self, path: str) -> str | None:
        """Return the last part of a link's target."""
        folder, _, name = path.rpartition("/")
        try:
            return os.readlink(f"{self.outside(folder or '/')}/{name}").rpartition("/")[2]
        except (OSError, ValueError):
            return None

    def lines(self, paths: Iterable[str]) -> Iterator[Line]:
        """Yield the lines of configuration files that are neither empty nor comments."""
        for path in paths:
            for number, text in enumerate((self.data(path) or b"").decode(errors="replace").split("\n"), 1):
                if text.strip() and not text.lstrip().startswith("#"):
                    yield Line(path, number, text)

    def has_program(self, name: str) -> bool:
        """Tell whether `run` would find a program."""
        return not self._root and programs.find(name) is not None

    def run(self, command: Sequence[str], seconds: float) -> tuple[int | None, str, str]:
        """Ask one of the machine's programs, as `programs.run` does. A capture has none that could answer."""
        if self._root:
            return None, "", f"{command[0]} cannot be run in a capture"
        return programs.run(command, seconds)

    def mounts(self) -> list[list[str]]:
        """Return each mount's source, mount point, kind and options."""
        return [line.split()[:4] for line in (self.text("/proc/self/mounts", 16 << 20) or "").splitlines()]

    def drop_ins(self, folders: Iterable[str]) -> list[str]:
        """Return the *.conf files of folders in order of name; the first folder with a name wins."""
        found: dict[str, str] = {}
        for folder in folders:
            for name in self.unsorted(folder):
                if name.endswith(".conf") and not name.startswith("."):
                    found.setdefault(name, f"{folder}/{name}")
        return [found[name] for name in sorted(found)]

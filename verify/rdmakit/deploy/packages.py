"""What the package manager knows: what is installed, who owns a file, and which files have changed."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from ..facts.tree import Tree

_DPKG = "/var/lib/dpkg"
_DATABASE_LIMIT = 256 << 20


@dataclass(frozen=True)
class Change:
    """A file that is not as its package delivered it."""

    package: str
    path: str
    missing: bool


def _matters(path: str) -> bool:
    return path.startswith(("/usr/lib", "/usr/bin/", "/usr/sbin/", "/usr/include/", "/lib/", "/etc/libibverbs.d/"))


class Dpkg:
    """dpkg's database, read directly: starting its tools for each question would take longer than all the rest."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._stanzas = {}
        self.interrupted = bool(tree.unsorted(f"{_DPKG}/updates"))
        self.versions: dict[str, str] = {}
        for stanza in (tree.text(f"{_DPKG}/status", _DATABASE_LIMIT) or "").split("\n\n"):
            fields = dict(re.findall(r"(?m)^(Package|Status|Version): (.*)", stanza))
            state = fields.get("Status", "").rpartition(" ")[2]
            if state == "installed":
                self.versions[fields["Package"]] = fields["Version"]
                self._stanzas[fields["Package"]] = stanza
            elif state not in ("", "config-files", "not-installed"):
                self.interrupted = True

    @cached_property
    def _info(self) -> list[str]:
        return self._tree.unsorted(f"{_DPKG}/info")

    def _lines(self, package: str, kind: str) -> list[str]:
        names = [
            name
            for name in self._info
            if name.endswith(f".{kind}") and name.startswith((f"{package}.{kind}", f"{package}:"))
        ]
        return [
            line
            for name in names
            for line in (self._tree.text(f"{_DPKG}/info/{name}", _DATABASE_LIMIT) or "").splitlines()
        ]

    def owner(self, path: str) -> str | None:
        """Return the package that owns a path."""
        spellings = {f"\n{spelling}\n" for spelling in (path, path.removeprefix("/usr"))}
        for name in self._info:
            if name.endswith(".list"):
                listed = f"\n{self._tree.text(f'{_DPKG}/info/{name}', _DATABASE_LIMIT)}\n"
                if any(spelling in listed for spelling in spellings):
                    return name.removesuffix(".list").partition(":")[0]
        return None

    def changes(self, packages: Iterable[str]) -> list[Change]:
        """Return the programs, libraries and .driver files of installed packages that are missing or differ."""
        diverted = set((self._tree.text(f"{_DPKG}/diversions") or "").splitlines()[::3])
        found = []
        for package in packages:
            if package not in self.versions:
                continue
            sums = {f"/{line[34:]}": line[:32] for line in self._lines(package, "md5sums")}
            sums.update(re.findall(r"(?m)^ (/\S+) ([0-9a-f]{32})$", self._stanzas[package]))
            for path in self._lines(package, "list"):
                if not _matters(path) or path in diverted:
                    continue
                if not os.path.lexists(path):
                    found.append(Change(package, path, missing=True))
                elif path in sums:
                    content = self._tree.data(path, _DATABASE_LIMIT) or b""
                    if hashlib.md5(content, usedforsecurity=False).hexdigest() != sums[path]:
                        found.append(Change(package, path, missing=False))
        return found

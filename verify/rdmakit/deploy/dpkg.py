"""Debian's and Ubuntu's package records."""

from __future__ import annotations

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from .. import programs
from ..facts.tree import Tree
from .packages import Change, matters

_DPKG = "/var/lib/dpkg"
_DATABASE_LIMIT = 256 << 20


class Dpkg:
    """dpkg's database, read directly: starting its tools for each question would take longer than all the rest."""

    remove: tuple[str, ...] = ("dpkg", "--purge")

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._stanzas = {}
        self.unfinished: list[str] = []
        self.versions: dict[str, str] = {}
        for stanza in (tree.text(f"{_DPKG}/status", _DATABASE_LIMIT) or "").split("\n\n"):
            fields = dict(re.findall(r"(?m)^(Package|Status|Version): (.*)", stanza))
            state = fields.get("Status", "").rpartition(" ")[2]
            if state == "installed":
                self.versions[fields["Package"]] = fields["Version"]
                self._stanzas[fields["Package"]] = stanza
            elif state not in ("", "config-files", "not-installed"):
                self.unfinished.append(fields["Package"])
        self.interrupted = bool(self.unfinished or tree.unsorted(f"{_DPKG}/updates"))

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
        spellings = {f"\n{spelling}\n" for spelling in (path, path.removeprefix("/usr"))}
        for name in self._info:
            if name.endswith(".list"):
                listed = f"\n{self._tree.text(f'{_DPKG}/info/{name}', _DATABASE_LIMIT)}\n"
                if any(spelling in listed for spelling in spellings):
                    return name.removesuffix(".list").partition(":")[0]
        return None

    def changes(self, packages: Iterable[str]) -> list[Change]:
        diverted = set((self._tree.text(f"{_DPKG}/diversions") or "").splitlines()[::3])
        found = []
        for package in packages:
            if package not in self.versions:
                continue
            sums = {f"/{line[34:]}": line[:32] for line in self._lines(package, "md5sums")}
            sums.update(re.findall(r"(?m)^ (/\S+) ([0-9a-f]{32})$", self._stanzas[package]))
            for path in self._lines(package, "list"):
                if not matters(path) or path in diverted:
                    continue
                if not os.path.lexists(path):
                    found.append(Change(package, path, missing=True))
                elif path in sums:
                    content = self._tree.data(path, _DATABASE_LIMIT) or b""
                    if hashlib.md5(content, usedforsecurity=False).hexdigest() != sums[path]:
                        found.append(Change(package, path, missing=False))
        return found

    def needs(self) -> dict[str, set[str]]:
        def names(package: str, fields: str) -> list[str]:
            listed = ",".join(re.findall(rf"(?m)^(?:{fields}): (.*)", self._stanzas[package]))
            return re.findall(r"(?:^|[,|]) *([a-z0-9][\w.+-]*)", listed)

        providers: dict[str, set[str]] = defaultdict(set)
        for package in self.versions:
            for name in (package, *names(package, "Provides")):
                providers[name].add(package)
        return {
            package: {found for name in names(package, "Depends|Pre-Depends") for found in providers[name]}
            for package in self.versions
        }

    def offered(self, names: Sequence[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        listing = programs.run(["apt-cache", "madison", *names], 100)[1]
        for name, version in re.findall(r"(?m)^ *(\S+) \| +(\S+) \|.* Packages$", listing):
            found.setdefault(name, []).append(version)
        return found

    def pinned(self, name: str, version: str) -> str:
        return f"{name}={version}"

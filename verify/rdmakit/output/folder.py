"""A folder of the hosts' results. What a new result replaces is moved to earlier/1, and from there on to earlier/2."""

from __future__ import annotations

import os
from collections import defaultdict
from contextlib import suppress
from urllib.parse import quote

from ..base import files, places
from ..base.errors import InputError, OutputError
from ..base.frozen import replace
from ..cluster.summary import NodeResults, is_no_result
from ..model.findings import Finding, Result
from ..model.result_file import as_json, read_result

ENDINGS = (".check.json", ".mesh.json")
SCAN_ENDING = "fabric.json"
_GENERATIONS = 10


def name_of(host: str, kind: str) -> str:
    return f"{quote(host, safe='', errors='backslashreplace')}.{kind}.json"


def _unreadable(name: str, error: InputError) -> Finding:
    return Finding("unknown", name, observed=str(error), check="fabric.scan", scope="fabric")


def _move(source: str, target: str) -> None:
    with places.find(source, follow=False) as old, places.find(target, follow=False, make_folders=True) as new:
        os.replace(old.name, new.name, src_dir_fd=old.folder, dst_dir_fd=new.folder)


def set_aside(folder: str, name: str) -> None:
    """Each file has generations of its own, so that the reruns of one host push out nothing of another."""
    chain = [os.path.join(folder, name)]
    while os.path.lexists(chain[-1]) and len(chain) <= _GENERATIONS:
        chain.append(os.path.join(folder, "earlier", str(len(chain)), name))
    try:
        for source, target in reversed(list(zip(chain, chain[1:]))):
            with suppress(FileNotFoundError):  # Another node of a mesh may be at it too.
                _move(source, target)
    except OSError as error:
        raise OutputError(f"cannot move {chain[0]} to {chain[1]}: {error.strerror}") from error


class Folder:
    """A result belongs to the host that it names, whatever its file is called."""

    def __init__(self, path: str, *, may_be_new: bool = False) -> None:
        self.path = path
        self.nodes: dict[str, NodeResults] = {}
        self.scans: list[Result] = []  # Results of `fabric`.
        self.problems: dict[str, str] = {}  # By file name.
        self._names: dict[tuple[str, str], list[str]] = defaultdict(list)
        try:
            names = [] if may_be_new and not os.path.lexists(path) else sorted(os.listdir(path))
        except OSError as error:
            raise InputError(f"cannot read the folder {path}: {error.strerror}") from error
        for name in names:
            if name.endswith(ENDINGS):
                try:
                    self._add(name, read_result(os.path.join(path, name)))
                except InputError as error:
                    self.problems[name] = str(error)
            elif name.endswith(".json"):
                self._add_scan(name)

    def _add_scan(self, name: str) -> None:
        """Any other JSON file may be a result of `fabric`. Only one whose name says so must be."""
        path = os.path.join(self.path, name)
        try:
            if os.path.isfile(path):
                self.scans.append(read_result(path, ("fabric",)))
        except InputError as error:
            if name.endswith(SCAN_ENDING):
                self.scans.append(Result("fabric", name, "passive", "snapshot", (_unreadable(name, error),)))

    def _add(self, name: str, result: Result) -> None:
        self._names[result.host, result.kind].append(name)
        if self.result(result.host, result.kind) not in (None, result):
            raise InputError(f"{self.path} has two {result.kind} results of {result.host}; one is {name}")
        self.hold(result)

    def result(self, host: str, kind: str) -> Result | None:
        found: Result | None = getattr(self.nodes.get(host), kind, None)
        return found

    def hold(self, result: Result) -> None:
        """Take a result in place of the host's old one, without writing it."""
        self.nodes[result.host] = replace(self.nodes.get(result.host, NodeResults()), **{result.kind: result})

    def put(self, result: Result) -> None:
        """Write a result. What only stood in for one is not worth keeping."""
        name, old = name_of(result.host, result.kind), self.result(result.host, result.kind)
        names = self._names[result.host, result.kind]
        if not (names == [name] and old and is_no_result(old)):
            for earlier in dict.fromkeys((*names, name)):
                set_aside(self.path, earlier)
                self.problems.pop(earlier, None)
        files.write(os.path.join(self.path, name), as_json(result), make_folders=True)
        self._names[result.host, result.kind] = [name]
        self.hold(result)

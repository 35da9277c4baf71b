"""What udev's rules will do when a device appears at the next boot. `udevadm test` would run programs and set modes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from ..base.frozen import frozen
from ..model.facts import Line
from .modprobe import LASTING_ROOTS, joined
from .tree import Tree

_KEYS = (
    "ACTION|DEVPATH|KERNELS?|SYMLINK|NAME|ENV|CONST|TAGS?|SUBSYSTEMS?|DRIVERS?|ATTRS?|SYSCTL|TEST|PROGRAM|IMPORT"
    "|RESULT|OPTIONS|OWNER|GROUP|MODE|SECLABEL|RUN|GOTO|LABEL"
)
_PAIR = re.compile(rf'[\s,]*({_KEYS})(?:\{{([^}}]*)\}})?\s*(==|!=|:=|\+=|-=|=)\s*e?"((?:\\"|[^"])*)"')
_ONLY_MATCHED = ("ACTION", "DEVPATH", "KERNEL", "KERNELS", "SUBSYSTEM", "SUBSYSTEMS", "DRIVER", "DRIVERS", "ATTRS")
_OF_PARENTS = ("KERNELS", "SUBSYSTEMS", "DRIVERS", "ATTRS")

Pair = tuple[str, str, str, str]  # The key, what is in its braces, the operator and the value.
Rule = tuple[Line, list[Pair]]


@frozen
class Assignment:
    """Something that a rule sets or runs."""

    key: str  # Such as MODE or ENV{SYSTEMD_WANTS}.
    operator: str
    value: str
    line: Line
    certain: bool  # No condition on the way to it is one that only udev can decide.


def _pairs(text: str) -> list[Pair]:
    """udev drops a whole line for one mistake in it."""
    pairs: list[Pair] = _PAIR.findall(text)
    misused = any(key in _ONLY_MATCHED and operator not in ("==", "!=") for key, _, operator, _ in pairs)
    return [] if misused or _PAIR.sub("", text).strip(" \t\r,") else pairs


def rules(tree: Tree) -> list[list[Rule]]:
    """Return the rules of each file that outlives a reboot, in udev's order."""
    paths: dict[str, str] = {}
    for folder in (f"{root}/udev/rules.d" for root in LASTING_ROOTS):
        for name in tree.unsorted(folder):
            if name.endswith(".rules") and not name.startswith("."):
                paths.setdefault(name, f"{folder}/{name}")
    return [[(line, _pairs(line.text)) for line in joined(tree, [paths[name]])] for name in sorted(paths)]


def _matches(actual: str, operator: str, patterns: str) -> bool:
    return any(fnmatchcase(actual, pattern) for pattern in patterns.split("|")) == (operator == "==")


class Event:
    """The `add` event of a device that is there now."""

    def __init__(self, tree: Tree, folder: str, subsystem: str) -> None:
        self._tree, self._folder = tree, tree.real(folder)
        self._name = folder.rpartition("/")[2]
        path = self._folder.removeprefix("/sys")
        self._known = {"ACTION": "add", "KERNEL": self._name, "SUBSYSTEM": subsystem, "DEVPATH": path, "NAME": ""}
        self._known["DRIVER"] = tree.link(f"{folder}/driver") or ""
        self._variables = dict(re.findall(r"(?m)^(\w+)=(.*)$", tree.text(f"{folder}/uevent") or ""))
        self._variables.update(ACTION="add", SUBSYSTEM=subsystem, DEVPATH=path)
        if "DEVNAME" in self._variables:
            self._variables["DEVNAME"] = "/dev/" + self._variables["DEVNAME"]
        self._read: dict[tuple[str, str, str], str | None] = {}  # Thousands of rules may ask for one attribute.

    def _parents(self) -> Iterator[str]:
        folder = self._folder
        while folder.count("/") > 2:
            yield folder
            folder = folder.rpartition("/")[0]

    def _of_folder(self, folder: str, key: str, attribute: str) -> str | None:
        if key == "KERNELS":
            return folder.rpartition("/")[2]
        if key in ("ATTR", "ATTRS"):
            return self._tree.value(f"{folder}/{attribute}")
        return self._tree.link(f"{folder}/{key.lower()[:-1]}") or ""

    def _holds_in(self, folder: str, pairs: Sequence[Pair]) -> bool:
        for key, attribute, operator, value in pairs:
            if (folder, key, attribute) not in self._read:
                self._read[folder, key, attribute] = self._of_folder(folder, key, attribute)
            actual = self._read[folder, key, attribute]
            if actual is None or not _matches(actual, operator, value):
                return False
        return True

    def _holds(self, pairs: Sequence[Pair]) -> bool | None:
        conditions = [pair for pair in pairs if pair[2] in ("==", "!=")]
        answer: bool | None = True
        for key, attribute, operator, value in conditions:
            actual = self._known.get(key)
            if key == "ENV" and (attribute in self._variables or not attribute.startswith("ID_")):
                actual = self._variables.get(attribute, "")
            if actual is not None and not _matches(actual, operator, value):
                return False
            if actual is None and key not in ("ATTR", *_OF_PARENTS):
                answer = None
        if not self._holds_in(self._folder, [pair for pair in conditions if pair[0] == "ATTR"]):
            return False
        above = [pair for pair in conditions if pair[0] in _OF_PARENTS]
        if above and not any(self._holds_in(folder, above) for folder in self._parents()):
            return False
        return answer

    def _filled(self, value: str) -> str:
        value = re.sub(r"%k|\$kernel|\$name", lambda _: self._name, value)
        value = re.sub(r"%N|\$devnode|\$tempnode", lambda _: self._variables.get("DEVNAME", ""), value)
        return re.sub(r"(?:\$env|%E)\{(\w+)\}", lambda found: self._variables.get(found[1], found[0]), value)

    def assignments(self, files: Sequence[Sequence[Rule]]) -> Iterator[Assignment]:
        """Yield what the rules do, in order."""
        for file in files:
            skipping_to = ""
            doubts: set[str] = set()  # The labels that udev may be skipping to.
            for line, pairs in file:
                labels = {value for key, _, _, value in pairs if key == "LABEL"}
                doubts -= labels
                if skipping_to and skipping_to not in labels:
                    continue
                skipping_to = ""
                holds = self._holds(pairs)
                if holds is False:
                    continue
                certain = bool(holds) and not doubts
                asks = any(key in ("PROGRAM", "IMPORT") for key, _, _, _ in pairs)  # It holds if that succeeds.
                for key, attribute, operator, value in pairs:
                    if key == "GOTO" and certain and not asks:
                        skipping_to = value
                    elif key == "GOTO":
                        doubts.add(value)
                    elif operator not in ("==", "!=") or key == "PROGRAM":
                        sure = certain and (key == "PROGRAM" or not asks)
                        if key == "ENV" and sure:
                            self._variables[attribute] = self._filled(value)
                        if key == "NAME" and sure:
                            self._known["NAME"] = value
                        full = f"{key}{{{attribute}}}" if attribute and key != "RUN" else key
                        yield Assignment(full, operator, self._filled(value), line, sure)


def in_force(assignments: Sequence[Assignment], key: str) -> list[Assignment]:
    """Return the assignments to a key that no later one replaces. After `:=` there is no later one."""
    found: list[Assignment] = []
    for assignment in assignments:
        if assignment.key == key:
            replaces = assignment.certain and assignment.operator in ("=", ":=")
            found = [assignment] if replaces else [*found, assignment]
            if assignment.certain and assignment.operator == ":=" and not key.startswith("ENV"):
                break
    return found

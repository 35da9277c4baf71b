"""systemd's files as they are on disk. `systemctl show` knows only what was there at the last reload, and no lines."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ..base.frozen import frozen
from ..model.facts import Line
from .modprobe import joined
from .tree import Tree

# Generators write theirs again at each boot. The rest of /run is lost.
FOLDERS = (
    *("/etc/systemd/system.control", "/run/systemd/generator.early", "/etc/systemd/system", "/run/systemd/generator"),
    *("/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system", "/run/systemd/generator.late"),
)


@frozen
class Entry:
    """An assignment."""

    section: str
    key: str
    value: str
    line: Line


def parse(tree: Tree, paths: Iterable[str]) -> list[Entry]:
    """Return the assignments of a file and its drop-ins, in order."""
    found = []
    for path in paths:
        section = ""
        for line in joined(tree, [path], " "):
            text = line.text.strip()
            if text.startswith("["):
                section = text[1:].removesuffix("]")
                if not text.endswith("]"):  # systemd reads no further.
                    break
            elif "=" in text and not text.startswith(";"):
                key, _, value = text.partition("=")
                found.append(Entry(section, key.strip(), value.strip(), line))
    return found


def listed(entries: Sequence[Entry], section: str, pattern: str) -> list[Entry]:
    """Return the assignments to the keys that match, of a setting that is a list. An empty one clears it."""
    found: list[Entry] = []
    for entry in entries:
        if entry.section == section and re.fullmatch(pattern, entry.key):
            found = [*found, entry] if entry.value else []
    return found


def last(entries: Sequence[Entry], section: str, key: str) -> Entry | None:
    """Return the assignment in force, of a setting that has one value."""
    return next(reversed(listed(entries, section, key)), None)


def is_true(entry: Entry | None) -> bool:
    return entry is not None and entry.value.lower() in ("1", "yes", "y", "true", "t", "on")


def _names(unit: str) -> list[str]:
    return list(dict.fromkeys((unit, re.sub(r"@.*\.", "@.", unit))))


def fragment(tree: Tree, unit: str) -> str | None:
    """Return the file that defines a unit, or masks it."""
    paths = (f"{folder}/{name}" for name in _names(unit) for folder in FOLDERS)
    return next((path for path in paths if tree.exists(path) or tree.link(path) == "null"), None)


def is_masked(tree: Tree, path: str) -> bool:
    status = tree.status(path)
    return status is None or status.st_size == 0


def drop_ins(tree: Tree, unit: str) -> list[str]:
    stem, _, kind = unit.rpartition(".")
    prefixes = [f"{stem[: dash.end()]}.{kind}" for dash in re.finditer("-", stem.partition("@")[0])]
    names = (*_names(unit), *reversed(prefixes), kind)
    return tree.drop_ins(f"{folder}/{name}.d" for folder in FOLDERS for name in names)


def enabled(tree: Tree) -> set[str]:
    """Return the units that another one pulls in by a link. netplan makes its links in /run at each boot."""
    return {
        unit
        for folder in (*FOLDERS, "/run/systemd/system")
        for name in tree.unsorted(folder)
        if name.endswith((".wants", ".requires"))
        for unit in tree.unsorted(f"{folder}/{name}")
    }


def is_active(tree: Tree, unit: str) -> bool:
    return tree.link(f"/run/systemd/units/invocation:{unit}") is not None

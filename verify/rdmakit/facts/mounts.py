"""The mounts that can keep a program from a file: by an option, or by covering it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from ..model.inquiry import Suspect
from . import origins
from .tree import Tree

# Systems and containers mount these. What lies beneath them is not what a program wants.
_USUAL = re.compile(r"/[^/]*|/usr/[^/]+|/etc/ld\.so\.cache")


def _unescaped(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), text)


def _holding(tree: Tree, table: list[list[str]], path: str) -> list[list[str]]:
    """Return the mounts on the way to a path. The last one holds it."""
    inside = f"{tree.real(path)}/"
    found = [row for row in table if inside.startswith(f"{row[1].rstrip('/')}/")]
    return sorted(found, key=lambda row: len(row[1]))


def suspects(tree: Tree, nodes: Iterable[str], libraries: Iterable[str], others: Iterable[str]) -> Iterator[Suspect]:
    """Yield `nodev` over device nodes, `noexec` over libraries, and then all that covers any of the paths."""
    table = [[_unescaped(word) for word in row] for row in tree.mounts() if len(row) == 4]
    options, covers = {}, {}
    for paths, option in ((nodes, "nodev"), (libraries, "noexec"), (others, "")):
        for path in paths:
            rows = _holding(tree, table, path)
            for _, point, _, listed in rows[-1:]:
                if option in listed.split(","):
                    options[point, option] = Suspect("mount-option", point, option, origins.of_mount(tree, point))
            for source, point, kind, _ in rows:
                if not _USUAL.fullmatch(point) and not (option == "noexec" and _holds_more(point, path)):
                    covers[point] = Suspect("mount", point, f"{source}, {kind}", origins.of_mount(tree, point))
    yield from options.values()
    yield from covers.values()


def _holds_more(point: str, library: str) -> bool:
    """A site's software tree is often a mount, and the library is wanted from there."""
    return not point.startswith(("/usr/lib", "/lib")) and point != library

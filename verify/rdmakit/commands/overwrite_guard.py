"""No command replaces its own input."""

from __future__ import annotations

import os
import stat
from argparse import Namespace
from collections.abc import Iterator

from ..base import files
from ..base.errors import InputError
from ..knowledge.paths import HISTORY_FOLDER, HISTORY_STORE
from ..model import expectation
from ..output import formats

# Each argument, of any command, that names a file to read.
_ARGUMENTS = {
    "snapshot": "the snapshot of --from",
    "root": "the tarball of --root",
    "baseline": "the snapshot of --baseline",
    "expect": "the file of --expect",
    "topology": "the file of --topology",
    "before": "the earlier snapshot",
    "after": "the later snapshot",
    "token_file": "the token file",
    "addresses": "the address file",
}


def is_same_file(one: str | int, other: str) -> bool:
    """Tell whether two paths, or a descriptor and a path, reach one file. A terminal or a pipe is no file."""
    try:
        first, second = os.stat(one), os.stat(other)
    except (OSError, ValueError):
        return False
    return stat.S_ISREG(first.st_mode) and os.path.samestat(first, second)


def _inputs(arguments: Namespace) -> Iterator[tuple[str | int, str]]:
    for name, what in _ARGUMENTS.items():
        if path := getattr(arguments, name, None):
            yield path, what
    for word in getattr(arguments, "text", ()):
        yield 0 if word == "-" else word, "the log"
    yield f"{getattr(arguments, 'state', None) or HISTORY_FOLDER}/{HISTORY_STORE}", "the history's store"
    if arguments.command != "expect":
        yield expectation.DEFAULT_PATH, "this node's expectation"


def lies_in(path: str, folder: str) -> bool:
    """Tell whether a path ends in a folder or passes through it, since a capture's links point at this node."""
    top = os.path.join(os.path.realpath(folder), "")
    way = [path]
    while (above := os.path.dirname(way[-1])) != way[-1] and os.path.basename(way[-1]) != "..":
        way.append(above)
    return any(os.path.join(os.path.realpath(step), "").startswith(top) for step in way if step)


def _is_of_the_capture(arguments: Namespace) -> bool:
    root, path = getattr(arguments, "root", None), arguments.output
    if not root or not os.path.isfile(path) or not lies_in(path, root):
        return False
    if arguments.command == "expect" and is_same_file(root + expectation.DEFAULT_PATH, path):
        return False
    content = files.to_be_replaced(path, formats.SIZE_LIMIT)
    return content is not None and not formats.is_ours(content)


def refuse_as_output(arguments: Namespace) -> None:
    """Raise if --output is a file that the command reads, under whatever name."""
    path = arguments.output
    if path == "-":
        return
    for source, what in _inputs(arguments):
        if is_same_file(source, path):
            raise InputError(f"--output {path} is {what}, which would be lost: name another file")
    if _is_of_the_capture(arguments):
        raise InputError(f"--output {path} is part of the capture {arguments.root}, and would be lost: name another")

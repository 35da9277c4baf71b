"""Which packages rdmakit added to a node, so that `uninstall` removes those and no others.

The list of what was there is written before an install starts. So a run that is killed loses nothing:
the next one finds that list, and closes the entry.
"""

import json
from collections.abc import Sequence
from typing import Optional

from .. import files, records
from ..facts.tree import Tree
from ..frozen import frozen
from .packages import Database

PATH = "/var/lib/rdmakit/packages.json"


@frozen
class Ledger:
    """The file's content."""

    schema: int = 1
    added: tuple[str, ...] = ()
    before: Optional[tuple[str, ...]] = None  # Set while an install is under way.
    replaced: tuple[str, ...] = ()  # The node's own packages that a vendor's took the place of.


@frozen
class Plan:
    """The file's text before and after an install."""

    path: str
    opened: str
    closed: str
    is_open: bool


def _read(tree: Tree) -> Ledger:
    text = tree.text(PATH, 16 << 20)
    return Ledger() if text is None else records.load(Ledger, files.parse_json(text, PATH), PATH)


def added(tree: Tree, database: Database) -> list[str]:
    """Return the installed packages that rdmakit added."""
    found = _read(tree)
    new = set() if found.before is None else set(database.versions) - set(found.before)
    return sorted((new | set(found.added)) & set(database.versions))


def replaced(tree: Tree) -> tuple[str, ...]:
    return _read(tree).replaced


def plan(tree: Tree, database: Database, replacing: Sequence[str] = ()) -> Plan:
    ours = tuple(added(tree, database))
    theirs = tuple(sorted({*replaced(tree), *replacing} - set(ours)))
    opened, closed = (
        json.dumps(records.dump(Ledger(1, ours, before, theirs)), indent=1) + "\n"
        for before in (tuple(sorted(database.versions)), None)
    )
    return Plan(PATH, opened, closed, _read(tree).before is not None)

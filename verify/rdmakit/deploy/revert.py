"""Works out how to take the packages back to the versions that an earlier survey saw."""

from __future__ import annotations

from typing import Any

from ..facts import system
from ..facts.tree import Tree
from ..knowledge.systems import APT_GET, DEBIAN, DNF, family_of
from .dpkg import Dpkg
from .rpm import Rpm


def apt_commands(added: list[str], changed: dict[str, str]) -> list[list[str]]:
    wanted = [*(f"{name}={version}" for name, version in changed.items()), *(f"{name}-" for name in added)]
    return [[*APT_GET, "install", "--purge", "--allow-downgrades", *wanted]] if wanted else []


def dnf_commands(added: list[str], changed: dict[str, str]) -> list[list[str]]:
    older = [f"{name}-{version}" for name, version in changed.items()]
    # The old versions come first: removing what a new one depends on would take along all that depends on it.
    return [[*DNF, "install", "--allowerasing", *older]] * bool(older) + [[*DNF, "remove", *added]] * bool(added)


def answer(request: dict[str, Any]) -> dict[str, Any]:
    """`before` has the versions. Of the packages in it, only those in `restore` go back; other updates stay."""
    tree, before = Tree(), request["before"]
    on_debian = family_of(system.read(tree).os_ids) is DEBIAN
    database = Dpkg(tree) if on_debian else Rpm()
    added = sorted({*database.versions, *database.unfinished} - set(before))
    changed = {
        name: before[name]
        for name in request["restore"]
        if name in before and database.versions.get(name) != before[name]
    }
    return {"commands": (apt_commands if on_debian else dnf_commands)(added, changed)}

"""Changes what the inventory states in a NetworkManager profile of the site's, and takes that back."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from ..base import files, records
from ..facts.tree import Tree
from ..plans.profiles import RECORD, Profile, listed, nmcli, read, recorded
from ..plans.settings import Settings
from .originals import Originals


def _words(profile: Profile, change: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Return the arguments that make a change, and those that undo it."""
    settings, change = profile.settings, {**change, "connection.autoconnect": "yes"}
    if "+ipv4.addresses" in change and settings.get("ipv4.method") not in ("auto", "manual"):
        change["ipv4.method"] = "manual"
    if "+ipv6.addresses" in change and settings.get("ipv6.method") not in ("auto", "dhcp", "manual"):
        change["ipv6.method"] = "manual"
    do: list[str] = []
    undo: list[str] = []
    for key, value in change.items():
        if key.startswith("+"):
            present = settings.get(key[1:], "").split(", ")
            if new := ", ".join(item for item in value.split(", ") if item not in present):
                do, undo = [*do, key, new], [*undo, f"-{key[1:]}", new]
        elif settings.get(key) != value:
            do, undo = [*do, key, value], [*undo, key, settings.get(key, "")]
    return do, undo


def _modify(tree: Tree, profile: Profile, words: list[str]) -> None:
    """A profile in one file can be put back whole. One in several is only copied, and is undone word by word."""
    originals = Originals()
    if profile.is_ifcfg:
        parts = (profile.path.replace("/ifcfg-", f"/{kind}-") for kind in ("ifcfg", "route", "route6"))
        for path in filter(os.path.exists, parts):
            originals.keep_for_good(path)
    with originals.changing([profile.path] if profile.path.startswith("/etc/NetworkManager/") else []):
        nmcli(tree, "connection", "modify", "uuid", profile.uuid, *words)


def _undo(tree: Tree, edit: Mapping[str, Any]) -> None:
    profiles = listed(tree)
    if edit["uuid"] not in profiles or not edit["undo"]:
        return
    if Originals().restore(path := profiles[edit["uuid"]][1]):
        nmcli(tree, "connection", "load", path)
    else:  # The site has changed it since.
        nmcli(tree, "connection", "modify", "uuid", edit["uuid"], *edit["undo"])


def edit(settings: Settings, check: bool, wanted: Mapping[str, dict[str, Any]]) -> list[str]:
    """Make the changes in `wanted`, each with its `uuid` and `change`, and take back all others."""
    tree = Tree()
    done = recorded(tree)

    def save() -> None:
        if done:
            files.write(RECORD, json.dumps(records.dump({"schema": 1, "interfaces": done})), make_folders=True)
        else:
            files.remove(RECORD)

    stale = [name for name, edit in done.items() if wanted.get(name) != {key: edit[key] for key in ("uuid", "change")}]
    new = [name for name in wanted if name in stale or name not in done]
    for name in () if check else stale:
        _undo(tree, done.pop(name))
        save()
    for name in () if check else new:
        profile = read(tree, wanted[name]["uuid"], listed(tree)[wanted[name]["uuid"]][1])
        do, undo = _words(profile, wanted[name]["change"])
        if do:
            _modify(tree, profile, do)
        done[name] = {**wanted[name], "undo": undo}
        save()
    return [
        *(f"takes our settings out of the site's profile for {name}" for name in stale if name not in new),
        *(f"sets {json.dumps(wanted[name]['change'])} in the site's profile for {name}" for name in new),
    ]

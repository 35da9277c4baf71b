"""How a copy of libibverbs finds its providers."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable

from ..model.facts import Line, Provider, SharedObject, VerbsBuild
from .loader import Loader, closed_to_users
from .tree import Tree


def _compiled_in(content: bytes, ending: bytes) -> list[str]:
    """Return the paths and names in a binary that end as the pattern says. Other data may lie right before one."""
    found = []
    for match in re.finditer(ending + b"(?=\0)", content):
        before = content[content.rfind(b"\0", 0, match.start()) + 1 : match.start()]
        folder = re.search(rb"/[\w/.+@-]*\Z", before)
        found.append(os.fsdecode((folder[0] if folder else b"") + match[0]))
    return found


def read(tree: Tree, loader: Loader, library: str, needed: Iterable[str]) -> VerbsBuild | None:
    """Follow a library's own search for the needed providers. Its folders and suffix are compiled in."""
    content = tree.data(library, 64 << 20) or b""
    templates = _compiled_in(content, rb"lib%s-rdmav[0-9]+\.so")
    config = max(_compiled_in(content, rb"/libibverbs\.d"), key=len, default=None)
    if not templates or config is None:
        return None
    folder, _, template = max(templates, key=len).rpartition("/")
    suffix = template.partition("%s")[2]

    def locate(entry: str) -> SharedObject | None:
        if entry.startswith("/"):
            return loader.inspect(entry + suffix)
        in_folder = loader.inspect(f"{folder}/lib{entry}{suffix}") if folder else None
        if in_folder and not in_folder.damage:
            return in_folder
        return next(iter(loader.copies(f"lib{entry}{suffix}")), in_folder)

    def is_whole(entry: str) -> bool:
        return (plugin := locate(entry)) is not None and not plugin.damage

    paths = [f"{config}/{name}" for name in tree.names(config) or ()]
    paths = [path for path in paths if (status := tree.status(path)) and stat.S_ISREG(status.st_mode)]
    entries: dict[str, Line | None] = {}
    if tree.live:
        entries = dict.fromkeys(
            filter(None, re.split("[:;]", os.environ.get("RDMAV_DRIVERS") or os.environ.get("IBV_DRIVERS", "")))
        )
    bad = []
    for line in tree.lines(paths):
        words = re.split("[ \t]+", line.text.lstrip(" \t"))  # As in libibverbs, a carriage return is part of a word.
        if words[0] == "driver" and len(words) > 1 and words[1]:
            entries[words[1]] = line
        else:
            bad.append(line)

    beside = tree.names(folder) or ()
    providers = []
    for name in sorted(needed):
        listed = [entry for entry in entries if entry == name or (entry.endswith(f"/lib{name}") and is_whole(entry))]
        plugin = next(filter(None, map(locate, listed or [name])), None)
        others = [
            f"{folder}/{file}"
            for file in beside
            if file.startswith(f"lib{name}-rdmav") and file != f"lib{name}{suffix}"
        ]
        providers.append(
            Provider(name, f"{folder or loader.system_folder}/lib{name}{suffix}", bool(listed), plugin, tuple(others))
        )
    stale = [
        line for entry, line in entries.items() if line and f"lib{entry}{suffix}" not in beside and not is_whole(entry)
    ]
    private = dict.fromkeys(filter(None, (closed_to_users(tree, path) for path in (config, *paths))))
    return VerbsBuild(library, folder, suffix, config, tuple(providers), tuple(bad), tuple(stale), tuple(private))

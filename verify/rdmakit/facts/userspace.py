"""The stack's libraries and providers."""

from __future__ import annotations

import time
from collections.abc import Iterable
from functools import partial

from ..base.frozen import replace
from ..base.isolation import run_job
from ..model.facts import Library, SharedObject, Userspace
from . import misplaced, providers
from .loader import Loader, load
from .tree import Tree

SONAMES = {"libibverbs": "libibverbs.so.1", "librdmacm": "librdmacm.so.1", "libibumad": "libibumad.so.3"}
_LOAD_SECONDS = 8


def _load_errors(files: list[SharedObject]) -> dict[str, tuple[str, str]]:
    """Load files in a child. One that crashes it is blamed, and the rest are left untested."""
    paths = [file.path for file in files if not file.damage]
    if not paths:
        return {}
    job_result = run_job(partial(load, paths), time.monotonic() + _LOAD_SECONDS * len(paths), _LOAD_SECONDS)
    return dict(zip(paths, [*job_result.items, (f"loading it {job_result.problem}", "")]))


def read(tree: Tree, needed_providers: Iterable[str]) -> Userspace | None:
    """Read what an application would load. A capture without the C library holds no libraries to judge."""
    loader = Loader(tree)
    if not loader.system_folder and not tree.live:
        return None
    copies = {name: loader.copies(soname) for name, soname in SONAMES.items()}
    builds = [providers.read(tree, loader, copy.path, needed_providers) for copy in copies["libibverbs"]]
    picked = builds[0] if builds else None
    plugins = [provider.plugin for provider in picked.providers if provider.plugin] if picked else []
    errors = _load_errors([*(found[0] for found in copies.values() if found), *plugins]) if tree.live else {}

    def tried(file: SharedObject) -> SharedObject:
        if file.path not in errors:
            return file
        error, private = errors[file.path]
        return replace(file, load_error=error, private=file.private or private)

    def forced_by(found: tuple[SharedObject, ...]) -> str:
        if found and tree.real(found[0].path) in map(tree.real, loader.preloaded):
            return "LD_PRELOAD or /etc/ld.so.preload"
        return "LD_LIBRARY_PATH" if found and found[0].path.rpartition("/")[0] in map(tree.real, loader.forced) else ""

    if picked:
        loaded = [replace(provider, plugin=provider.plugin and tried(provider.plugin)) for provider in picked.providers]
        builds[0] = replace(picked, providers=tuple(loaded))
    return Userspace(
        libraries=tuple(Library(name, tuple(map(tried, found)), forced_by(found)) for name, found in copies.items()),
        builds=tuple(filter(None, builds)),
        strays=misplaced.read(tree, loader, next(filter(None, builds), None)),
        system_folder=loader.system_folder,
    )

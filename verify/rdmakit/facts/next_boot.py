"""The RDMA modules of the kernel that boots next, and whether they were built against each other."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache

from ..base import programs
from ..knowledge.drivers import DEPENDENT_MODULES
from ..model.facts import Module, NextBoot, Symbol
from . import boot, modules
from .tree import Tree

_CORE = ("ib_core", "ib_cm", "rdma_cm", "ib_uverbs")
_SECONDS = 10
_DKMS = "/var/lib/dkms"


def holders(tree: Tree) -> set[str]:
    """Return the loaded modules that use the RDMA core."""
    rows = (line.split() for line in (tree.text("/proc/modules") or "").splitlines())
    return {name for row in rows if len(row) > 3 and row[0] in _CORE for name in re.findall(r"(\w+),", row[3])}


def _symbols(tree: Tree, found: dict[str, Module]) -> Iterator[Symbol]:
    """Yield the first RDMA symbol of each module that its kernel lacks, or has in another version."""

    @cache
    def versions(option: str, name: str) -> dict[str, int] | None:
        code, output, _ = programs.run(["modprobe", option, tree.outside(found[name].path or "")], _SECONDS)
        listed = re.findall(r"(?m)^(0x[0-9a-f]+)\s+(\S+)", output)
        return {symbol: int(crc, 16) & 0xFFFFFFFF for crc, symbol in listed} if code == 0 else None

    def origin(name: str) -> str:
        """Modules in a kernel's own folder were built together."""
        return "" if "/kernel/" in (found[name].path or "") else name

    for module in found.values():
        below = [name for name in dict.fromkeys((*module.depends, *_CORE)) if name != module.name and found[name].path]
        uses_core = module.name in DEPENDENT_MODULES or "ib_core" in module.depends
        if module.damage or not (module.path and uses_core):
            continue
        if found["ib_core"].builtin and origin(module.name):  # There is no file to ask.
            yield Symbol(module.name, "", "unreadable")
        if "ib_core" not in below or not (origin(module.name) or origin("ib_core")):
            continue
        wanted = versions("--dump-modversions", module.name)
        if not (wanted and versions("--show-exports", "ib_core")):
            yield Symbol(module.name, "", "unreadable")
            continue
        offered = {name: crc for other in below for name, crc in (versions("--show-exports", other) or {}).items()}
        for name, crc in wanted.items():
            if name.startswith(("ib_", "__ib_", "rdma_", "__rdma_")) and offered.get(name) != crc:
                yield Symbol(module.name, name, "differs" if name in offered else "missing")
                break


def _vendor_packages(tree: Tree) -> tuple[str, ...]:
    """A module whose build has failed stays in DKMS's tree. One that was removed does not."""
    names = [name for name in tree.names(_DKMS) or () if tree.names(f"{_DKMS}/{name}")]
    if any(tree.exists(f"{folder}/systemd/system/openibd.service") for folder in ("/lib", "/usr/lib")):
        names.append("openibd")
    return tuple(names)


def read(tree: Tree, names: Iterable[str], *, signatures: bool) -> NextBoot:
    kernel = boot.next_kernel(tree)
    if kernel is None:
        return NextBoot()
    using = holders(tree)
    listed = modules.read(tree, kernel, {*names, *using, *_CORE}, signatures=signatures, running=False)
    symbols = tuple(_symbols(tree, {module.name: module for module in listed}))
    return NextBoot(kernel, listed, tuple(sorted(using)), symbols, _vendor_packages(tree))

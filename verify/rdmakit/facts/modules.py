"""Kernel modules: loaded, present on disk, or held back by configuration."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from ..base import programs
from ..model.facts import Line, Module
from . import elf
from .tree import Tree

_CONFIG_ROOTS = ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")
_INDEX_LIMIT = 32 << 20
_SIGNATURE = b"~Module signature appended~\n"
_MAGIC = {".xz": b"\xfd7zXZ", ".zst": b"\x28\xb5\x2f\xfd", ".gz": b"\x1f\x8b"}


def canonical(name: str) -> str:
    """Return a module's name from its file name or path. Dashes and underscores are the same to modprobe."""
    return name.rpartition("/")[2].partition(".ko")[0].replace("-", "_")


def _obstacles(tree: Tree) -> tuple[dict[str, list[Line]], dict[str, list[Line]]]:
    """Return the blacklist lines of each module, and the lines that stop even an explicit modprobe."""
    blacklists: dict[str, list[Line]] = defaultdict(list)
    overrides: dict[str, list[Line]] = defaultdict(list)
    for line in tree.lines(tree.drop_ins(f"{root}/modprobe.d" for root in _CONFIG_ROOTS)):
        verb, name, *rest = [*line.text.split(), ""]
        command = " ".join(rest).partition("#")[0].strip()
        if verb == "blacklist":
            blacklists[canonical(name)].append(line)
        elif (verb == "install" and not re.search(r"modprobe|insmod", command)) or (
            verb == "alias" and command in ("off", "null")
        ):
            overrides[canonical(name)].append(line)
    for word in (tree.value("/proc/cmdline") or "").split():
        key, _, names = word.partition("=")
        if key in ("modprobe.blacklist", "module_blacklist"):
            for name in names.split(","):
                (blacklists if key == "modprobe.blacklist" else overrides)[canonical(name)].append(
                    Line("/proc/cmdline", 0, word)
                )
    return blacklists, overrides


def _boot_list(tree: Tree) -> set[str]:
    folders = [*(f"{root}/modules-load.d" for root in _CONFIG_ROOTS), "/etc/rdma/modules"]
    paths = [*tree.drop_ins(folders[:-1]), *tree.drop_ins(folders[-1:]), "/etc/modules"]
    return {canonical(line.text.split()[0]) for line in tree.lines(paths)}


def damage(tree: Tree, path: str) -> str:
    """Return what a look at its start shows to be wrong with a module's file, or nothing."""
    start = tree.data(path, elf.HEADER_BYTES)
    if start is None:
        return "is missing" if tree.live and not tree.exists(path) else ""
    magic = _MAGIC.get(path[path.rfind(".") :])
    if magic is None:
        return elf.damage(tree, path, start)
    return "" if start.startswith(magic) else "is not a kernel module"


def is_signed(tree: Tree, path: str) -> bool | None:
    if path.endswith(".ko"):
        end = tree.data(path, len(_SIGNATURE), -len(_SIGNATURE))
        return None if end is None else end == _SIGNATURE
    packed = tree.data(path, 256 << 20) if path.endswith(".xz") else None
    if packed is None:  # The standard library cannot unpack zstd.
        code, signer, _ = programs.run(["modinfo", "-F", "signer", path], 5) if tree.live else (None, "", "")
        return bool(signer.strip()) if code == 0 else None
    import lzma

    try:
        return lzma.decompress(packed).endswith(_SIGNATURE)
    except lzma.LZMAError:
        return None


def _index(tree: Tree, kernel: str | None) -> dict[str, str] | None:
    """Return the lines of a kernel's modules.dep by their modules' names."""
    text = tree.text(f"/lib/modules/{kernel}/modules.dep", _INDEX_LIMIT)
    if text is None:
        return None
    # The first line for a name wins. A pattern, or a call of `canonical`, would take twice as long on so many.
    lines, plain = text.split("\n")[::-1], text.replace("-", "_").split("\n")[::-1]
    return dict(zip([line.partition(":")[0].rpartition("/")[2].partition(".")[0] for line in plain], lines))


def read(
    tree: Tree, kernel: str | None, names: Iterable[str], *, signatures: bool = False, running: bool = True
) -> tuple[Module, ...]:
    """Read the named modules and all that they depend on. In a kernel that is not `running`, none is loaded."""
    folder = f"/lib/modules/{kernel}"
    index = _index(tree, kernel)
    builtin = set(map(canonical, (tree.text(f"{folder}/modules.builtin") or "").split()))
    listing = tree.text("/proc/modules") if running else ""
    loaded = None if listing is None else {line.partition(" ")[0]: line for line in listing.splitlines()}
    in_sysfs = set(tree.unsorted("/sys/module") if running else ())
    blacklists, overrides = _obstacles(tree)
    at_boot = _boot_list(tree)
    found: dict[str, Module] = {}
    pending = sorted(map(canonical, names))
    while pending:
        name = pending.pop()
        if name in found:
            continue
        listed = (index or {}).get(name, "").replace(":", " ").split()
        paths = [path if path.startswith("/") else f"{folder}/{path}" for path in listed]
        is_in = None if loaded is None else name in loaded
        if name in builtin or name in in_sysfs:
            is_in = True
        taints = (loaded or {}).get(name, "").partition("(")[2]
        out_of_tree = "O" in taints if is_in else bool(paths) and not paths[0].startswith(f"{folder}/kernel/")
        found[name] = Module(
            name=name,
            loaded=is_in,
            builtin=name in builtin,
            path=None if index is None else "".join(paths[:1]),
            damage=damage(tree, paths[0]) if paths else "",
            depends=tuple(map(canonical, paths[1:])),
            signed=is_signed(tree, paths[0]) if signatures and paths and "/kernel/" not in paths[0] else None,
            out_of_tree=out_of_tree,
            blacklists=tuple(blacklists.get(name, ())),
            overrides=tuple(overrides.get(name, ())),
            at_boot=name in at_boot,
        )
        pending += found[name].depends
    return tuple(found[name] for name in sorted(found))

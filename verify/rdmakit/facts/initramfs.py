"""The initramfs of the next kernel. A module that it loads stays loaded, whatever the disk has."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator

from ..model.facts import Flaw
from . import modprobe
from .boot import Entry
from .modules import canonical
from .tree import Tree

_SECONDS = 30
_IDENTITY = ("srcversion", "version", "vermagic", "depends")  # An initramfs may hold a module unpacked or stripped.


def differences(
    tree: Tree, kernel: str, image: str, folder: str, modules: set[str], *, reloads: bool
) -> Iterator[Flaw]:
    """Yield how an image that was unpacked into a folder differs from the disk."""
    paths = [f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names]
    packed = [path for path in paths if ".ko" in path and canonical(path) in modules]
    inside = modprobe.describe(tree, kernel, packed) or {}
    outside = modprobe.describe(tree, kernel, sorted(inside)) or {}
    for name in sorted(inside.keys() & outside.keys()):
        if any(inside[name].fields.get(key) != outside[name].fields.get(key) for key in _IDENTITY):
            seen = f"holds another {name} than {outside[name].path}"
            yield Flaw(name, "initramfs", image, seen, "none" if reloads else "stops")
    on_disk = {(one.verb, one.name, one.rest) for one in modprobe.settings(tree, modprobe.LASTING_ROOTS)}
    for top in sorted({path.rpartition("/modprobe.d/")[0] for path in paths if "/modprobe.d/" in path}):
        for one in modprobe.settings(Tree(top), [""]):
            if one.name in inside and (one.verb, one.name, one.rest) not in on_disk:
                # A module that does not load from the initramfs is tried again from the disk.
                seen = f"still has `{one.line.text.strip()}` in {one.line.file.lstrip('/')}"
                yield Flaw(one.name, "initramfs", image, seen, "none")


def _contents(tree: Tree, kernel: str, image: str, modules: set[str], reloads: bool) -> Iterator[Flaw]:
    lister = next(filter(tree.has_program, ("lsinitramfs", "lsinitrd")), None)
    if lister is None or tree.data(image, 1) is None:
        yield Flaw("initramfs", "initramfs", image, "cannot be looked into here", "none")
        return
    code, listing, errors = tree.run([lister, tree.outside(image)], _SECONDS)
    if code != 0:
        yield Flaw("initramfs", "initramfs", image, f"cannot be listed: {errors[-200:]}", "may-stop")
    elif any(canonical(path) in modules for path in re.findall(r"\S+\.ko\b", listing)):
        with tempfile.TemporaryDirectory(prefix="rdmakit-") as folder:
            unpack = ["unmkinitramfs", tree.outside(image), folder]
            if lister == "lsinitrd":
                unpack = ["env", "-C", folder, "lsinitrd", "--unpack", tree.outside(image)]
            code, _, errors = tree.run(unpack, _SECONDS)
            if code != 0:
                yield Flaw("initramfs", "initramfs", image, f"cannot be unpacked: {errors[-200:]}", "none")
            else:
                yield from differences(tree, kernel, image, folder, modules, reloads=reloads)


def read(tree: Tree, entry: Entry, modules: set[str], *, reloads: bool) -> Iterator[Flaw]:
    """Yield what is wrong with the initramfs. With `reloads`, openibd replaces the modules that it loaded."""
    usual = (f"/boot/initrd.img-{entry.kernel}", f"/boot/initramfs-{entry.kernel}.img")
    # The boot loader's paths start at the file system that holds /boot.
    named = [next(filter(tree.exists, (f"/boot{path}", path)), path) for path in entry.initrds]
    for image in named or filter(tree.exists, usual):
        status = tree.status(image)
        if status is None or status.st_size == 0:
            seen = "is empty" if status else "is missing, and the boot entry names it"
            yield Flaw("initramfs", "initramfs", image, seen, "stops" if named else "may-stop")
        elif entry.kernel in image:  # The others hold microcode.
            yield from _contents(tree, entry.kernel, image, modules, reloads)

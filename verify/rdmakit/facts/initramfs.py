"""The initramfs of the next kernel. A module that it loads stays loaded, whatever the disk has."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..model.facts import Flaw
from . import cpio, modprobe
from .boot import Entry
from .modules import canonical
from .tree import Tree

_IDENTITY = ("srcversion", "version", "vermagic", "depends")  # An initramfs may hold a module unpacked or stripped.


def _differences(
    tree: Tree, kernel: str, image: str, packed: dict[str, bytes], folder: Path, *, reloads: bool
) -> Iterator[Flaw]:
    """Yield how an image's modules and options differ from the disk's. `folder` is for modinfo to read them from."""
    copies: dict[str, list[str]] = {}
    (folder / "modprobe.d").mkdir()
    for number, (name, content) in enumerate(packed.items()):
        path = folder / "modprobe.d" / Path(name).name
        if not name.endswith(".conf"):
            path = folder / str(number) / Path(name).name
            path.parent.mkdir()
            copies.setdefault(canonical(name), []).append(str(path))
        if not path.exists() or name.startswith("etc/"):
            path.write_bytes(content)
    for name, own in sorted((modprobe.describe(tree, kernel, sorted(copies)) or {}).items()):
        # Of two copies, depmod prefers the same one there as on the disk.
        inside = [
            one for path in copies.get(name, ()) for one in (modprobe.describe(tree, kernel, [path]) or {}).values()
        ]
        if inside and not any(all(one.fields.get(key) == own.fields.get(key) for key in _IDENTITY) for one in inside):
            yield Flaw(
                name, "initramfs", image, f"holds another {name} than {own.path}", "none" if reloads else "stops"
            )
    on_disk = {(one.verb, one.name, one.rest) for one in modprobe.settings(tree, modprobe.LASTING_ROOTS)}
    for setting in modprobe.settings(Tree(str(folder)), [""]):
        if setting.name in copies and (setting.verb, setting.name, setting.rest) not in on_disk:
            # A module that does not load from the initramfs is tried again from the disk.
            seen = f"still has `{setting.line.text.strip()}` in {setting.line.file.lstrip('/')}"
            yield Flaw(setting.name, "initramfs", image, seen, "none")


def _contents(tree: Tree, kernel: str, image: str, modules: set[str], reloads: bool) -> list[Flaw]:
    def wanted(name: str) -> bool:
        if name.endswith(".conf"):
            return "/modprobe.d/" in name
        return ".ko" in name and canonical(name) in modules

    try:
        packed = cpio.files(tree.outside(image), wanted)
        with tempfile.TemporaryDirectory(prefix="rdmakit-") as folder:
            return list(_differences(tree, kernel, image, packed, Path(folder), reloads=reloads))
    except cpio.DamagedError as error:
        return [Flaw("initramfs", "initramfs", image, str(error), "may-stop")]
    except OSError as error:
        return [Flaw("initramfs", "initramfs", image, f"cannot be looked into here: {error.strerror or error}", "none")]


def _on_disk(tree: Tree, path: str) -> str:
    """The boot loader's paths start at the top of a file system, which with btrfs or ZFS is above what is mounted."""
    return next(filter(tree.exists, (f"/boot{path}", path, f"/boot/{Path(path).name}")), path)


def read(tree: Tree, entry: Entry, modules: set[str], *, reloads: bool) -> Iterator[Flaw]:
    """Yield what is wrong with the initramfs. With `reloads`, openibd replaces the modules that it loaded."""
    usual = (f"/boot/initrd.img-{entry.kernel}", f"/boot/initramfs-{entry.kernel}.img")
    named = [_on_disk(tree, path) for path in entry.initrds]
    for image in named or filter(tree.exists, usual):
        status = tree.status(image)
        if status is None or status.st_size == 0:
            seen = "is empty" if status else "is missing, and the boot entry names it"
            yield Flaw("initramfs", "initramfs", image, seen, "stops" if named else "may-stop")
        elif entry.kernel in image:  # The others hold microcode.
            yield from _contents(tree, entry.kernel, image, modules, reloads)

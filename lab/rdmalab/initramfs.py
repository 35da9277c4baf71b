"""The guests' initramfs: busybox and the disk drivers, followed by one node's own files."""

from __future__ import annotations

import lzma
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from .host import run

GUEST_FILES = Path(__file__).parent / "guest"
_DISK_MODULES = ("virtio_pci", "virtio_blk", "crc32c_generic", "ext4")


def _pack(files: Mapping[str, bytes]) -> bytes:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for path, content in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
        entries = sorted(folder.rglob("*"))
        for entry in entries:
            entry.chmod(0o755)
        listing = "\n".join(str(entry.relative_to(folder)) for entry in entries)
        return run("cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0", cwd=folder, stdin=listing.encode())


def write_boot_files(root: Path, target: Path) -> None:
    """Write `kernel` and `initramfs` for the one kernel in an unpacked root."""
    (folder,) = (root / "usr/lib/modules").iterdir()
    release = folder.name
    kernel = folder / "vmlinuz" if (folder / "vmlinuz").exists() else root / f"boot/vmlinuz-{release}"  # sid moved it.
    run("depmod", "-b", root, release)
    index = (root / "usr/lib/modules" / release / "modules.dep").read_text()
    loadable = [name for name in _DISK_MODULES if f"/{name}.ko" in index]  # The rest are built in, or gone.
    shown = run("modprobe", "-d", root, "-S", release, "-C", "/dev/null", "--show-depends", "-a", *loadable)
    modules = [
        line.removeprefix("insmod ").strip() for line in shown.decode().splitlines() if line.startswith("insmod")
    ]
    files = {"init": (GUEST_FILES / "init").read_bytes(), "bin/busybox": (root / "usr/bin/busybox").read_bytes()}
    for order, module in enumerate(dict.fromkeys(modules)):
        content = Path(module).read_bytes()
        files[f"modules/{order:02}.ko"] = lzma.decompress(content) if module.endswith(".xz") else content
    (target / "initramfs").write_bytes(_pack(files))
    shutil.copyfile(kernel, target / "kernel")


def with_identity(base: Path, files: Mapping[str, str]) -> bytes:
    """Return an initramfs that also copies `files` onto the root disk at its first boot."""
    return base.read_bytes() + _pack({f"identity{path}": text.encode() for path, text in files.items()})

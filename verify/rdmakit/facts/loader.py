"""Where the dynamic loader looks for a library, and whether what it finds loads."""

from __future__ import annotations

import os
import stat
import struct
from collections.abc import Iterator, Sequence

from ..knowledge.verbs import FIRST_CALLS
from ..model.facts import SharedObject
from . import elf
from .tree import Tree

_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
BUILD_LINKS = "/usr/local/lib/rdma-core-links"  # It puts a source build's libraries, and no others, first.
_SYSTEM_FOLDERS = (
    *(f"/usr/lib/{machine}-linux-gnu" for machine in (os.uname().machine, "x86_64", "aarch64", "powerpc64le")),
    *("/usr/lib64", "/usr/lib"),
)


def closed_to_users(tree: Tree, path: str) -> str:
    """Return the file or folder whose mode keeps ordinary users from reading a path, or nothing."""
    if not tree.live:  # Unpacking a capture changes modes.
        return ""
    real = tree.real(path)
    needed = stat.S_IROTH
    while real:
        status = tree.status(real)
        if status and not status.st_mode & needed:
            return real
        real, needed = real.rpartition("/")[0], stat.S_IXOTH
    return ""


class Loader:
    """The loader's search order: LD_LIBRARY_PATH, the cache that ldconfig writes, then the system's folders."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._cache = tree.data("/etc/ld.so.cache", 16 << 20) or b""
        self._cache = self._cache[max(0, self._cache.find(_CACHE_MAGIC)) :]
        # Where /usr is not merged, as in older containers, the C library alone lies outside it.
        places = [
            (folder, f"{above}/libc.so.6")
            for folder in _SYSTEM_FOLDERS
            for above in (folder, folder.removeprefix("/usr"))
        ]
        self.system_folder, self.c_library = next((place for place in places if tree.exists(place[1])), ("", ""))
        self.forced = [
            path for path in os.environ.get("LD_LIBRARY_PATH", "").split(":") if path.startswith("/") and tree.live
        ]
        preloads = f"{os.environ.get('LD_PRELOAD', '') if tree.live else ''} {tree.text('/etc/ld.so.preload') or ''}"
        self.preloaded = preloads.replace(":", " ").split()

    def _cached(self, name: str) -> Iterator[str]:
        cache, key = self._cache, name.encode() + b"\0"
        if not cache.startswith(_CACHE_MAGIC) or len(cache) < 48 or key not in cache:
            return
        count = min(int.from_bytes(cache[20:24], "little"), (len(cache) - 48) // 24)
        for name_at, path_at in struct.iter_unpack("<4xII12x", cache[48 : 48 + 24 * count]):
            if cache.startswith(key, name_at):
                yield os.fsdecode(cache[path_at : cache.find(b"\0", path_at)])

    def inspect(self, path: str) -> SharedObject | None:
        """Describe a file, or return None if there is not even a link of that name."""
        tree = self._tree
        if not tree.exists(path) and tree.link(path) is None:
            return None
        return SharedObject(path, elf.damage(tree, path), closed_to_users(tree, path), target=tree.link(path) or "")

    def copies(self, name: str) -> tuple[SharedObject, ...]:
        """Return every copy of a library that the loader could find, its pick first."""
        tree = self._tree
        paths = [path for path in self.preloaded if path.rpartition("/")[2].startswith(name)]
        paths += [f"{folder}/{name}" for folder in self.forced]
        paths += [*self._cached(name), *(f"{folder}/{name}" for folder in (self.system_folder, "/usr/lib"))]
        found: dict[str, str] = {}
        for path in paths:
            if tree.exists(path) and not elf.is_32_bit(tree, path):
                folder, _, last = path.rpartition("/")
                if folder == BUILD_LINKS:
                    folder = tree.real(path).rpartition("/")[0]
                found.setdefault(tree.real(path), f"{tree.real(folder)}/{last}")
        return tuple(filter(None, map(self.inspect, found.values())))


def _mapped(tree: Tree) -> list[str]:
    """Return the shared libraries in this process."""
    lines = (tree.text("/proc/self/maps") or "").splitlines()
    return [line[line.index("/") :] for line in lines if " r-xp " in line and ".so." in line]


def _link(path: str) -> None:
    """Hold a copy that is not the system's to the symbol versions that the system's programs ask for."""
    folder, _, name = path.rpartition("/")
    for soname, call in FIRST_CALLS.items():
        if name.startswith(soname) and folder not in _SYSTEM_FOLDERS:
            from ..base.linking import open_library  # ctypes is slow to import.

            open_library(path, *call)


def load(paths: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Load each file into this process. No verbs call is made.

    Yield the loader's complaint, and what keeps ordinary users from the libraries that came with the file.
    """
    from _ctypes import dlopen

    tree = Tree()
    for path in paths:
        try:
            dlopen(path, os.RTLD_NOW)
            _link(path)
        except OSError as error:
            yield str(error), ""
        else:
            brought = _mapped(tree) if path == paths[0] else ()  # The others need nothing that the first does not.
            yield "", next(filter(None, (closed_to_users(tree, one) for one in brought)), "")

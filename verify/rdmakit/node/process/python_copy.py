"""A copy in memory of this Python and its loaded modules, which can start where none of the host's files are in reach.

It starts under the C library of the place that it has come to, as that place's libraries need. Only if that is older
than the host's, which Python needs, does it use a copy of the host's. Since all are copies, what runs beside it cannot
reach a file of the host through /proc.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import io
import marshal
import os
import re
import sys
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from ...base import memory_file
from ...base.errors import InputError
from ...facts.loader import Loader
from ...facts.tree import Tree

# The parts of glibc that a library may ask for. They must all be of one release.
_GLIBC = ("libc.so.6", "libm.so.6", "libpthread.so.0", "libdl.so.2", "librt.so.1", "libutil.so.1")
_LOADER = re.compile(r"ld-linux.*\.so\.[0-9]|ld64\.so\.[0-9]")
_START = """\
import importlib.machinery, importlib.util, os, sys
sys.path[:] = [os.environ["PYTHONPATH"]]
files = os.path.dirname(sys.path[0])

class Extensions:
    def find_spec(name, path=None, target=None):
        if name in extensions:
            loader = importlib.machinery.ExtensionFileLoader(name, "%s/%d" % (files, extensions[name]))
            return importlib.util.spec_from_file_location(name, loader.path, loader=loader)

sys.meta_path.append(Extensions)
os.environ.clear()
os.environ.update(variables)
importlib.import_module(module).answer(request)
"""


def copy_of(path: str) -> int:
    """Return the descriptor of a file's copy in memory."""
    with open(path, "rb") as file:
        return memory_file.create(file.read(), inherited=True)


def _compiled(code: Any) -> bytes:
    return importlib.util.MAGIC_NUMBER + bytes(12) + marshal.dumps(code)


def _mapped(tree: Tree) -> list[str]:
    lines = (tree.text("/proc/self/maps") or "").splitlines()
    paths = (line[line.index("/") :] for line in lines if " r-xp " in line and "/" in line)
    return [path.removesuffix(" (deleted)") for path in dict.fromkeys(paths) if ".so" in os.path.basename(path)]


def _is_left(library: str) -> bool:
    """In FIPS mode, EL 8's OpenSSL ends a process unless its checksum lies beside its file. No probe needs it."""
    program_needs_it = {"_hashlib", "_ssl"} & set(sys.builtin_module_names)
    return os.path.basename(library).startswith(("libcrypto.so", "libssl.so")) and not program_needs_it


class Glibc:
    """The C library of the root that this process is in."""

    def __init__(self, tree: Tree) -> None:
        found = Loader(tree)
        self.folder, self.system_folder = os.path.dirname(found.c_library), found.system_folder
        content = tree.data(found.c_library, 64 << 20)
        # The newest symbol version that it defines: 36 for GLIBC_2.36.
        self.version = max(map(int, re.findall(rb"GLIBC_2\.([0-9]{1,3})\0", content or b"")), default=0)
        paths = [f"{folder}/{name}" for folder in (self.folder, "/lib") for name in tree.unsorted(folder)]
        self.loader = next((path for path in paths if _LOADER.fullmatch(os.path.basename(path))), "")


class PythonCopy:
    """It has the modules that are loaded when it is made, and no others."""

    def __init__(self) -> None:
        tree = Tree()
        self._glibc = Glibc(tree)
        if not self._glibc.loader:
            raise InputError("this node's C library is not glibc, or lies in an unknown place")
        self._program, self._loader = copy_of("/proc/self/exe"), copy_of(self._glibc.loader)
        self._extensions: dict[str, int] = {}
        self._modules = dict(self._loaded_modules())
        parts = [path for name in _GLIBC if tree.exists(path := f"{self._glibc.folder}/{name}")]
        self._glibc_parts = [copy_of(path) for path in parts]
        modules = [sys.modules[name].__file__ or "" for name in self._extensions]
        taken = set(map(os.path.realpath, (self._glibc.loader, *parts, *modules)))
        self._libraries = [copy_of(path) for path in _mapped(tree) if path not in taken and not _is_left(path)]

    def _loaded_modules(self) -> Iterator[tuple[str, bytes]]:
        for name, module in list(sys.modules.items()):
            spec: Any = getattr(module, "__spec__", None)
            if spec is None or spec.name != name or not spec.has_location:  # It is a part of the program.
                continue
            if isinstance(spec.loader, importlib.machinery.ExtensionFileLoader):
                self._extensions[name] = copy_of(spec.origin)
            else:
                ending = ".pyc" if spec.submodule_search_locations is None else "/__init__.pyc"
                yield name.replace(".", "/") + ending, _compiled(spec.loader.get_code(name))

    def _archive(self, names: Mapping[str, object]) -> int:
        start = "".join(f"{name} = {value!a}\n" for name, value in names.items()) + _START
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, content in {**self._modules, "start.pyc": _compiled(compile(start, "start", "exec"))}.items():
                archive.writestr(zipfile.ZipInfo(name), content)
        return memory_file.create(packed.getvalue(), inherited=True)

    def run(self, module: str, request: str, variables: Mapping[str, str]) -> NoReturn:
        """Replace this process by the copy, which calls a module's `answer`. The loader is given `variables` too."""
        tree = Tree()
        here = Glibc(tree)
        if not here.version and any(name.startswith("ld-musl-") for name in tree.unsorted("/lib")):
            raise InputError("its libraries are built for musl, and cannot be loaded from the host")
        if not tree.exists("/proc/self/fd"):
            raise InputError("it has no /proc")
        files = f"/proc/{os.readlink('/proc/self')}/fd"  # Children close their own descriptors, and use these.
        loader, libraries, environment = here.loader, self._libraries, dict(variables)
        if not here.loader or here.version < self._glibc.version:
            loader, libraries = f"{files}/{self._loader}", [*libraries, *self._glibc_parts]
            if not tree.exists("/etc/ld.so.cache"):  # The host's loader has other folders built in.
                folders = (variables.get("LD_LIBRARY_PATH"), here.folder, here.system_folder)
                environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        names = {"extensions": self._extensions, "variables": dict(variables), "module": module, "request": request}
        preloads = [*(f"{files}/{descriptor}" for descriptor in libraries), variables.get("LD_PRELOAD", "")]
        environment.update(
            LD_PRELOAD=" ".join(preloads), PYTHONHOME=files, PYTHONPATH=f"{files}/{self._archive(names)}"
        )
        # The first name on the path would be the working folder, in which the target could have a `start` of its own.
        python = [
            f"{files}/{self._program}",
            "-S",
            "-B",
            "-X",
            "utf8",
            "-c",
            "import sys; del sys.path[0]; import start",
        ]
        os.execve(loader, [loader, *python], environment)

"""Chooses between the two implementations of the verbs interface, and loads one into a worker."""

from __future__ import annotations

import os
import re
import sys

from ..base.errors import InputError
from ..model.probes import Pyverbs, UntestedError
from .verbs.interface import Verbs

VARIABLE = "RDMAKIT_VERBS"

_chosen = ""


def forced() -> str:
    """Return the implementation that the environment demands, or nothing."""
    name = os.environ.get(VARIABLE, "")
    if name not in ("", "pyverbs", "ctypes"):
        raise InputError(f"{VARIABLE} must be pyverbs or ctypes, not {name!r}")
    return name


def choose(name: str) -> None:
    """Have this process and its children use an implementation. This loads nothing."""
    global _chosen
    _chosen = name


def chosen() -> str:
    return _chosen


def verbs() -> Verbs:
    """Return the chosen implementation. Only a worker may call this: loading one can crash."""
    if _chosen == "pyverbs":
        from .verbs import through_pyverbs

        return through_pyverbs
    if _chosen == "ctypes":
        from .verbs import through_ctypes

        return through_ctypes
    raise UntestedError("the verbs interface could not be loaded; `rdmakit check` says why")


def bundled_library(maps: str, package: str) -> str | None:
    """Return the libibverbs that PyPI's wheel brought along, if a process's memory map shows that it got loaded."""
    lines = "\n".join(line for line in maps.splitlines() if package in line and "/libibverbs" in line)
    paths = re.findall(r"(?m) (/.*/libibverbs(?:-[0-9a-f]+)?\.so[.0-9]*)$", lines) if lines else []
    return next((path for path in paths if path.startswith(package)), None)  # In pyverbs/ or pyverbs.libs/.


def load_pyverbs() -> Pyverbs:
    """Choose and import pyverbs. This makes no verbs call, so the process may still fork."""
    choose("pyverbs")
    try:
        verbs()
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "pyverbs":
            return Pyverbs("absent", f"{sys.executable} has no pyverbs")
        said = str(error)  # The loader gives the library at fault only in its message.
        return Pyverbs("broken", said, blames_the_stack="libibverbs" in said or "librdmacm" in said)
    package = os.path.realpath(sys.modules["pyverbs"].__path__[0])
    with open("/proc/self/maps", errors="replace") as maps:
        bundled = bundled_library(maps.read(), package)
    return Pyverbs("bundled", bundled) if bundled else Pyverbs("ok", package)

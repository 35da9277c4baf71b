"""Loads a shared library as strictly as the loader does for a program that was linked against it."""

from __future__ import annotations

import ctypes
from itertools import count, takewhile

_DT_VERDEF = 0x6FFFFFFC


def _defines_versions(handle: int) -> bool:
    """A handle is a `struct link_map`. Its third word leads to the dynamic section: pairs of a tag and a value."""
    dynamic = ctypes.cast(handle, ctypes.POINTER(ctypes.POINTER(ctypes.c_long)))[2]
    return _DT_VERDEF in takewhile(bool, (dynamic[at] for at in count(0, 2)))


def open_library(path: str, symbol: str, version: str, mode: int = ctypes.RTLD_LOCAL) -> ctypes.CDLL:
    """Load a library that must have a symbol in a version. One without any versions serves all programs."""
    library = ctypes.CDLL(path, mode, use_errno=True)
    find = ctypes.CDLL(None).dlvsym
    find.restype, find.argtypes = ctypes.c_void_p, (ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p)
    if not find(library._handle, symbol.encode(), version.encode()) and _defines_versions(library._handle):
        raise OSError(f"{path}: it lacks {symbol} in version {version}, which programs are linked against")
    return library

"""Files that lie in memory alone, and are gone once they are closed."""

from __future__ import annotations

import ctypes
import os

from .errors import InputError

_MFD_CLOEXEC = 1


def create(content: bytes, *, inherited: bool = False) -> int:
    """Return the descriptor of a new file with this content. An `inherited` one stays open in the next program."""
    libc = ctypes.CDLL(None, use_errno=True)  # In conda's Python, `os` lacks this call.
    descriptor: int = libc.memfd_create(b"rdmakit", 0 if inherited else _MFD_CLOEXEC)
    if descriptor < 0:
        raise InputError(f"cannot make a file in memory: {os.strerror(ctypes.get_errno())}")
    with open(descriptor, "wb", closefd=False) as file:
        file.write(content)
    return descriptor

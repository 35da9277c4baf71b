"""Just enough of ELF to tell a whole file from a damaged one without loading it."""

from __future__ import annotations

import struct

from .tree import Tree

_MAGIC = b"\x7fELF"
HEADER_BYTES = 64


def is_32_bit(tree: Tree, path: str) -> bool:
    """Tell whether the loader passes over a file as being for another word size."""
    return tree.data(path, 5) == _MAGIC + b"\x01"


def damage(tree: Tree, path: str, start: bytes | None = None) -> str:
    """Return what is wrong with a file, as words that follow its name, or nothing."""
    status, header = tree.status(path), start or tree.data(path, HEADER_BYTES)
    if status is None:
        return "is a link to a file that does not exist"
    if header is None:
        return ""
    if not header:
        return "is empty"
    if not header.startswith(_MAGIC):
        return "is not an ELF file"
    if len(header) < HEADER_BYTES:
        return f"is cut short at {status.st_size} bytes"
    if header[4:6] == b"\x02\x01":  # 64-bit, little-endian. The section table ends the file.
        table, entry_size, entries = struct.unpack_from("<Q10xHH", header, 40)
        if status.st_size < table + entry_size * entries:
            return f"is cut short at {status.st_size} of {table + entry_size * entries} bytes"
    return ""

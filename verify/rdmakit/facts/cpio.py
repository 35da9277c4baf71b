"""Takes files out of an initramfs: plain cpio archives one after another, and then a compressed one.

`unmkinitramfs` starts a dozen programs for each file of a plain archive, and Ubuntu 24.04 has its modules in one.
"""

from __future__ import annotations

import re
import subprocess
from collections.abc import Callable, Iterator
from typing import IO

from ..base import programs

_HEADER = re.compile(rb"07070[12][0-9A-Fa-f]{104}")
_UNPACKERS = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5": "zstd",
    b"\xfd7": "xz",
    b"\x5d\x00": "xz",
    b"BZ": "bzip2",
    b"\x02\x21": "lz4",
    b"\x89L": "lzop",
}
_LONGEST_NAME = 4096
_CHUNK = 1 << 20


class DamagedError(Exception):
    """The kernel could not unpack the image either."""


def _chunks(stream: IO[bytes], size: int) -> Iterator[bytes]:
    while size:
        chunk = stream.read(min(size, _CHUNK))
        if not chunk:
            raise DamagedError("is cut short")
        size -= len(chunk)
        yield chunk


def _plain(stream: IO[bytes], wanted: Callable[[str], bool], found: dict[str, bytes]) -> bytes:
    """Add the wanted files of plain archives to `found`. Return the first bytes of what follows the archives."""
    ended = True
    while start := stream.read(4):
        if not start.strip(b"\0"):
            continue
        if start != b"0707":
            break
        header = start + b"".join(_chunks(stream, 106))
        if not _HEADER.fullmatch(header) or int(header[94:102], 16) > _LONGEST_NAME:
            raise DamagedError("has a broken cpio header")
        mode, size, name_size = (int(header[at : at + 8], 16) for at in (14, 54, 94))
        padded = b"".join(_chunks(stream, name_size + -(110 + name_size) % 4))
        name = padded.partition(b"\0")[0].decode(errors="replace")
        keeps = mode >> 12 == 0o10 and size > 0 and wanted(name)  # Of hard links, only one has the content.
        content = [chunk for chunk in _chunks(stream, size + -size % 4) if keeps]
        if keeps:
            found[name] = b"".join(content)[:size]
        ended = name == "TRAILER!!!"
    if not ended:
        raise DamagedError("is cut short")
    return start


def files(path: str, wanted: Callable[[str], bool]) -> dict[str, bytes]:
    """Return the wanted regular files by name. An OSError means that the image cannot be looked into here."""
    found: dict[str, bytes] = {}
    with open(path, "rb") as image:
        start = _plain(image, wanted, found)
        offset = image.tell() - len(start)
    if not start:
        return found
    if start[:2] not in _UNPACKERS:
        raise DamagedError("is in no format that the kernel unpacks")
    name = _UNPACKERS[start[:2]]
    program = programs.find(name)
    if program is None:
        raise OSError(f"{name} is not installed")
    with open(path, "rb", buffering=0) as image:
        image.seek(offset)
        with subprocess.Popen(
            [program, "-dc"], stdin=image, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as child:
            rest = _plain(child.stdout, wanted, found) if child.stdout else b""
    if rest or child.returncode == 1 or (child.returncode and name != "gzip"):  # gzip's 2 is for data behind its own.
        raise DamagedError(f"cannot be unpacked by {name}")
    return found

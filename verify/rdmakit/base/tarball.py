"""Unpacks a tarball from elsewhere, within limits, and never writes outside the given folder.

`tarfile` decodes each header, and does no more. Its own walk reads extended headers of any size, keeps every member in
memory, and takes an archive that was cut short for a whole one. Its filters came only with late releases of 3.9.
"""

from __future__ import annotations

import os
import re
import tarfile
import zlib
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import BinaryIO

from . import files
from .errors import InputError

GIB = 1 << 30
MOST_BYTES = 64 * GIB  # Of all members, with those that are passed over.
MOST_KEPT_BYTES = 4 * GIB  # Of those that are written.
MOST_MEMBERS = 1_000_000
# A small archive gets lower limits, so that a bomb is refused long before it has reached those above.
LEAST_BYTES, MOST_RATIO = GIB // 4, 500
LEAST_MEMBERS, PACKED_BYTES_A_MEMBER = 50_000, 20
MOST_HEADER_BYTES = 64 << 10
MOST_DEPTH = 64

_BLOCK = tarfile.BLOCKSIZE
_DECOMPRESSORS = {files.GZIP: "gzip", b"\xfd7zXZ\x00": "lzma", b"BZh": "bz2"}
_LONG_NAMES = {tarfile.GNUTYPE_LONGNAME: "path", tarfile.GNUTYPE_LONGLINK: "linkpath"}
_EXTENDED = (*_LONG_NAMES, tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE)
_PAX_RECORD = re.compile(rb"([0-9]{1,6}) ([^=]{1,255})=")
_DEVICE_FOLDERS = {"dev", "run"}  # sos copies the nodes that it meets, such as the /dev/null behind a masked unit.

Parts = tuple[str, ...]


class _RefusedError(Exception):
    """The text follows the archive's name."""


def _pax_fields(data: bytes) -> Iterator[tuple[str, str]]:
    start = 0
    while start < len(data):
        record = _PAX_RECORD.match(data, start)
        if record is None or not record.end() < start + int(record[1]) <= len(data):
            raise _RefusedError("is damaged: an extended header cannot be read")
        start += int(record[1])
        yield os.fsdecode(record[2]), os.fsdecode(data[record.end() : start - 1])


class _Reader:
    """The members of an uncompressed stream. Each is counted by its header, before its content is read."""

    def __init__(self, stream: BinaryIO, packed_bytes: int) -> None:
        self._stream, self._bytes, self._members = stream, 0, 0
        self._most_bytes = min(MOST_BYTES, max(LEAST_BYTES, MOST_RATIO * packed_bytes))
        self._most_members = min(MOST_MEMBERS, max(LEAST_MEMBERS, packed_bytes // PACKED_BYTES_A_MEMBER))

    def count_member(self) -> None:
        self._members += 1
        if self._members > self._most_members:
            raise _RefusedError(f"has more than {self._most_members:,} members, the limit for an archive of its size")

    def _count_bytes(self, size: int) -> None:
        if size < 0:
            raise _RefusedError("is damaged: a member has a negative size")
        self._bytes += _BLOCK + size + -size % _BLOCK
        if self._bytes > self._most_bytes:
            limit = f"{self._most_bytes // files.MIB:,} MiB"
            raise _RefusedError(f"unpacks to more than {limit}, the limit for an archive of its size")

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        if len(data) < size:
            raise EOFError
        return data

    def _header(self) -> tarfile.TarInfo | None:
        self._stream.seek(self._bytes)
        block = self.read(_BLOCK) if self._bytes else self._stream.read(_BLOCK)
        if block == bytes(_BLOCK):
            return None
        try:
            return tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
        except tarfile.HeaderError as error:
            raise _RefusedError(f"is damaged: {error}" if self._bytes else "is not a folder or a tarball") from None

    def _extension(self, header: tarfile.TarInfo) -> dict[str, str]:
        self._count_bytes(header.size)
        if header.size > MOST_HEADER_BYTES:
            raise _RefusedError(f"has an extended header above the limit of {MOST_HEADER_BYTES >> 10} KiB")
        data = self.read(header.size)
        if header.type in _LONG_NAMES:
            return {_LONG_NAMES[header.type]: os.fsdecode(data.partition(b"\0")[0])}
        return dict(_pax_fields(data))

    def __iter__(self) -> Iterator[tarfile.TarInfo]:
        fields: dict[str, str] = {}
        extensions = 0
        while member := self._header():
            if member.type in _EXTENDED:
                fields.update(self._extension(member))
                extensions += 1
                if extensions > len(_EXTENDED):
                    raise _RefusedError("is damaged: it has extended headers without a member")
                continue
            name = fields.get("GNU.sparse.name") or fields.get("path", member.name)
            if member.type == tarfile.GNUTYPE_SPARSE or any(key.startswith("GNU.sparse.") for key in fields):
                raise _RefusedError(f"holds the sparse file {name!r:.200}: pack it without --sparse")
            size = fields.get("size", str(member.size))
            if not re.fullmatch(r"-?[0-9]{1,30}", size):
                raise _RefusedError(f"is damaged: {name!r:.200} has no size")
            member.name, member.linkname = name, fields.get("linkpath", member.linkname)
            member.size = int(size) if member.isreg() else 0
            self.count_member()
            self._count_bytes(member.size)
            yield member
            fields, extensions = {}, 0
        self._stream.read(16 * files.MIB)  # The checksum of the compression comes after the padding.


def _parts(name: str) -> Parts:
    parts = tuple(part for part in name.split("/") if part not in ("", "."))
    if name.startswith("/") or ".." in parts or "\0" in name:
        raise _RefusedError(f"holds the path {name!r:.200}, which leads out of it")
    if len(parts) > MOST_DEPTH:
        raise _RefusedError(f"holds a path deeper than the limit of {MOST_DEPTH} folders")
    return parts


class _Writer:
    """Makes each name once, and only in a folder that it has made itself. So no write can pass through a link."""

    def __init__(self, reader: _Reader, folder: str) -> None:
        self._reader, self._top, self._bytes = reader, folder, 0
        self._folders: set[Parts] = {()}

    def _path(self, parts: Parts) -> str:
        return "/".join((self._top, *parts))

    def _make_folder(self, parts: Parts) -> None:
        if parts not in self._folders:
            if parts[:-1] not in self._folders:
                self._reader.count_member()
                self._make_folder(parts[:-1])
            os.mkdir(self._path(parts), 0o700)
            self._folders.add(parts)

    def _make_file(self, member: tarfile.TarInfo, path: str) -> None:
        self._bytes += member.size
        if self._bytes > MOST_KEPT_BYTES:
            raise _RefusedError(f"holds more than the limit of {MOST_KEPT_BYTES // GIB} GiB, logs apart")
        mode = 0o600 | member.mode & 0o155
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            for done in range(0, member.size, files.MIB):
                file.write(self._reader.read(min(files.MIB, member.size - done)))

    def add(self, member: tarfile.TarInfo, parts: Parts) -> None:
        path = self._path(parts)
        self._make_folder(parts if member.isdir() else parts[:-1])
        if member.isreg():
            self._make_file(member, path)
        elif member.issym():
            os.symlink(member.linkname, path)
        elif member.islnk():
            target = _parts(member.linkname)
            if target[:-1] not in self._folders or not os.path.lexists(self._path(target)):
                raise _RefusedError(f"holds the hard link {member.name!r:.200}, which leads to none of its files")
            os.link(self._path(target), path, follow_symlinks=False)


def _extract(reader: _Reader, folder: str, is_wanted: Callable[[Parts], bool]) -> None:
    writer = _Writer(reader, folder)
    for member in reader:
        parts = _parts(member.name)
        if member.isfifo() or (member.isdev() and not _DEVICE_FOLDERS.isdisjoint(parts[:-1])):
            continue
        if not (member.isreg() or member.isdir() or member.issym() or member.islnk()):
            what = "device node" if member.isdev() else "member of an unknown kind"
            raise _RefusedError(f"holds the {what} {member.name!r:.200}")
        if not is_wanted(parts) or (member.islnk() and not is_wanted(_parts(member.linkname))):
            continue
        try:
            writer.add(member, parts)
        except FileExistsError:
            raise _RefusedError(f"would write {member.name!r:.200} through a link, or over another member") from None
        except ValueError:
            raise _RefusedError(f"is damaged: the link {member.name!r:.200} has a NUL in its target") from None


def _decompressed(packed: BinaryIO) -> tuple[BinaryIO, type[Exception]]:
    """Return the plain stream, and the error that it raises for damaged data."""
    start = packed.read(16)
    packed.seek(0)
    name = next((name for magic, name in _DECOMPRESSORS.items() if start.startswith(magic)), None)
    if name is None:
        if command := files.unpacker(start):
            raise _RefusedError(f"is packed in a way that only {command.split()[0]} reads: unpack it first")
        return packed, zlib.error
    try:
        module = import_module(name)
    except ImportError:
        raise _RefusedError(f"needs the module {name}, which this Python lacks: unpack it first") from None
    return module.open(packed), getattr(module, "LZMAError", zlib.error)


def unpack(path: str, folder: str, is_wanted: Callable[[Parts], bool]) -> None:
    """Unpack the wanted members into an empty folder. Symbolic links are made as they are: do not follow them."""
    try:
        with open(path, "rb") as packed:
            stream, damage = _decompressed(packed)
            try:
                _extract(_Reader(stream, os.fstat(packed.fileno()).st_size), folder, is_wanted)
            except damage as error:
                raise _RefusedError(f"is damaged: {error}") from None
    except _RefusedError as error:
        raise InputError(f"{path} {error}") from None
    except EOFError:
        raise InputError(f"{path} is cut short: copy it again") from None
    except OSError as error:
        if error.errno is None:  # As gzip and bz2 report damage.
            raise InputError(f"{path} is damaged: {error}") from None
        raise InputError(f"cannot unpack {path} in {os.path.dirname(folder)}: {error.strerror}") from None

"""Reads the files that users give us, and writes the ones that they ask for."""

from __future__ import annotations

import errno
import json
import os
import re
import stat
import sys
from contextlib import suppress

from . import places
from .errors import InputError, OutputError

MIB = 1 << 20
_ACL = "system.posix_acl_access"
TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\([0-B])")
MOST_JSON_VALUES = 2_000_000  # Parsing takes time and memory by the value, whatever a file's size.
_MOST_DIGITS = 100
GZIP = b"\x1f\x8b\x08"
_UNPACKERS = {
    GZIP: "zcat",
    b"\xfd7zXZ\x00": "xzcat",
    b"\x28\xb5\x2f\xfd": "zstdcat",
    b"\x04\x22\x4d\x18": "lz4cat",
    b"PK\x03\x04": "unzip -p",
    b"LPKSHHRH": "journalctl --file",
    **{b"BZh%d1AY&SY" % level: "bzcat" for level in range(1, 10)},
}


def unpacker(start: bytes) -> str | None:
    """Return the command that prints a packed file which begins with these bytes."""
    return next((command for magic, command in _UNPACKERS.items() if start.startswith(magic)), None)


def read_text(path: str, what: str, limit: int, *, errors: str = "strict") -> str:
    """Return the text of a file in UTF-8 or UTF-16. One over `limit` bytes is refused without being read to its end."""
    try:
        # Opened without waiting, so that a FIFO to which nobody writes is empty and not a hang.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as source:
            os.set_blocking(source.fileno(), True)
            data = source.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read the {what} {path}: {error.strerror}") from error
    if len(data) > limit:
        size = f"{limit // MIB} MiB" if limit >= MIB else f"{limit} bytes"
        raise InputError(f"the {what} {path} is larger than the limit of {size}")
    if command := unpacker(data):
        raise InputError(f"the {what} {path} is compressed or packed. Unpack it first: {command} FILE >PLAIN")
    # DOS tools end a file with Ctrl-Z, one byte even in UTF-16, and a crash or a tape pads it with NULs.
    if len(data) % 2 and data.endswith((b"\x1a", b"\0")):
        data = data[:-1]
    try:
        text = data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        problem = f"line {line} has the byte {error.object[error.start]:#04x}, which is not {error.encoding.upper()}"
        raise InputError(f"the {what} {path}: {problem}. Save it as UTF-8") from error
    return TERMINAL_CODES.sub("", text).lstrip("\ufeff").rstrip("\x1a\0")


def _whole_number(digits: str) -> int:
    if len(digits) > _MOST_DIGITS:
        raise ValueError(f"the number {digits[:20]}... has more than the limit of {_MOST_DIGITS} digits")
    return int(digits)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} stands twice in one mapping")
        found[key] = value
    return found


def _hint(text: str, position: int) -> str:
    """Return the likely reason why JSON stops making sense at a position."""
    before, rest = text[:position].rstrip(), text[position : position + MIB]
    if not before and re.search(r"(?m)\A---|^[\w-]+:(?: |\r?$)", rest):
        return ". It looks like YAML: write it as JSON"
    if rest.startswith(("#", "//", "/*")):
        return ". JSON has no comments"
    if rest.startswith(("'", "\u2018", "\u201c", "\u201d")):
        return '. JSON takes only straight double quotes (")'
    if "\n" not in before and re.search(r"(?m)^\{", rest[1:]) and not before.startswith("{"):
        return ". Delete the title or prompt above the first {"
    if before.endswith(",") and rest.startswith(("]", "}")):
        return ". JSON takes no comma after the last item"
    return "" if rest.strip() else ". The file seems to be cut short"


def parse_json(text: str, where: str) -> object:
    """Parse JSON, and refuse a repeated key, since one of its values would be lost."""
    if not text.strip():
        raise InputError(f"{where} is empty")
    if sum(map(text.count, ",[{")) > MOST_JSON_VALUES:
        raise InputError(f"{where} has more than the limit of {MOST_JSON_VALUES:,} commas and opening brackets")
    try:
        return json.loads(text, object_pairs_hook=_without_repeats, parse_int=_whole_number)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}, near {text[error.pos : error.pos + 20]!r}"
        raise InputError(f"{where} is not JSON: {error.msg} at {place}{_hint(text, error.pos)}") from error
    except RecursionError as error:
        raise InputError(f"{where} is nested too deeply") from error
    except ValueError as error:
        raise InputError(f"{where}: {error}") from error


def write(path: str | None, text: str, *, make_folders: bool = False) -> None:
    """Print text, or write it so that a reader sees the old file or the new one, never a part.

    No link, FIFO or device is used that another user could have put in the way.
    """
    if path in (None, "-"):
        sys.stdout.write(text)
        sys.stdout.flush()
        return
    assert path is not None
    data = text.encode(errors="backslashreplace")
    try:
        with places.find(path, make_folders=make_folders) as place:
            if place.status is None or stat.S_ISREG(place.status.st_mode):
                _replace(place, data)
            else:
                with open(_open_stream(place), "wb") as stream:
                    stream.write(data)
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from error


def write_or_print(path: str | None, text: str, *, make_folders: bool = False) -> None:
    """The same, for what cannot be had again: a bad path is still an error, but the text is printed."""
    try:
        write(path, text, make_folders=make_folders)
    except OutputError:
        sys.stdout.write(text)
        raise


def write_if_absent(path: str, text: str) -> None:
    """Write a file only if the name is free. Whoever replaces it meanwhile wins."""
    try:
        with suppress(FileExistsError), places.find(path, follow=False) as place:
            opened = os.open(place.name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=place.folder)
            with open(opened, "wb") as stream:
                stream.write(text.encode(errors="backslashreplace"))
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from error


def remove(path: str) -> None:
    """Take a name away if it is there. A link is removed itself."""
    try:
        with suppress(FileNotFoundError), places.find(path, follow=False) as place:
            os.unlink(place.name, dir_fd=place.folder)
    except OSError as error:
        raise OutputError(f"cannot remove {path}: {error.strerror}") from error


def to_be_replaced(path: str, limit: int) -> bytes | None:
    """Return the start of the file that `write` would replace. It is None if there is none, as for a pipe."""
    try:
        with suppress(FileNotFoundError), places.find(path) as place:
            if place.status and stat.S_ISREG(place.status.st_mode):
                with open(_open_same(place, os.O_RDONLY | os.O_NONBLOCK), "rb") as source:
                    return source.read(limit)
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from error
    return None


def empty(path: str) -> None:
    """Cut a file to nothing, which works even on a full disk, or where its folder cannot be written."""
    try:
        with places.find(path) as place:
            if place.status and stat.S_ISREG(place.status.st_mode) and place.status.st_nlink == 1:
                with open(_open_same(place, os.O_WRONLY | os.O_NONBLOCK), "wb") as stream:
                    stream.truncate(0)
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from error


def _open_same(place: places.Place, flags: int) -> int:
    """Open what was found at a place, and nothing that has come since."""
    assert place.status
    opened = os.open(place.name, flags | os.O_NOFOLLOW | os.O_NOCTTY, dir_fd=place.folder)
    if not os.path.samestat(os.fstat(opened), place.status):
        os.close(opened)
        raise OSError(errno.EAGAIN, "it was replaced meanwhile")
    return opened


def _open_stream(place: places.Place) -> int:
    assert place.status
    if stat.S_ISDIR(place.status.st_mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if place.is_in("/proc/self/fd"):  # As /dev/stdout is. It may be a socket, or a log that is being added to.
        return os.dup(int(place.name))
    if stat.S_ISLNK(place.status.st_mode):
        return os.open(place.name, os.O_WRONLY | os.O_APPEND | os.O_NOCTTY, dir_fd=place.folder)
    place.require_ours("a FIFO or device")
    return _open_same(place, os.O_WRONLY)


def _inherit(draft: int, place: places.Place) -> None:
    """Give a draft the owner and rights of the file that it replaces, as far as the caller may."""
    assert place.status
    old = place.status
    for user, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):
            os.fchown(draft, user, group)
    mode = old.st_mode & 0o777
    if os.fstat(draft).st_gid != old.st_gid:
        mode &= 0o707 | (mode & 0o007) << 3  # The new group gets no more than everybody had.
    elif hasattr(os, "getxattr"):
        with suppress(OSError):
            rights = os.getxattr(f"/proc/self/fd/{place.folder}/{place.name}", _ACL, follow_symlinks=False)
            os.setxattr(draft, _ACL, rights)
    with suppress(PermissionError):  # Some file systems have no modes.
        os.fchmod(draft, mode)


def _replace(place: places.Place, data: bytes) -> None:
    draft, mode, inherits = f".rdmakit.{os.urandom(6).hex()}.tmp", 0o666, False
    if place.status:
        inherits = not place.planted
        mode = 0o600 if inherits else 0o600 | place.status.st_mode & 0o044
    opened = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=place.folder)
    try:
        with open(opened, "wb") as stream:
            stream.write(data)
            stream.flush()
            if inherits:
                _inherit(opened, place)
            os.fsync(opened)
        os.replace(draft, place.name, src_dir_fd=place.folder, dst_dir_fd=place.folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=place.folder)

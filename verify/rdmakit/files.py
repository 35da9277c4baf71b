"""Reads the files that users give us, and writes the ones that they ask for."""

from __future__ import annotations

import codecs
import json
import os
import re
import stat
import sys
from contextlib import suppress

from .errors import InputError

MIB = 1 << 20
TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\([0-B])")


def encoding_of(start: bytes) -> str:
    """Return the encoding of text that begins with these bytes: UTF-8, or what Windows tools save."""
    guess: str = json.detect_encoding(start)  # type: ignore[attr-defined,unused-ignore]
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        return guess
    # Without a byte order mark, a stray NUL at the start must not pass for a wide encoding.
    return guess if start[:200].count(0) * 3 >= len(start[:200]) > start[:200].count(0) else "utf-8-sig"


def read_text(path: str, what: str, limit: int) -> str:
    """Return a file's text. A file over `limit` bytes is refused without being read to its end."""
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
    encoding = encoding_of(data)
    try:
        # DOS tools end a file with Ctrl-Z, one byte even in UTF-16, and a crash or a tape pads it with NULs.
        whole = data[:-1] if len(data) % 2 and data.endswith((b"\x1a", b"\0")) else data
        return TERMINAL_CODES.sub("", whole.decode(encoding)).lstrip("\ufeff").rstrip("\x1a\0")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        problem = (
            f"line {line} has the byte {data[error.start]:#04x}, which is not {encoding.replace('-sig', '').upper()}"
        )
        raise InputError(f"the {what} {path}: {problem}. Save it as UTF-8") from error


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} stands twice in one mapping")
        found[key] = value
    return found


def _hint(text: str, position: int) -> str:
    """Return the likely reason why JSON stops making sense at a position."""
    before, rest = text[:position].rstrip(), text[position:]
    if not before and re.search(r"(?m)\A---|^[\w-]+:(?: |\r?$)", rest):
        return ". It looks like YAML: write it as JSON"
    if rest.startswith(("#", "//", "/*")):
        return ". JSON has no comments"
    if rest.startswith(("'", "\u2018", "\u201c", "\u201d")):
        return '. JSON takes only straight double quotes (")'
    if before.endswith(",") and rest.startswith(("]", "}")):
        return ". JSON takes no comma after the last item"
    return "" if rest.strip() else ". The file seems to be cut short"


def parse_json(text: str, where: str) -> object:
    """Parse JSON, and refuse a repeated key, since one of its values would be lost."""
    if not text.strip():
        raise InputError(f"{where} is empty")
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}, near {text[error.pos : error.pos + 20]!r}"
        raise InputError(f"{where} is not JSON: {error.msg} at {place}{_hint(text, error.pos)}") from error
    except RecursionError as error:
        raise InputError(f"{where} is nested too deeply") from error
    except ValueError as error:
        raise InputError(f"{where}: {error}") from error


def write(path: str | None, text: str) -> None:
    """Print text, or write it so that a reader sees the old file or the new one, never a part."""
    if path in (None, "-"):
        sys.stdout.write(text)
        sys.stdout.flush()
        return
    assert path is not None
    try:
        if os.path.exists(path) and not stat.S_ISREG(os.stat(path).st_mode):  # Such as /dev/stdout or a pipe.
            with open(path, "w", encoding="utf-8", errors="backslashreplace") as stream:
                stream.write(text)
        else:
            _replace(os.path.realpath(path), text)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def write_or_print(path: str | None, text: str) -> None:
    """The same, for what cannot be had again: a bad path is still an error, but the text is printed."""
    try:
        write(path, text)
    except InputError:
        sys.stdout.write(text)
        raise


def _replace(path: str, text: str) -> None:
    draft = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(draft, "x", encoding="utf-8", errors="backslashreplace") as stream:
            with suppress(FileNotFoundError):
                os.fchmod(stream.fileno(), stat.S_IMODE(os.stat(path).st_mode))
            stream.write(text)
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)

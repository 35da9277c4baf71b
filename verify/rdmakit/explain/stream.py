"""Turns a log, however it was saved, into blocks of plain text of a bounded size."""

from __future__ import annotations

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any

from ..base.errors import InputError
from ..base.files import GZIP, TERMINAL_CODES, unpacker
from ..base.frozen import frozen

CHUNK = 1 << 18
REACH = 1000  # How far from its keyword a message is read in a very long line.

# What a program leaves before its next line when its log is cut to nothing under it.
_HOLE = re.compile(rb"\A\0{2,}")
# What mail and chat programs make of a pasted message.
_LOOKALIKES = {"\xa0": " ", "\u202f": " ", "\u2018": "'", "\u2019": "'", "\u2212": "-", "\u2013": "-"}
_INVISIBLE = re.compile("[\x80-\x9f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_CONTROLS = bytes([*range(9), *range(11, 32), 127])
_TAB_TO_SPACE = bytes.maketrans(b"\t", b" ")


@frozen
class Block:
    """Whole lines, or a piece of an endless one. Text outside `start` to `end` is context that others own."""

    text: str
    line: int
    start: int
    end: int


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, first: bytes, rest: IO[bytes]) -> None:
        self._first, self._rest = io.BytesIO(first), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._first.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _texts(source: IO[bytes], name: str) -> Iterator[str]:
    data, read = source.read(CHUNK), source.read
    if data.startswith(GZIP):
        read = gzip.GzipFile(fileobj=io.BufferedReader(_Rewound(data, source))).read
        data = read(CHUNK)
    if command := unpacker(data):
        raise InputError(f"{name} is compressed or packed. Use: {command} FILE | rdmakit explain -")
    encoding = json.detect_encoding(_HOLE.sub(b"", data))
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("ignore"), translate=True)
    while data:
        yield decoder.decode(data)
        data = read(CHUNK)
    yield decoder.decode(b"", final=True)


def _plain(text: str) -> str:
    if not text.isascii():
        for odd, plain in _LOOKALIKES.items():
            text = text.replace(odd, plain)
        text = _INVISIBLE.sub("", text)
    if "\x1b" in text:
        text = TERMINAL_CODES.sub("", text)
    return text.encode().translate(_TAB_TO_SPACE, _CONTROLS).decode()


def _plain_texts(texts: Iterator[str]) -> Iterator[str]:
    held = ""
    for text in texts:
        whole = held + text
        code = whole.rfind("\x1b", -32)  # The chunk may end inside it.
        whole, held = (whole, "") if code < 0 else (whole[:code], whole[code:])
        yield _plain(whole)
    yield _plain(held)


def blocks(source: IO[bytes], name: str) -> Iterator[Block]:
    """Yield a log's text without colour codes and stray bytes."""
    rest, line, start = "", 1, 0
    try:
        for text in _plain_texts(_texts(source, name)):
            rest += text
            if end := rest.rfind("\n") + 1:
                yield Block(rest[:end], line, start, end)
                rest, line, start = rest[end:], line + rest.count("\n"), 0
            elif len(rest) > 8 * REACH:
                yield Block(rest, line, start, len(rest) - REACH)
                rest, start = rest[-2 * REACH :], REACH
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is a damaged gzip file ({error}). Try: zcat FILE | rdmakit explain -") from error
    except UnicodeError as error:
        raise InputError(f"{name} cannot be read as text: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from error
    yield Block(rest, line, start, len(rest))

"""Finds the few lines of a block that are worth a pattern."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .stream import REACH, Block

_LETTERS_ONLY = bytes(byte if ord("a") <= byte <= ord("z") else ord(" ") for byte in range(256))


def _words(text: str) -> list[bytes]:
    return text.encode().translate(_LETTERS_ONLY).split()


def index(keywords: Iterable[str]) -> dict[str, list[bytes]]:
    """Return each keyword with its words, the longest first."""
    return {keyword: sorted(_words(keyword), key=len, reverse=True) for keyword in keywords}


def _spans(lower: str, keyword: str, block: Block) -> Iterator[tuple[int, int]]:
    at = lower.find(keyword, block.start)
    while 0 <= at < block.end:
        earliest, latest = max(at - REACH, 0), at + REACH
        start, end = lower.rfind("\n", earliest, at) + 1 or earliest, lower.find("\n", at, latest)
        if end < 0:  # Stop between words: half of "status 12" would be another status.
            end = len(lower) if latest >= len(lower) else max(lower.rfind(" ", at, latest), latest - 50)
        yield start, end
        at = lower.find(keyword, end if end < latest - 50 else at + REACH // 2)


def candidates(block: Block, keywords: dict[str, list[bytes]]) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each line that has keywords, in order: its number, its text, and those keywords."""
    lower = block.text.encode().lower().decode()  # Only ASCII, since other letters may grow and shift the places.
    # A log repeats its words, so most keywords are dismissed on a text far shorter than the block.
    vocabulary = b" ".join(set(_words(lower)))
    found: dict[tuple[int, int], list[str]] = {}
    for keyword, words in keywords.items():
        if all(word in vocabulary for word in words):
            for span in _spans(lower, keyword, block):
                found.setdefault(span, []).append(keyword)
    line, counted = block.line, 0
    for start, end in sorted(found):
        line, counted = line + lower.count("\n", counted, start), start
        yield line, block.text[start:end], found[start, end]

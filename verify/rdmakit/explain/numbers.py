"""Reads the statuses, events and error numbers of a lower-case line, and puts them into words."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterable, Sequence
from functools import cache

from ..base.frozen import frozen
from ..knowledge.verbs import CM_EVENTS, COMPLETION_STATUSES, completion_name, event_name, vendor_error
from .catalog import load

_ERRNO = re.compile(r"\b(?:errno[ =:(]{1,3}-?|(?:err|error|status|ret)[ =:(]{1,3}-)(\d{1,3})\b")
_NAMED_ERRNO = re.compile(r"\be[a-z]{2,14}\b")
_PRINTS_DECIMAL = re.compile(r"got completion|nccl|qp_idx")  # NCCL and Open MPI.
_ERRNO_BY_NAME = {name.lower(): number for number, name in errno.errorcode.items()}


@frozen
class Numbers:
    """What a line states. A vendor_err whose base is not known has two readings, hex first."""

    statuses: tuple[int, ...] = ()
    events: tuple[int, ...] = ()
    vendor: tuple[int, ...] = ()


@cache
def pattern(text: str) -> re.Pattern[str]:
    """Return a pattern of the catalog, compiled on first use."""
    return re.compile(text, re.ASCII)


def _values(kind: str, line: str, keywords: Iterable[str]) -> list[str]:
    wordings = load().numbers[kind]
    return [value for keyword in keywords if keyword in wordings for value in pattern(wordings[keyword]).findall(line)]


def _number(value: str, names: Sequence[str]) -> int:
    if value[0].isalpha():
        return names.index(value.upper())
    return int(value, 16 if "x" in value else 10)


def _numbered(values: Iterable[str], names: Sequence[str]) -> list[int]:
    known = (value for value in values if value.isdigit() or value.startswith("0x") or value.upper() in names)
    return [_number(value, names) for value in known]


def _readings(value: str, line: str) -> tuple[int, ...]:
    if not value.isdigit():
        return (int(value, 16),)
    return (int(value),) if _PRINTS_DECIMAL.search(line) else tuple(dict.fromkeys((int(value, 16), int(value))))


def read(line: str, keywords: Sequence[str]) -> Numbers:
    """Return the numbers that these keywords of a line lead to."""
    texts = load().status_texts
    statuses = _numbered(_values("status", line, keywords), COMPLETION_STATUSES)
    statuses += [texts[keyword] for keyword in keywords if keyword in texts]
    vendor = _values("vendor", line, keywords)
    return Numbers(
        tuple(dict.fromkeys(statuses)),
        tuple(dict.fromkeys(_numbered(_values("event", line, keywords), CM_EVENTS))),
        _readings(vendor[0], line) if vendor else (),
    )


@cache
def _errno_texts() -> dict[str, int]:
    return {os.strerror(number).lower(): number for number in errno.errorcode}


def errnos(line: str) -> list[int]:
    """Return the errnos that a line gives by number, by name or in words."""
    texts = [text for text in _errno_texts() if text in line]
    found = [
        *map(int, _ERRNO.findall(line)),
        *(_ERRNO_BY_NAME.get(word, 0) for word in _NAMED_ERRNO.findall(line)),
        *(_errno_texts()[text] for text in texts if not any(text != other and text in other for other in texts)),
    ]
    return [number for number in dict.fromkeys(found) if number in errno.errorcode]


def names_errno(line: str, name: str) -> bool:
    """Tell whether a line gives one errno. This is much quicker than listing them all."""
    number = _ERRNO_BY_NAME.get(name.lower(), 0)
    return os.strerror(number).lower() in line or name.lower() in line or str(number) in _ERRNO.findall(line)


def in_words(numbers: Numbers, line: str) -> list[str]:
    """Return a line's numbers, decoded."""
    words = [*map(completion_name, numbers.statuses)]
    words += [f"{event_name(event)} (event {event})" for event in numbers.events if event < len(CM_EVENTS)]
    if len(numbers.vendor) > 1:
        as_hex, as_decimal = map(vendor_error, numbers.vendor)
        words.append(f"{as_hex} if the tool printed hex, {as_decimal} if it printed decimal")
    else:
        words += map(vendor_error, numbers.vendor)
    return words + [f"{errno.errorcode[number]} (errno {number}): {os.strerror(number)}" for number in errnos(line)]

"""Patterns of device names, as a shell has them for files."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase, translate


def has_wildcard(name: str) -> bool:
    return any(char in name for char in "*?[")


def is_valid(pattern: str) -> bool:
    try:
        re.compile(translate(pattern))
    except re.error:  # Python before 3.10.5 trips over a range such as [9-0].
        return False
    return True


def matches(name: str, pattern: str) -> bool:
    return is_valid(pattern) and fnmatchcase(name, pattern)


def has_long_number(pattern: str) -> bool:
    """Tell whether a pattern is written like a host list. `[0-11]` seems to hold twelve numbers, and holds two."""
    for inside in re.findall(r"\[([0-9,-]+)\]", pattern):
        in_a_list = "," in inside and re.search(r"[0-9]{2}", inside)
        if in_a_list or re.fullmatch(r"[0-9]+-[0-9]{2,}", inside):
            return True
    return False


def has_foreign_syntax(name: str) -> bool:
    """Tell whether a name holds a list, braces or a part of a regular expression."""
    outside_brackets = re.sub(r"\[[^\]]+\]", "", name)
    return bool(re.search(r"[,{}()|+^$\\\[\]]|\.\*", outside_brackets)) or not is_valid(name)


def stem(pattern: str) -> str:
    """Return what comes before the first wildcard."""
    return re.split(r"[*?\[]", pattern)[0]

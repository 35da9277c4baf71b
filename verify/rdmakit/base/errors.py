"""Errors that the command line reports in one line, with exit code 2."""

from __future__ import annotations

from collections.abc import Iterable


class InputError(Exception):
    """Bad usage or input. The message names the cause."""


class OutputError(InputError):
    """A file could not be written."""


def nearest(wrong: str, known: Iterable[str]) -> str | None:
    """Return the name of which another may be a misspelling."""
    import difflib

    names = {name.lower(): name for name in known}
    return next((names[near] for near in difflib.get_close_matches(wrong.lower(), names, n=1)), None)


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """Return words that point from a misspelt name to the nearest right one, or to all of them."""
    names = sorted(known)
    near = nearest(wrong, names)
    return f"did you mean {near!r}?" if near else f"the known ones are {', '.join(names)}"

"""Prints a result as --format and --output ask."""

from __future__ import annotations

import sys
from argparse import Namespace

from .. import files
from ..errors import InputError
from ..findings import EXIT_CODES, Result
from ..report.document import as_json
from ..report.text import as_text, wants_colour


def emit(result: Result, arguments: Namespace) -> int:
    """Write a result, and return its exit code."""
    text = as_json(result) if arguments.format == "json" else as_text(result, wants_colour() and not arguments.output)
    try:
        files.write(arguments.output, text)
    except InputError:
        sys.stdout.write(text)  # The run's result is not lost to a bad path.
        raise
    return EXIT_CODES[result.verdict]

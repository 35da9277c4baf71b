"""Writes a result, or a cluster's summary, as --format and --output ask."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from ..base import files
from ..model.findings import Result
from ..output.formats import FORMATS, cluster_rendered, rendered

if TYPE_CHECKING:
    from ..cluster.summary import Summary


def add_verbose(parser: ArgumentParser) -> None:
    """Add the option that `emit_cluster` reads."""
    parser.add_argument(
        "--verbose",
        action="store_true",
        help="in the text format, print every finding in full, the worst links and all that was not tested",
    )


def emit(result: Result, arguments: Namespace) -> int:
    """Write a result, and return its exit code."""
    form = FORMATS[arguments.format]
    text = rendered(result, arguments.format, arguments.output)
    files.write_or_print(arguments.output, text, make_folders=form.makes_folders)
    return form.exit_code(result)


def emit_cluster(summary: Summary, arguments: Namespace) -> int:
    """Write a summary, and return its exit code."""
    form = FORMATS[arguments.format]
    verbose = getattr(arguments, "verbose", False)
    text = cluster_rendered(summary, arguments.format, arguments.output, verbose=verbose)
    files.write(arguments.output, text, make_folders=form.makes_folders)
    return form.exit_code(summary.result)

"""`rdmakit history`: record this node's link counters, or list its flaps and error rates."""

from __future__ import annotations

import json
import os
from argparse import ArgumentParser, Namespace
from contextlib import closing

from ..base import files
from ..base.errors import InputError
from ..facts.tree import Tree
from ..knowledge.paths import HISTORY_FOLDER
from ..model import expectation
from ..model.findings import EXIT_CODES
from ..output.text import complain
from . import options

_DEFAULT_SINCE = "7d"


def add_options(parser: ArgumentParser) -> None:
    parser.epilog = "Exit codes: 0 recorded or no bad link, 1 a bad link, 2 bad usage or input, 3 could not tell."
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--record", action="store_true", help="add one reading; a timer does this each minute")
    action.add_argument(
        "--since", type=options.duration, metavar="DURATION", help=f"list this far back (default {_DEFAULT_SINCE})"
    )
    action.add_argument(
        "--mended",
        action="append",
        default=[],
        metavar="NAME[:PORT]",
        help="this link was repaired: its flaps and errors so far no longer count; may be repeated, or `all`",
    )
    parser.add_argument("--state", metavar="DIR", help=f"the folder of the readings (default {HISTORY_FOLDER})")
    parser.add_argument("--root", metavar="PATH", help="read a bundle or a sosreport, as a tarball or a folder")
    parser.add_argument("--format", choices=("text", "json"), default="text")


def _refuse_to_write(arguments: Namespace) -> None:
    if arguments.root is not None:
        from .overwrite_guard import lies_in

        if arguments.state is None or lies_in(os.path.abspath(arguments.state), arguments.root):
            raise InputError("a capture is never written to: name a folder outside it with --state")
    elif arguments.state is None and os.geteuid() != 0:
        raise InputError(f"only root can write to {HISTORY_FOLDER}: use sudo, or name another folder with --state")
    if arguments.mended and not os.path.isdir(arguments.state or HISTORY_FOLDER):
        raise InputError(f"--mended: there is no history in {arguments.state or HISTORY_FOLDER}")


def _record(tree: Tree, arguments: Namespace) -> int:
    """Say nothing when all went well, since the timer's output goes to the journal each minute."""
    from ..facts.history_store import StoreError
    from ..node.recording import record

    _refuse_to_write(arguments)
    try:
        ports, problems = record(tree, arguments.state, arguments.mended)
    except StoreError as error:
        ports, problems = [], [str(error)]
    for problem in problems:
        complain(problem)
    if arguments.format == "json":
        files.write_or_print(None, json.dumps({"recorded": ports, "problems": problems}, indent=1) + "\n")
    elif arguments.mended and ports:
        files.write_or_print(None, "The flaps and errors so far stay in the history, and no longer count.\n")
    return EXIT_CODES["unknown"] if problems else 0


def _list(tree: Tree, arguments: Namespace) -> int:
    from ..node.history_listing import listing
    from ..output import history

    if arguments.state is not None and not os.path.isdir(arguments.state):
        raise InputError(f"--state {arguments.state}: there is no such folder")
    seconds = arguments.since or options.duration(_DEFAULT_SINCE)
    if tree.is_bundle:
        from ..node import bundle_case

        result, ports = bundle_case.history(tree, seconds)
    else:
        wanted = expectation.Expectation()
        if tree.exists(expectation.DEFAULT_PATH):
            wanted = expectation.read(tree.outside(expectation.DEFAULT_PATH))
        result, ports = listing(tree, wanted, arguments.state, seconds)
    as_json = arguments.format == "json"
    files.write_or_print(None, history.as_json(result, ports, seconds) if as_json else history.as_text(result, ports))
    return EXIT_CODES[result.verdict]


def run(arguments: Namespace) -> int:
    if arguments.state is not None and (not arguments.state or os.path.isfile(arguments.state)):
        raise InputError(f"--state {arguments.state!r} is not a folder")
    act = _record if arguments.record or arguments.mended else _list
    if arguments.root is None:
        return act(Tree(), arguments)
    from .load_case import capture, named_as_given

    with closing(capture(arguments.root)) as tree, named_as_given(tree, arguments.root):
        if tree.is_bundle and (act is _record or arguments.state is not None):
            raise InputError(f"--root {arguments.root} is a bundle: its own history can be listed, and no more")
        return act(tree, arguments)

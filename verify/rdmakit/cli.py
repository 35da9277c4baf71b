"""The `rdmakit` command line. Only the chosen command's module is imported."""

from __future__ import annotations

import argparse
import gc
import importlib
import os
import signal
import sys
import time
from collections.abc import Sequence
from functools import partial
from types import ModuleType
from typing import Any

from . import __version__
from .base.errors import InputError

# Each is a module in commands/. Its summary stands here, so that --help imports none of them.
COMMANDS = {
    "audit": "find what is wrong with a cluster over SSH or Slurm, and change nothing",
    "check": "test this node, and name the cause of what is wrong",
    "explain": "say what an error message or a log means, and what to do",
    "env": "print the settings that make NCCL, UCX, Open MPI and libfabric use RDMA",
    "snapshot": "save this node's facts as JSON",
    "expect": "write an expectation from a good node",
    "diff": "say what changed since a snapshot, regressions first",
    "history": "record this node's link counters, or list its flaps and error rates",
    "bundle": "pack this node's facts, logs and tool outputs for a vendor's support",
    "gate": "check this node for Slurm, NHC or Kubernetes, and drain it where that is safe",
    "mesh": "move data between nodes; run the same command on each",
    "fabric": "look for bad cables and subnet managers on the InfiniBand subnet",
    "report": "give one verdict for a cluster, and locate its faults",
    "validate": "check an inventory's variables, without contacting a host",
}
_EXIT_CODES = "Exit codes: 0 ready, 1 not ready, 2 bad usage or input, 3 could not tell."
# Their --output must not keep an earlier verdict when they fail. Once they run, mesh and report see to that themselves.
# That of audit is a folder, and is its own to look after.
_JUDGES = ("check", "diff", "fabric")
_ALL_JUDGES = (*_JUDGES, "mesh", "report")
_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # More than all imports make. They leave no garbage to look for.


def _command(name: str) -> ModuleType:
    return importlib.import_module(f".commands.{name}", __package__)


class _Parser(argparse.ArgumentParser):
    def format_help(self) -> str:
        from .commands import examples  # Only now, so that a command's start does not pay for it.

        return super().format_help() + examples.for_help(self.prog.partition(" ")[2])


def parser_for(argv: Sequence[str], *, complete: bool = False) -> argparse.ArgumentParser:
    """Return a parser that has the options of the command in `argv`, and of no other unless it is to be `complete`."""
    description = "Proves that RDMA works, or names the cause and the fix."
    # Asking for the terminal's width would import three compression libraries.
    style: dict[str, Any] = {"allow_abbrev": False, "formatter_class": partial(argparse.HelpFormatter, width=100)}
    epilog = f"{_EXIT_CODES} `rdmakit COMMAND --help` has each command's own, with its options."
    parser = _Parser(prog="rdmakit", description=description, epilog=epilog, **style)
    parser.add_argument("--version", action="version", version=f"rdmakit {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND", prog="rdmakit")
    chosen = next((word for word in argv if word in COMMANDS), None)
    for name in [chosen] if chosen and chosen == argv[0] else COMMANDS:
        summary = COMMANDS[name]
        own = commands.add_parser(name, help=summary, description=summary, epilog=_EXIT_CODES, **style)
        if complete or name == chosen:
            _command(name).add_options(own)
    return parser


def _usage_code(argv: Sequence[str]) -> int:
    """Return the exit code for bad usage, in the format that a command line asks for."""
    from .output.formats import FORMATS, USAGE_CODE

    words = " ".join(argv).replace("=", " ")
    asked = [form.usage_code for name, form in FORMATS.items() if f"--format {name}" in words]
    return max(asked, default=USAGE_CODE)


def _leave_unknown_unparsed(argv: Sequence[str], error: BaseException) -> None:
    if argv and argv[0] in _ALL_JUDGES:
        from .commands.unfinished import leave_unknown_unparsed

        leave_unknown_unparsed(argv, error)


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    try:
        parser = parser_for(argv)
        if not argv:  # No success, or a gate whose command is an empty variable would pass.
            parser.exit(2, parser.format_help())
        return parser.parse_args(argv)
    except SystemExit as leaving:
        if not leaving.code:  # --help or --version.
            raise
        _leave_unknown_unparsed(argv, InputError("the command line is wrong"))
        raise SystemExit(_usage_code(argv)) from None
    except (Exception, KeyboardInterrupt) as error:  # The command's import failed or was interrupted.
        _leave_unknown_unparsed(argv, error)
        raise


def _unwind_on_signals() -> None:
    """Make SIGTERM and SIGHUP unwind as Ctrl-C does, so that no child and no old verdict is left."""
    deaf_until = 0.0

    def interrupt(number: int, frame: object) -> None:
        nonlocal deaf_until
        if time.monotonic() >= deaf_until:  # `timeout` and systemd send two at once.
            deaf_until = time.monotonic() + 1
            raise KeyboardInterrupt

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, interrupt)


def _run(arguments: argparse.Namespace) -> int:
    gc.freeze()  # A collection in a forked child would copy every page of what has been imported.
    if getattr(arguments, "output", None):
        from .commands.overwrite_guard import refuse_as_output

        refuse_as_output(arguments)
    try:
        code: int = _command(arguments.command).run(arguments)
    except (Exception, KeyboardInterrupt) as error:
        if arguments.command in _JUDGES:
            from .commands.unfinished import leave_unknown

            leave_unknown(arguments, error)
        raise
    return code


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit code."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)  # Before most imports, which would else set off collections.
    from .output.formats import FORMATS, USAGE_CODE
    from .output.text import complain

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _unwind_on_signals()
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    usage_code = USAGE_CODE
    try:
        arguments = _parse(sys.argv[1:] if argv is None else argv)
        if "format" in arguments:
            usage_code = FORMATS[arguments.format].usage_code
        return _run(arguments)
    except InputError as error:
        complain(str(error))
        return usage_code
    except KeyboardInterrupt:
        complain("interrupted")
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 3
    except Exception as error:  # Python's own exit code, 1, would read as "not ready".
        if os.environ.get("RDMAKIT_DEBUG"):
            raise
        complain(f"could not finish: {type(error).__name__}: {error} (RDMAKIT_DEBUG=1 shows where)")
        return 3
    finally:
        gc.freeze()  # Else Python searches everything for garbage once more as it exits.

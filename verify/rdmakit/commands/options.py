"""The options, and the kinds of value, that several commands have."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable, Sequence

_LONGEST_SECONDS = 86400
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text) or not 0 < float(text) <= _LONGEST_SECONDS:
        raise argparse.ArgumentTypeError(
            f"must be a number of seconds above 0 and up to {_LONGEST_SECONDS}, not {text!r}"
        )
    return float(text)


def duration(text: str) -> float:
    """Return the seconds in a duration such as 12h."""
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)([smhd])", text)
    if match is None or not float(match[1]):
        raise argparse.ArgumentTypeError(f"must be a duration above 0, such as 90s, 30m, 12h or 7d, not {text!r}")
    return float(match[1]) * _UNIT_SECONDS[match[2]]


def matching(pattern: str, wanted: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise argparse.ArgumentTypeError(f"must be {wanted}, not {text!r}")
        return text

    return parse


def add_output(parser: argparse.ArgumentParser, formats: Sequence[str] = ()) -> None:
    if formats:
        parser.add_argument("--format", choices=formats, default="text")
    parser.add_argument("--output", metavar="FILE", help="write here, not to standard output")


def add_sources(group: argparse._MutuallyExclusiveGroup) -> None:
    group.add_argument("--root", metavar="PATH", help="read a bundle or a sosreport, as a tarball or a folder")
    group.add_argument("--from", dest="snapshot", metavar="SNAPSHOT", help="read a saved snapshot")


def add_expect(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--expect", metavar="FILE", help="what the node should have (default /etc/rdmakit/expect.json)")


def add_strict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--strict", action="store_true", help="warnings fail too")


def add_scope(parser: argparse.ArgumentParser) -> None:
    device = matching(r"[^\s:/]{1,63}(:[1-9][0-9]{0,3})?", "NAME or NAME:PORT, such as mlx5_0:1")
    parser.add_argument(
        "--device",
        action="append",
        default=[],
        type=device,
        metavar="NAME[:PORT]",
        help="only this one; may be repeated",
    )
    add_expect(parser)
    add_strict(parser)


def add_wait(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--wait", type=seconds, metavar="S", help="first wait up to this long for links and addresses")

"""What the kernel has logged about RDMA, and about links going up and down."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Iterator
from functools import partial

from ..model.facts import LogLine
from .tree import Tree

_SUBJECT = (
    r"infiniband|rdma|\bib_|\biw_|mlx[45]|bnxt_re|hfi1|\befa\b|qedr|\bsiw\b|\brxe|peermem|"
    r"[Ll]ink (?:is )?(?:[Uu]p|[Dd]own)"
)
# Each such line has one of these words, and looking for them first takes a fifth of the time.
_WORDS = ("infiniband", "rdma", "ib_", "iw_", "mlx", "bnxt_re", "hfi1", "efa", "qedr", "siw", "rxe", "peermem", "ink ")
_MOST_LINES = 200


def open_log() -> int:
    return os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)


def records(source: int) -> Iterator[bytes]:
    """Yield what an open log holds, and close it."""
    try:
        while True:
            try:
                yield from iter(partial(os.read, source, 8192), b"")
                return
            except BlockingIOError:
                return
            except BrokenPipeError:  # The kernel overwrote records that were not read yet.
                continue
    finally:
        os.close(source)


def messages(lines: Iterable[str]) -> Iterator[tuple[float, str]]:
    """Yield the kernel's own messages among records, each with its seconds since boot."""
    for line in lines:
        fields, _, text = line.partition(";")
        if line and not line.startswith(" "):  # Such a line holds the details of the record before it.
            priority, _, microseconds = fields.split(",")[:3]
            if int(priority) < 8:  # Higher numbers are programs' messages, such as systemd's.
                yield int(microseconds) / 1e6, text


def _live() -> Iterator[tuple[float, str]]:
    log = b"".join(records(open_log())).decode(errors="replace")
    lines = log.split("\n")
    wanted = {line for word in _WORDS if word in log for line in lines if word in line}
    return messages(filter(wanted.__contains__, lines))


def read(tree: Tree) -> tuple[LogLine, ...] | None:
    """Return the last lines of interest, oldest first."""
    if tree.live:
        try:
            found, now = list(_live()), time.monotonic()
        except (OSError, ValueError):
            return None
    else:
        saved = tree.text("/sos_commands/kernel/dmesg", 64 << 20)
        if saved is None:
            return None
        found = [
            (float(when), text) for when, text in re.findall(r"(?m)^\[ *([0-9]{1,12}\.[0-9]+)\] (.{1,1024})", saved)
        ]
        uptime = re.match(r"[0-9]{1,12}", tree.value("/proc/uptime") or "")
        now = max([float(uptime[0]) if uptime else 0.0, *(when for when, _ in found[-1:])])
    lines = [LogLine(text, round(max(0.0, now - when), 1)) for when, text in found if re.search(_SUBJECT, text)]
    return tuple(lines[-_MOST_LINES:])

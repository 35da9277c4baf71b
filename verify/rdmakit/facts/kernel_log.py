"""What the kernel has logged about RDMA, and about links going up and down."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator

from .model import LogLine
from .tree import Tree

_SUBJECT = re.compile(
    r"infiniband|rdma|\bib_|\biw_|mlx[45]|bnxt_re|hfi1|\befa\b|qedr|\bsiw\b|\brxe|peermem|"
    r"[Ll]ink (?:is )?(?:[Uu]p|[Dd]own)"
)
_MOST_LINES = 200


def _live() -> Iterator[tuple[float, str]]:
    source = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
    try:
        while True:
            try:
                record = os.read(source, 8192).decode(errors="replace")
            except BlockingIOError:
                return
            except BrokenPipeError:  # The kernel overwrote records that were not read yet.
                continue
            if not record:
                return
            fields, _, text = record.partition(";")
            priority, _, microseconds = fields.split(",")[:3]
            if int(priority) < 8:  # Higher numbers are programs' messages, such as systemd's.
                yield int(microseconds) / 1e6, text.partition("\n")[0]
    finally:
        os.close(source)


def read(tree: Tree) -> tuple[LogLine, ...] | None:
    """Return the last lines of interest, oldest first."""
    if tree.live:
        try:
            records, now = list(_live()), time.monotonic()
        except (OSError, ValueError):
            return None
    else:
        saved = tree.text("/sos_commands/kernel/dmesg", 64 << 20)
        if saved is None:
            return None
        records = [
            (float(when), text) for when, text in re.findall(r"(?m)^\[ *([0-9]{1,12}\.[0-9]+)\] (.{1,1024})", saved)
        ]
        uptime = re.match(r"[0-9]{1,12}", tree.value("/proc/uptime") or "")
        now = max([float(uptime[0]) if uptime else 0.0, *(when for when, _ in records[-1:])])
    return tuple(LogLine(text, round(max(0.0, now - when), 1)) for when, text in records if _SUBJECT.search(text))[
        -_MOST_LINES:
    ]

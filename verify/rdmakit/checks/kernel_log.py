"""What has the kernel said lately? The log explains faults, and never fails a node by itself."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..knowledge.link_messages import LINK_DOWN, LINK_UP, naming
from ..model.facts import Device, LogLine, Port
from ..model.findings import Effect, Finding
from . import remedies
from .case import Case
from .registry import check

_RECENT_SECONDS = 3600
_ERROR = re.compile(
    r"error|fail|fatal|time ?out|timed out|disagrees|unknown symbol|health|insufficient power|high temp", re.IGNORECASE
)
_ROUTINE = re.compile(r"module verification failed|ADDRCONF|PCIe bandwidth|systemd")


def _recent(line: LogLine) -> bool:
    return line.age is not None and line.age <= _RECENT_SECONDS


def _quoted(line: LogLine) -> str:
    age = line.age or 0
    return f"{f'{age:.0f} s' if age < 120 else f'{age / 60:.0f} min'} ago: {line.text}"


@check("device.kernel_log")
def errors(case: Case) -> Iterator[Finding]:
    """The kernel has logged no RDMA error in the last hour."""
    lines = [
        line
        for line in case.facts.kernel_log or ()
        if _recent(line) and _ERROR.search(line.text) and not _ROUTINE.search(line.text)
    ]
    if lines := [line for line in lines if not LINK_DOWN.search(line.text)]:
        observed = f"{len(lines)} error line(s); the last, {_quoted(lines[-1])}"
        yield Finding(
            "warn",
            "dmesg",
            observed=observed,
            cause="The kernel reported an RDMA error lately.",
            fix="have the kernel's messages explained",
            look=("dmesg | rdmakit explain -",),
        )


def flaps(case: Case, device: Device, port: Port, *, before: float | None) -> Iterator[Finding]:
    """Warn if a port that is up now lost its link in the last hour, and more than `before` seconds ago.

    Being down before it first came up does not count.
    """
    names = naming((device.name, port.netdev, device.pci))
    drops, was_up = [], False
    for line in (line for line in case.facts.kernel_log or () if names.search(line.text)):
        if was_up and LINK_DOWN.search(line.text) and _recent(line) and (before is None or (line.age or 0) > before):
            drops.append(line)
        was_up = bool(LINK_UP.search(line.text)) or (was_up and not LINK_DOWN.search(line.text))
    if drops and port.active:
        observed = f"the link went down {len(drops)} time(s) in the last hour; the last, {_quoted(drops[-1])}"
        cause = "The link flapped. Unless somebody worked on it, suspect the cable or the transceiver."
        fix = "if it goes on, reseat or replace the cable"
        look = ("dmesg -T | grep -iE 'link|set down'", *remedies.link_queries(case.facts, device, port))
        effect: Effect = "keeps-flapping" if len(drops) > 1 else "spares-jobs"
        yield Finding(
            "warn", port.name, observed=observed, cause=cause, fix=fix, look=look, effect=effect, owner=port.name
        )

"""Runs the checks, and tells root causes from their consequences.

A finding names what it `needs` and what it `breaks`, in short labels such as `provider:rxe0`.
One that does not pass while something that it needs is broken is `blocked` by that root cause.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..findings import Finding
from . import traffic
from .case import Case
from .registry import CHECKS, LAYERS, Check

Broken = dict[str, tuple[tuple[str, str], ...]]

# The files that hold checks. Within a layer, their checks run in this order.
_FILES = ("pci", "module", "stack", "device", "library", "provider", "port", "link", "counters", "address", "traffic")
# Loopback never reaches the wire, so traffic that works can prove only these layers' rules wrong.
_OVERRULED_BY_TRAFFIC = ("module", "device", "library", "provider")


def in_order() -> list[tuple[str, Check]]:
    """Return the checks by layer."""
    for name in _FILES:
        importlib.import_module(f".{name}", __package__)
    return sorted(
        CHECKS.items(),
        key=lambda entry: (
            LAYERS.index(entry[0].partition(".")[0]),
            _FILES.index(entry[1].__module__.rpartition(".")[2]),
        ),
    )


def _answers(case: Case) -> Iterator[Finding]:
    for name, check in in_order():
        for finding in check(case):
            yield replace(finding, check=name)


def _overruled(finding: Finding, proven: set[str]) -> Finding:
    if finding.layer in _OVERRULED_BY_TRAFFIC and finding.breaks and proven.issuperset(finding.breaks):
        if finding.status == "fail":
            return replace(finding, status="warn", observed=f"{finding.observed}; yet traffic passes", breaks=())
        if finding.status == "unknown":
            return replace(finding, status="pass", observed="traffic passes", cause="", fix="")
    return finding


def reason(case: Case, answers: Iterable[Finding], broken: Broken) -> list[Finding]:
    """Settle each answer's status in order, and add to `broken` what it breaks."""
    proven = traffic.proven(case)
    findings = []
    for answer in answers:
        finding = _overruled(answer, proven)
        roots = tuple(dict.fromkeys(root for label in finding.needs for root in broken.get(label, ())))
        if roots and finding.status in ("fail", "unknown"):
            finding = replace(finding, status="blocked", blocked_by=roots, observed="", cause="", fix="", repair_tag="")
        elif finding.status in ("fail", "warn"):
            roots = ((finding.check, finding.subject),)
        if finding.status in ("fail", "warn", "blocked"):
            for label in finding.breaks:
                broken[label] = tuple(dict.fromkeys((*broken.get(label, ()), *roots)))
        if finding.owner and not case.counts(finding.owner):
            finding = replace(finding, advisory=True)
            if finding.status == "fail":
                finding = replace(finding, status="warn", observed=f"{finding.observed} (not among the expected ports)")
        findings.append(finding)
    return findings


def what_is_broken(case: Case) -> Broken:
    """Return what the facts alone show to be broken, so that no probe stalls on it."""
    broken: Broken = {}
    reason(case, _answers(case), broken)
    return broken


def judge(case: Case) -> list[Finding]:
    """Return all findings about a node."""
    return reason(case, _answers(case), {})

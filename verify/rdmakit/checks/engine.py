"""Runs the checks, and tells root causes from their consequences.

A finding names what it `needs` and what it `breaks`, with the labels of labels.py.
One that does not pass while something that it needs is broken is `blocked` by that root cause.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from ..base.frozen import replace
from ..model.findings import Finding, Label
from . import effects, labels, traffic
from .case import Case
from .registry import LAYERS, RegistryError, in_order

Broken = dict[Label, tuple[tuple[str, str], ...]]

# Loopback never reaches the wire, so traffic that works can prove only these layers' rules wrong.
_OVERRULED_BY_TRAFFIC = ("module", "device", "library", "provider")


def _is_noise(case: Case, check: str, finding: Finding) -> bool:
    """Of a port that was never cabled, port.state says just that."""
    unused = finding.owner in case.purposes and case.purposes[finding.owner].role == "unused"
    return unused and check != "port.state" and finding.effect != "damages-data"


def _require_known_labels(check: str, finding: Finding) -> None:
    for label in (*finding.needs, *finding.breaks):
        if not labels.is_known(label):
            raise RegistryError(f"the check {check} uses {label!r}, which is no label of checks/labels.py")


def _explained(case: Case, finding: Finding) -> Finding:
    if case.inquiry is None:
        return finding
    from .causes import explained

    return explained(case, finding)


def _answers(case: Case) -> Iterator[Finding]:
    workload = str(case.workload or "")
    for check in in_order():
        if case.workload and not check.per_workload:
            continue
        for finding in check.run(case):
            _require_known_labels(check.name, finding)
            if not _is_noise(case, check.name, finding):
                yield effects.with_effect(case, _explained(case, replace(finding, check=check.name, workload=workload)))


def _without_advice(finding: Finding) -> Finding:
    return replace(finding, cause="", fix="", repair_tag="", commands=(), look=(), until_reboot=False)


def _overruled(finding: Finding, proven: set[Label]) -> Finding:
    if finding.layer in _OVERRULED_BY_TRAFFIC and finding.breaks and proven.issuperset(finding.breaks):
        if finding.status == "fail":
            return replace(finding, status="warn", observed=f"{finding.observed}; yet traffic passes", breaks=())
        if finding.status == "unknown":
            return replace(_without_advice(finding), status="pass", observed="traffic passes")
    return finding


def _is_spare(case: Case, name: str) -> bool:
    """Tell whether a name is that of a device or port which is not meant for RDMA."""
    return name in case.purposes and not case.counts(name)


def excused(case: Case, finding: Finding) -> Finding:
    """Turn a failure into a warning if it is about a port that is not meant for RDMA, or is waived.

    Damaged data is no port's own affair: jobs may pick that port, and the cause may be the node's memory.
    """
    if _is_spare(case, finding.owner) and finding.effect != "damages-data":
        finding = replace(finding, advisory=True, effect="spares-jobs")
        if finding.status != "fail":
            return finding
        why = (
            "not among the expected ports"
            if case.closed
            else f"a management port: {case.purposes[finding.owner].reason}"
        )
        return replace(finding, status="warn", observed=f"{finding.observed} ({why})")
    waivers = [
        found
        for found in case.expectation.waivers
        if found.check == finding.check
        and (found.subject == finding.subject or fnmatchcase(finding.subject, found.subject))
    ]
    if finding.status != "fail" or not waivers:
        return finding
    waiver = max(waivers, key=lambda found: found.expires)
    if waiver.expires < case.today:
        return replace(finding, observed=f"{finding.observed} (its waiver expired on {waiver.expires})")
    return replace(
        finding, status="warn", observed=f"{finding.observed} (waived until {waiver.expires}: {waiver.reason})"
    )


def _reason(case: Case, answers: Iterable[Finding], broken: Broken) -> list[Finding]:
    """Settle each answer's status in order, and add to `broken` what it breaks."""
    proven = traffic.proven(case)
    findings: list[Finding] = []
    for answer in answers:
        finding = _overruled(answer, proven)
        if finding.status == "fail" and finding.obstacle:
            same = (labels.obstacle(finding.obstacle),)  # One line or file in the way of two modules is one cause.
            finding = replace(finding, needs=finding.needs + same, breaks=finding.breaks + same)
        # A fault that is excused on a device that does not count must not hide any fault that does count.
        spare = _is_spare(case, finding.owner)
        needs = [label for label in finding.needs if spare or not _is_spare(case, label.of)]
        roots = tuple(dict.fromkeys(root for label in needs for root in broken.get(label, ())))
        if roots and finding.status in ("fail", "unknown") and finding.effect != "damages-data":
            finding = replace(_without_advice(finding), status="blocked", blocked_by=roots, observed="")
        elif finding.status in ("fail", "warn"):
            roots = ((finding.check, finding.subject),)
        if finding.status in ("fail", "warn", "blocked"):
            for label in finding.breaks:
                if spare and finding.layer != "provider" and label.of != finding.owner:
                    continue
                broken[label] = tuple(dict.fromkeys((*broken.get(label, ()), *roots)))
        findings.append(excused(case, finding))
    return effects.with_consequences(findings)


def assess(case: Case) -> tuple[list[Finding], Broken]:
    """Return the node's own findings, and what is known to be broken, with the root causes."""
    broken: Broken = {}
    return _reason(case, _answers(case), broken), broken


def _of_workload(view: Case, broken: Broken, said: set[tuple[str, str]]) -> list[Finding]:
    """Return what a workload's view adds. A fault that the node has anyway is not named a second time."""
    answers = [
        replace(
            found,
            needs=(*found.needs, *found.breaks, labels.READABLE, labels.user_access(found.subject))
            if found.layer != "limits"
            else found.needs,
        )
        for found in _answers(view)
    ]
    findings = _reason(view, answers, dict(broken))
    return [
        found
        for found in findings
        if found.status == "fail" or found.layer in ("limits", "traffic") or (found.check, found.subject) not in said
    ]


def _without_needless_doubt(findings: list[Finding]) -> list[Finding]:
    """Drop `traffic.any` where another finding already says why no data moved."""
    explained = any(
        found.status in ("fail", "unknown") and not found.advisory and found.check != "traffic.any"
        for found in findings
    )
    return [found for found in findings if not (explained and found.check == "traffic.any")]


def judge(case: Case, workloads: Sequence[Case] = ()) -> list[Finding]:
    """Return all findings about a node, and about what its workloads see of it."""
    findings, broken = assess(case)
    said = {(finding.check, finding.subject) for finding in findings}
    if case.focused and workloads:  # The caller asked about the workload's traffic; root's counts only where it fails.
        findings = [found for found in findings if found.layer != "traffic" or found.status in ("fail", "warn")]
    for view in workloads:
        findings += _of_workload(view, broken, said)
    return sorted(_without_needless_doubt(findings), key=lambda finding: LAYERS.index(finding.layer))

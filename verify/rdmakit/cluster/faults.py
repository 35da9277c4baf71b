"""A cluster's findings as faults: each once, the worst first, with what follows from it folded under it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from ..base.frozen import frozen
from ..base.host_ranges import fold
from ..base.text import natural
from ..model.findings import Finding
from . import names
from .summary import Summary

Kind = Literal["broken", "fabric", "unknown", "spares-jobs", "warning"]
Words = Literal["observed", "cause", "fix"]

WORST_FIRST: tuple[Kind, ...] = ("broken", "fabric", "unknown", "spares-jobs", "warning")
_SUBJECT_NAMES_THE_HOSTS = ("mesh.leaf", "mesh.partition", "mesh.undecided", "mesh.pair", "mesh.direction")
_SUBJECT_IS_IN_THE_FABRIC = ("mesh.switch", "mesh.spine", "mesh.rail", "mesh.path")


def kind_of(found: Finding) -> Kind:
    """`broken` is a node's own failure that stops jobs or damages their data. Only for that is a node drained."""
    if found.status != "fail":
        return "warning" if found.status == "warn" else "unknown"
    if found.scope == "fabric":
        return "fabric"
    return "spares-jobs" if found.effect == "spares-jobs" else "broken"


def is_on_each_host(found: Finding) -> bool:
    """Tell whether each of a finding's hosts has the subject, as with a port. A switch or a pair is shared."""
    shared = found.check in _SUBJECT_NAMES_THE_HOSTS or found.layer == "fabric"
    shared = shared or (found.check in _SUBJECT_IS_IN_THE_FABRIC and found.scope == "fabric")
    return bool(found.hosts) and not shared


def subject_on(host: str, found: Finding) -> str:
    """Return a finding's subject without the host's name, which is nothing if it is about the whole node."""
    if found.subject == host or found.check == "mesh.result":
        return ""
    return found.subject.removeprefix(f"{host} ")


def host_subjects(findings: Iterable[Finding]) -> list[tuple[str, str]]:
    return [(host, subject_on(host, found)) for found in findings if is_on_each_host(found) for host in found.hosts]


def shared_place(found: Finding) -> str:
    """Return the subject, and the hosts unless it names them all."""
    ranges = fold(found.hosts)
    is_named = found.check in _SUBJECT_NAMES_THE_HOSTS and (len(found.hosts) <= 2 or found.subject.startswith(ranges))
    return f"{found.subject} ({ranges})" if ranges and not is_named else found.subject


def where(findings: Iterable[Finding]) -> str:
    """Return every host of some findings, each with its own ports."""
    findings = list(findings)
    shared = dict.fromkeys(shared_place(found) for found in findings if not is_on_each_host(found))
    return "; ".join(filter(None, (names.places(host_subjects(findings)), *shared)))


def _around_subject(found: Finding, words: Words) -> tuple[str, ...]:
    """Return a finding's words, cut where they name its subject. They are then equal for like ports."""
    text: str = getattr(found, words)
    if not found.subject or found.subject not in text:
        return (text,)
    return tuple(re.split(rf"(?<!\w){re.escape(found.subject)}(?!\w|:\d)", text))


@frozen
class Fault:
    """The findings of one check that have the same weight and the same fix."""

    findings: tuple[Finding, ...]
    consequences: tuple[Finding, ...] = ()  # What follows from them, or repeats them as drift.

    @property
    def first(self) -> Finding:
        return self.findings[0]

    @property
    def kind(self) -> Kind:
        return kind_of(self.first)

    @property
    def hosts(self) -> list[str]:
        return sorted({host for found in self.findings for host in found.hosts}, key=natural)

    def says(self, words: Words) -> list[tuple[str, list[Finding]]]:
        """Return each wording with the findings that have it."""
        alike = defaultdict(list)
        for found in self.findings:
            alike[_around_subject(found, words)].append(found)
        return [
            (names.subjects(found.subject for found in own).join(parts) if len(parts) > 1 else parts[0], own)
            for parts, own in alike.items()
            if parts != ("",)
        ]

    def reasons(self) -> list[tuple[str, list[Finding]]]:
        """Return the causes, and what was seen where a finding states none."""
        without_cause = Fault(tuple(found for found in self.findings if not found.cause))
        return [*self.says("cause"), *without_cause.says("observed")]

    def commands(self) -> dict[tuple[str, ...], list[str]]:
        """Return each list of commands with the hosts for which it is right. What several ports share is run once."""
        of_host: dict[str, dict[tuple[str, ...], None]] = defaultdict(dict)
        for found in self.findings:
            for host in (found.hosts or ("",)) if found.commands else ():
                of_host[host][found.commands] = None
        hosts = defaultdict(list)
        for host in sorted(of_host, key=natural):
            hosts[tuple(line for commands in of_host[host] for line in commands)].append(host)
        return hosts

    def hits_others(self, *, strict: bool) -> list[Finding]:
        """Return the consequences that keep a host from being ready although the fault itself does not name it."""
        named = set(self.hosts)
        return [
            found for found in self.consequences if (strict or found.status != "warn") and not named >= set(found.hosts)
        ]


def _badness(fault: Fault) -> tuple[int, bool, bool, int]:
    """Within a kind: damaged data, then nodes that pass no traffic at all, then what hits the most hosts."""
    first, hit = fault.first, {host for found in (*fault.findings, *fault.consequences) for host in found.hosts}
    return WORST_FIRST.index(fault.kind), first.effect != "damages-data", first.check != "mesh.node", -len(hit)


def faults_of(summary: Summary) -> list[Fault]:
    """Every finding that does not pass is in the result, as a part of a fault or as a consequence."""
    open_findings = [found for found in summary.result.findings if found.status != "pass"]
    roots: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for found in open_findings:
        if not found.blocked_by:
            roots[found.check, found.subject].append(found)

    def key(found: Finding) -> object:
        return kind_of(found), found.check, found.effect, found.workload, _around_subject(found, "fix")

    groups: dict[object, list[Finding]] = defaultdict(list)
    following: dict[object, list[Finding]] = defaultdict(list)
    for found in open_findings:
        hosts = set(found.hosts)
        causes = {
            key(root)
            for name in found.blocked_by
            for root in roots[name]
            if not root.hosts or not hosts.isdisjoint(root.hosts)
        }
        if causes and found.status != "fail":
            for cause in causes:
                following[cause].append(found)
        else:
            groups[key(found)].append(found)
    return sorted((Fault(tuple(own), tuple(following[same])) for same, own in groups.items()), key=_badness)

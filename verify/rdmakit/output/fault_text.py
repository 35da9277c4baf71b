"""One fault of a cluster as text, at several lengths."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ..base.frozen import replace
from ..base.host_ranges import fold
from ..cluster import names
from ..cluster.drain import Drain
from ..cluster.faults import Fault, Kind, host_subjects, is_on_each_host, where
from ..cluster.summary import Summary, cable_of
from ..model.findings import Finding
from .text import command_lines, how_to_run, labelled, look_lines, paint, wrapped

_HEADINGS: dict[Kind, str] = {
    "broken": "Broken nodes: drain them",
    "fabric": "Faults of the network: draining mends nothing",
    "unknown": "Silent or untested: look before you drain",
    "spares-jobs": "Jobs still run: mend these when there is time",
    "warning": "Warnings",
}
_INDENT = " " * 9
_MOST_COMMANDS = 4
_MOST_CABLES = 8
_LONGEST_PLACE = 50  # Characters.
_ABRIDGED_LINES = 3


def heading(kind: Kind, drain: Drain) -> str:
    return "Broken nodes: do not drain them all" if kind == "broken" and not drain.is_whole else _HEADINGS[kind]


def _title(found: Finding, words: str, colour: bool, most_lines: int | None = None) -> list[str]:
    status = found.status.upper()
    first, *rest = wrapped(f"{status} {found.check}  {words}", _INDENT, most_lines)
    return [paint(status, found.status, colour) + first.removeprefix(status), *rest]


def _as(found: Finding) -> str:
    return f" (as {found.workload})" if found.workload else ""


def _wordings(
    label: str, wordings: list[tuple[str, list[Finding]]], fault: Fault, most: int | None = None
) -> list[str]:
    """A wording that is not true of the whole fault says where it is."""
    lines = []
    for number, (words, findings) in enumerate(wordings[:most]):
        text = words if len(findings) == len(fault.findings) else f"{where(findings)}: {words}"
        lines += labelled("" if number else label, text).splitlines()
    if most and len(wordings) > most:
        lines.append(labelled("", f"and {len(wordings) - most} more of the kind"))
    return lines


def _fix(fault: Fault) -> list[str]:
    """The fix of a bad path is a command, which must stay on one line."""
    wrap = fault.first.check != "mesh.path"
    return [line for words, _ in fault.says("fix") for line in labelled("fix", words, wrap=wrap).splitlines()]


def how_to_run_on(fault: Fault, hosts: Iterable[str]) -> str:
    ranges = fold(hosts)
    how = how_to_run(max(fault.findings, key=lambda found: found.until_reboot))
    return f"on {ranges}, {how}" if ranges else how


def _commands(fault: Fault, most: int | None) -> list[str]:
    lines = []
    for commands, hosts in fault.commands().items():
        lines.append(labelled("run", how_to_run_on(fault, hosts), wrap=False))
        lines += [labelled("", line, wrap=False) for line in commands]
    return [labelled("", "(the full report has its commands)")] if most and len(lines) > most else lines


def _look(fault: Fault) -> list[str]:
    """Return the commands that tell more, for the first place that has any."""
    found = next((found for found in fault.findings if found.look), None)
    if found is None:
        return []
    on = f"on {fold(found.hosts)}, " if found.hosts else ""
    others = "; likewise for the others" if any(other.look != found.look for other in fault.findings) else ""
    return [labelled("look", f"{on}as root{others}:"), *(labelled("", line, wrap=False) for line in found.look)]


def _others(fault: Fault, summary: Summary) -> list[str]:
    hit = fault.hits_others(strict=summary.result.strict)
    lines = dict.fromkeys(f"{fold(found.hosts)} ({found.status}): {found.observed}" for found in hit)
    return [line for words in lines for line in labelled("hits", words).splitlines()]


def _where_with_cables(fault: Fault, summary: Summary) -> str:
    pairs = host_subjects(fault.findings)
    if len(pairs) > _MOST_CABLES or not all(map(is_on_each_host, fault.findings)):
        return where(fault.findings)
    cables = ((host, port, cable_of(host, port, summary.views.get(host), summary.cables)) for host, port in pairs)
    return names.places(
        (host, f"{port} ({cable.switch} port {cable.port})" if cable else port) for host, port, cable in cables
    )


def _is_minor(fault: Fault, summary: Summary) -> bool:
    return fault.kind == "warning" and not summary.result.strict


def _gist(fault: Fault) -> str:
    """Return the place or else the number of hosts, and the first cause."""
    place, hosts, reasons = where(fault.findings), fault.hosts, fault.reasons()
    if hosts and len(place) > _LONGEST_PLACE:
        place = fold(hosts) if len(fold(hosts)) <= _LONGEST_PLACE else f"{len(hosts)} host(s)"
    among = f" ({len(reasons)} causes, such as)" if len(reasons) > 1 else ""
    return f"{place}{_as(fault.first)}{among}: {reasons[0][0]}" if reasons else place


def one_line(fault: Fault, summary: Summary, colour: bool) -> list[str]:
    return _title(fault.first, _gist(fault), colour, 1)


def abridged(fault: Fault, summary: Summary, colour: bool) -> list[str]:
    """Return a cause and the fix, however many places the fault has."""
    fix = [] if _is_minor(fault, summary) else _fix(fault)
    return [*_title(fault.first, _gist(fault), colour, _ABRIDGED_LINES), *(fix if len(fix) <= _ABRIDGED_LINES else ())]


def tight(fault: Fault, summary: Summary, colour: bool) -> list[str]:
    """Return where a fault is, its cause and its fix. A warning that fails nobody is only named."""
    place, reasons = _where_with_cables(fault, summary) + _as(fault.first), fault.reasons()
    is_minor = _is_minor(fault, summary)
    if len(reasons) == 1:
        lines = _title(fault.first, f"{place}: {reasons[0][0]}", colour)
    else:
        lines = _title(fault.first, place, colour) + _wordings("cause", reasons, fault, 1 if is_minor else None)
    return lines if is_minor else [*lines, *_others(fault, summary), *_fix(fault), *_commands(fault, _MOST_COMMANDS)]


def roomy(fault: Fault, summary: Summary, colour: bool) -> list[str]:
    """Return also what was seen, and all commands."""
    return [
        *_title(fault.first, where(fault.findings) + _as(fault.first), colour),
        *_wordings("seen", fault.says("observed"), fault),
        *_wordings("cause", fault.says("cause"), fault),
        *_others(fault, summary),
        *_fix(fault),
        *_look(fault),
        *_commands(fault, None),
        "",
    ]


def in_full(fault: Fault, summary: Summary, colour: bool) -> list[str]:
    """Return every finding in its own words, with one entry where the same hosts say the same of several subjects."""
    subjects: dict[Finding, list[str]] = defaultdict(list)
    for found in (*fault.findings, *fault.consequences):
        root = ((fault.first.check, ""),) if found.blocked_by else ()
        subjects[replace(found, subject="", blocked_by=root)].append(found.subject)
    lines = []
    for found, own in subjects.items():
        lines += _title(found, ", ".join(own) + _as(found), colour)
        parts = (
            ("hosts", fold(found.hosts)),
            ("due to", fault.first.check if found.blocked_by else ""),
            ("seen", found.observed),
            ("cause", found.cause),
            ("fix", found.fix),
        )
        lines += [labelled(label, text, wrap=label != "fix") for label, text in parts if text]
        lines += [*look_lines(found), *command_lines(found), ""]
    return lines

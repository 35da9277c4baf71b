"""Has a link flapped? The history knows the last day. Without one, the kernel's log knows the last hour."""

from __future__ import annotations

from collections.abc import Iterator
from math import ceil
from shlex import quote

from ..base.frozen import replace
from ..knowledge.paths import HISTORY_FOLDER
from ..model.facts import Device
from ..model.findings import Finding
from ..model.history import EVIDENCE_WORDS, HELD_SECONDS, STALE_SECONDS, History, PortHistory
from . import kernel_log, labels, remedies
from .case import Case
from .growth import HOUR, duration, the_cable
from .registry import check

_AT_THE_NODE = {
    "all-cards": "Cables do not fail together. Unless their switch restarted, suspect the node's power or PCIe bus.",
    "driver-reset": "The adapter failed, and its driver reset it. Suspect its firmware, its cooling or its slot.",
}


def _command(history: History) -> str:
    return f"rdmakit history --state {quote(history.state)}" if history.state else "rdmakit history"


def _recorded(history: History, port: PortHistory, cable: str) -> Finding:
    counted = [flap for flap in port.flaps if flap.counts]
    recent = [flap for flap in counted if flap.within <= HELD_SECONDS]
    last = max(recent or counted, key=lambda flap: -flap.age)
    when = f"in the {duration(last.within)} before {last.time}" if last.within > STALE_SECONDS else f"at {last.time}"
    observed = f"the link went down {port.drops} time(s); the last, {when}, {duration(last.age)} ago"
    evidence = next((flap.evidence for flap in reversed(counted) if flap.evidence in _AT_THE_NODE), "")
    cause = "The link flapped. Unless somebody worked on it, suspect the cable, a transceiver or the switch port."
    where = "the kernel's log and the BMC's" if evidence else f"{cable} and the switch port"
    fix = (
        f"look at {where}; then run `{_command(history)} --mended {quote(port.port)}`, "
        f"or wait {ceil((HELD_SECONDS - last.age) / HOUR)} h for it to clear"
    )
    if evidence:
        observed, cause = f"{observed}; {EVIDENCE_WORDS[evidence]}", _AT_THE_NODE[evidence]
    found = Finding("fail", port.port, observed, cause, fix, scope="node" if evidence else "fabric")
    if not recent:  # There were no readings for so long that the drop may be an old one.
        listing = (f"{_command(history)} --since 7d",)
        return replace(found, status="warn", effect="spares-jobs", fix=f"look at {where}", look=listing)
    return replace(found, effect="keeps-flapping" if port.drops > 1 else "stops-jobs")


@check("port.flaps")
def flaps(case: Case) -> Iterator[Finding]:
    """With a history, one lost link fails the port for 24 hours, or until `rdmakit history --mended`. Drops around a
    boot or a role's change do not count. Without one, a drop that the kernel logged in the last hour is a warning.
    """
    history = case.facts.history or History()
    known = {port.port: port for port in history.ports}
    for device, port in case.ports:
        own = known.get(port.name)
        if own and own.drops:
            found = remedies.for_link(case, port, _recorded(history, own, the_cable(case, port)))
            yield replace(found, needs=(labels.link(port.name),), owner=port.name)
        else:  # What the history saw and excused is not said again.
            yield from kernel_log.flaps(case, device, port, before=own.watched if own else None)


def _has_own_link(device: Device) -> bool:
    return not device.management and not device.virtual_function


def _trouble(case: Case, history: History) -> str:
    if history.problem:
        return history.problem
    if history.age is None:
        return f"there is no reading in {history.state or HISTORY_FOLDER}"
    if history.stopped:
        return f"the last reading was at {history.time}, {duration(history.age)} ago"
    read = {port.port for port in history.ports if port.age - history.age <= STALE_SECONDS}
    unread = [port.name for device, port in case.ports if _has_own_link(device) and port.name not in read]
    return f"there is no recent reading of {', '.join(unread)}" if unread else ""


@check("port.history", spares_jobs=True)
def recorder(case: Case) -> Iterator[Finding]:
    """If the node keeps a history, it can be read and has a reading from the last 10 minutes. Else this warns."""
    history = case.facts.history
    if history is None:
        return
    trouble = _trouble(case, history)
    if not trouble:
        yield Finding("pass", "history", f"the last reading was at {history.time}")
        return
    if history.problem:
        fix = f"see what `{_command(history)} --record` says as root; it rebuilds a damaged store within the hour"
    else:
        folder = history.state or HISTORY_FOLDER
        fix = f"see why rdmakit-history.timer does not record; to keep no history, remove {folder}"
    yield Finding("warn", "history", trouble, "Flaps and errors may have gone unseen.", fix)


def not_tested(case: Case) -> Iterator[str]:
    if case.facts.history and _trouble(case, case.facts.history):
        yield "link flaps and error rates in the gaps of the history"

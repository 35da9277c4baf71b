"""A result as Kubernetes node conditions: one for the whole, and one for each kind of cause."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from ..base.frozen import frozen
from ..base.text import printable
from ..model.findings import Finding, Result, decisive, reason, timestamp
from . import faults

READY = "RDMAReady"
DAMAGE = "RDMADataDamaged"
_HEARTBEAT_SECONDS = 300
_MESSAGE_CHARACTERS = 500


@frozen
class Condition:
    """RDMAReady is True on a good node. All others are True where there is a fault, as node-problem-detector's are."""

    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str = ""


def _stops_jobs(found: Finding) -> bool:
    return found.status == "fail" and found.effect != "spares-jobs"


def _is_doubt(found: Finding) -> bool:
    return found.status in ("unknown", "blocked") and found.effect != "spares-jobs" and not found.advisory


def _in(*layers: str) -> tuple[tuple[str, ...], Callable[[Finding], bool]]:
    return layers, lambda found: _stops_jobs(found) and found.scope == "node" and found.layer in layers


# Each type -> the layers that must have been tested to rule it out, and the findings that raise it.
CAUSES: dict[str, tuple[tuple[str, ...], Callable[[Finding], bool]]] = {
    "RDMAPCIProblem": _in("pci"),
    "RDMAModuleProblem": _in("module"),
    "RDMADeviceProblem": _in("device"),
    "RDMALibraryProblem": _in("library", "provider"),
    "RDMALimitsProblem": _in("limits"),
    "RDMALinkProblem": _in("port"),
    "RDMAAddressProblem": _in("address"),
    "RDMATrafficProblem": _in("traffic"),
    "RDMAFabricProblem": (("port",), lambda found: _stops_jobs(found) and found.scope == "fabric"),
    "RDMALinkFlapping": (("port",), lambda found: found.effect == "keeps-flapping" and not found.advisory),
    DAMAGE: (("traffic",), lambda found: _stops_jobs(found) and found.effect == "damages-data"),
}


def _code(found: Finding) -> str:
    """Return a check's name as a reason: `port.link_layer` is PortLinkLayer."""
    return found.check.title().replace(".", "").replace("_", "")


def _words(findings: Sequence[Finding]) -> str:
    first = findings[0]
    fix = "; ".join(first.commands) or first.fix
    more = f" (and {len(findings) - 1} more)" if len(findings) > 1 else ""
    whole = printable(f"{reason(first)}{more} Fix: {fix}")
    # A command that is cut short must not be offered.
    return whole if fix and len(whole) <= _MESSAGE_CHARACTERS else f"{reason(first)[:_MESSAGE_CHARACTERS]}{more}"


def _of_cause(kind: str, result: Result, damage: str) -> Condition:
    layers, raises = CAUSES[kind]
    if causes := [found for found in result.findings if raises(found)]:
        return Condition(kind, "True", _code(causes[0]), _words(causes))
    if kind == DAMAGE and damage:
        return Condition(kind, "True", "DamagedEarlier", damage[:_MESSAGE_CHARACTERS])
    evidence = [found for found in result.findings if found.layer in layers]
    in_doubt = any(_is_doubt(found) or _stops_jobs(found) for found in evidence)
    # A layer may have nothing to say, as PCI has not of a software device. Only traffic shows that this is why.
    if in_doubt or not (faults.is_fit(result) or any(found.status == "pass" for found in evidence)):
        return Condition(kind, "Unknown", "NotTested", f"{READY} says what is in the way")
    if harmless := [found for found in evidence if found.status == "fail"]:
        return Condition(kind, "False", "StopsNoJob", _words(harmless))
    return Condition(kind, "False", "NoFault")


def of_whole(result: Result, damage: str) -> Condition:
    if fault := faults.stopping(result):
        others = [found for found in result.findings if _stops_jobs(found) and found is not fault]
        return Condition(READY, "False", _code(fault), _words([fault, *others]))
    if damage:
        return Condition(READY, "False", "DamagedEarlier", damage[:_MESSAGE_CHARACTERS])
    if faults.is_fit(result):
        return Condition(READY, "True", "DataMoved", "RDMA works")
    doubts = [found for found in decisive(result) if _is_doubt(found)]
    return Condition(READY, "Unknown", "NotTested", _words(doubts) if doubts else "no data was moved")


def of(result: Result, damage: str = "") -> list[Condition]:
    """Return every type, always. `damage` is what the gate remembers of damaged data."""
    return [of_whole(result, damage), *(_of_cause(kind, result, damage) for kind in CAUSES)]


def due(wanted: Sequence[Condition], present: Sequence[Mapping[str, Any]], now: float) -> list[dict[str, str]]:
    """Return the conditions to send: all if one has changed or its heartbeat is old, and else none."""
    known, stamp = {one.get("type"): one for one in present}, timestamp(now)
    entries, stale = [], False
    for condition in wanted:
        old = known.get(condition.type, {})
        entry = {key: getattr(condition, key) for key in ("type", "status", "reason", "message")}
        beats = timestamp(now - _HEARTBEAT_SECONDS) < (old.get("lastHeartbeatTime") or "") <= stamp
        stale = stale or not beats or any(old.get(key, "") != value for key, value in entry.items())
        since = old.get("lastTransitionTime") if old.get("status") == condition.status else None
        entries.append({**entry, "lastHeartbeatTime": stamp, "lastTransitionTime": since or stamp})
    return entries if stale else []

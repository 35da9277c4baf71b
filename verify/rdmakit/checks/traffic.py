"""Did data move, and arrive as it was sent?"""

from __future__ import annotations

import errno
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ..facts.model import Device, Port
from ..findings import Finding
from ..probes.model import Outcome
from .case import Case
from .registry import check

# Probe -> what it needs of the transport, and its entry in the reference.
PROBES = {
    "rc": ("rc", "RC pingpong between two queue pairs of one port, with every payload compared."),
    "uc": ("uc", "The same on UC, where the adapter has it."),
    "ud": ("ud", "The same on UD, with messages of one MTU."),
}


def why_not(case: Case, device: Device, port: Port, probe: str) -> str:
    """Return why a probe does not apply to a port, or nothing if it does."""
    feature = PROBES[probe][0]
    if device.lacks(feature) or (device.iwarp and feature == "rc"):
        return "iWARP connects through rdma_cm only" if device.iwarp else f"{device.provider} has no {feature.upper()}"
    return ""


def probes_for(case: Case, device: Device, port: Port) -> list[str]:
    """Return the probes that the level runs on a port. The rest depend on the first."""
    applying = [probe for probe in PROBES if not why_not(case, device, port, probe)]
    return applying[: {"passive": 0, "quick": 1, "full": len(applying)}[case.level]]


def needs_of(device: Device, port: Port) -> tuple[str, ...]:
    """Return what any verbs traffic on a port needs."""
    provider = device.provider or device.name
    return (
        *("namespace", "module:ib_uverbs", "dependency:ib_uverbs", f"device:{device.name}", f"node:{device.name}"),
        *("libibverbs", f"listed:{provider}", f"provider:{provider}", f"link:{port.name}", f"gid:{port.name}"),
    )


def proven(case: Case) -> set[str]:
    """Return what traffic has shown to work, whatever a rule says."""
    labels: set[str] = set()
    for device, port in case.ports:
        if any(found.port == port.name and found.result == "ok" for found in case.probed.outcomes):
            labels.update(needs_of(device, port))
    return labels


def diagnosis(outcome: Outcome) -> tuple[str, str]:
    """Return the likely cause of a failed probe that no lower layer explains, and what to type."""
    if outcome.result == "hung":
        return "The driver or its provider hung or crashed.", "dmesg | tail -50"
    if outcome.detail.startswith("payload damaged"):
        return (
            "Data was changed on its way: suspect the adapter, its PCIe link or the memory.",
            "take the node out of service; dmesg | tail -50",
        )
    if outcome.errno == errno.ENOMEM:
        return (
            "Memory could not be pinned: the memlock limit is too low, or the node is out of memory.",
            "ulimit -l; free -m",
        )
    return (
        "The device is up and its libraries load, but it does not move data.",
        "dmesg | tail -50; rdma statistic show",
    )


def _finding(case: Case, port: Port, outcome: Outcome | None) -> Finding:
    if outcome is None:
        return Finding("unknown", port.name, "not run" if case.source == "live" else "only a live node can move data")
    detail = outcome.detail + ("" if outcome.via == "pyverbs" else f" (through {outcome.via}, without pyverbs)")
    if outcome.result == "ok":
        return Finding("pass", port.name, detail)
    if outcome.result == "unsupported":
        return Finding("skip", port.name, detail)
    if outcome.result == "late":
        return Finding(
            "unknown", port.name, "the time was up before it finished", "A probe is slow, or hangs.", "raise --timeout"
        )
    return Finding("fail", port.name, detail, *diagnosis(outcome))


def _traffic(probe: str, case: Case) -> Iterator[Finding]:
    for device, port in case.ports:
        planned = probes_for(case, device, port)
        if probe in planned:
            outcome = case.probed.outcome(probe, port.name)
            stops_the_rest = probe == planned[0] or (outcome is not None and outcome.result == "hung")
            needs = (*needs_of(device, port), "pyverbs", f"traffic:{port.name}")
            breaks = (f"traffic:{port.name}",) if stops_the_rest else ()
            yield replace(_finding(case, port, outcome), needs=needs, breaks=breaks, owner=port.name)
        elif case.level == "full":
            yield Finding("skip", port.name, why_not(case, device, port, probe))


for _probe, (_, _description) in PROBES.items():
    _check = partial(_traffic, _probe)
    _check.__doc__, _check.__module__ = _description, __name__
    check(f"traffic.{_probe}")(_check)


@check("traffic.any")
def any_traffic(case: Case) -> Iterator[Finding]:
    """Above level `passive`, a node is ready only if data moved on a port that counts."""
    moved = any(found.result == "ok" and case.counts(found.port) for found in case.probed.outcomes)
    if (
        case.level != "passive"
        and not moved
        and not any(probes_for(case, *pair) for pair in case.ports if case.counts(pair[1].name))
    ):
        yield Finding("unknown", "ports", "there is no port that can be probed", needs=("devices", "namespace"))

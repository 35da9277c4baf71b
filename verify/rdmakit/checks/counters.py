"""Are a port's physical errors growing? Old totals prove nothing, and counters are never cleared."""

from __future__ import annotations

from collections.abc import Iterator
from shlex import quote

from ..base.frozen import replace
from ..knowledge.counters import (
    COUNTERS,
    ETHERNET_COUNTERS,
    GROWTH_THRESHOLD,
    NOT_JUDGED,
    PHYSICAL_COUNTERS,
    TRANSPORT_COUNTERS,
)
from ..model.facts import Device, Port
from ..model.findings import Finding
from . import labels
from .case import Case
from .registry import check


def shows_errors(port: Port) -> bool:
    """Tell whether a bad cable would show in the counters that were read of a port."""
    return any(name in port.counters for name in (ETHERNET_COUNTERS if port.link_layer == "Ethernet" else COUNTERS))


def _errors(readings: dict[str, int]) -> dict[str, int]:
    return {name: value for name, value in readings.items() if name in (*PHYSICAL_COUNTERS, *TRANSPORT_COUNTERS)}


def _baseline(case: Case, device: Device, port: Port) -> tuple[dict[str, int], str]:
    """Return a port's counters in the baseline, or why there are none to compare."""
    if case.baseline is None:
        return {}, ""
    boots = (case.baseline.system.boot_id, case.facts.system.boot_id)
    for old_device in case.baseline.devices or ():
        for old in old_device.ports:
            if old.name != port.name:
                continue
            guids = ((old_device.node_guid, device.node_guid), (old.guid, port.guid))
            if any(before and after and before != after for before, after in guids):
                return {}, "the baseline is of another adapter"
            if all(boots) and boots[0] != boots[1]:
                return {}, "reset by a reboot since the baseline"
            return old.counters, ""
    return {}, "not in the baseline"


def _finding(case: Case, device: Device, port: Port) -> Finding:
    before, note = _baseline(case, device, port)
    totals = _errors({**port.counters, **port.counters_later})
    growth, fallen = {}, []
    for name in totals:
        readings = [found[name] for found in (before, port.counters, port.counters_later) if name in found]
        steps = [after - earlier for earlier, after in zip(readings, readings[1:])]
        if any(step < 0 for step in steps):
            fallen.append(name)
        if name in PHYSICAL_COUNTERS and name not in NOT_JUDGED and any(step > 0 for step in steps):
            growth[name] = sum(step for step in steps if step > 0)
    stuck = [name for name, bits in COUNTERS.items() if name not in NOT_JUDGED and totals.get(name) == (1 << bits) - 1]
    shown = ", ".join(f"{name} {value}" for name, value in totals.items() if value) or "no errors"
    reset = f"reset since the last reading: {', '.join(fallen)}" if fallen else ""
    observed = "; ".join(filter(None, (shown, note, reset)))
    if growth:
        grown = ", ".join(f"{name} grew by {amount}" for name, amount in growth.items())
        return Finding(
            "fail" if max(growth.values()) >= GROWTH_THRESHOLD else "warn",
            port.name,
            observed=f"{grown}; totals: {observed}",
            cause="The link has new physical errors: suspect the cable, a transceiver or the switch port.",
            fix="reseat or replace the cable, and look at the switch port's counters",
        )
    if stuck:
        cause = f"Saturated, so that new errors no longer show: {', '.join(stuck)}."
        how = f" (perfquery -R -C {quote(device.name)} -P {port.number})" if port.link_layer == "InfiniBand" else ""
        fix = f"look at the cable; then reset the counters{how}, and see whether they grow"
        return Finding("warn", port.name, observed=observed, cause=cause, fix=fix)
    return Finding("pass", port.name, observed)


@check("port.counters")
def counters(case: Case) -> Iterator[Finding]:
    """Physical errors do not grow during the probes or since `--baseline`: 10 more fail. A saturated counter warns."""
    for device, port in case.ports:
        if _errors(port.counters):
            yield replace(_finding(case, device, port), needs=(labels.link(port.name),), owner=port.name)

"""Are a port's physical errors growing? Old totals prove nothing, and counters are never cleared."""

from __future__ import annotations

from collections.abc import Iterator
from shlex import quote

from ..base.frozen import replace
from ..knowledge.counters import (
    COUNTERS,
    ETHERNET_COUNTERS,
    GROWTH_THRESHOLD,
    KEPT,
    NOT_JUDGED,
    PHYSICAL_COUNTERS,
)
from ..model.facts import Device, Port
from ..model.findings import Finding
from . import labels, remedies
from .case import Case
from .growth import in_baseline, the_cable, totals
from .registry import check

_DROPS = tuple(name for name, counter in KEPT.items() if counter.kind == "link_down")
_JUDGED = tuple(name for name in (*PHYSICAL_COUNTERS, *_DROPS) if name not in NOT_JUDGED)


def shows_errors(port: Port) -> bool:
    """Tell whether a bad cable would show in the counters that were read of a port."""
    return any(name in port.counters for name in (ETHERNET_COUNTERS if port.link_layer == "Ethernet" else COUNTERS))


def _errors(readings: dict[str, int]) -> dict[str, int]:
    return {name: value for name, value in readings.items() if name in (*_JUDGED, *NOT_JUDGED)}


def _saturated_drops(port: Port) -> int:
    """Return the count of lost links if its counter is full, or else 0."""
    full = (1 << COUNTERS["link_downed"]) - 1
    return full if port.counters.get("link_downed") == full else 0


def _finding(case: Case, device: Device, port: Port) -> Finding:
    before, note = in_baseline(case, device, port)
    first = totals(case.facts, port)
    last = _errors({**first, **port.counters_later})
    growth, fallen = {}, []
    for name in last:
        readings = [found[name] for found in (before, first, port.counters_later) if name in found]
        steps = [after - earlier for earlier, after in zip(readings, readings[1:])]
        if any(step < 0 for step in steps):
            fallen.append(name)
        if name in _JUDGED and any(step > 0 for step in steps):
            growth[name] = sum(step for step in steps if step > 0)
    stuck = [name for name, bits in COUNTERS.items() if name not in NOT_JUDGED and last.get(name) == (1 << bits) - 1]
    shown = ", ".join(f"{name} {value}" for name, value in last.items() if value) or "no errors"
    reset = f"reset since the last reading: {', '.join(fallen)}" if fallen else ""
    observed = "; ".join(filter(None, (shown, note, reset)))
    if growth:
        grown = ", ".join(f"{name} grew by {amount}" for name, amount in growth.items())
        dropped = any(name in _DROPS for name in growth)
        what = "went down, which can kill a job" if dropped else "has new physical errors"
        return Finding(
            "fail" if dropped or max(growth.values()) >= GROWTH_THRESHOLD else "warn",
            port.name,
            observed=f"{grown}; totals: {observed}",
            cause=f"The link {what}: suspect the cable, a transceiver or the switch port.",
            fix=f"reseat or replace {the_cable(case, port)}, and look at the switch port's counters",
            scope="fabric",
        )
    if stuck:
        cause = f"Saturated, so that new errors no longer show: {', '.join(stuck)}."
        if drops := _saturated_drops(port):
            cause = f"The link has gone down {drops} times or more: suspect its cable first. {cause}"
        fix = "look at the cable; then reset the counters, and see whether they grow"
        clear = (f"perfquery -R -C {quote(device.name)} -P {port.number}",) if port.link_layer == "InfiniBand" else ()
        return Finding("warn", port.name, observed=observed, cause=cause, fix=fix, commands=clear)
    return Finding("pass", port.name, observed)


@check("port.counters")
def counters(case: Case) -> Iterator[Finding]:
    """Physical errors do not grow during the probes or since `--baseline`: 10 more fail, and so does one lost link.

    A saturated counter warns.
    """
    for device, port in sorted(case.ports, key=lambda pair: not _saturated_drops(pair[1])):
        if _errors(port.counters):
            finding = remedies.for_link(case, port, _finding(case, device, port))
            yield replace(finding, needs=(labels.link(port.name),), owner=port.name)

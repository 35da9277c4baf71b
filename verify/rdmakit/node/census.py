"""A node's ports, as other nodes need to know them for a comparison."""

from __future__ import annotations

from ..base.frozen import replace
from ..checks import engine
from ..checks.case import Case
from ..model.findings import Finding
from ..model.matrix import Census, PortState


def _is_listed(case: Case) -> bool:
    in_container = case.facts.system.private_dev and bool(case.left_out)
    return bool(case.selection) or in_container or case.closed


def _excused_faults(case: Case) -> dict[str, Finding]:
    """Return, by port or device, what would fail if the ports that do not count were asked for by name."""
    spare = tuple(port.name for _, port in case.ports if not case.counts(port.name))
    if not spare or _is_listed(case):
        return {}
    findings, _ = engine.assess(replace(case, selection=spare))
    return {found.owner: found for found in reversed(findings) if found.status == "fail" and found.owner}


def take(case: Case) -> Census | None:
    """Return None if the devices could not be read."""
    if case.facts.devices is None:
        return None
    faults, ports = _excused_faults(case), []
    for device, port in case.ports:
        state = PortState(port.name, port.link_layer, device.pci, case.counts(port.name), port.active)
        state = replace(state, fabric=case.wanted(port).fabric)
        fault = faults.get(port.name) or faults.get(device.name)
        if fault and not state.counts:
            state = replace(state, observed=fault.observed, cause=fault.cause or fault.observed, fix=fault.fix)
        ports.append(state)
    # A virtual function that is down looks spare, and only its like on the peers can say otherwise.
    left_out = (one.name for one in case.facts.devices if one.name in case.left_out and not one.virtual_function)
    excused = (*case.expectation.ignore, *left_out, *case.expected)
    return Census(tuple(ports), _is_listed(case), excused, any(function.gpu for function in case.facts.pci or ()))

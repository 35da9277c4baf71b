"""Is each module within the limits that it states itself?"""

from __future__ import annotations

from collections.abc import Iterator

from ..base.frozen import replace
from ..model.facts import Port
from ..model.findings import Finding
from ..model.link_health import Cable, Quantity, Sensor, Transceiver
from . import remedies
from .case import Case
from .growth import link_of
from .registry import check

_DARK = -30.0  # In dBm. A receiver's own noise reads up to about this.
# Quantity -> its name, its unit, and how near to an alarm limit warns where the module's warning limit is not known.
_QUANTITIES: dict[Quantity, tuple[str, str, float]] = {
    "temperature": ("temperature", "C", 5.0),
    "voltage": ("supply voltage", "V", 0.0),
    "tx_power": ("transmit power", "dBm", 1.0),
    "rx_power": ("receive power", "dBm", 1.0),
}
# Quantity -> the cause and the fix. All but the light that arrives is the affair of this node.
_ADVICE: dict[Quantity, tuple[str, str]] = {
    "temperature": ("The module's temperature is {}.", "look at the node's fans and airflow around {}"),
    "voltage": ("The module's supply from the adapter is {}.", "reseat {}; else replace it or the adapter"),
    "tx_power": ("The laser of this node's module is {}.", "replace {}"),
    "rx_power": (
        "The light that arrives is {}: suspect the fibre, its connectors or the module at the far end.",
        "clean and reseat the fibre at {} and at the switch; else replace it or the far module",
    ),
}


def _named(module: Transceiver) -> str:
    details = ", ".join(filter(None, (module.part, module.serial and f"serial {module.serial}")))
    return f"the module ({details})" if details else "the module"


def _lane(sensor: Sensor, index: int) -> str:
    name, unit, _ = _QUANTITIES[sensor.quantity]
    return f"{name} {sensor.values[index]:g} {unit}" + (f" on lane {index + 1}" if len(sensor.values) > 1 else "")


def _limits(sensor: Sensor) -> tuple[float, float] | None:
    """A module that does not measure something has zeros or nothing for its limits."""
    low, high = sensor.low_alarm, sensor.high_alarm
    return (low, high) if low is not None and high is not None and low < high else None


def _out_of_range(port: Port, module: Transceiver, sensor: Sensor) -> Iterator[Finding]:
    limits = _limits(sensor)
    if limits is None:
        return
    (low, high), (_, unit, margin) = limits, _QUANTITIES[sensor.quantity]
    least, most = low + margin, high - margin
    if sensor.low_warning is not None and sensor.high_warning is not None and sensor.low_warning < sensor.high_warning:
        least, most = sensor.low_warning, sensor.high_warning
    cause, fix = _ADVICE[sensor.quantity]
    for index, value in enumerate(sensor.values):
        is_alarm = not low <= value <= high
        is_unused = unit == "dBm" and value <= _DARK  # A link may use only some of a module's lanes.
        if (is_alarm or not least <= value <= most) and not is_unused:
            yield Finding(
                "fail" if is_alarm else "warn",
                port.name,
                observed=f"{_lane(sensor, index)}, {'outside' if is_alarm else 'near'} "
                f"the module's limits of {low:g} to {high:g} {unit}",
                cause=cause.format("out of range" if is_alarm else "nearly out of range"),
                fix=fix.format(_named(module)),
                scope="fabric" if sensor.quantity == "rx_power" else "node",
            )


def _darkness(port: Port, module: Transceiver, up: bool) -> Iterator[Finding]:
    """A link that is up has light, so then the reading is in doubt, and only warns."""
    for sensor in module.sensors:
        if sensor.quantity != "rx_power" or not _limits(sensor):
            continue
        dark = [index for index, value in enumerate(sensor.values) if value <= _DARK]
        if dark and (not up or len(dark) == len(sensor.values)):
            yield Finding(
                "warn" if up else "fail",
                port.name,
                observed=f"no light arrives: {', '.join(_lane(sensor, index) for index in dark)}"
                + ("; yet the port is up" if up else ""),
                cause="The module receives no light: the fibre is unplugged or broken, or the far end is off.",
                fix=f"look at the fibre in {_named(module)}, and at the switch port",
                scope="fabric",
            )


def _flags(port: Port, module: Transceiver, up: bool) -> Iterator[Finding]:
    """Flags stay set until they are read, so on a link that is up they may tell of the past."""
    observed = f"the module reports {', '.join((*module.faults, *module.signal_flags))}"
    if module.faults:
        cause, fix = "The module in this node reports a fault of its own.", f"reseat or replace {_named(module)}"
        yield Finding("warn" if up else "fail", port.name, observed=observed, cause=cause, fix=fix)
    elif module.signal_flags and not up:
        cause = "The module has no usable signal: suspect the cable, the far module or the switch port."
        fix = f"reseat {_named(module)} and its cable, and look at the switch port"
        yield Finding("fail", port.name, observed=observed, cause=cause, fix=fix, scope="fabric")


def _finding(port: Port, cable: Cable, module: Transceiver) -> Finding:
    up = port.active if cable.up is None else cable.up
    problems = [*_flags(port, module, up), *_darkness(port, module, up)]
    for sensor in module.sensors:
        problems += _out_of_range(port, module, sensor)
    if not problems:
        judged = any(map(_limits, module.sensors))
        state = "is within its limits" if judged else "has no readings with limits, as is usual for copper"
        return Finding("pass", port.name, observed=f"{_named(module)} {state}")
    worst = min(problems, key=lambda found: found.status != "fail")
    worst = replace(worst, observed="; ".join(found.observed for found in problems))
    is_slave = cable.name not in (port.name, port.netdev) and port.netdev is not None
    if is_slave:
        worst = replace(worst, observed=f"{cable.name}: {worst.observed}")
    if worst.status == "warn" or not port.active or (is_slave and not up):  # port.state or port.bond fails for it.
        return replace(worst, status="warn", effect="spares-jobs")
    return worst


@check("port.transceiver")
def transceiver(case: Case) -> Iterator[Finding]:
    """A module's light, temperature and voltage are within its own alarm limits, and it reports no fault.

    Near a limit it warns. On a port that is down, it tells what the module sees.
    """
    for _, port in case.ports:
        cables = link_of(case.facts, port.name).cables if case.counts(port.name) else ()
        modules = [(cable, cable.transceiver) for cable in cables if cable.transceiver]
        found = [_finding(port, cable, module) for cable, module in modules if not module.garbled]
        if found:
            worst = min(found, key=lambda one: ("fail", "warn", "pass").index(one.status))
            yield replace(remedies.for_link(case, port, worst), owner=port.name)

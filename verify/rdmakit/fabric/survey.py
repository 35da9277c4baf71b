"""Reads the subnets that this node is on. It judges nothing, and changes nothing: no counter is cleared."""

from __future__ import annotations

import time
from collections.abc import Iterator

from .. import programs
from ..errors import InputError
from ..facts import devices
from ..facts.tree import Tree
from ..frozen import frozen, replace
from . import diags, topology
from .diags import LocalPort, Manager
from .topology import Topology

Counters = dict[tuple[str, int], dict[str, int]]

# The counters that point to a cable, each with its bits. One at its maximum no longer counts.
CABLE_COUNTERS = {
    "SymbolErrorCounter": 16,
    "PortRcvErrors": 16,
    "LinkErrorRecoveryCounter": 8,
    "LinkDownedCounter": 8,
    "LocalLinkIntegrityErrors": 4,
    "ExcessiveBufferOverrunErrors": 4,
}
_SCAN_SECONDS = 300


@frozen
class Subnet:
    """What one port sees of its subnet. None stands for what could not be read."""

    name: str
    topology: Topology | None
    problem: str = ""
    fix: str = ""
    live: bool = False
    managers: tuple[Manager, ...] = ()
    administrator: bool = False  # The master's database answers. It does so even where management keys stop sminfo.
    counters: tuple[Counters, Counters] | None = None


def _leads_to_a_subnet(port: LocalPort) -> bool:
    known = list(devices.read(Tree(), port.device, counters=False))[-1:]
    other = any(device.management or device.lacks("subnet_manager") for device in known)
    return port.link_layer != "Ethernet" and port.physical_state == "LinkUp" and not other


def _counted_twice(port: LocalPort, interval: float) -> tuple[Counters, Counters] | None:
    first = diags.error_counters(port, _SCAN_SECONDS)
    if first is None or not any(name in CABLE_COUNTERS for values in first.values() for name in values):
        return None if first is None else ({}, {})
    time.sleep(interval)
    second = diags.error_counters(port, _SCAN_SECONDS)
    return None if second is None else (first, second)


def _read(port: LocalPort, interval: float) -> Subnet:
    code, output, errors = programs.run(["ibnetdiscover", *port.options], _SCAN_SECONDS)
    try:
        if code != 0:
            raise InputError(errors[-300:] or f"ibnetdiscover ended with status {code}")
        subnet = Subnet(port.name, topology.parse(output, "the scan"), live=True)
    except InputError as error:
        fix = "run it as root; `rdmakit check` names what else keeps a port from being opened"
        return Subnet(port.name, None, str(error), fix)
    lids = diags.manager_lids(port)
    answers = [diags.ask_manager(port), *(diags.ask_manager(port, lid) for lid in lids or ())]
    managers = tuple({answer.guid: answer for answer in answers if answer}.values())
    return replace(subnet, managers=managers, administrator=lids is not None, counters=_counted_twice(port, interval))


def subnets(interval: float) -> Iterator[Subnet]:
    """Yield each subnet once, however many of this node's ports are on it."""
    seen: set[str] = set()
    for port in filter(_leads_to_a_subnet, diags.local_ports()):
        if port.guid not in seen:
            subnet = _read(port, interval)
            seen.update(subnet.topology.port_guids.values() if subnet.topology else ())
            yield subnet

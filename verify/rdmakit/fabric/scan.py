"""Reads the subnets that this node is on. It judges nothing, and changes nothing: no counter is cleared."""

from __future__ import annotations

import time
from collections.abc import Iterator

from ..base import programs
from ..base.errors import InputError
from ..base.frozen import frozen
from ..checks.case import Case
from ..facts import devices
from ..facts.tree import Tree
from ..model.expectation import Expectation, ExpectedPort
from ..model.facts import Facts
from . import diags, topology
from .diags import LocalPort, Manager, Reading
from .topology import Topology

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
    every_manager: bool = False  # All ports that run a subnet manager are known, and each answered.
    counters: tuple[Reading, Reading] | None = None


def _own_node(wanted: Expectation) -> Case:
    """Return enough of this node to tell what its ports are for, as `check` does."""
    tree = Tree()
    found = (list(devices.read(tree, name, counters=True))[-1] for name in tree.names(devices.CLASS) or ())
    return Case(Facts(devices=tuple(found)), wanted)


def _can_have_a_subnet(node: Case, name: str) -> bool:
    managed_otherwise = any(device.name == name and device.lacks("subnet_manager") for device in node.devices)
    return name not in node.left_out and not managed_otherwise


def _is_of_infiniband(port: ExpectedPort) -> bool:
    return port.link_layer != "Ethernet" and not port.software


def _out_of_reach(ports: list[LocalPort], node: Case) -> Iterator[Subnet]:
    """Yield the subnets that this node should be on, and is not. A port that was never cabled has none."""
    fix = "`rdmakit check` names the cause; or run this on another node"
    expected = {port.name: port for port in node.expected.values() if _is_of_infiniband(port)}
    for port in ports:
        expected.pop(port.name, None)
        unlinked = port.link_layer != "Ethernet" and port.physical_state != "LinkUp"
        if unlinked and _can_have_a_subnet(node, port.device) and node.counts(port.name):
            problem = f"the port has no link ({port.physical_state}), so its subnet was not scanned through it"
            yield Subnet(port.name, None, problem, fix)
    for entry, names in node.listed.matched:
        if _is_of_infiniband(entry) and len(names) < (entry.count or 1):
            problem = f"it matches {len(names)} of {entry.count or 1} expected ports, so a subnet may not be scanned"
            yield Subnet(entry.name, None, problem, fix)
    for name, absent in expected.items():
        if _can_have_a_subnet(node, absent.device):
            yield Subnet(name, None, "ibstat does not show this expected port, so its subnet was not scanned", fix)


def _counted_twice(port: LocalPort, interval: float) -> tuple[Reading, Reading] | None:
    first = diags.error_counters(port, _SCAN_SECONDS)
    if first is None:
        return None
    time.sleep(interval)
    second = diags.error_counters(port, _SCAN_SECONDS)
    return None if second is None else (first, second)


def _read(port: LocalPort, interval: float) -> Subnet:
    code, output, errors = programs.run(["ibnetdiscover", *port.options], _SCAN_SECONDS)
    try:
        if code != 0:
            raise InputError(errors[-300:] or f"ibnetdiscover ended with status {code}")
        found = topology.parse(output, "the scan")
    except InputError as error:
        fix = "run it as root; `rdmakit check` names what else keeps a port from being opened"
        return Subnet(port.name, None, str(error), fix)
    found.unanswered += topology.unanswered(errors)
    lids = diags.manager_lids(port)
    master, listed = diags.ask_manager(port), [diags.ask_manager(port, lid) for lid in lids or ()]
    return Subnet(
        port.name,
        found,
        live=True,
        managers=tuple({answer.guid: answer for answer in (master, *listed) if answer}.values()),
        administrator=lids is not None,
        every_manager=lids is not None and all(listed),
        counters=_counted_twice(port, interval),
    )


def subnets(interval: float, wanted: Expectation) -> Iterator[Subnet]:
    """Yield each subnet once, however many of this node's ports are on it."""
    ports, node = diags.local_ports(), _own_node(wanted)
    yield from _out_of_reach(ports, node)
    seen: set[str] = set()
    for port in ports:
        linked = port.link_layer != "Ethernet" and port.physical_state == "LinkUp"
        if linked and port.guid not in seen and _can_have_a_subnet(node, port.device):
            subnet = _read(port, interval)
            seen.update(subnet.topology.port_guids.values() if subnet.topology else ())
            yield subnet

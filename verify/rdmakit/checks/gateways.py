"""On a routed fabric, does each rail's traffic take that rail's gateway, and does the gateway live?"""

from __future__ import annotations

from collections.abc import Iterator
from shlex import quote

from ..base.frozen import frozen, replace
from ..model.expectation import Route
from ..model.facts import IpAddress, Netdev, Port
from ..model.findings import Finding
from . import labels
from .case import Case
from .interfaces import same_address
from .reach import rails
from .registry import check
from .routes import RULE_PRIORITY


@frozen
class RoutedRail:
    """An address of a rail that has routes, or should have."""

    port: Port
    netdev: Netdev
    address: IpAddress
    wanted: list[Route]

    @property
    def gateways(self) -> list[str]:
        return list(dict.fromkeys(way.gateway for way in self.address.exits if way.gateway))


def routed_rails(case: Case) -> Iterator[RoutedRail]:
    for port, netdev in rails(case):
        stated = next((one for one in case.expectation.interfaces if one.name == netdev.name), None)
        wanted = stated.all_routes if stated else []
        for address in netdev.addresses or ():
            if stated and wanted:
                if same_address(address.address, stated.address or ""):
                    yield RoutedRail(port, netdev, address, wanted)
            elif address.exits and port.link_layer == "Ethernet":  # Over InfiniBand no IP route carries RDMA.
                yield RoutedRail(port, netdev, address, [])


def _own_table(rail: RoutedRail) -> tuple[str, ...]:
    """The table's number follows from the address, so that no two rails share one."""
    import ipaddress
    import zlib

    own = ipaddress.ip_interface(f"{rail.address.address}/{rail.address.prefix}")
    table = int(own.ip) if own.version == 4 else zlib.crc32(own.ip.packed) | 1 << 31
    ip, through, rule = (
        f"ip -{own.version}",
        f"dev {quote(rail.netdev.name)} table {table}",
        f"from {own.ip} table {table}",
    )
    return (
        f"{ip} route replace {own.network} {through}",
        *(f"{ip} route replace {route.to} via {route.via} {through}" for route in rail.wanted),
        f"{ip} rule show {rule} | grep -q . || {ip} rule add {rule} priority {RULE_PRIORITY}",
    )


def _astray(rail: RoutedRail) -> str:
    """Return the first way that does not lead as it should, in words."""
    name, wanted = rail.netdev.name, {route.to: route.via for route in rail.wanted}
    for way in rail.address.exits:
        packets = f"packets from {rail.address.address} to {way.to}"
        if way.leaves_by != name:
            return f"{packets} leave by {way.leaves_by}" if way.leaves_by else f"{packets} have no route"
        if not way.gateway or way.gateway != wanted.get(way.to, way.gateway):
            return f"{packets} go to {way.gateway or 'no gateway'}"
    return ""


def _leaving(rail: RoutedRail) -> Finding:
    name, exits = rail.netdev.name, rail.address.exits
    if rail.wanted and not exits:
        return Finding("unknown", rail.port.name, "its routes were not read with this expectation")
    if not (observed := _astray(rail)):
        return Finding("pass", rail.port.name, f"{name} leads through {', '.join(rail.gateways)}")
    finding = Finding(
        "warn",
        rail.port.name,
        observed=observed,
        cause=f"The traffic of {name} to other subnets does not take the gateway of its own rail.",
        fix=f"give {name} a routing table of its own, with its gateway, and a rule that leads from its address to that",
    )
    if not rail.wanted:
        return finding
    return replace(finding, status="fail", commands=_own_table(rail), until_reboot=True, repair_tag="network")


def _about(finding: Finding, rail: RoutedRail) -> Finding:
    needs = (labels.link(rail.port.name), labels.address(rail.netdev.name))
    return replace(finding, needs=needs, owner=rail.port.name)


@check("address.source_route", awaited=True)
def source_route(case: Case) -> Iterator[Finding]:
    """Packets from a routed rail's address leave by its interface and gateway. It fails only for expected routes."""
    return (_about(_leaving(rail), rail) for rail in routed_rails(case))


def _answering(case: Case, rail: RoutedRail, address: str) -> Finding:
    name = rail.netdev.name
    outcome = case.probed.outcome("gateway", f"{name} {address}")
    if outcome and outcome.result == "ok":
        return Finding("pass", rail.port.name, f"the gateway {address} answers")
    if outcome is None or outcome.result != "failed":
        why = outcome.detail if outcome else "time ran out"
        return Finding("unknown", rail.port.name, f"the gateway {address} was not asked: {why}", advisory=True)
    # Beside a larger subnet, a route may be a leftover that no job uses.
    is_only_way = rail.address.prefix >= (126 if ":" in address else 30)
    return Finding(
        "fail" if rail.wanted or is_only_way else "warn",
        rail.port.name,
        observed=f"the gateway {address} does not answer on {name}",
        cause="The gateway is down, or the port is cabled to another switch port or VLAN than its address is for.",
        fix=f"look at the switch port that {name} is cabled to, and at its address and VLAN",
        scope="fabric",
    )


@check("address.gateway")
def gateway(case: Case) -> Iterator[Finding]:
    """At `full`, a rail's gateway answers. One that is not expected only warns, unless it is all there is."""
    if case.level == "full" and case.source == "live":
        for rail in routed_rails(case):
            yield from (_about(_answering(case, rail, address), rail) for address in rail.gateways)

"""Do the routes lead RDMA traffic to an RDMA interface?"""

from __future__ import annotations

from collections.abc import Iterator
from shlex import quote

from ..base.frozen import replace
from ..knowledge.rails import RAIL_SETTINGS
from ..model.facts import IpAddress, Netdev
from ..model.findings import Finding
from .case import Case
from .registry import check
from .remedies import TO_LAST

RULE_PRIORITY = 4790  # Before the main table's rule, and those that `ip rule` numbers itself.


def _number(address: IpAddress) -> int:
    return int.from_bytes(bytes(map(int, address.address.split("."))), "big")


def _same_subnet(first: IpAddress, second: IpAddress) -> bool:
    if "." not in first.address or "." not in second.address:
        return False
    host_bits = 32 - min(first.prefix, second.prefix)
    return _number(first) >> host_bits == _number(second) >> host_bits


def _rdma_netdevs(case: Case) -> set[str | None]:
    return {name for _, port in case.ports for name in (port.netdev, *(gid.netdev for gid in port.gids or ()))}


def _source_routing(netdev: Netdev, address: IpAddress) -> list[str]:
    """Route one address's packets to its own subnet, and no others, through its interface.

    The table's number is the address, read as a number. So no two rails share one, whenever each is mended.
    """
    table, host_bits = _number(address), 32 - address.prefix
    network = ".".join(map(str, (table >> host_bits << host_bits).to_bytes(4, "big")))
    rule = f"from {quote(address.address)} table {table}"
    return [
        f"ip route replace {network}/{address.prefix} dev {quote(netdev.name)} table {table}",
        f"ip rule show {rule} | grep -q . || ip rule add {rule} priority {RULE_PRIORITY}",
    ]


def _setting(netdev: str, name: str, value: int) -> str:
    return f"echo {value} > {quote(f'/proc/sys/net/ipv4/conf/{netdev}/{name}')}"


def _arp_settings(netdev: Netdev, plain: list[Netdev]) -> list[str]:
    """`plain` are the subnet's interfaces without RDMA, which would go on answering for the rail's address."""
    commands = [_setting(netdev.name, name, value) for name, value in RAIL_SETTINGS]
    return commands + [_setting(other.name, "arp_ignore", 1) for other in plain if not other.arp_ignore]


def _shared(netdev: Netdev, address: IpAddress, others: list[str]) -> Finding | None:
    own = address.address
    wrong_way = address.leaves_by not in (None, "", netdev.name)
    routing = "give the interface a routing table of its own"
    if wrong_way and not others:
        cause = (
            f"A route sends this subnet's traffic through {address.leaves_by}, "
            f"not through the RDMA interface {netdev.name}."
        )
        return Finding(
            "warn", netdev.name, observed=f"packets from {own} leave by {address.leaves_by}", cause=cause, fix=routing
        )
    if others and (wrong_way or not (netdev.arp_ignore or netdev.arp_filter)):
        observed = f"{netdev.name} shares the subnet of {own}/{address.prefix} with {', '.join(others)}"
        cause = (
            "Without source routing and ARP settings the first route wins, and after a link flap that is the wrong one."
        )
        return Finding(
            "warn",
            netdev.name,
            observed=observed,
            cause=cause,
            fix=f"{routing}, and let each interface answer ARP for its own addresses only",
        )
    return None


def _may_cut_off(case: Case, netdev: Netdev, address: IpAddress, others: list[Netdev]) -> bool:
    """Tell whether traffic that flows now could stop, once an address and its ARP are tied to their interface."""
    if netdev.down or netdev.master:  # A bridge takes the replies, and a VRF's own rule comes before ours.
        return True
    # The rail may answer ARP for a service's address on `lo`. An address on two interfaces fits no one table.
    rdma = _rdma_netdevs(case)
    return any(
        theirs.address == address.address or (theirs.prefix == 32 and other.name not in rdma)
        for other in others
        for theirs in other.addresses or ()
        if _same_subnet(address, theirs)
    )


@check("address.subnet")
def subnet(case: Case) -> Iterator[Finding]:
    """An RDMA interface's packets leave by it. Rails on one subnet have source routing and ARP settings."""
    netdevs, rdma = [netdev for netdev in case.facts.network.netdevs if netdev.up], _rdma_netdevs(case)
    vrf = case.facts.network.vrf
    for netdev in netdevs:
        findings, commands, risky = [], [], False
        for address in netdev.addresses or () if netdev.name in rdma else ():
            others = [
                other
                for other in netdevs
                if other is not netdev
                and vrf(other.name) == vrf(netdev.name)
                and any(_same_subnet(address, theirs) for theirs in other.addresses or ())
            ]
            if finding := _shared(netdev, address, [other.name for other in others]):
                findings.append(finding)
                risky |= _may_cut_off(case, netdev, address, others)
                if others:
                    commands += _arp_settings(netdev, [other for other in others if other.name not in rdma])
                commands += _source_routing(netdev, address)
        if risky:
            yield findings[0]
        elif findings:
            fix = f"{findings[0].fix}; {TO_LAST}"
            yield replace(findings[0], fix=fix, commands=tuple(dict.fromkeys(commands)), until_reboot=True)


@check("address.multicast")
def multicast(case: Case) -> Iterator[Finding]:
    """Where `multicast` is expected, the route that it takes when no address is bound leads to an RDMA interface."""
    route = case.facts.network.multicast_route
    usable = [
        (port, address)
        for device, port in case.ports
        if not device.lacks("multicast") and "." in (address := case.ip(device, port) or "")
    ]
    if route is None or not usable or route in _rdma_netdevs(case):
        return
    port, address = usable[0]
    observed = f"the route to multicast groups leads to {route}" if route else "there is no route to multicast groups"
    if not case.expectation.multicast:  # Most nodes have their default route on a management card.
        if route:
            yield Finding("skip", route, f"{observed}; a join must bind {address}, or gets ADDR_ERROR, error -19")
        return
    finding = Finding(
        "warn",
        route or port.name,
        observed=observed,
        cause="A multicast join with no bound address finds no RDMA device, and fails with ADDR_ERROR, error -19.",
        fix=f"bind {address}, as in mckey -b {address}; or route all of this node's multicast through that interface",
    )
    for netdev in case.facts.network.netdevs:
        if any(held.address == address for held in netdev.addresses or ()):
            finding = replace(
                finding, commands=(f"ip route replace 224.0.0.0/4 dev {quote(netdev.name)}",), until_reboot=True
            )
    yield finding

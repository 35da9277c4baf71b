"""Can a rail reach other nodes? Loopback needs no route and no neighbour, so no probe of one node shows this."""

from __future__ import annotations

from collections.abc import Iterator

from ..model.facts import Netdev, Port
from ..model.findings import Finding
from . import labels
from .case import Case
from .registry import check

_GC_THRESH = "net.ipv4.neigh.default.gc_thresh"
_MOST_NEIGHBOURS = 1 << 16


def rails(case: Case) -> list[tuple[Port, Netdev]]:
    """Return the ports that count, each with the interface that has its address."""
    found = []
    for device, port in case.ports:
        address = case.ip(device, port)
        for netdev in case.facts.network.netdevs if port.active and case.counts(port.name) else ():
            if not netdev.down and address in [held.address for held in netdev.addresses or ()]:
                found.append((port, netdev))
                break
    return found


def _is_routed(netdev: Netdev) -> bool | None:
    """Tell whether a route leads beyond an interface's link. None if it has a subnet that needs none."""
    answers = [held.routed for held in netdev.addresses or () if held.routable]
    return None if not answers or None in answers else any(answers)


@check("address.route", awaited=True)
def route(case: Case) -> Iterator[Finding]:
    """A rail with a /31 or /32 address has a route. One without warns, and fails if most such rails have one."""
    narrow = [(port, netdev) for port, netdev in rails(case) if _is_routed(netdev) is not None]
    routed = [port for port, netdev in narrow if _is_routed(netdev)]
    for port, netdev in narrow:
        addresses = ", ".join(f"{held.address}/{held.prefix}" for held in netdev.addresses or () if held.routable)
        if port in routed:
            yield Finding("pass", port.name, f"{netdev.name} has {addresses}, and a route", owner=port.name)
            continue
        yield Finding(
            "fail" if 2 * len(routed) > len(narrow) else "warn",
            port.name,
            observed=f"{netdev.name} has {addresses}, and no route",
            cause=f"No route leads through {netdev.name}, so it reaches nothing beyond the other end of its link.",
            fix="add its routes, or look at the daemon that learns them",
            needs=(labels.link(port.name), labels.address(netdev.name)),
            owner=port.name,
        )


@check("address.neighbours", spares_jobs=True)
def neighbours(case: Case) -> Iterator[Finding]:
    """Warns if the kernel's neighbour table has overflowed since boot, and is smaller than the rails' subnets."""
    network = case.facts.network
    if not network.neighbour_overflows or network.neighbour_limit is None:
        return
    prefixes = [held.prefix for _, netdev in rails(case) for held in netdev.addresses or () if "." in held.address]
    wanted = min(sum(1 << 32 - prefix for prefix in prefixes), _MOST_NEIGHBOURS)
    if network.neighbour_limit < wanted:
        yield Finding(
            "warn",
            "neighbours",
            observed=f"the table of {network.neighbour_limit} entries was full {network.neighbour_overflows} time(s)",
            cause="Each peer takes an entry on each rail. While the table is full, new connections fail.",
            fix=f"raise {_GC_THRESH}2 and gc_thresh3 above the number of peers times rails, in /etc/sysctl.d",
            commands=(f"sysctl -w {_GC_THRESH}3={2 * wanted} {_GC_THRESH}2={wanted}",),
            until_reboot=True,
        )

"""Which routes of rdmakit_interfaces would cut a node off."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator, Sequence

from ..facts import busy_interfaces, rtnetlink
from ..facts.tree import Tree
from ..model.facts import Network
from .network_files import Link


def _longest_prefix(network: Network, address: ipaddress.IPv4Address | ipaddress.IPv6Address, but: str) -> int:
    """Return how closely a route of the main table through another interface fits an address. The closest wins."""
    netdevs = [one for one in network.netdevs if network.vrf(one.name) is None]
    subnets = [(one.name, f"{held.address}/{held.prefix}") for one in netdevs for held in one.addresses or ()]
    routes = [*subnets, *((name, prefix) for name, prefix, _ in rtnetlink.routes_by_gateway(main_only=True))]
    prefixes = (ipaddress.ip_network(prefix, strict=False) for name, prefix in routes if name != but)
    return max((prefix.prefixlen for prefix in prefixes if address in prefix), default=0)


def diversions(tree: Tree, network: Network, links: Sequence[Link]) -> Iterator[str]:
    """Refuse a route that would draw Ansible's connection, or a mount's, onto a rail."""
    shared = [(link, route.to) for link in links for route in link.routes if route.table is None]
    for text, what in busy_interfaces.remote_ends(tree) if shared else ():
        address = ipaddress.ip_address(text)
        for link, to in shared:
            prefix, name = ipaddress.ip_network(to), link.wanted.name
            is_taken = address in prefix and prefix.prefixlen > _longest_prefix(network, address, name)
            if is_taken and rtnetlink.route(text) != name:
                yield (
                    f"rdmakit_interfaces routes {to} through {name}, which would divert {what} with {text}. Narrow "
                    f"the route or, if that is meant, list {name} in rdmakit_disruptible_interfaces."
                )

"""Network interfaces, their addresses, and the routes that matter to RDMA."""

from __future__ import annotations

import _socket
import re
from collections.abc import Sequence

from ..base.frozen import replace
from ..model.expectation import ExpectedInterface
from ..model.facts import IpAddress, Netdev, Network
from . import rtnetlink
from .gateways import with_exits
from .tree import Tree

_CLASS = "/sys/class/net"
_ARPHRD_INFINIBAND = 32
_ANY_GROUP = "239.255.0.1"


def _neighbour(address: str, prefix: int, own: set[str]) -> str | None:
    """Return an address of an IPv4 subnet that is not this node's."""
    size = 1 << 32 - prefix
    first = int.from_bytes(_socket.inet_aton(address), "big") // size * size
    steps = range(2) if size == 2 else range(1, size - 1)  # A /31 has no address for the network or for broadcast.
    others = (_socket.inet_ntoa((first + step).to_bytes(4, "big")) for step in steps)
    return next((other for other in others if other not in own), None)


def _is_point_to_point(address: str, prefix: int) -> bool:
    return prefix >= (127 if ":" in address else 31)


def from_kernel() -> Network:
    """Return what only netlink tells: how the interfaces are stacked, their addresses, and where routes lead."""
    links = rtnetlink.links()
    bare = Network(
        tuple(Netdev(name, kind=link.kind, master=link.master, parent=link.parent) for name, link in links.items())
    )
    listed = [(name, address, prefix) for name, address, prefix in rtnetlink.addresses() if name in links]
    narrow = [
        (name, address)
        for name, address, prefix in listed
        if _is_point_to_point(address, prefix) and links[name].has_neighbours
    ]
    routed = {}
    for ipv6 in {":" in address for _, address in narrow}:
        routed[ipv6] = rtnetlink.routed({name for name, address in narrow if (":" in address) == ipv6}, ipv6=ipv6)
    own = {address for _, address, _ in listed}
    found: dict[str, list[IpAddress]] = {name: [] for name in links}
    for name, address, prefix in listed:
        item = IpAddress(address, prefix)
        if "." in address and name != "lo" and (neighbour := _neighbour(address, prefix, own)):
            item = replace(item, leaves_by=rtnetlink.route(neighbour, address, bare.vrf(name)))
        if (name, address) in narrow:
            item = replace(item, routed=name in routed[":" in address])
        found[name].append(item)
    netdevs = tuple(replace(netdev, addresses=tuple(found[netdev.name])) for netdev in bare.netdevs)
    return Network(netdevs, rtnetlink.route(_ANY_GROUP))


def _from_sysfs(tree: Tree) -> Network:
    names = [name for name in tree.names(_CLASS) or () if name != "bonding_masters"]
    indexes = {index: name for name in names if (index := tree.number(f"{_CLASS}/{name}/ifindex"))}
    netdevs = []
    for name in names:
        parent = indexes.get(tree.number(f"{_CLASS}/{name}/iflink") or 0)
        master = tree.link(f"{_CLASS}/{name}/master")
        netdevs.append(Netdev(name, master=master, parent=None if parent == name else parent))
    return Network(tuple(netdevs))


def _setting(tree: Tree, netdev: str, name: str) -> int | None:
    values = [tree.number(f"/proc/sys/net/ipv4/conf/{scope}/{name}") for scope in ("all", netdev)]
    return max((value for value in values if value is not None), default=None)


def _with_settings(tree: Tree, netdev: Netdev) -> Netdev:
    name, folder = netdev.name, f"{_CLASS}/{netdev.name}"
    flags, speed = tree.number(f"{folder}/flags"), tree.number(f"{folder}/speed")
    infiniband = tree.number(f"{folder}/type") == _ARPHRD_INFINIBAND
    netdev = replace(
        netdev,
        infiniband=infiniband,
        up=None if flags is None else bool(flags & 1),
        state=tree.value(f"{folder}/operstate"),
        mtu=tree.number(f"{folder}/mtu"),
        speed=speed if speed and 0 < speed < 1 << 31 else None,
        mode=tree.value(f"{folder}/mode"),
        slaves=tuple((tree.value(f"{folder}/bonding/slaves") or "").split()),
        arp_ignore=_setting(tree, name, "arp_ignore"),
        arp_filter=_setting(tree, name, "arp_filter"),
        pkey=tree.number(f"{folder}/pkey") if infiniband else None,
    )
    # carrier_up_count cannot tell whether there ever was a link: mlx5 raises it on a port without a cable too.
    return replace(netdev, received=tree.number(f"{folder}/statistics/rx_packets")) if netdev.down else netdev


def _neighbour_overflows(tree: Tree) -> int | None:
    """Add up the last column, `table_fulls`, of the neighbour table's statistics. They have a row for each CPU."""
    text = tree.text("/proc/net/stat/arp_cache") or ""
    if not text.partition("\n")[0].endswith("table_fulls"):
        return None
    return sum(int(count, 16) for count in re.findall(r"(?m) ([0-9a-f]{8,16})$", text))


def read(tree: Tree, expected: Sequence[ExpectedInterface] = ()) -> Network:
    """Read the interfaces of this network namespace."""
    try:
        found = with_exits(from_kernel(), expected) if tree.live else _from_sysfs(tree)
    except OSError:  # A sandbox can forbid netlink sockets.
        found = _from_sysfs(tree)
    return replace(
        found,
        netdevs=tuple(_with_settings(tree, netdev) for netdev in found.netdevs),
        neighbour_limit=tree.number("/proc/sys/net/ipv4/neigh/default/gc_thresh3"),
        neighbour_overflows=_neighbour_overflows(tree),
        neighbour_limit_ipv6=tree.number("/proc/sys/net/ipv6/neigh/default/gc_thresh3"),
    )

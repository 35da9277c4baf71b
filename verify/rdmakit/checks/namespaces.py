"""Which of a RoCE port's GIDs belong to this network namespace? Its table holds those of the host and of every pod."""

from __future__ import annotations

from ..base.frozen import replace
from ..model.addressing import gid_address, is_link_local, is_roce
from ..model.facts import Device, Facts, Gid, Network, Port


def _is_ours(network: Network, gid: Gid) -> bool:
    """A name alone does not tell, since each pod may have a `net1`, and the host an `eth0`."""
    if gid.netdev is None:
        return True
    netdev = network.netdev(gid.netdev)
    if netdev is None:
        return False
    if netdev.addresses is None or gid_address(gid) in [held.address for held in netdev.addresses]:
        return True
    return is_link_local(gid) and netdev.kind == ""  # An adapter's interface has a default GID, even with IPv6 off.


def _port_here(facts: Facts, port: Port) -> Port:
    network, gids = facts.network, port.gids or ()
    if not facts.system.other_netns:
        own = network.netdev(port.netdev)
        if own is None or own.kind is None:  # A capture need not hold every interface.
            return port
        return replace(port, gids=tuple(gid for gid in gids if gid.netdev == port.netdev or _is_ours(network, gid)))
    ours = tuple(gid for gid in gids if _is_ours(network, gid))
    names = [gid.netdev for gid in sorted(ours, key=is_link_local) if gid.netdev]
    if port.netdev in names or (ours and not names):
        return replace(port, gids=ours)
    return replace(port, gids=ours, netdev=names[0] if names else None)


def as_seen_here(facts: Facts, device: Device) -> Device:
    """Return a device with only the GIDs that this namespace can use. In a pod, a port gets the pod's interface."""
    if not facts.network.netdevs:
        return device
    ports = (_port_here(facts, port) if is_roce(device, port) and port.gids else port for port in device.ports)
    return replace(device, ports=tuple(ports))


def as_read(facts: Facts, port: Port) -> Port:
    """Return a port with the GIDs of all namespaces, and with its adapter's own interface."""
    return next((one for device in facts.devices or () for one in device.ports if one.name == port.name), port)


def is_elsewhere(facts: Facts, port: Port) -> bool:
    """Tell whether an Ethernet port, as seen here, has no interface in a namespace that is not the host's."""
    return facts.system.other_netns and port.link_layer == "Ethernet" and not facts.network.netdev(port.netdev)


def has_address_elsewhere(facts: Facts, port: Port) -> bool:
    """Tell whether only pods have addresses on a port of this host."""
    everywhere = as_read(facts, port).gids or ()
    return not facts.system.other_netns and any(
        not is_link_local(gid) and gid not in (port.gids or ()) for gid in everywhere
    )

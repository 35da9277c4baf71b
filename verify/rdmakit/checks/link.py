"""Does each link that is up have the expected rate, MTU and partitions, and are its interfaces up?"""

from __future__ import annotations

from collections.abc import Iterator
from shlex import quote

from ..facts.model import Device, Netdev, Port
from ..findings import Finding, Status
from ..frozen import replace
from ..knowledge.verbs import FULL_MEMBER
from .case import Case
from .registry import check

_UNKNOWN_ETHERNET_RATE = 40  # What mlx5 reports when it does not know.
_ETHERNET_LANES = (10, 25, 50, 100)
_CABLE = "reseat or replace the cable, and look at the switch port's speed and width"


def is_infiniband(device: Device, port: Port) -> bool:
    return port.link_layer == "InfiniBand" and not device.iwarp


def netdev_of(case: Case, port: Port) -> Netdev | None:
    return case.facts.network.netdev(case.wanted(port).netdev or port.netdev)


def is_down(netdev: Netdev) -> bool:
    return netdev.up is False or netdev.state in ("down", "lowerlayerdown")


def rate_of(case: Case, device: Device, port: Port) -> float | None:
    """Return the rate in Gb/s of a link that is up. Ethernet ports make theirs up, so the interface is asked first."""
    if not port.active and port.phys_state != "LinkUp":
        return None
    if port.link_layer != "Ethernet" and not device.iwarp:
        return port.rate or None
    for netdev in (netdev_of(case, port), case.facts.network.netdev(port.netdev)):
        if netdev and netdev.speed:
            return netdev.speed / 1000
    return None if device.soft or port.rate == _UNKNOWN_ETHERNET_RATE else port.rate or None


def _about(port: Port, finding: Finding, *needs: str) -> Finding:
    basics = ("namespace", f"device:{port.device}", f"name:{port.device}", f"link:{port.name}", f"layer:{port.name}")
    return replace(finding, needs=(*basics, *needs), owner=port.name)


def _bond(case: Case, port: Port, bond: Netdev) -> Finding:
    slaves = [case.facts.network.netdev(name) or Netdev(name) for name in bond.slaves]
    fastest = max(slave.speed or 0 for slave in slaves)
    if down := [slave for slave in slaves if is_down(slave)]:
        name = quote(down[0].name)
        return Finding(
            "fail" if port.name in case.expected else "warn",
            port.name,
            f"{', '.join(slave.name for slave in down)} of {bond.name} is down",
            "The bond has lost a link. The port stays ACTIVE, with less bandwidth or no spare.",
            f"ip link set {name} up" if down[0].up is False else f"ethtool {name}",
            breaks=(f"bond:{port.name}",) if port.name in case.expected else (),
        )
    for slave in slaves:
        if slave.speed and slave.speed < fastest:
            observed = f"{slave.name} of {bond.name} runs at {slave.speed} Mb/s, another at {fastest}"
            return Finding(
                "warn", port.name, observed, "The bond's links differ in speed.", f"ethtool {quote(slave.name)}"
            )
    if any(slave.state != "up" for slave in slaves):
        return Finding("unknown", port.name, f"the state of {bond.name}'s slaves cannot be read", advisory=True)
    return Finding("pass", port.name, f"{bond.name}: {', '.join(bond.slaves)} are up")


@check("port.bond")
def bond(case: Case) -> Iterator[Finding]:
    """Each slave of a RoCE bond is up, at one speed. A lost one fails an expected port, and is otherwise a warning."""
    for _, port in case.ports:
        names = {port.netdev, *(gid.netdev for gid in port.gids or ())}
        others = {other.netdev for device in case.facts.devices or () for other in device.ports} - {port.netdev}
        for netdev in case.facts.network.netdevs if port.active and port.link_layer == "Ethernet" else ():
            # Slaves that each have an RDMA device are ports in their own right.
            if netdev.slaves and (
                netdev.name in names or (port.netdev in netdev.slaves and not others & {*netdev.slaves})
            ):
                yield _about(port, _bond(case, port, netdev))
                break


def _expected_rate(case: Case, device: Device, port: Port) -> Finding:
    wanted, rate = case.wanted(port), rate_of(case, device, port)
    infiniband = is_infiniband(device, port)
    least_width = wanted.min_width if infiniband else None
    if rate is None and not wanted.min_rate and not least_width:
        return Finding("skip", port.name, "only InfiniBand has a width")
    if rate is None:
        return Finding("unknown", port.name, "its rate cannot be read")
    observed = f"{rate:g} Gb/s" + (f" ({port.width}X {port.speed or 'SDR'})" if infiniband and port.width else "")
    if least_width and port.width and port.width < least_width:
        cause = f"The link has lost lanes: it should be {least_width}X."
        return Finding("fail", port.name, observed, cause, _CABLE)
    if wanted.min_rate and rate < wanted.min_rate:
        cause = f"The link came up slower than the expected {wanted.min_rate:g} Gb/s."
        fix = f"ethtool {quote(port.netdev)}; {_CABLE}" if port.netdev and not infiniband else _CABLE
        return Finding("fail", port.name, observed, cause, fix)
    if least_width and port.width is None:
        return Finding("unknown", port.name, f"{observed}; its width cannot be read")
    return Finding("pass", port.name, observed)


def _odd_rate(case: Case, device: Device, port: Port) -> Finding | None:
    rate = rate_of(case, device, port)
    if rate is None or device.soft or not case.counts(port.name):
        return None
    # Without a LID, one lane at an Ethernet rate may be an Ethernet port under a wrong label.
    if is_infiniband(device, port) and port.width == 1 and (port.lid or rate not in _ETHERNET_LANES):
        cause = "The link came up on one lane only."
        return Finding("warn", port.name, f"{rate:g} Gb/s (1X)", cause, _CABLE)
    kind = (device.board_id, device.model, port.link_layer)
    like = [
        rate_of(case, owner, other) or 0
        for owner, other in case.ports
        if (owner.board_id, owner.model, other.link_layer) == kind and (device.board_id or device.model)
    ]
    faster = [other for other in like if other > rate]
    if faster and len(faster) >= like.count(rate):
        cause = f"It is slower than {len(faster)} like port(s) of this node, at up to {max(faster):g} Gb/s."
        return Finding("warn", port.name, f"{rate:g} Gb/s", cause, f"{_CABLE}; if it is meant so, expect its min_rate")
    return None


@check("port.rate")
def rate(case: Case) -> Iterator[Finding]:
    """A link has the expected rate and width. With none expected, warns of 1X and of a port slower than its like."""
    for device, port in case.ports:
        wanted = case.wanted(port)
        stated = wanted.min_rate or wanted.min_width
        if finding := (_expected_rate if stated else _odd_rate)(case, device, port):
            about = _about(port, finding, f"bond:{port.name}")
            # A link that waits for its subnet manager has its rate already, and a low one is a second fault.
            trained = port.state in ("INIT", "ARMED") and finding.status == "fail"
            yield replace(about, needs=()) if trained else about


@check("port.mtu")
def mtu(case: Case) -> Iterator[Finding]:
    """The port's interface, Ethernet or IPoIB, has the expected MTU. The InfiniBand port's own MTU is another thing."""
    for device, port in case.ports:
        wanted, netdev = case.wanted(port), netdev_of(case, port)
        infiniband = is_infiniband(device, port)
        if not wanted.mtu:
            continue
        if netdev is None and infiniband and not case.captured and not wanted.address:
            observed = f"there is no interface {wanted.netdev or 'for it'}"
            finding = Finding("fail", port.name, observed, f"{port.name} has no IPoIB interface.", "modprobe ib_ipoib")
        elif netdev is None or netdev.mtu is None:
            finding = Finding("unknown", port.name, "the MTU of its interface cannot be read")
        elif netdev.mtu == wanted.mtu:
            finding = Finding("pass", port.name, f"{netdev.name} has MTU {netdev.mtu}")
        elif infiniband and is_down(netdev):
            finding = Finding("unknown", port.name, f"{netdev.name} is down, and gets its MTU when it comes up")
        else:
            cause = f"{netdev.name} should have MTU {wanted.mtu}." + (
                " In datagram mode the partition's MTU, less 4, is the most that it can have." if infiniband else ""
            )
            fix = f"ip link set {quote(netdev.name)} mtu {wanted.mtu}"
            finding = Finding("fail", port.name, f"{netdev.name} has MTU {netdev.mtu}", cause, fix)
        yield _about(port, finding, *(("module:ib_ipoib",) if infiniband else ()))


def _pkeys(case: Case, port: Port) -> Finding | None:
    wanted = [int(key, 16) for key in case.wanted(port).pkeys]
    held = [key.value for key in port.pkeys or ()]
    missing = [key for key in wanted if key not in held]
    limited = not any(key & FULL_MEMBER for key in held)
    if not port.active or port.pkeys is None or (port.pkeys_partial and (missing or limited)):
        return Finding("unknown", port.name, "its P_Key table cannot be read") if wanted else None
    observed = f"it has {', '.join(f'{key:#06x}' for key in held) or 'no P_Key'}"
    fix = f"list the port's GUID{f', {port.guid},' if port.guid else ''} in the subnet manager's partitions.conf"
    if missing:
        causes = [
            f"it is a {'limited' if key & FULL_MEMBER else 'full'} member where {key:#06x} is expected"
            if key ^ FULL_MEMBER in held
            else f"it is not in partition {key:#06x}"
            for key in missing
        ]
        cause = f"The subnet manager did not give the port its P_Keys: {'; '.join(causes)}."
        breaks = (f"traffic:{port.name}",) if limited else ()
        return Finding("fail", port.name, observed, cause, fix, scope="fabric", breaks=breaks)
    if not held:
        spare = not case.expected and any(other.active and other.pkeys for _, other in case.ports)
        cause = "The subnet manager put the port in no partition, so it can send nothing."
        status: Status = "warn" if spare else "fail"
        return Finding(status, port.name, observed, cause, fix, scope="fabric", breaks=(f"traffic:{port.name}",))
    if limited and not wanted:
        cause = "The port is only a limited member, so it reaches full members and no other host like itself."
        return Finding("warn", port.name, observed, cause, fix, scope="fabric")
    return Finding("pass", port.name, observed)


@check("port.pkeys")
def pkeys(case: Case) -> Iterator[Finding]:
    """An ACTIVE InfiniBand port has a usable P_Key, and each expected one, as full or limited member as written."""
    for device, port in case.ports:
        if is_infiniband(device, port) or (port.link_layer is None and case.wanted(port).pkeys):
            if finding := _pkeys(case, port):
                yield _about(port, finding)
        elif case.wanted(port).pkeys:
            yield Finding("skip", port.name, "only InfiniBand has partitions")


@check("address.ipoib")
def ipoib(case: Case) -> Iterator[Finding]:
    """The IPoIB interface of an ACTIVE port is up. One that is down fails only where an address is expected."""
    for device, port in case.ports:
        netdev, needed = netdev_of(case, port), bool(case.wanted(port).address)
        if not (is_infiniband(device, port) and port.active and netdev and is_down(netdev) and case.counts(port.name)):
            continue
        if needed and netdev.addresses == ():
            continue  # address.ip says so. It cannot speak for an interface that is down and keeps its address.
        name = quote(netdev.name)
        if netdev.up:
            cause = f"{netdev.name} has not joined its partition's broadcast group, so IP and rdma_cm cannot use it."
            fix = f"dmesg | grep {name}; look at the partition's ipoib flag, MTU and rate in the subnet manager"
        else:
            cause, fix = f"IP and rdma_cm cannot use {port.name} while {netdev.name} is down.", f"ip link set {name} up"
        observed = f"{netdev.name} is down, and the port is ACTIVE"
        yield _about(port, Finding("fail" if needed else "warn", port.name, observed, cause, fix))

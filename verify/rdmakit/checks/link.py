"""Does each link that is up have the expected rate, MTU and partitions, and are its interfaces up?"""

from __future__ import annotations

from collections.abc import Iterator
from shlex import quote

from ..base.frozen import replace
from ..knowledge.drivers import IPOIB_MODULE
from ..knowledge.verbs import FULL_MEMBER, LEAST_ROCE_MTU
from ..model.addressing import is_roce
from ..model.facts import Device, Netdev, Port
from ..model.findings import Finding, Label
from . import interfaces, labels, remedies
from .case import Case
from .module import loading
from .registry import check
from .signs import had_link

_UNKNOWN_ETHERNET_RATE = 40  # What mlx5 reports when it does not know.
_ETHERNET_LANES = (10, 25)
_CABLE = "reseat or replace the cable, and look at the switch port's speed and width"


def is_infiniband(device: Device, port: Port) -> bool:
    return port.link_layer == "InfiniBand" and not device.iwarp


def netdev_of(case: Case, port: Port) -> Netdev | None:
    return case.facts.network.netdev(case.wanted(port).netdev or port.netdev)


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


def _about(port: Port, finding: Finding, *needs: Label) -> Finding:
    basics = (
        labels.NAMESPACE,
        labels.device(port.device),
        labels.device_name(port.device),
        labels.link(port.name),
        labels.link_layer(port.name),
    )
    return replace(finding, needs=(*basics, *needs), owner=port.name)


def _bond(case: Case, port: Port, bond: Netdev) -> Finding:
    slaves = [case.facts.network.netdev(name) or Netdev(name) for name in bond.slaves]
    fastest = max(slave.speed or 0 for slave in slaves)
    if down := [slave for slave in slaves if slave.down]:
        commands = tuple(f"ip link set dev {quote(slave.name)} up" for slave in down if slave.up is False)
        # A slave that never had a link may be a spare without a cable, unless the port is known to need it.
        lost = case.purposes[port.name].proven or any(had_link(case.facts, slave.name) for slave in down)
        return Finding(
            "fail" if lost else "warn",
            port.name,
            observed=f"{', '.join(slave.name for slave in down)} of {bond.name} is down",
            cause="The bond has lost a link. The port stays ACTIVE, with less bandwidth or no spare.",
            fix="set it up" if commands else "look at its cable and its switch port",
            look=tuple(f"ethtool {quote(slave.name)}" for slave in down if slave.up is not False),
            commands=commands,
            breaks=(labels.bond(port.name),) if lost else (),
        )
    for slave in slaves:
        if slave.speed and slave.speed < fastest:
            observed = f"{slave.name} of {bond.name} runs at {slave.speed} Mb/s, another at {fastest}"
            return Finding(
                "warn",
                port.name,
                observed=observed,
                cause="The bond's links differ in speed.",
                fix=_CABLE,
                look=(f"ethtool {quote(slave.name)}",),
            )
    if any(slave.state != "up" for slave in slaves):
        return Finding("unknown", port.name, f"the state of {bond.name}'s slaves cannot be read", advisory=True)
    return Finding("pass", port.name, f"{bond.name}: {', '.join(bond.slaves)} are up")


@check("port.bond", awaited=True)
def bond(case: Case) -> Iterator[Finding]:
    """Each slave of a RoCE bond is up, at one speed. One that may never have been cabled is a warning."""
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
        return Finding("fail", port.name, observed=observed, cause=cause, fix=_CABLE)
    if wanted.min_rate and rate < wanted.min_rate:
        cause = f"The link came up slower than the expected {wanted.min_rate:g} Gb/s."
        return Finding("fail", port.name, observed=observed, cause=cause, fix=_CABLE)
    if least_width and port.width is None:
        return Finding("unknown", port.name, f"{observed}; its width cannot be read")
    return Finding("pass", port.name, observed)


def _like_rates(case: Case, device: Device, port: Port) -> list[float]:
    """Return the rates of this node's ports on the same kind of adapter."""
    kind = (device.board_id, device.model, port.link_layer)
    return [
        rate_of(case, owner, other) or 0
        for owner, other in case.ports
        if (owner.board_id, owner.model, other.link_layer) == kind and case.counts(other.name)
    ]


def _one_lane(case: Case, device: Device, port: Port) -> Finding | None:
    rate = rate_of(case, device, port)
    if rate is None or not is_infiniband(device, port) or port.width != 1 or case.wanted(port).min_width:
        return None
    # Without a LID, one lane at an Ethernet rate may be an Ethernet port under a wrong label.
    if not port.lid and rate in _ETHERNET_LANES and rate >= max(_like_rates(case, device, port), default=0):
        return None
    return Finding(
        "fail", port.name, observed=f"{rate:g} Gb/s (1X)", cause="The link came up on one lane only.", fix=_CABLE
    )


def _odd_rate(case: Case, device: Device, port: Port) -> Finding | None:
    rate = rate_of(case, device, port)
    if rate is None or device.soft or not case.counts(port.name) or not (device.board_id or device.model):
        return None
    like = _like_rates(case, device, port)
    faster = [other for other in like if other > rate]
    if faster and len(faster) >= like.count(rate):
        cause = f"It is slower than {len(faster)} like port(s) of this node, at up to {max(faster):g} Gb/s."
        return Finding(
            "warn",
            port.name,
            observed=f"{rate:g} Gb/s",
            cause=cause,
            fix=f"{_CABLE}; if it is meant so, expect its min_rate",
        )
    return None


@check("port.rate")
def rate(case: Case) -> Iterator[Finding]:
    """A link has the expected rate and width, and more than one InfiniBand lane. One slower than its like warns."""
    for device, port in case.ports:
        wanted = case.wanted(port)
        compare = _expected_rate if wanted.min_rate or wanted.min_width else _odd_rate
        if finding := _one_lane(case, device, port) or compare(case, device, port):
            about = _about(port, remedies.for_link(case, port, finding), labels.bond(port.name))
            # A link that waits for its subnet manager has its rate already, and a low one is a second fault.
            trained = port.state in ("INIT", "ARMED") and finding.status == "fail"
            yield replace(about, needs=()) if trained else about


def with_ipoib_loaded(case: Case, finding: Finding) -> Finding:
    """Return a finding about a missing IPoIB interface, with the commands that load its module if that is all."""
    module = case.facts.module(IPOIB_MODULE)
    if module.loaded is not False or not module.path or module.overrides:
        return replace(finding, fix=f"see whether {IPOIB_MODULE} is loaded, and compare the name with `ip link`")
    return replace(loading(case.facts, finding, IPOIB_MODULE), fix=f"load {IPOIB_MODULE}", repair_tag="")


def _port_mtu(case: Case, port: Port, wanted: int, *, infiniband: bool) -> Finding:
    netdev, stated = netdev_of(case, port), case.wanted(port)
    if netdev is None and infiniband and not case.captured and not stated.address:
        observed = f"there is no interface {stated.netdev or 'for it'}"
        cause = f"{port.name} has no IPoIB interface."
        return with_ipoib_loaded(case, Finding("fail", port.name, observed=observed, cause=cause))
    if netdev is None or netdev.mtu is None:
        return Finding("unknown", port.name, "the MTU of its interface cannot be read")
    if netdev.mtu == wanted:
        return Finding("pass", port.name, f"{netdev.name} has MTU {netdev.mtu}")
    if infiniband and netdev.down:
        return Finding("unknown", port.name, f"{netdev.name} is down, and gets its MTU when it comes up")
    tag = "network" if stated.managed or case.is_managed(netdev.name) else ""
    return replace(interfaces.wrong_mtu(case, port.name, netdev, wanted, infiniband=infiniband), repair_tag=tag)


def _port_mtus(case: Case) -> Iterator[Finding]:
    """Judge the MTU that the expectation states for a port."""
    for device, port in case.ports:
        wanted, infiniband = case.wanted(port), is_infiniband(device, port)
        name = wanted.netdev or port.netdev or ""
        if not wanted.mtu or (case.is_managed(name) and netdev_of(case, port) is None):
            continue  # address.ip misses an expected interface.
        finding = replace(_port_mtu(case, port, wanted.mtu, infiniband=infiniband), breaks=(labels.mtu(name),))
        if infiniband:
            yield _about(
                port, replace(finding, effect="spares-jobs"), labels.module("ib_ipoib"), labels.ipoib_mode(name)
            )
        else:
            yield _about(port, finding)


def _too_small_for_roce(case: Case) -> Iterator[Finding]:
    for device, port in case.ports:
        netdev = netdev_of(case, port)
        if not is_roce(device, port) or netdev is None or not 0 < (netdev.mtu or 0) < LEAST_ROCE_MTU:
            continue
        cause = f"The MTU of {netdev.name} is too small for RoCE, whose smallest packet needs {LEAST_ROCE_MTU}."
        finding = Finding("fail", port.name, f"{netdev.name} has MTU {netdev.mtu}", cause=cause, fix="raise the MTU")
        if case.wanted(port).mtu or case.is_managed(netdev.name):
            finding = remedies.for_interface(case, finding, netdev.name)
        elif netdev.addresses:  # Below 68, an interface loses its addresses too.
            finding = replace(finding, commands=(f"ip link set dev {quote(netdev.name)} mtu 1500",), until_reboot=True)
        breaks = (labels.mtu(netdev.name), labels.cm_traffic(port.name), labels.traffic(port.name))
        yield replace(finding, breaks=breaks, owner=port.name)


@check("port.mtu", awaited=True)
def mtu(case: Case) -> Iterator[Finding]:
    """Each interface has the expected MTU and IPoIB mode, and RoCE's packets fit into it.

    The InfiniBand port's own MTU is another thing.
    """
    yield from _too_small_for_roce(case)
    yield from interfaces.modes(case)
    yield from _port_mtus(case)
    yield from interfaces.mtus(case)


def _in_place_of(key: int, held: list[int]) -> str:
    if key ^ FULL_MEMBER not in held:
        return f"it is not in partition {key:#06x}"
    return f"it is a {'limited' if key & FULL_MEMBER else 'full'} member where {key:#06x} is expected"


def _pkeys(case: Case, port: Port) -> Finding | None:
    wanted = [int(key, 16) for key in case.wanted(port).pkeys]
    held = [key.value for key in port.pkeys or ()]
    missing = [key for key in wanted if key not in held]
    limited = not any(key & FULL_MEMBER for key in held)
    if not port.active or port.pkeys is None or (port.pkeys_partial and (missing or limited)):
        return Finding("unknown", port.name, "its P_Key table cannot be read") if wanted else None
    observed = f"it has {', '.join(f'{key:#06x}' for key in held) or 'no P_Key'}"
    guid = f", {port.guid}," if port.guid else ""
    fix = f"list the port's GUID{guid} in the subnet manager's partitions.conf"
    if missing:
        causes = [_in_place_of(key, held) for key in missing]
        cause = f"The subnet manager did not give the port its P_Keys: {'; '.join(causes)}."
        breaks = (labels.traffic(port.name),) if limited else ()
        return Finding("fail", port.name, observed=observed, cause=cause, fix=fix, scope="fabric", breaks=breaks)
    if not held:
        cause = "The subnet manager put the port in no partition, so it can send nothing."
        return Finding(
            "fail",
            port.name,
            observed=observed,
            cause=cause,
            fix=fix,
            scope="fabric",
            breaks=(labels.traffic(port.name),),
        )
    if limited and not wanted:
        cause = "The port is only a limited member, so it reaches full members and no other host like itself."
        return Finding("warn", port.name, observed=observed, cause=cause, fix=fix, scope="fabric")
    return Finding("pass", port.name, observed)


@check("port.pkeys", awaited=True)
def pkeys(case: Case) -> Iterator[Finding]:
    """An ACTIVE InfiniBand port has a usable P_Key, and each expected one, as full or limited member as written."""
    for device, port in case.ports:
        if is_infiniband(device, port) or (port.link_layer is None and case.wanted(port).pkeys):
            if finding := _pkeys(case, port):
                yield _about(port, finding)
        elif case.wanted(port).pkeys:
            yield Finding("skip", port.name, "only InfiniBand has partitions")


@check("address.ipoib", awaited=True)
def ipoib(case: Case) -> Iterator[Finding]:
    """The IPoIB interface of an ACTIVE port is up. One that is down fails only where an address is expected."""
    for device, port in case.ports:
        netdev, needed = netdev_of(case, port), bool(case.wanted(port).address)
        if not (is_infiniband(device, port) and port.active and netdev and netdev.down and case.counts(port.name)):
            continue
        if case.is_managed(netdev.name) or (needed and netdev.addresses == ()):
            continue  # address.ip says so. It cannot speak for an interface that is down and keeps its address.
        name = quote(netdev.name)
        if netdev.up:
            cause = f"{netdev.name} has not joined its partition's broadcast group, so IP and rdma_cm cannot use it."
            fix = "look at the partition's ipoib flag, MTU and rate in the subnet manager"
        else:
            cause, fix = f"IP and rdma_cm cannot use {port.name} while {netdev.name} is down.", "set it up"
        observed = f"{netdev.name} is down, and the port is ACTIVE"
        finding = Finding("fail" if needed else "warn", port.name, observed=observed, cause=cause, fix=fix)
        if netdev.up:
            yield _about(port, replace(finding, look=(f"dmesg | grep -F {name}",)))
        else:
            yield _about(port, remedies.for_interface(case, finding, netdev.name))

"""Is each interface that the network role set up as it should be? `address.ip` and `port.mtu` report the answers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from shlex import quote

from ..base.errors import nearest
from ..base.frozen import replace
from ..model.addressing import gid_address
from ..model.expectation import ExpectedInterface
from ..model.facts import Netdev, Port
from ..model.findings import Finding, Label
from . import labels, remedies
from .case import Case
from .signs import carries


def same_address(first: str, second: str) -> bool:
    """Compare two IP addresses, and their prefixes if both have one."""
    import ipaddress

    one, other = ipaddress.ip_interface(first), ipaddress.ip_interface(second)
    return one == other if "/" in first and "/" in second else one.ip == other.ip


def wrong_mtu(case: Case, subject: str, netdev: Netdev, wanted: int, *, infiniband: bool) -> Finding:
    cause = f"{netdev.name} should have MTU {wanted}."
    if infiniband:
        cause += " In datagram mode the partition's MTU, less 4, is the most that it can have."
    fix = "set the MTU, which may reset the link"
    finding = Finding("fail", subject, observed=f"{netdev.name} has MTU {netdev.mtu}", cause=cause, fix=fix)
    return remedies.for_interface(case, finding, netdev.name)


def _wanted(case: Case) -> Iterator[tuple[ExpectedInterface, Netdev | None, list[Port]]]:
    """Yield each expected interface that is in view, with the ports beneath it."""
    if case.facts.system.other_netns:
        return
    for wanted in case.expectation.interfaces:
        ports = [port for _, port in case.ports if carries(case.facts, port, wanted.name)]
        if ports or not case.selection:
            yield wanted, case.facts.network.netdev(wanted.name), ports


def _about(finding: Finding, ports: list[Port], *needs: Label) -> Finding:
    """Return a finding that follows from what is beneath its interface: the one port or, with none, any adapter."""
    if len(ports) == 1:
        needs += (labels.device(ports[0].device), labels.link(ports[0].name), labels.link_layer(ports[0].name))
    if not ports:
        needs += (labels.ADAPTERS, labels.DEVICES)
    if not any(port.link_layer == "Ethernet" for port in ports):
        needs += (labels.module("ib_ipoib"),)
    return replace(finding, needs=(labels.NAMESPACE, *needs), repair_tag="network" if finding.commands else "")


def modes(case: Case) -> Iterator[Finding]:
    for wanted, netdev, ports in _wanted(case):
        if wanted.mode is None or netdev is None or netdev.mode == wanted.mode:
            continue
        if netdev.mode is None:
            finding = Finding("unknown", wanted.name, "its IPoIB mode cannot be read")
        else:
            cause = f"{wanted.name} should be in {wanted.mode} mode."
            fix = "set the mode, which drops the interface's connections for a moment"
            observed = f"{wanted.name} is in {netdev.mode} mode"
            finding = Finding(
                "fail", wanted.name, observed=observed, cause=cause, fix=fix, breaks=(labels.ipoib_mode(wanted.name),)
            )
            finding = remedies.for_interface(case, finding, wanted.name)
        yield _about(replace(finding, effect="spares-jobs"), ports)


def mtus(case: Case) -> Iterator[Finding]:
    for wanted, netdev, ports in _wanted(case):
        if wanted.mtu is None or netdev is None or netdev.down:
            continue  # address.ip says what is missing or down.
        roce = any(port.link_layer == "Ethernet" for port in ports)
        if netdev.mtu is None:
            finding = Finding("unknown", wanted.name, "its MTU cannot be read")
        elif netdev.mtu == wanted.mtu:
            finding = Finding("pass", wanted.name, f"{wanted.name} has MTU {netdev.mtu}")
        else:
            finding = wrong_mtu(case, wanted.name, netdev, wanted.mtu, infiniband=netdev.infiniband)
        finding = replace(finding, effect="stops-jobs" if roce else "spares-jobs")
        yield _about(finding, ports, labels.mtu(wanted.name), labels.ipoib_mode(wanted.name))


def _held(netdev: Netdev, ports: list[Port]) -> list[str] | None:
    """Return an interface's routable addresses. A capture has them only as RoCE GIDs."""
    if netdev.addresses is not None:
        return [f"{found.address}/{found.prefix}" for found in netdev.addresses if found.routable]
    gids = [
        gid for port in ports if port.link_layer == "Ethernet" for gid in port.gids or () if gid.netdev == netdev.name
    ]
    return list(dict.fromkeys(map(gid_address, gids))) or None


def _absent(case: Case, wanted: ExpectedInterface) -> Finding:
    cause = f"The expected interface {wanted.name} does not exist."
    finding = Finding("fail", wanted.name, observed=f"there is no interface {wanted.name}", cause=cause)
    child = re.fullmatch(r"(.+)\.([89a-f][0-9a-f]{3})", wanted.name)
    if child is None or case.facts.network.netdev(child[1]) is None:
        near = nearest(wanted.name, [netdev.name for netdev in case.facts.network.netdevs])
        fix = f"did you mean {near!r}?" if near else "compare the name with those that `ip link` shows"
        return replace(finding, fix=fix)
    name = quote(wanted.name)
    add = f"ip link add link {quote(child[1])} name {name} type ipoib pkey 0x{child[2]}"
    commands = (f"[ -e /sys/class/net/{name} ] || {add}", *remedies.set_up(Netdev(wanted.name, up=False), wanted))
    return replace(finding, fix="make the partition's interface", commands=commands, until_reboot=True)


def _address(case: Case, wanted: ExpectedInterface, netdev: Netdev | None, ports: list[Port]) -> Finding:
    name = quote(wanted.name)
    if netdev is None and case.captured:
        return Finding("unknown", wanted.name, "the capture does not hold this interface")
    if netdev is None:
        return _absent(case, wanted)
    if netdev.up is False:
        cause = f"The expected interface {wanted.name} is set down."
        finding = Finding("fail", wanted.name, observed=f"{wanted.name} is down", cause=cause, fix="set it up")
        return remedies.for_interface(case, finding, wanted.name)
    if netdev.down:
        cause = f"{wanted.name} has no carrier" + (
            ", so it has not joined its partition." if netdev.infiniband else "."
        )
        return Finding(
            "fail",
            wanted.name,
            observed=f"{wanted.name} is {netdev.state}",
            cause=cause,
            fix="read the driver's messages",
            look=(f"dmesg | grep -F {name}",),
        )
    if netdev.up is None and netdev.state is None:
        return Finding("unknown", wanted.name, "its state cannot be read")
    if wanted.address is None:
        return Finding("pass", wanted.name, f"{wanted.name} is up")
    held = _held(netdev, ports)
    if held is None:
        return Finding("unknown", wanted.name, "its addresses cannot be read")
    observed = f"{wanted.name} has {', '.join(held) or 'no routable address'}"
    if any(same_address(address, wanted.address) for address in held):
        return Finding("pass", wanted.name, observed)
    cause = f"{wanted.name} lacks the address {wanted.address}."
    finding = Finding("fail", wanted.name, observed=observed, cause=cause, fix="add the address")
    return remedies.for_interface(case, finding, wanted.name)


def addresses(case: Case) -> Iterator[Finding]:
    for wanted, netdev, ports in _wanted(case):
        finding = _address(case, wanted, netdev, ports)
        # A port that is left without any address needs no second finding.
        bare = [port for device, port in case.ports if port in ports and case.ip(device, port) is None]
        finding = replace(
            finding, breaks=tuple(labels.gid(port.name) for port in bare if port.link_layer == "Ethernet")
        )
        if netdev and not ports:
            finding = replace(finding, effect="spares-jobs")
        yield _about(finding, ports, labels.address(wanted.name))

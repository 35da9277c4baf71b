"""GIDs and addresses: which should applications use, and are the expected ones there?"""

from __future__ import annotations

from collections.abc import Iterator
from shlex import quote

from ..base.frozen import replace
from ..model.addressing import gid_address, is_link_local, is_roce
from ..model.facts import Device, Port
from ..model.findings import Finding
from . import interfaces, labels, namespaces, remedies, signs
from .case import Case
from .link import with_ipoib_loaded
from .registry import check

_TAKES_OVER = ("bond", "bridge", "macvlan", "ipvlan")  # A packet for such an interface arrives in its name.


def _expected_address(case: Case, device: Device, port: Port) -> Finding:
    wanted = case.wanted(port)
    name = wanted.netdev or port.netdev
    netdev = case.facts.network.netdev(name)
    if is_roce(device, port) and port.gids is not None:
        found = [
            gid_address(gid)
            for gid in port.gids
            if not is_link_local(gid) and (not wanted.netdev or gid.netdev in (None, name))
        ]
    elif netdev and netdev.addresses is not None:
        found = [item.address for item in netdev.addresses if item.routable]
    elif netdev is None and not case.captured:
        observed, cause = f"there is no interface {name or 'for it'}", f"{port.name} has no IP interface"
        if port.link_layer == "InfiniBand":
            finding = Finding("fail", port.name, observed=observed, cause=f"{cause}: IPoIB is not loaded.")
            return with_ipoib_loaded(case, finding)
        fix = "compare the name with those that `ip link` shows"
        return Finding("fail", port.name, observed=observed, cause=f"{cause}.", fix=fix)
    else:
        return Finding("unknown", port.name, "its addresses cannot be read")
    found = list(dict.fromkeys(found))
    if any(wanted.address is True or interfaces.same_address(address, str(wanted.address)) for address in found):
        return Finding("pass", port.name, f"{name} has {', '.join(found)}")
    missing = "an IP address" if wanted.address is True else f"the address {wanted.address}"
    cause = f"{name} lacks {missing}, so " + (
        "RoCE has no GID for it." if is_roce(device, port) else "rdma_cm cannot use the port."
    )
    observed = f"{name} has {', '.join(found) or 'no routable address'}"
    finding = Finding(
        "fail",
        port.name,
        observed=observed,
        cause=cause,
        fix=f"give {name} {missing}",
        repair_tag="network" if wanted.managed or case.is_managed(name) else "",
    )
    return remedies.for_interface(case, finding, name) if remedies.knows_address(case, name) else finding


@check("address.ip", awaited=True)
def ip(case: Case) -> Iterator[Finding]:
    """A port has the IP address that is expected of it. Each expected interface exists, is up and has its address."""
    for device, port in case.ports:
        wanted = case.wanted(port)
        name = wanted.netdev or port.netdev or ""
        if not wanted.address or (case.is_managed(name) and case.facts.network.netdev(name) is None):
            continue
        needs = (labels.NAMESPACE, labels.link(port.name), labels.link_layer(port.name))
        finding = _expected_address(case, device, port)
        if is_roce(device, port):
            yield replace(finding, needs=needs, breaks=(labels.address(name), labels.gid(port.name)), owner=port.name)
        else:
            yield replace(
                finding, needs=(*needs, labels.module("ib_ipoib")), breaks=(labels.address(name),), owner=port.name
            )
    yield from interfaces.addresses(case)


def _may_go_without(case: Case, port: Port) -> bool:
    """Tell whether nothing shows that a port should have an address: no expectation, earlier use or other rail."""
    purpose = case.purposes[port.name]
    if purpose.role != "fabric" or purpose.proven or purpose.reason or case.expected:
        return False
    return not any(signs.has_address(case.facts, *pair) or signs.moved_bytes(*pair) for pair in case.ports)


def _roce_gid(case: Case, device: Device, port: Port) -> Finding:
    gids, name = case.gids(device, port), port.netdev or "its interface"
    if not gids:
        cause = f"{port.name} has no GID: RoCE is switched off on the adapter, or {name} has no address."
        look = [f"devlink dev param show {quote(f'pci/{device.pci}')} name enable_roce"] if device.pci else []
        look += [f"ip address show dev {quote(port.netdev)}"] if port.netdev else []
        return Finding(
            "fail",
            port.name,
            observed="its GID table is empty",
            cause=cause,
            fix="switch RoCE on, or give the interface an address",
            look=tuple(look),
            breaks=(labels.gid(port.name),),
        )
    gid = gids[0]
    observed = f"use GID index {gid.index} ({', '.join(filter(None, (gid.type, gid_address(gid), gid.netdev)))})"
    above = case.facts.network.netdev(gid.netdev)
    if device.provider == "rxe" and above and above.name != port.netdev and above.kind in _TAKES_OVER:
        cause = f"Soft-RoCE on {name} drops what arrives through the {above.kind} {above.name}. Only loopback works."
        return Finding("fail", port.name, observed=observed, cause=cause, fix=f"put {device.name} on {above.name}")
    if not is_link_local(gid) or case.wanted(port).address is False:
        return Finding("pass", port.name, observed)
    if namespaces.has_address_elsewhere(case.facts, port):
        return Finding("pass", port.name, f"{observed}; its routable addresses are in other network namespaces")
    cause = f"{name} has no routable IP address, so rdma_cm and routed RoCE cannot use {port.name}."
    fix = f'give {name} an address; if it is meant so, expect "address": false'
    return Finding(
        "unknown" if _may_go_without(case, port) else "fail", port.name, observed=observed, cause=cause, fix=fix
    )


@check("address.gid", awaited=True)
def gid(case: Case) -> Iterator[Finding]:
    """Says which GID index applications should use. On RoCE it follows the address, without which the port fails.

    Where nothing shows that the node's ports should have addresses, a port without one is `unknown`.
    """
    for device, port in case.ports:
        if device.iwarp:
            finding = Finding("skip", port.name, "iWARP uses no GID")
        elif port.link_layer == "InfiniBand":
            lid = f"; LID {port.lid:#x}" if port.lid else ""
            finding = Finding("pass" if port.active else "unknown", port.name, f"use GID index 0{lid}")
        elif port.gids is None or port.link_layer is None or not port.active:
            finding = Finding("unknown", port.name, "its GID table cannot be read")
        elif is_roce(device, port):
            finding = _roce_gid(case, device, port)
        else:
            finding = Finding("pass", port.name, "use GID index 0")
        yield replace(finding, needs=(labels.NAMESPACE, labels.link(port.name), labels.gid(port.name)), owner=port.name)

"""Where a healthy port cannot send to itself. A failed loopback there says nothing about the node."""

from __future__ import annotations

import errno

from ..knowledge.verbs import FULL_MEMBER
from ..model.addressing import gid_address, is_link_local, is_roce
from ..model.facts import Device, Port
from ..model.findings import Finding
from ..model.probes import Outcome
from .case import Case

TRY_THE_MESH = "test it against another node, with rdmakit mesh"

_QP_OPERATION_ERROR, _RETRIES_EXCEEDED = 2, 12  # Statuses of a completion.
_NO_WAY = (errno.ETIMEDOUT, errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EADDRNOTAVAIL, errno.ENODEV, errno.ENODATA)


def is_limited(port: Port, partition: int | None = None) -> bool:
    """Tell whether a port is only a limited member of a partition, or of all. Two such members cannot talk."""
    if port.link_layer != "InfiniBand" or not port.active or port.pkeys_partial:
        return False
    keys = [key.value for key in port.pkeys or ()]
    if partition is not None:
        keys = [key for key in keys if key | FULL_MEMBER == partition | FULL_MEMBER]
    return bool(keys) and not any(key & FULL_MEMBER for key in keys)


def has_limited_ip(case: Case, port: Port) -> bool:
    """Tell whether a port is only a limited member of the partition that its IP address is in."""
    netdev = case.facts.network.netdev(case.ip_interface(port))
    return bool(netdev and netdev.pkey and is_limited(port, netdev.pkey))


def _found_no_way(device: Device, outcome: Outcome) -> bool:
    """Tell whether a probe failed as one does whose packets have no route, or never arrive."""
    # rxe looks for the route as it sends, and reports the lack of one as an error of the queue pair.
    statuses = (_RETRIES_EXCEEDED, _QP_OPERATION_ERROR) if device.provider == "rxe" else (_RETRIES_EXCEEDED,)
    if outcome.result != "failed" or outcome.failure in ("damage", "no-echo", "join-refused"):
        return False
    return outcome.status in (None, *statuses) and outcome.errno in (None, *_NO_WAY)


def _in_vrf(device: Device, name: str | None, vrf: str) -> tuple[str, str]:
    cause = f"{name} is in the VRF {vrf}, where most kernels cannot send RDMA to the node's own address."
    if device.provider == "rxe":
        cause += " Soft-RoCE may not receive from other nodes there either."
    return cause, TRY_THE_MESH


def _obstacle(case: Case, device: Device, port: Port, *, through_cm: bool) -> tuple[str, str] | None:
    """Return why the kernel may find no way from a port to itself, and what to do."""
    network = case.facts.network
    if not is_roce(device, port):
        name = case.ip_interface(port)
        vrf = network.vrf(name) if through_cm else None
        return _in_vrf(device, name, vrf) if vrf else None
    gid = next(iter(case.gids(device, port)), None)
    if gid is None:
        return None
    name = gid.netdev or port.netdev
    netdev = network.netdev(name)
    if vrf := network.vrf(name):
        return _in_vrf(device, name, vrf)
    if device.provider == "rxe" and (case.facts.system.other_netns or (network.netdevs and netdev is None)):
        cause = "On most kernels soft-RoCE finds routes only in the host's network namespace, so no program can use it"
        return f"{cause} through {name}.", "use it in the host's network namespace"
    if netdev is None or netdev.addresses is None or gid.type != "RoCE v2":
        return None
    if is_link_local(gid) and gid_address(gid) not in [held.address for held in netdev.addresses]:
        cause = f"{name} has no IP address, not even the link-local one of its GID, and RoCE v2 needs one."
        return cause, f"give {name} an IP address"
    return None


def doubt(case: Case, device: Device, port: Port, outcome: Outcome, *, through_cm: bool) -> Finding | None:
    """Return the finding for a probe that failed where the stock programs fail too."""
    obstacle = _obstacle(case, device, port, through_cm=through_cm) if _found_no_way(device, outcome) else None
    if obstacle is None:
        return None
    cause, fix = obstacle
    return Finding("unknown", port.name, observed=outcome.detail, cause=cause, fix=fix, needs_peer=True)

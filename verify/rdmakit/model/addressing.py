"""Queue pair and address attributes, as pure functions of the two ports.

rxe ignores most of these, so only this module's tests keep them right for real adapters.
"""

import _socket  # `socket` adds nothing that is needed here, and is slow to import.
import os
import re
from typing import Optional

from ..base.frozen import frozen
from ..knowledge.verbs import FULL_MEMBER
from .facts import Device, Gid, Netdev, PKey, Port
from .probes import ProbeError, Target

# With the top bit set a Q_Key is privileged.
QKEY = 0x11111111
_DEFAULT_PARTITION = 0x7FFF
_IPV4_PREFIX = "0000:0000:0000:0000:0000:ffff:"
GID = re.compile(r"(?:[0-9a-f]{4}:){7}[0-9a-f]{4}")


@frozen
class Address:
    """What one side tells the other about its port."""

    lid: int
    gid: str
    mtu: int  # The active MTU, in bytes.
    needs_grh: bool
    pkeys: tuple[int, ...]


@frozen
class Handle:
    """What a peer needs to reach a queue pair."""

    address: Address
    qpn: int
    psn: int


@frozen
class Path:
    """The attributes that lead from a local port to a remote one."""

    port_num: int
    dlid: int
    dgid: str
    is_global: bool
    sgid_index: int
    pkey_index: int
    mtu: int
    sl: int
    traffic_class: int
    flow_label: int = 0  # On RoCE v2 it picks the UDP source port. With 0 the driver picks one.
    hop_limit: int = 64  # pyverbs' default of 1 dies at the first router.
    timeout: int = 14  # 67 ms. The default of 0 waits for ever.
    retry_cnt: int = 7
    rnr_retry: int = 6  # 7 retries for ever.
    min_rnr_timer: int = 12
    rd_atomic: int = 1  # With the default of 0, reads and atomics never complete.

    @property
    def mtu_code(self) -> int:
        return self.mtu.bit_length() - 8


def gid_address(gid: Gid) -> str:
    """Return the IP address that a RoCE GID stands for."""
    packed = bytes.fromhex(gid.value.replace(":", ""))
    ipv4 = gid.value.startswith(_IPV4_PREFIX)
    return _socket.inet_ntop(_socket.AF_INET, packed[12:]) if ipv4 else _socket.inet_ntop(_socket.AF_INET6, packed)


def is_link_local(gid: Gid) -> bool:
    return gid.value.startswith(("fe80:", f"{_IPV4_PREFIX}a9fe:"))


def is_roce(device: Device, port: Port) -> bool:
    return port.link_layer == "Ethernet" and not device.iwarp


def usable_gids(device: Device, port: Port, netdev: Optional[str] = None, address: Optional[str] = None) -> list[Gid]:
    """Return a port's source GIDs, best first.

    On RoCE the order is: version 2, the wanted address, the wanted interface, routable, IPv4.
    Every other transport has its GID at index 0.
    """
    gids = port.gids or ()
    if not is_roce(device, port):
        return [gid for gid in gids if gid.index == 0]

    def rank(gid: Gid) -> tuple[bool, ...]:
        return (
            gid.type != "RoCE v2",
            address is not None and gid_address(gid) != address,
            netdev is not None and gid.netdev != netdev,
            is_link_local(gid),
            not gid.value.startswith(_IPV4_PREFIX),
        )

    return sorted(gids, key=rank)


def ip_address(device: Device, port: Port, gid: Optional[Gid], netdev: Optional[Netdev]) -> Optional[str]:
    """Return the address that rdma_cm can use on a port: its GID's on RoCE, else its interface's, if that has one."""
    if is_roce(device, port):
        return gid_address(gid) if gid and not gid.value.startswith("fe80:") else None
    if netdev is None or not netdev.up or device.lacks("ip"):
        return None
    routable = [found.address for found in netdev.addresses or () if not found.address.startswith("fe80:")]
    return min(routable, key=lambda text: ":" in text, default=None)


def local_address(target: Target, lid: int, mtu: int, grh_required: bool) -> Address:
    """Describe a port, given what only verbs can say about it."""
    return Address(
        lid=lid,
        gid=target.gid.value if target.gid else ":".join(["0000"] * 8),
        mtu=mtu,
        needs_grh=grh_required or target.port.link_layer != "InfiniBand",
        pkeys=tuple(key.value for key in target.port.pkeys or ()),
    )


def shared_pkey(own: tuple[PKey, ...], theirs: tuple[int, ...]) -> Optional[PKey]:
    """Return our entry for a partition that both ports are in, one at least as a full member.

    Both sides come to the same partition, though each has it at an index of its own.
    """
    shared = [
        key
        for key in own
        if any((key.value ^ other) & ~FULL_MEMBER == 0 and (key.value | other) & FULL_MEMBER for other in theirs)
    ]
    return min(
        shared,
        key=lambda key: (key.value & ~FULL_MEMBER != _DEFAULT_PARTITION, key.value & ~FULL_MEMBER, -key.value),
        default=None,
    )


def path_to(target: Target, own: Address, remote: Address) -> Path:
    """Return the path from a local port to a remote one, which may be the same port."""
    infiniband = target.port.link_layer == "InfiniBand"
    pkey_index = 0
    if infiniband and own.pkeys and remote.pkeys:
        key = shared_pkey(target.port.pkeys or (), remote.pkeys)
        if key is None:
            mine, theirs = (", ".join(f"{value:#06x}" for value in side.pkeys) for side in (own, remote))
            raise ProbeError(f"no shared partition with a full member: P_Keys {mine} against {theirs}")
        pkey_index = key.index
    return Path(
        port_num=target.port.number,
        dlid=remote.lid if infiniband else 0,
        dgid=remote.gid,
        is_global=own.needs_grh or remote.needs_grh or own.gid[:19] != remote.gid[:19],
        sgid_index=target.gid.index if target.gid else 0,
        pkey_index=pkey_index,
        mtu=min(own.mtu, remote.mtu),
        sl=target.service_level,
        traffic_class=target.traffic_class,
    )


def first_psn() -> int:
    """Return a random packet sequence number, so that a stale packet is not taken for ours."""
    return int.from_bytes(os.urandom(3), "big")

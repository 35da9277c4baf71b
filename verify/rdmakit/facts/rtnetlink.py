"""Asks the kernel for addresses and routes. Nothing is sent to the network."""

from __future__ import annotations

import _socket  # `socket` adds nothing that is needed here, and is slow to import.
import struct
from collections.abc import Iterator
from contextlib import closing

_GET_ADDRESS, _GET_ROUTE = 22, 26
_REQUEST, _DUMP = 0x1, 0x300
_ERROR, _DONE = 2, 3
_IFA_ADDRESS, _IFA_LOCAL = 1, 2
_RTA_DST, _RTA_SRC, _RTA_OIF = 1, 2, 4


def _ask(kind: int, flags: int, body: bytes) -> Iterator[bytes]:
    with closing(_socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW, _socket.NETLINK_ROUTE)) as link:
        link.send(struct.pack("=IHHII", 16 + len(body), kind, _REQUEST | flags, 1, 0) + body)
        while True:
            data = link.recv(1 << 16)
            while data:
                length, answer = struct.unpack_from("=IH", data)
                if answer in (_ERROR, _DONE):
                    return
                yield data[16:length]
                data = data[(length + 3) & ~3 :]
            if not flags & _DUMP:
                return


def _attributes(data: bytes) -> dict[int, bytes]:
    found = {}
    while len(data) >= 4:
        length, kind = struct.unpack_from("=HH", data)
        found[kind] = data[4:length]
        data = data[max(4, (length + 3) & ~3) :]
    return found


def addresses() -> Iterator[tuple[str, str, int]]:
    """Yield each IP address as (interface, address, prefix length)."""
    names = dict(_socket.if_nameindex())
    for message in _ask(_GET_ADDRESS, _DUMP, bytes(8)):
        family, prefix, index = struct.unpack_from("=BBxxI", message)
        attributes = _attributes(message[8:])
        packed = attributes.get(_IFA_LOCAL) or attributes.get(_IFA_ADDRESS)
        if packed and index in names and family in (_socket.AF_INET, _socket.AF_INET6):
            yield names[index], _socket.inet_ntop(family, packed), prefix


def route(destination: str, source: str | None = None) -> str:
    """Return the interface that an IPv4 packet would leave by, or nothing if there is no route."""
    body = struct.pack("=BBB9x", _socket.AF_INET, 32, 32 if source else 0)
    for kind, address in ((_RTA_DST, destination), (_RTA_SRC, source)):
        if address:
            body += struct.pack("=HH", 8, kind) + _socket.inet_aton(address)
    for message in _ask(_GET_ROUTE, 0, body):
        if index := _attributes(message[12:]).get(_RTA_OIF):
            return _socket.if_indextoname(struct.unpack("=I", index)[0])
    return ""

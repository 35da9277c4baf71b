"""Bounded JSON messages between two nodes that have joined."""

from __future__ import annotations

import json
import select
import socket

from ..base import records
from ..base.errors import InputError
from ..base.records import Record

_MESSAGE_LIMIT = 1 << 20


class PeerLostError(Exception):
    """The management connection to a peer ended, or carried nonsense."""


def watch_closely(link: socket.socket) -> None:
    """Send without delay, and notice within half a minute if the peer dies without a word."""
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in ((socket.TCP_KEEPIDLE, 5), (socket.TCP_KEEPINTVL, 5), (socket.TCP_USER_TIMEOUT, 25000)):
        link.setsockopt(socket.IPPROTO_TCP, option, value)


class Channel:
    """Both sides send their record, then read the other's, so each swap is also a barrier."""

    def __init__(self, link: socket.socket) -> None:
        link.setblocking(True)
        watch_closely(link)
        self._link = link
        self._poller = select.poll()
        self._poller.register(link, select.POLLIN)

    @property
    def peer_address(self) -> str:
        return str(self._link.getpeername()[0]).removeprefix("::ffff:")

    @property
    def own_address(self) -> str:
        return str(self._link.getsockname()[0]).removeprefix("::ffff:")

    def has_message(self) -> bool:
        return bool(self._poller.poll(0))

    def _read(self, count: int) -> bytes:
        data = bytearray()
        while len(data) < count:
            if not (more := self._link.recv(count - len(data))):
                raise PeerLostError("it closed the connection")
            data += more
        return bytes(data)

    def send(self, own: object) -> None:
        data = json.dumps(records.dump(own, sparse=True)).encode()
        try:
            self._link.sendall(len(data).to_bytes(4, "big") + data)
        except OSError as error:
            raise PeerLostError(error.strerror or "the connection failed") from error

    def receive(self, kind: type[Record]) -> Record:
        try:
            length = int.from_bytes(self._read(4), "big")
            if length > _MESSAGE_LIMIT:
                raise PeerLostError(f"it sent a message of {length} bytes")
            return records.load(kind, json.loads(self._read(length)), "its message")
        except OSError as error:
            raise PeerLostError(error.strerror or "the connection failed") from error
        except (ValueError, RecursionError, InputError) as error:
            raise PeerLostError(f"it sent nonsense: {error}") from error

    def swap(self, own: Record) -> Record:
        """Send a record, and return the peer's of the same kind."""
        self.send(own)
        return self.receive(type(own))

"""Bounded JSON messages between two nodes that have joined."""

from __future__ import annotations

import json
import select
import socket
import time

from ..base import records
from ..base.errors import InputError
from ..base.records import Record

_MESSAGE_LIMIT = 1 << 20


class PeerLostError(Exception):
    """The management connection to a peer ended, or carried nonsense."""


class Channel:
    """Both sides send their record, then read the other's, so each swap is also a barrier."""

    def __init__(self, link: socket.socket) -> None:
        link.setblocking(True)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A peer that dies without a word is noticed within half a minute.
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in ((socket.TCP_KEEPIDLE, 5), (socket.TCP_KEEPINTVL, 5), (socket.TCP_USER_TIMEOUT, 25000)):
            link.setsockopt(socket.IPPROTO_TCP, option, value)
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

    def _read(self, count: int, deadline: float | None) -> bytes:
        data = bytearray()
        while len(data) < count:
            if deadline is not None and not self._poller.poll(max(0.0, deadline - time.monotonic()) * 1000):
                raise PeerLostError("it did not answer in time")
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

    def receive(self, kind: type[Record], deadline: float | None = None) -> Record:
        try:
            length = int.from_bytes(self._read(4, deadline), "big")
            if length > _MESSAGE_LIMIT:
                raise PeerLostError(f"it sent a message of {length} bytes")
            return records.load(kind, json.loads(self._read(length, deadline)), "its message")
        except OSError as error:
            raise PeerLostError(error.strerror or "the connection failed") from error
        except (ValueError, RecursionError, InputError) as error:
            raise PeerLostError(f"it sent nonsense: {error}") from error

    def swap(self, own: Record) -> Record:
        """Send a record, and return the peer's of the same kind."""
        self.send(own)
        return self.receive(type(own))


def start_together(links: dict[int, socket.socket], deadline: float) -> dict[int, str]:
    """Wait until each peer has stopped waiting for others. Take out those that are lost meanwhile, and say why.

    A peer that started later waits longer for a dead node, which must not use up the time for traffic.
    """
    channels, lost = {peer: Channel(link) for peer, link in links.items()}, {}
    for peer, channel in channels.items():
        try:
            channel.send("joined")
        except PeerLostError as error:
            lost[peer] = str(error)
    for peer in channels.keys() - lost.keys():
        try:
            channels[peer].receive(str, deadline)
        except PeerLostError as error:
            lost[peer] = str(error)
    for peer in lost:
        links.pop(peer).close()
    return lost

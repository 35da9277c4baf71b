"""Bounded JSON messages between two nodes that have joined."""

from __future__ import annotations

import json
import select
import socket

from .. import records
from ..errors import InputError
from ..records import Record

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

    def has_message(self) -> bool:
        return bool(self._poller.poll(0))

    def _read(self, count: int) -> bytes:
        data = self._link.recv(count, socket.MSG_WAITALL)
        if len(data) < count:
            raise PeerLostError("it closed the connection")
        return data

    def swap(self, own: Record) -> Record:
        """Send a record, and return the peer's of the same kind."""
        data = json.dumps(records.dump(own)).encode()
        try:
            self._link.sendall(len(data).to_bytes(4, "big") + data)
            length = int.from_bytes(self._read(4), "big")
            if length > _MESSAGE_LIMIT:
                raise PeerLostError(f"it sent a message of {length} bytes")
            return records.load(type(own), json.loads(self._read(length)), "its message")
        except OSError as error:
            raise PeerLostError(error.strerror or "the connection failed") from error
        except (ValueError, RecursionError, InputError) as error:
            raise PeerLostError(f"{error}; does it run the same rdmakit?") from error

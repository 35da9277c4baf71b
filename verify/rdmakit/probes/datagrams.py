"""One port's datagrams with any number of peers: one queue pair receives, and several send."""

from __future__ import annotations

import time
from typing import Any

from ..knowledge.verbs import GRH_BYTES
from ..model.addressing import Path
from ..model.probes import Target
from .endpoint import OpenPort, require_success
from .verbs import constants
from .verbs.interface import Capacity, QueuePair, Span

RECEIVE_SLOTS = 512
_STUCK_SECONDS = 2.0
_SPINS = 20


class Datagrams:
    """Each sending queue pair has one buffer, and so one datagram under way."""

    def __init__(self, target: Target, pkey_index: int, senders: int) -> None:
        port = OpenPort(target)
        self.address, self._domain, self._mtu = port.address, port.domain, port.address.mtu

        def queue_pair(receives: int) -> QueuePair:
            made = port.domain.queue_pair(constants.IBV_QPT_UD, Capacity(receives))
            made.open_to_all(target.port.number, pkey_index)
            return made

        self._slot_bytes = GRH_BYTES + self._mtu
        self._inbox = port.domain.register(RECEIVE_SLOTS * self._slot_bytes, constants.IBV_ACCESS_LOCAL_WRITE)
        self._outbox = port.domain.register(senders * self._mtu, constants.IBV_ACCESS_LOCAL_WRITE)
        self._receiver = queue_pair(RECEIVE_SLOTS)
        self._receives = [
            self._receiver.prepare_receive(slot, Span(self._inbox, slot * self._slot_bytes, self._slot_bytes))
            for slot in range(RECEIVE_SLOTS)
        ]
        for post in self._receives:
            post()
        self._senders = [queue_pair(1) for _ in range(senders)]
        self._under_way: dict[int, float] = {}  # When each busy sender began.
        self._last_drained = 0
        self.number = self._receiver.number
        self.sender_numbers = [sender.number for sender in self._senders]
        self.overruns = 0  # How often the receive queue may have been empty, so that datagrams were lost here.

    def address_handle(self, path: Path) -> Any:
        return self._domain.address_handle(path)

    def _is_free(self, sender: int) -> bool:
        polls = 0
        while sender in self._under_way:
            expired = time.monotonic() > self._under_way[sender] + _STUCK_SECONDS
            for _, status, vendor, _ in self._senders[sender].poll():
                require_success("send", status, vendor)
                del self._under_way[sender]
            polls += 1
            if expired:
                break
            if polls > _SPINS:  # Software devices need the processor that a spin would hold.
                time.sleep(0.001)
        return sender not in self._under_way

    def send(self, sender: int, address_handle: Any, qpn: int, payload: bytes) -> None:
        """Send a datagram, unless the queue pair is stuck. Soft-RoCE repeats without end what its own host drops."""
        if self._is_free(sender):
            self._outbox.write(payload, sender * self._mtu)
            self._senders[sender].aim(address_handle, qpn)
            source = Span(self._outbox, sender * self._mtu, len(payload))
            self._senders[sender].prepare_send(0, source, constants.IBV_SEND_SIGNALED)()
            self._under_way[sender] = time.monotonic()

    def receive(self) -> list[bytes]:
        """Return the datagrams that have arrived."""
        arrived, slots = [], []
        while completions := self._receiver.poll():
            for slot, status, vendor, received in completions:
                require_success("receive", status, vendor)
                length = max(0, min(received - GRH_BYTES, self._mtu))  # pyverbs checks no bounds.
                arrived.append(self._inbox.read(length, (slot or 0) * self._slot_bytes + GRH_BYTES))
                slots.append(slot or 0)
        for slot in slots:
            self._receives[slot]()
        # The slots of the last call were missing while the first of this call's were filled.
        if self._last_drained + len(slots) >= RECEIVE_SLOTS:
            self.overruns += 1
        self._last_drained = len(slots)
        return arrived

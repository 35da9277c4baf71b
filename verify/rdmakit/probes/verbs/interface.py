"""What both implementations offer.

A failed call raises an error from which `errno_of` reads the errno. Nothing but a region is ever freed: probes run in a
child process, and the kernel frees the rest when that ends.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from ...base.frozen import frozen
from ...model.addressing import Handle, Path

MULTICAST_QPN = 0xFFFFFF
RESOLVE_MILLISECONDS = 2000
CM_RETRIES, CM_RNR_RETRIES = 7, 5
COMPLETIONS_AT_ONCE = 4

Post = Callable[[], None]  # Posts a work request that was built once. Building one costs more than posting it.
# The id of the work request if it is known, the status, the vendor's error, and the bytes received.
Completion = tuple["int | None", int, int, int]


def errno_of(error: Exception) -> int | None:
    """Return the errno of an error from pyverbs or from the system."""
    code = getattr(error, "error_code", None) or getattr(error, "errno", None)
    return abs(code) if isinstance(code, int) and code not in (0, -1) else None


class Region(Protocol):
    """Registered memory, zeroed at first."""

    address: int
    lkey: int
    rkey: int

    def read(self, length: int, offset: int = 0) -> bytes: ...
    def write(self, data: bytes, offset: int = 0) -> None: ...
    def deregister(self) -> None: ...


@frozen
class Span:
    """A part of a region."""

    region: Region
    offset: int
    length: int


@frozen
class Remote:
    """The peer's memory in a write, a read or an atomic operation."""

    address: int
    rkey: int
    operands: tuple[int, int] | None = None  # Of an atomic operation: what to add or compare, and what to swap in.


@frozen
class Capacity:
    """The sizes of a queue pair, and of the completion queue that serves both its halves."""

    receives: int
    inline: int = 0
    sends: int = 4

    @property
    def completions(self) -> int:
        return self.sends + self.receives


@frozen
class PortState:
    lid: int
    mtu_code: int  # Of the active MTU.
    flags: int


@frozen
class Abilities:
    """What a device offers, of the things that are optional."""

    read: bool
    atomic: bool
    multicast: bool


class Poster(Protocol):
    """A queue pair with its completion queue."""

    def prepare_receive(self, work_id: int, into: Span) -> Post: ...
    def prepare_send(self, work_id: int, source: Span, flags: int) -> Post: ...
    def poll(self) -> list[Completion]: ...


class QueuePair(Poster, Protocol):
    """A queue pair that we connect by hand."""

    number: int
    inline: int  # The bytes of inline data that the device granted.

    def connect(self, path: Path, psn: int, remote: Handle, access: int) -> None:
        """Take it to the state RTS. After a timeout this may be called again."""

    def prepare_one_sided(self, work_id: int, opcode: int, local: Span, remote: Remote) -> Post: ...

    def open_to_all(self, port_number: int, pkey_index: int) -> None:
        """Take a UD queue pair to the state RTS, with no peer."""

    def aim(self, address_handle: Any, qpn: int) -> None:
        """Say where the datagrams go that are prepared from now on."""


class Domain(Protocol):
    """A device context with a protection domain."""

    def port(self, number: int) -> PortState: ...
    def abilities(self) -> Abilities: ...
    def register(self, length: int, access: int) -> Region: ...
    def queue_pair(self, qp_type: int, capacity: Capacity) -> QueuePair: ...
    def address_handle(self, path: Path) -> Any: ...


class Event(Protocol):
    """An event of rdma_cm."""

    kind: int

    def acknowledge(self) -> None: ...


class Identifier(Protocol):
    """rdma_cm's counterpart of a socket. The events that it is handed must come from its own channel."""

    def bind(self, address: str, port: int) -> None: ...
    def listen(self) -> None: ...
    def resolve_address(self, source: str, destination: str, port: int) -> None: ...
    def resolve_route(self) -> None: ...

    def domain(self) -> Domain:
        """Return the device that the address led to."""

    def queue_pair(self, qp_type: int, capacity: Capacity) -> Poster: ...
    def connect(self) -> None: ...

    def take_request(self, request: Any) -> Identifier:
        """Return the new identifier in a listener's event."""

    def accept(self) -> None: ...
    def join(self, group: str) -> None: ...

    def send_to_group(self, joined: Any) -> None:
        """Have the queue pair send to the group in an event."""

    def leave(self, group: str) -> None: ...


class EventChannel(Protocol):
    descriptor: int  # It is readable when an event waits.

    def identifier(self, port_space: int) -> Identifier: ...
    def next_event(self) -> Event: ...


class Verbs(Protocol):
    """An implementation."""

    def open_device(self, name: str) -> Domain | None:
        """Return None if libibverbs does not list the device."""

    def event_channel(self) -> EventChannel: ...

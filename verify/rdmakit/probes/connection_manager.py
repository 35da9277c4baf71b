"""Probes through rdma_cm, which finds the path from an IP address."""

from __future__ import annotations

import errno
import os
import select
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..knowledge.verbs import event_name
from ..model.probes import Failure, ProbeError, UnsupportedError
from .binding import verbs
from .endpoint import OpenPort, Queues
from .payloads import compare
from .pingpong import loop_back, message_size
from .verbs import constants
from .verbs.interface import Capacity, Event, EventChannel, Identifier, errno_of

_MULTICAST_BYTES = 256
_MULTICAST_TRIES = 5
_GROUP_MODULUS = 16777213  # A prime of three bytes, so that every byte of a seed counts.
_BIND_TRIES = 20
_CALL_SECONDS = 20


def _queues(identifier: Identifier, size: int, *, datagram: bool = False) -> Queues:
    """Give an identifier its queue pair, ready to receive."""
    poster = identifier.queue_pair(constants.IBV_QPT_UD if datagram else constants.IBV_QPT_RC, Capacity(receives=4))
    queues = Queues(identifier.domain(), poster, size, datagram=datagram, slots=1)
    queues.post_receives()
    return queues


def _expect(channel: EventChannel, wanted: int, failure: Failure | None = None) -> Event:
    """Return the next event. The kernel's own timeouts end the wait with an error event."""
    event = channel.next_event()
    if event.kind != wanted:
        raise ProbeError(f"rdma_cm gave {event_name(event.kind)} in place of {event_name(wanted)}", failure=failure)
    return event


def _listen(channel: EventChannel, address: str) -> tuple[Identifier, int]:
    """Return a listener on a free port, and that port. pyverbs cannot tell which port the kernel would pick."""
    for _ in range(_BIND_TRIES):
        listener = channel.identifier(constants.RDMA_PS_TCP)
        port = 32768 + int.from_bytes(os.urandom(2), "big") % 28000
        try:
            listener.bind(address, port)
            listener.listen()  # On iWARP, this finds out whether TCP has the port free too.
        except Exception as error:
            if errno_of(error) != errno.EADDRINUSE:
                raise
        else:
            return listener, port
    raise ProbeError("rdma_cm has no free port")


def _connect(client: Identifier, address: str) -> None:
    """Ask for the connection. siw opens its TCP connection within this call, and only a signal ends that early."""
    handler = signal.signal(signal.SIGALRM, lambda *_: None)
    began, left = time.monotonic(), signal.alarm(_CALL_SECONDS)
    try:
        client.connect()
    except Exception as error:
        if errno_of(error) == errno.EINTR:
            raise _no_answer(address) from error
        raise
    finally:
        signal.alarm(max(1, round(began + left - time.monotonic())) if left else 0)
        signal.signal(signal.SIGALRM, handler)


def _no_answer(address: str) -> ProbeError:
    return ProbeError(f"{address} did not answer a connection request within {_CALL_SECONDS} s")


def _route(channel: EventChannel, own: str, address: str, port: int, size: int) -> Queues:
    """Find the way to a listener, and ask it for a connection."""
    client = channel.identifier(constants.RDMA_PS_TCP)
    client.resolve_address(own, address, port)
    _expect(channel, constants.RDMA_CM_EVENT_ADDR_RESOLVED).acknowledge()
    client.resolve_route()
    _expect(channel, constants.RDMA_CM_EVENT_ROUTE_RESOLVED).acknowledge()
    end = _queues(client, size)
    _connect(client, address)
    return end


def _take_request(channel: EventChannel, listener: Identifier, size: int) -> Queues:
    request = _expect(channel, constants.RDMA_CM_EVENT_CONNECT_REQUEST)
    server = listener.take_request(request)
    end = _queues(server, size)
    server.accept()
    request.acknowledge()
    return end


class Caller:
    """Either side of a connection between two nodes. The kernel takes minutes to give up, so we do not wait for it."""

    def __init__(self, address: str, size: int) -> None:
        self._address, self._size = address, size
        self._channel = verbs().event_channel()
        self._poller = select.poll()
        self._poller.register(self._channel.descriptor, select.POLLIN)

    def _event_came(self, give_up: Callable[[], bool]) -> bool:
        while not self._poller.poll(50):
            if give_up():
                return bool(self._poller.poll(1000))
        return True

    def listen(self) -> int:
        self._listener, port = _listen(self._channel, self._address)
        return port

    def dial(self, address: str, port: int) -> Queues:
        end = _route(self._channel, self._address, address, port, self._size)
        deadline = time.monotonic() + _CALL_SECONDS
        if not self._event_came(lambda: time.monotonic() > deadline):
            raise _no_answer(address)
        _expect(self._channel, constants.RDMA_CM_EVENT_ESTABLISHED).acknowledge()
        return end

    def accept(self, peer_is_done: Callable[[], bool]) -> Queues | None:
        """Return the connection, or None if the peer finished its try without one."""
        end = _take_request(self._channel, self._listener, self._size) if self._event_came(peer_is_done) else None
        if end is None or not self._event_came(peer_is_done):
            return None
        _expect(self._channel, constants.RDMA_CM_EVENT_ESTABLISHED).acknowledge()
        return end


def pingpong(port: OpenPort) -> str:
    """Connect the port's address to itself. Both sides share one channel, so that no error event is missed."""
    address, size = port.target.ip, message_size("rc", port.address.mtu)
    assert address is not None
    channel = verbs().event_channel()
    listener, service = _listen(channel, address)
    ends = _route(channel, address, address, service, size), _take_request(channel, listener, size)
    for _ in ends:
        _expect(channel, constants.RDMA_CM_EVENT_ESTABLISHED).acknowledge()
    return f"connected on {address}; {loop_back(ends, [size], port.target.exchanges, reliable=True)}"


def private_group(seed: bytes) -> str:
    """Return a group in the range that stays within an organisation, which nobody else is likely to be in."""
    first, second, third = (int.from_bytes(seed, "big") % _GROUP_MODULUS).to_bytes(3, "big")
    return f"239.{192 + first % 4}.{second}.{third}"


@contextmanager
def membership(port: OpenPort, group: str, size: int) -> Iterator[Queues]:
    """Yield a queue pair that sends to a multicast group, and receives from it."""
    if not port.domain.abilities().multicast:
        raise UnsupportedError("the device offers no multicast")
    assert port.target.ip is not None
    channel = verbs().event_channel()
    member = channel.identifier(constants.RDMA_PS_UDP)
    member.bind(port.target.ip, 0)
    end = _queues(member, size, datagram=True)
    member.join(group)
    joined = _expect(channel, constants.RDMA_CM_EVENT_MULTICAST_JOIN, "join-refused")
    member.send_to_group(joined)
    joined.acknowledge()
    try:
        yield end
    finally:
        member.leave(group)


def multicast(port: OpenPort) -> str:
    """Join a private group, and hear our own message."""
    payload = os.urandom(_MULTICAST_BYTES)
    group = private_group(payload)
    with membership(port, group, _MULTICAST_BYTES) as end:
        for _ in range(_MULTICAST_TRIES):
            end.send(payload)
            if (echo := end.receive(0.6)) is not None:
                compare(echo, payload, "the group's message")
                return f"joined {group} from {port.target.ip}; {len(payload)} bytes came back and were compared"
        raise ProbeError("the join worked, but no message to the group came back", failure="no-echo")

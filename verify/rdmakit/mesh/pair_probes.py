"""One side's part in each probe between two nodes."""

from __future__ import annotations

import errno
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import cached_property, partial

from ..model.probes import Failure, ProbeError, Target
from ..probes import connection_manager
from ..probes.endpoint import Endpoint, OpenPort, Queues
from ..probes.payloads import PING, PONG, Payloads, compare
from ..probes.pingpong import Pingpong
from ..probes.verbs.interface import errno_of
from .channel import Channel
from .lockstep import Script, StepMessage

_LARGEST_MTU = 4096
_SEVERAL_PACKETS_BYTES = 4 * _LARGEST_MTU + 1
_SMALL_BYTES = 1024  # One packet, which an Ethernet MTU of 1500 carries.
_DATAGRAM_BYTES = 256
_BURST, _BURSTS = 16, 8
_MOST_LOSS = 0.05  # A busy link may drop a few datagrams.
_CM_EXCHANGES = 3
_MULTICAST_TRIES = 5
_CONNECT_TRIES = 3
_LOOK_SECONDS = 0.01
_SILENCE_SECONDS = 0.5


@dataclass
class RailEnd:
    """One end of a rail."""

    channel: Channel
    target: Target
    seed: bytes
    leader: bool

    @cached_property
    def port(self) -> OpenPort:
        return OpenPort(self.target)

    @property
    def directions(self) -> tuple[int, int]:
        """The labels of our messages and of the peer's."""
        return (PING, PONG) if self.leader else (PONG, PING)


def _connect(end: Endpoint) -> Generator[StepMessage, StepMessage, int]:
    """Connect to the peer's queue pair, wait until it is ready too, and return the path's MTU."""
    handle = (yield StepMessage(end.handle)).handle
    if handle is None:
        raise ProbeError("the peer sent no queue pair")
    for tries_left in reversed(range(_CONNECT_TRIES)):
        try:
            mtu = end.connect(handle).mtu
            break
        except Exception as error:  # On RoCE this waits one second for ARP, whose packets can be lost.
            if errno_of(error) != errno.ETIMEDOUT or not tries_left:
                raise
    yield StepMessage()
    return mtu


def _play(side: RailEnd, end: Queues, pingpong: Pingpong) -> str:
    if side.leader:
        pingpong.ping(end)
    else:
        while pingpong.answer(end, _LOOK_SECONDS) or not side.channel.has_message():
            pass
        pingpong.require_all_answered()
    return pingpong.summary()


def _delivery(side: RailEnd) -> Script:
    """Count datagrams that get no answer. Only they tell one direction from the other, and loss from silence."""
    end = Endpoint(side.port, "ud", _DATAGRAM_BYTES, slots=2 * _BURST)
    yield from _connect(end)
    payloads, (ours, theirs) = Payloads(side.seed, _DATAGRAM_BYTES), side.directions
    arrived: set[int] = set()
    for sent in range(_BURST, _BURST * _BURSTS + 1, _BURST):
        for number in range(sent - _BURST, sent):
            end.send(payloads.message(number, ours, _DATAGRAM_BYTES))
        end.finish_send()
        yield StepMessage()
        while len(arrived) < sent and (received := end.receive(_SILENCE_SECONDS)) is not None:
            number = payloads.number_of(received) % sent
            if received == payloads.message(number, ours, _DATAGRAM_BYTES):
                raise ProbeError("a datagram for the peer came back to its sender", failure="came-back")
            compare(received, payloads.message(number, theirs, _DATAGRAM_BYTES), f"datagram {number + 1}")
            arrived.add(number)
        fewest = min(len(arrived), (yield StepMessage(number=len(arrived))).number)
        if (fewest == sent and sent > _BURST) or (fewest == 0 and sent > 3 * _BURST):
            break
    counted = f"{len(arrived)} of {sent} datagrams arrived"
    if len(arrived) < sent * (1 - _MOST_LOSS):
        failure: Failure = "loss" if arrived else "silence"
        raise ProbeError(f"{failure}: {counted}", failure=failure)
    return counted


def _pingpong(kind: str, side: RailEnd) -> Script:
    end = Endpoint(side.port, kind, _LARGEST_MTU)
    mtu = yield from _connect(end)
    size = {"rc": _SMALL_BYTES, "uc": _LARGEST_MTU, "ud": mtu}[kind]
    return _play(side, end, Pingpong(side.seed + kind.encode(), [size], side.target.exchanges, reliable=kind == "rc"))


def _sizes(side: RailEnd) -> Script:
    end = Endpoint(side.port, "rc", _SEVERAL_PACKETS_BYTES)
    mtu = yield from _connect(end)
    sizes = [1, mtu, mtu + 1, 4 * mtu + 1]
    return f"{_play(side, end, Pingpong(side.seed, sizes, len(sizes), reliable=True))}, across the MTU of {mtu}"


def _rdma_cm(side: RailEnd) -> Script:
    # On iWARP no other probe runs, so this one also sends more than any Ethernet frame holds.
    sizes = [_SMALL_BYTES, _SEVERAL_PACKETS_BYTES] if side.target.device.iwarp else [_SMALL_BYTES]
    caller = connection_manager.Caller(side.target.ip or "", max(sizes))
    theirs = yield StepMessage(address=side.target.ip or "", number=0 if side.leader else caller.listen())
    end = caller.dial(theirs.address, theirs.number) if side.leader else caller.accept(side.channel.has_message)
    yield StepMessage()
    if end is None:
        raise ProbeError("only the peer saw the connection", failure="peer-gave-up")
    return f"connected; {_play(side, end, Pingpong(side.seed, sizes, _CM_EXCHANGES, reliable=True))}"


def _multicast(side: RailEnd) -> Script:
    """The two join a group of their own, and each sends until the other has heard it."""
    payloads, group = Payloads(side.seed, _DATAGRAM_BYTES), connection_manager.private_group(side.seed)
    ours, theirs = (payloads.message(0, direction, _DATAGRAM_BYTES) for direction in side.directions)
    with connection_manager.membership(side.port, group, _DATAGRAM_BYTES) as end:
        heard = False
        for speaking in (side.leader, not side.leader):
            for _ in range(_MULTICAST_TRIES):
                while end.receive(0) is not None:  # An echo of our own would hold the one buffer.
                    pass
                yield StepMessage()
                if speaking:
                    end.send(ours)
                    end.finish_send()
                yield StepMessage()
                if not speaking and (received := end.receive(_SILENCE_SECONDS)) not in (None, ours):
                    compare(received or b"", theirs, "the group's message")
                    heard = True
                answer = yield StepMessage(number=int(heard))
                if answer.number if speaking else heard:
                    break
    if not heard:
        raise ProbeError(f"none of {_MULTICAST_TRIES} messages to the group {group} arrived")
    return "each member of a private group heard the other"


SCRIPTS: dict[str, Callable[[RailEnd], Script]] = {
    "delivery": _delivery,
    "rc": partial(_pingpong, "rc"),
    "sizes": _sizes,
    **{kind: partial(_pingpong, kind) for kind in ("uc", "ud")},
    "rdma_cm": _rdma_cm,
    "multicast": _multicast,
}

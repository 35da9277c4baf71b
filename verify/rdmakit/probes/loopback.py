"""The probes that one port can run against itself through verbs. Each returns what it did, or raises."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable
from functools import partial

from ..model.probes import LARGE_REGION_BYTES, ProbeError, UnsupportedError
from . import connection_manager
from .endpoint import INLINE_BYTES, PATIENCE_SECONDS, Endpoint, OpenPort, connected_pair
from .payloads import compare
from .pingpong import loop_back, message_size
from .verbs import constants
from .verbs.interface import Span

_ONE_SIDED_BYTES = 8192
_LARGE_MESSAGE_BYTES = 65536
# These read the same in either byte order, in which adapters differ, and add without a carry.
_ONES, _TWOS, _THREES, _SEVENS = (bytes([digit]) * 8 for digit in (1, 2, 3, 7))


def pingpong(kind: str, port: OpenPort) -> str:
    size = message_size(kind, port.address.mtu)
    return loop_back(connected_pair(port, kind, size), [size], port.target.exchanges, reliable=kind == "rc")


def inline(port: OpenPort) -> str:
    ends = connected_pair(port, "rc", INLINE_BYTES, inline=INLINE_BYTES)
    return loop_back(ends, [INLINE_BYTES], 1, reliable=True, inline=True)


def sizes(port: OpenPort) -> str:
    mtu = port.address.mtu
    lengths = [1, mtu - 1, mtu, mtu + 1, 2 * mtu + 1, _LARGE_MESSAGE_BYTES]
    moved = loop_back(connected_pair(port, "rc", _LARGE_MESSAGE_BYTES), lengths, len(lengths), reliable=True)
    return f"{moved}, across the MTU of {mtu}"


def _arrival(end: Endpoint) -> bytes:
    received = end.receive(PATIENCE_SECONDS)
    if received is None:
        raise ProbeError(f"a message did not arrive within {PATIENCE_SECONDS:.0f} s")
    return received


def _settled(sender: Endpoint, target: Endpoint, length: int) -> bytes:
    """Return the start of the target's buffer, once a later message shows that what was written has landed."""
    sender.send(b".")
    _arrival(target)
    sender.finish_send()
    return target.region.read(length)


def write(port: OpenPort) -> str:
    ours, theirs = connected_pair(port, "rc", _ONE_SIDED_BYTES, access=constants.IBV_ACCESS_REMOTE_WRITE)
    payload = os.urandom(_ONE_SIDED_BYTES)
    ours.region.write(payload)
    ours.perform(constants.IBV_WR_RDMA_WRITE, len(payload), theirs)
    compare(_settled(ours, theirs, len(payload)), payload, "what was written")
    return f"{len(payload)} bytes written and compared"


def read(port: OpenPort) -> str:
    if not port.domain.abilities().read:
        raise UnsupportedError("the device offers no RDMA read")
    ours, theirs = connected_pair(port, "rc", _ONE_SIDED_BYTES, access=constants.IBV_ACCESS_REMOTE_READ)
    payload = os.urandom(_ONE_SIDED_BYTES)
    theirs.region.write(payload)
    ours.perform(constants.IBV_WR_RDMA_READ, len(payload), theirs)
    compare(ours.region.read(len(payload)), payload, "what was read")
    return f"{len(payload)} bytes read and compared"


def atomic(port: OpenPort) -> str:
    if not port.domain.abilities().atomic:
        raise UnsupportedError("the device offers no atomics")
    ours, theirs = connected_pair(port, "rc", 64, access=constants.IBV_ACCESS_REMOTE_ATOMIC)
    theirs.region.write(_ONES)
    for name, opcode, operand, before in (
        ("fetch-and-add", constants.IBV_WR_ATOMIC_FETCH_AND_ADD, _TWOS, _ONES),
        ("compare-and-swap", constants.IBV_WR_ATOMIC_CMP_AND_SWP, _THREES, _THREES),
    ):
        ours.perform(opcode, 8, theirs, (int.from_bytes(operand, "big"), int.from_bytes(_SEVENS, "big")))
        compare(ours.region.read(8), before, f"the value that {name} returned")
    compare(_settled(ours, theirs, 8), _SEVENS, "the swapped value")
    return "fetch-and-add and compare-and-swap gave the right values"


def register(port: OpenPort) -> str:
    region = port.domain.register(LARGE_REGION_BYTES, constants.IBV_ACCESS_LOCAL_WRITE)
    size = message_size("ud", port.address.mtu)
    ours, theirs = connected_pair(port, "ud" if port.target.device.lacks("rc") else "rc", size)
    payload, offset = os.urandom(size), LARGE_REGION_BYTES - size
    region.write(payload, offset)
    ours.send_from(Span(region, offset, size))
    compare(_arrival(theirs), payload, "a message from the region's end")
    region.deregister()
    return f"{LARGE_REGION_BYTES >> 20} MiB registered, and sent from"


def end_as_a_program(port: OpenPort) -> str:
    """Our children skip the libraries' destructors. A job does not, and fails if one of them crashes."""
    import ctypes

    try:
        child = os.fork()
    except OSError as error:
        raise UnsupportedError(f"no further process could be started: {error.strerror}") from error
    if child == 0:
        try:
            ctypes.CDLL(None).exit(0)
        finally:
            os._exit(0)
    status = os.waitpid(child, 0)[1]
    if os.WIFSIGNALED(status):
        name = signal.Signals(os.WTERMSIG(status)).name
        raise ProbeError(f"a process that had opened {port.target.device.name} got {name} as it ended", failure="crash")
    return "a process that had opened the device ended well"


PROBES: dict[str, Callable[[OpenPort], str]] = {
    **{kind: partial(pingpong, kind) for kind in ("rc", "uc", "ud")},
    **{probe.__name__: probe for probe in (inline, sizes, write, read, atomic, register)},
    "rdma_cm": connection_manager.pingpong,
    "multicast": connection_manager.multicast,
    "exit": end_as_a_program,
}

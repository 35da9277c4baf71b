"""Has the kernel look for neighbours on a link, all at once, and reads which of them answer."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, suppress

from ..facts import rtnetlink
from ..model.probes import Outcome

_INCOMPLETE, _REACHABLE, _FAILED, _NO_ARP, _PERMANENT = 0x01, 0x02, 0x20, 0x40, 0x80
_DISCARD_PORT = 9
_ARP_SECONDS = 3.5  # The kernel asks three times, a second apart.
_STALE_SECONDS = 5  # Before that, it goes on using an old entry for this long.
_LOOK_SECONDS = 0.05


def _knock(link: socket.socket, interface: str, source: str, address: str) -> None:
    """Send an empty datagram, for which the kernel must find the neighbour. Unlike a ping it needs no rights."""
    index = socket.if_nametoindex(interface)
    link.setblocking(False)
    with suppress(PermissionError):  # Before Linux 5.7 only root may. The source address then has to pick the route.
        link.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, os.fsencode(interface))
    scope = (0, index) if ":" in address else ()
    link.bind((source, 0, *scope))
    link.connect((address, _DISCARD_PORT, *scope))
    link.send(b"")


def _socket_for(address: str) -> socket.socket:
    return socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)


def unreachable(interface: str, source: str, destinations: Iterable[str]) -> set[str]:
    """Return the destinations whose next hop does not answer. For each, an address handle would take a second."""
    try:
        hops = {address: rtnetlink.next_hop(address, source, interface).gateway or address for address in destinations}
        silent, deadline = set(hops.values()), time.monotonic() + _ARP_SECONDS
        for hop in silent:
            with suppress(OSError), _socket_for(hop) as link:
                _knock(link, interface, source, hop)
        while True:
            states = rtnetlink.neighbours(interface)
            silent = {hop for hop in silent if states.get(hop, 0) & (_INCOMPLETE | _FAILED)}
            if not silent or time.monotonic() > deadline:
                return {address for address, hop in hops.items() if hop in silent}
            time.sleep(_LOOK_SECONDS)
    except OSError:  # The interface is in another namespace, or netlink is forbidden. The adapter will have to try.
        return set()


def _was_refused(link: socket.socket) -> bool:
    """Tell whether the neighbour said that nothing listens on the port, which proves that it lives."""
    try:
        link.recv(1)
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    return True


def ask_gateways(gateways: Collection[tuple[str, str, str]], deadline: float) -> Iterator[Outcome]:
    """Each gateway comes as (interface, source, address). Its outcome's port is `INTERFACE ADDRESS`."""
    deadline = min(deadline, time.monotonic() + _STALE_SECONDS + 2 * _ARP_SECONDS)
    with ExitStack() as stack:
        waiting = {}
        for interface, source, address in gateways:
            link = waiting[interface, address] = stack.enter_context(_socket_for(address))
            try:
                _knock(link, interface, source, address)
            except OSError as error:
                del waiting[interface, address]
                yield Outcome(
                    "gateway", f"{interface} {address}", "untested", f"sending to it failed: {error.strerror}"
                )
        while waiting:
            time.sleep(_LOOK_SECONDS)
            for (interface, address), link in list(waiting.items()):
                name, state = f"{interface} {address}", rtnetlink.neighbours(interface).get(address, 0)
                if _was_refused(link) or state == _REACHABLE:
                    yield Outcome("gateway", name, "ok")
                elif state == _FAILED:
                    yield Outcome("gateway", name, "failed")
                elif time.monotonic() > deadline:
                    fixed = state & (_PERMANENT | _NO_ARP)
                    why = "its neighbour entry is fixed, so the kernel does not ask it" if fixed else "time ran out"
                    yield Outcome("gateway", name, "untested", why)
                else:
                    continue
                del waiting[interface, address]

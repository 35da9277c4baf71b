"""The probes that one port can run against itself through verbs. Each returns what it did, or raises."""

from __future__ import annotations

from functools import partial

from .endpoint import OpenPort, connected_pair
from .pingpong import loop_back, message_size


def pingpong(kind: str, port: OpenPort) -> str:
    size = message_size(kind, port.address.mtu)
    return loop_back(connected_pair(port, kind, size), [size], port.target.exchanges, reliable=kind == "rc")


PROBES = {kind: partial(pingpong, kind) for kind in ("rc", "uc", "ud")}

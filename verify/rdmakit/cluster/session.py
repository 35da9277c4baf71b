"""All that two nodes do with each other: a pingpong of each kind on each rail."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Optional

from ..probes import tools
from ..probes.endpoint import Endpoint, OpenPort
from ..probes.model import Outcome, ProbeError, Target
from ..probes.path import Handle
from ..probes.pingpong import Rally, message_size
from ..probes.worker import attempt
from .channel import Channel
from .schedule import Offer, rail_pairs, source_pair

_LARGEST_MESSAGE = 4096
_LOOK_SECONDS = 0.05


@dataclass(frozen=True)
class Greeting:
    """A node's ports, and why it has none that work if that is so."""

    offers: tuple[Offer, ...]
    problem: str = ""
    pyverbs: bool = True
    seed: str = ""


@dataclass(frozen=True)
class Step:
    """How one side's part of a step went."""

    outcome: Outcome
    handle: Optional[Handle] = None
    tcp_port: int = 0


@dataclass(frozen=True)
class Crossing:
    """One probe between two ports, as both ends saw it."""

    own: Outcome
    theirs: Outcome


def _pingpong(channel: Channel, target: Target, kind: str, seed: bytes, leader: bool) -> Crossing:
    """Go through the steps together, and stop together at the first that fails on either side."""
    made: list[Endpoint] = []
    sizes: list[int] = []
    heard: list[Step] = []

    def create() -> str:
        made.append(Endpoint(OpenPort(target), kind, _LARGEST_MESSAGE))
        return ""

    def connect() -> str:
        if heard[0].handle is None:
            raise ProbeError("the peer sent no queue pair")
        sizes.append(message_size(kind, made[0].connect(heard[0].handle).mtu))
        return ""

    def play() -> str:
        rally = Rally(seed + kind.encode(), sizes, target.exchanges, reliable=kind == "rc")
        if leader:
            rally.ping(made[0])
            return rally.summary()
        while rally.answer(made[0], _LOOK_SECONDS) or not channel.has_message():
            pass
        rally.require_all_answered()
        return rally.summary()

    for action in (create, connect, play):
        own = attempt(kind, target.port.name, action)
        heard.append(channel.swap(Step(own, made[0].handle if made else None)))
        if (own.result, heard[-1].outcome.result) != ("ok", "ok"):
            break
    return Crossing(own, heard[-1].outcome)


def _with_tools(channel: Channel, target: Target, kind: str, leader: bool) -> Crossing:
    """Run the stack's own pingpong, as both sides must if one has no pyverbs."""
    name, port = target.port.name, tools.free_port()
    own = attempt(kind, name, lambda: tools.command(kind, target, port)[0])
    theirs = channel.swap(Step(own, tcp_port=port))

    def play() -> str:
        if leader:
            return tools.call(kind, target, theirs.tcp_port, channel.peer_address)
        with tools.serving(kind, target, port) as server:
            return tools.finish(kind, target, server, tools.SECONDS * 2)

    if (own.result, theirs.outcome.result) == ("ok", "ok"):
        own = attempt(kind, name, play)
        own = replace(own, detail=f"{own.detail} (through {tools.TOOLS[kind]}, without pyverbs)")
        theirs = channel.swap(Step(own))
    return Crossing(own, theirs.outcome)


def pairs_of(own: Greeting, theirs: Greeting, leader: bool) -> list[tuple[Offer, Offer]]:
    """Return the rails between two nodes, each as (our port, their port)."""
    if leader:
        return rail_pairs(own.offers, theirs.offers)
    return [(ours, other) for other, ours in rail_pairs(theirs.offers, own.offers)]


def run(channel: Channel, own: Greeting, targets: Mapping[str, Target], leader: bool) -> Iterator[object]:
    """Yield the peer's Greeting, then a Crossing for each probe that ran."""
    own = replace(own, seed=os.urandom(16).hex())
    theirs = channel.swap(own)
    yield theirs
    seed = (own if leader else theirs).seed.encode()
    for ours, other in pairs_of(own, theirs, leader):
        if ours.problem or other.problem:
            continue
        source = source_pair(ours, other)[0] if leader else source_pair(other, ours)[1]
        target = replace(targets[ours.port], gid=source.gid) if source else targets[ours.port]
        kinds = [kind for kind in ours.probes if kind in other.probes]
        for kind in kinds:
            if own.pyverbs and theirs.pyverbs:
                crossing = _pingpong(channel, target, kind, seed, leader)
            else:
                crossing = _with_tools(channel, target, kind, leader)
            yield crossing
            if kind == kinds[0] and (crossing.own.result, crossing.theirs.result) != ("ok", "ok"):
                break

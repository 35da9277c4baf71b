"""The nodes that a node is to test with, and the rails that it shares with each."""

from __future__ import annotations

from collections.abc import Collection

from ..base.frozen import frozen
from .exchange import Exchange
from .rails import Hello, MeshPort, pairs_of
from .rendezvous import MeshRun
from .schedule import leads


@frozen
class Peer:
    """A node that has joined."""

    name: str
    hello: Hello
    leader: bool  # We lead the pair.
    rails: tuple[tuple[MeshPort, MeshPort], ...]  # Each as (our port, its port).

    @property
    def open_rails(self) -> list[tuple[MeshPort, MeshPort]]:
        """The rails on which data should move."""
        return [
            (ours, theirs)
            for ours, theirs in self.rails
            if not (ours.problem or theirs.problem or (ours.limited and theirs.limited))
        ]

    def position(self, theirs: MeshPort) -> int:
        return next(at for at, port in enumerate(self.hello.offers) if port is theirs)


def meet(
    mesh_run: MeshRun, exchange: Exchange, own: Hello, wanted: Collection[int], deadline: float
) -> dict[int, Peer]:
    """Wait for all nodes, and return the wanted ones that came, in the order of `wanted`."""
    hellos, peers = exchange.tell_all(Hello, own, deadline, "joining", among=set(wanted)), {}
    for index in filter(hellos.__contains__, wanted):
        hello, leader = hellos[index], leads(mesh_run.index, index)
        try:
            for source in (source for mesh_port in hello.offers for source in mesh_port.sources):
                source.validate()
        except ValueError as error:
            exchange.refuse(index, error)
            continue
        peers[index] = Peer(mesh_run.hosts[index], hello, leader, tuple(pairs_of(own, hello, leader)))
    return peers

"""Which ports of two nodes belong together. Both sides get the same answer."""

import ipaddress
from typing import Optional

from ..base.frozen import frozen
from ..model.addressing import gid_address, is_link_local
from ..model.facts import Gid
from ..model.matrix import Census


@frozen
class Source:
    """A GID that a RoCE port can send from, with its subnet's prefix length."""

    gid: Gid
    prefix: Optional[int] = None

    def validate(self) -> None:
        """Raise ValueError unless the GID and the prefix length make an address."""
        ipaddress.ip_interface(f"{gid_address(self.gid)}/{self.prefix or 0}")

    def reaches(self, other: "Source") -> bool:
        """Tell whether another GID is of the same kind, and on this one's subnet."""
        if self.prefix is None or is_link_local(self.gid) or self.gid.type != other.gid.type:
            return False
        subnet = ipaddress.ip_interface(f"{gid_address(self.gid)}/{self.prefix}").network
        return ipaddress.ip_address(gid_address(other.gid)) in subnet


@frozen
class MeshPort:
    """A port that a node brings to the mesh."""

    port: str
    link_layer: Optional[str] = None
    rail: Optional[str] = None
    probes: tuple[str, ...] = ()
    sources: tuple[Source, ...] = ()  # Best first.
    problem: str = ""  # Why it cannot move data.
    required: bool = True
    gbps: Optional[float] = None  # What it should carry.
    place: str = ""  # Where it sits in its node.


@frozen
class Hello:
    """A node's ports, and why it has none that work if that is so."""

    offers: tuple[MeshPort, ...]
    problem: str = ""
    seed: str = ""
    census: Optional[Census] = None


def source_pair(leader: MeshPort, follower: MeshPort) -> tuple[Optional[Source], Optional[Source]]:
    """Return the GIDs to use: two on one subnet or, on a routed fabric, the best two of one kind."""
    pairs = [(ours, theirs) for ours in leader.sources for theirs in follower.sources]

    def rank(pair: tuple[Source, Source]) -> tuple[bool, ...]:
        kinds = {(source.gid.type, "." in gid_address(source.gid), is_link_local(source.gid)) for source in pair}
        return len(kinds) > 1, pair[0].gid.type != "RoCE v2", not pair[0].reaches(pair[1])

    return min(pairs, key=rank) if pairs else (None, None)


def rail_pairs(leader: tuple[MeshPort, ...], follower: tuple[MeshPort, ...]) -> list[tuple[MeshPort, MeshPort]]:
    """Pair ports by declared rail, then by shared subnet, then by order. Device names say nothing."""
    places, other_places = ({mesh_port.place for mesh_port in side} for side in (leader, follower))
    # Where one of two like nodes has lost a port, the order would shift all that come after it.
    has_gaps = places < other_places or other_places < places

    def same_rail(ours: MeshPort, theirs: MeshPort) -> bool:
        return ours.rail is not None and ours.rail == theirs.rail

    def same_layer(ours: MeshPort, theirs: MeshPort) -> bool:
        layers = {ours.link_layer, theirs.link_layer} - {None}
        return None in (ours.rail, theirs.rail) and len(layers) < 2

    def same_subnet(ours: MeshPort, theirs: MeshPort) -> bool:
        return same_layer(ours, theirs) and any(one.reaches(other) for one in ours.sources for other in theirs.sources)

    def both_work(ours: MeshPort, theirs: MeshPort) -> bool:
        return same_layer(ours, theirs) and ours.required and theirs.required

    def same_place(ours: MeshPort, theirs: MeshPort) -> bool:
        return has_gaps and same_layer(ours, theirs) and ours.place == theirs.place

    pairs: dict[int, int] = {}
    for belong_together in (same_rail, same_subnet, same_place, both_work):
        for index, ours in enumerate(leader):
            free = (
                other
                for other, theirs in enumerate(follower)
                if other not in pairs.values() and belong_together(ours, theirs)
            )
            if index not in pairs and (match := next(free, None)) is not None:
                pairs[index] = match
    return [(leader[index], follower[pairs[index]]) for index in sorted(pairs)]


def pairs_of(own: Hello, theirs: Hello, leader: bool) -> list[tuple[MeshPort, MeshPort]]:
    """Return the rails between two nodes, each as (our port, their port)."""
    if leader:
        return rail_pairs(own.offers, theirs.offers)
    return [(ours, other) for other, ours in rail_pairs(theirs.offers, own.offers)]

"""Which ports of two nodes belong together. Both sides get the same answer."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import Optional

from ..base.frozen import frozen, replace
from ..model.addressing import GID, gid_address, is_link_local
from ..model.facts import Gid
from ..model.matrix import Census


@frozen
class Source:
    """A GID that a RoCE port can send from, with its subnet's prefix length."""

    gid: Gid
    prefix: Optional[int] = None

    @cached_property
    def address(self) -> str:
        return gid_address(self.gid)

    @cached_property
    def kind(self) -> tuple[Optional[str], bool, bool]:
        """What two GIDs need in common: the version of RoCE and of IP, and whether they are link-local."""
        return self.gid.type, "." in self.address, is_link_local(self.gid)

    @cached_property
    def _number(self) -> int:
        return int(self.gid.value.replace(":", ""), 16)

    @property
    def _bits(self) -> int:
        return 32 if "." in self.address else 128

    def validate(self) -> None:
        """Raise ValueError unless the GID and the prefix length make an address."""
        if not GID.fullmatch(self.gid.value) or not 0 <= (self.prefix or 0) <= self._bits:
            raise ValueError(f"{self.gid.value!r:.60} with the prefix length {self.prefix} is no address")

    def reaches(self, other: "Source") -> bool:
        """Tell whether another GID is of the same kind, and on this one's subnet."""
        if self.prefix is None or self.kind != other.kind or self.kind[2]:
            return False
        return not (self._number ^ other._number) >> self._bits - self.prefix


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
    wire_gbps: Optional[float] = None  # What its link alone could.
    place: str = ""  # Where it sits in its node.
    limited: bool = False  # It is a full member of no partition, so it can talk only to full members.
    limited_ip: bool = False  # It is only a limited member of the partition that has its IP address.
    fabric: Optional[str] = None  # As the expectation names it, or its link layer.

    def shares_fabric(self, other: "MeshPort") -> bool:
        """Tell whether two ports may be meant to reach each other. Of a lost port, neither may be known."""
        layers, fabrics = (self.link_layer, other.link_layer), (self.fabric, other.fabric)
        return all(one == two or one is None or two is None for one, two in (layers, fabrics))


@frozen
class Hello:
    """A node's ports, and why it has none that work if that is so."""

    offers: tuple[MeshPort, ...]
    problem: str = ""
    seed: str = ""
    census: Optional[Census] = None

    def only(self, ports: Collection[str]) -> "Hello":
        """Give all other ports a `problem`, so that both sides leave them out. The ports still pair as before."""
        offers = tuple(one if one.port in ports else replace(one, problem="-") for one in self.offers)
        return replace(self, offers=offers)


def place_of(device: str, pci: Optional[str], number: object) -> str:
    """Return where a port sits. A PCI address outlasts the loss of another adapter, and a name may not."""
    return f"{pci or device}:{number}"


def source_pair(leader: MeshPort, follower: MeshPort) -> tuple[Optional[Source], Optional[Source]]:
    """Return the GIDs to use: two on one subnet or, on a routed fabric, the best two of one kind."""
    pairs = [(ours, theirs) for ours in leader.sources for theirs in follower.sources]

    def rank(pair: tuple[Source, Source]) -> tuple[bool, ...]:
        return pair[0].kind != pair[1].kind, pair[0].gid.type != "RoCE v2", not pair[0].reaches(pair[1])

    return min(pairs, key=rank) if pairs else (None, None)


def sources_of(ours: MeshPort, theirs: MeshPort, leader: bool) -> tuple[Optional[Source], Optional[Source]]:
    """Return our GID and the peer's."""
    return source_pair(ours, theirs) if leader else source_pair(theirs, ours)[::-1]


def _same_rail(ours: MeshPort, theirs: MeshPort) -> bool:
    return ours.rail is not None and ours.rail == theirs.rail


def _unlabelled(ours: MeshPort, theirs: MeshPort) -> bool:
    return ours.rail is None or theirs.rail is None


def _reaches(ours: MeshPort, theirs: MeshPort) -> bool:
    return any(one.reaches(other) for one in ours.sources for other in theirs.sources)


def _same_subnet(ours: MeshPort, theirs: MeshPort) -> bool:
    return _unlabelled(ours, theirs) and _reaches(ours, theirs)


def rail_pairs(
    leader: tuple[MeshPort, ...], follower: tuple[MeshPort, ...], dark: Collection[str] = ()
) -> list[tuple[MeshPort, MeshPort]]:
    """Pair the ports of each fabric by declared rail, then by shared subnet, then by their places.

    Within each, order decides last, since a lost port shifts it. `dark` are the places where a node has a dead port
    that it does not offer.
    """
    places, other_places = ({one.place for one in side if one.place} for side in (leader, follower))
    names, other_names = ({one.port for one in side} for side in (leader, follower))
    # Nodes of different builds can have an address in common by chance, and have most names in common.
    alike = 2 * len(places & other_places) > min(len(places), len(other_places))
    lacks_a_name = names < other_names or other_names < names

    def same_place(ours: MeshPort, theirs: MeshPort) -> bool:
        return alike and bool(ours.place) and ours.place == theirs.place

    def same_name(ours: MeshPort, theirs: MeshPort) -> bool:
        return lacks_a_name and ours.port == theirs.port

    def next_in_order(ours: MeshPort, theirs: MeshPort) -> bool:
        if alike and (ours.place in dark or theirs.place in dark):
            return False
        return len(leader) == len(follower) or (ours.required and theirs.required)

    pairs: dict[int, int] = {}

    def pair_up(*tests: Callable[[MeshPort, MeshPort], bool]) -> None:
        for index, ours in enumerate(leader):
            if index in pairs:
                continue
            for other, theirs in enumerate(follower):
                free = other not in pairs.values() and ours.shares_fabric(theirs)
                if free and all(test(ours, theirs) for test in tests):
                    pairs[index] = other
                    break

    def alone_on_a_subnet(ours: MeshPort, theirs: MeshPort) -> bool:
        if not _reaches(ours, theirs):
            return False
        return sum(_reaches(ours, one) for one in follower) == sum(_reaches(one, theirs) for one in leader) == 1

    # `expect` numbers the rails of each kind of node by themselves, so between kinds a subnet says more.
    labels, other_labels = ({one.rail for one in side} - {None} for side in (leader, follower))
    if labels and other_labels and labels != other_labels:
        pair_up(alone_on_a_subnet)
    for known_together in (_same_rail, _same_subnet):
        pair_up(same_place, known_together)
        pair_up(known_together)
    for likely_together in (same_place, same_name, next_in_order):
        pair_up(likely_together, _unlabelled)
    return [(leader[index], follower[pairs[index]]) for index in sorted(pairs)]


def _dark_places(hello: Hello) -> set[str]:
    dead = [port for port in hello.census.ports if not port.active] if hello.census else []
    places = {place_of(port.name.rpartition(":")[0], port.pci, port.name.rpartition(":")[2]) for port in dead}
    return places - {one.place for one in hello.offers}


def pairs_of(own: Hello, theirs: Hello, leader: bool) -> list[tuple[MeshPort, MeshPort]]:
    """Return the rails between two nodes, each as (our port, their port)."""
    dark = _dark_places(own) | _dark_places(theirs)
    if leader:
        return rail_pairs(own.offers, theirs.offers, dark)
    return [(ours, other) for other, ours in rail_pairs(theirs.offers, own.offers, dark)]

"""What is out of place in a subnet's cabling, going by what most of its leaf switches have."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from ..base.hostlist import group_of
from ..model.findings import Finding
from ..model.matrix import Attachment
from .cabling import RESEAT
from .topology import End, Topology

_FEWEST_LIKE_LEAVES = 3
_FEWEST_OF_A_RAIL = 4


def _adapters(found: Topology) -> dict[str, list[tuple[End, End]]]:
    """Return each leaf's cables to adapters, as (the switch's end, the adapter's). A leaf is a switch that has some."""
    leaves: dict[str, list[tuple[End, End]]] = defaultdict(list)
    for ends in found.cables:
        for switch, adapter in (ends, ends[::-1]):
            if found.nodes[switch[0]].kind == "Switch" and found.nodes[adapter[0]].is_adapter:
                leaves[switch[0]].append((switch, adapter))
    return leaves


def attachments(found: Topology) -> Iterator[Attachment]:
    for switch, adapter in (cable for cables in _adapters(found).values() for cable in cables):
        node = found.nodes[adapter[0]]
        if adapter in found.port_guids:
            name = f"{node.description}:{adapter[1]}" if node.host else ""
            yield Attachment(found.port_guids[adapter], found.name((switch[0], 0)), switch[1], name)


def uplinks(found: Topology) -> Iterator[Finding]:
    """Like leaves are of one model, have names that differ in the digits only, and share a switch above them."""
    leaves, above = _adapters(found), defaultdict(list)
    for ends in found.cables:
        for own, other in (ends, ends[::-1]):
            if own[0] in leaves and found.nodes[other[0]].kind == "Switch":
                above[own[0]].append(other[0])
    kinds = {leaf: (found.nodes[leaf].model, group_of(found.nodes[leaf].description)) for leaf in leaves}
    below: dict[str, set[str]] = defaultdict(set)
    for leaf, switches in above.items():
        for switch in switches:
            below[switch].add(leaf)
    for leaf, switches in above.items():
        like = [
            other for other in set().union(*(below[switch] for switch in set(switches))) if kinds[other] == kinds[leaf]
        ]
        usual, having = Counter(len(above[other]) for other in like).most_common(1)[0]
        if len(like) < _FEWEST_LIKE_LEAVES or 2 * having <= len(like) or len(switches) >= usual:
            continue
        # A leaf with few hosts may have been given few uplinks.
        most_hosts = max(len(leaves[other]) for other in like)
        is_choked = 4 * len(switches) * most_hosts < 3 * usual * len(leaves[leaf])
        yield Finding(
            "fail" if is_choked else "warn",
            found.name((leaf, 0)),
            observed=f"it has {len(switches)} of the usual {usual} uplinks, for {len(leaves[leaf])} adapters",
            cause="Its hosts have less bandwidth to the rest of the fabric: an uplink is down, or was never cabled.",
            fix=f"find the dark ports with iblinkinfo -S {leaf}; {RESEAT}",
            hosts=found.hosts(*(adapter for _, adapter in leaves[leaf])),
        )


def _rail_of(found: Topology, adapter: End) -> tuple[str, str]:
    """Return the kind of an adapter's host, and the adapter's name there."""
    node = found.nodes[adapter[0]]
    return group_of(node.host), f"{node.description.partition(' ')[2]}:{adapter[1]}"


def rails(found: Topology) -> Iterator[Finding]:
    """A leaf serves a rail if, of one kind of host, three quarters of its adapters have the same name."""
    served: dict[tuple[str, str], str] = {}  # By leaf and kind of host.
    on_leaves = {
        leaf: [cable for cable in cables if found.hosts(cable[1])] for leaf, cables in _adapters(found).items()
    }
    for leaf, cables in on_leaves.items():
        names = Counter(_rail_of(found, adapter) for _, adapter in cables)
        kinds = Counter(kind for kind, _ in names.elements())
        for (kind, name), number in names.items():
            if number >= _FEWEST_OF_A_RAIL - 1 and 4 * number >= 3 * kinds[kind] and kinds[kind] >= _FEWEST_OF_A_RAIL:
                served[leaf, kind] = name
    known = {(kind, name) for (_, kind), name in served.items()}
    strays: dict[str, list[tuple[End, End, str, str]]] = defaultdict(list)
    for leaf, cables in on_leaves.items():
        for switch, adapter in cables:
            kind, name = _rail_of(found, adapter)
            if (kind, name) in known and served.get((leaf, kind), name) != name:
                strays[found.nodes[adapter[0]].host].append((switch, adapter, name, served[leaf, kind]))
    for host, own in strays.items():
        # After the loss of an adapter the others' names shift, which looks the same but is no swap.
        swapped = sorted(name for _, _, name, _ in own) == sorted(usual for _, _, _, usual in own)
        for switch, adapter, _, usual in own:
            yield Finding(
                "warn",
                f"{found.name(switch)} <-> {found.name(adapter)}",
                observed=f"that leaf has the other hosts' {usual}",
                cause="The adapter is on another rail's leaf, so its traffic takes a detour through the spines."
                + ("" if swapped else " Or the host's adapters have other names than its peers'."),
                fix="swap the host's cables" if swapped else "compare the host's cables and `ibstat` with a peer's",
                hosts=(host,),
            )

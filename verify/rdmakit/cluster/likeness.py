"""Holds each node to the ports that work on most of its peers. A node alone cannot tell a lost rail from a spare."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Optional

from ..base.hostlist import group_of
from ..model.findings import Finding
from ..model.matrix import Census, PortState

Key = tuple[Optional[str], str, Optional[str]]  # A link layer, and a slot or a name.

_OR_LIST = "if this node is meant to differ, list its ports in its expectation"


def _keys(port: PortState) -> tuple[Key, Key]:
    return (port.link_layer, "slot", port.slot), (port.link_layer, "name", port.name)


def _tally(nodes: Iterable[Iterable[PortState]]) -> Counter[Key]:
    return Counter(key for ports in nodes for key in {key for port in ports for key in _keys(port)})


class _Norm:
    """What most of a group of like nodes have. It is asked only on behalf of a node that falls short."""

    def __init__(self, group: Collection[Census]) -> None:
        self._peers = len(group) - 1
        working = [[port for port in census.ports if port.works] for census in group]
        self._slots = Counter(slot for census in group for slot in {port.slot for port in census.ports})
        self._working = _tally(working)
        self._aside = _tally([port for port in census.ports if port.active and not port.counts] for census in group)
        self._examples = Counter(port for own in working for port in dict.fromkeys(own))
        layers = Counter(layer for own in working for layer in {port.link_layer for port in own})
        self.counts = {
            layer: sorted(sum(port.link_layer == layer for port in own) for own in working)[-1 - self._peers // 2]
            for layer, nodes in layers.items()
            if self._is_most(nodes)
        }

    def _is_most(self, count: int) -> bool:
        return 2 * count > self._peers

    def _like(self, port: PortState) -> Key:
        """The slot decides where it can, since names shift when a card is lost."""
        by_slot, by_name = _keys(port)
        return by_slot if port.slot and self._is_most(self._slots[port.slot] - 1) else by_name

    def works(self, port: PortState) -> bool:
        return self._is_most(self._working[self._like(port)])

    def is_rail(self, port: PortState) -> bool:
        """A management port, which counts on a node that has lost all else, stands in for nothing."""
        return self.works(port) or (port.counts and not self._is_most(self._aside[self._like(port)]))

    def names(self, layer: str | None) -> list[str]:
        ports = (port for port in self._examples if port.link_layer == layer)
        return sorted({port.name for port in ports if self._is_most(self._working[_keys(port)[1]])})

    def slots(self, layer: str | None) -> dict[str, str]:
        """Return the usual slots, each with the name that its port has most often."""
        return {
            port.slot: port.name
            for port, _ in reversed(self._examples.most_common())
            if port.slot and port.link_layer == layer and self._is_most(self._working[_keys(port)[0]])
        }


def _is_excused(census: Census, name: str) -> bool:
    return any(fnmatchcase(part, pattern) for pattern in census.excused for part in (name, name.rpartition(":")[0]))


def _lacking(census: Census, norm: _Norm, layer: str | None) -> Iterator[Finding]:
    """Go by the number of ports, since like nodes may call theirs differently."""
    own = [port for port in census.ports if port.link_layer in (layer, None) and norm.is_rail(port)]
    if len(own) >= norm.counts[layer]:
        return
    names = {port.name for port in own}
    absent = [name for name in norm.names(layer) if name not in names]
    lost = [name for name in absent if not _is_excused(census, name)]
    short = norm.counts[layer] - len(own) - (len(absent) - len(lost))
    if short <= 0:
        return
    slots = {port.slot for port in own}
    empty = {slot: name for slot, name in norm.slots(layer).items() if slot not in slots}
    empty = {slot: name for slot, name in empty.items() if not _is_excused(census, name)}
    if len(empty) == short:
        lost = [f"{slot} (its peers' {name})" for slot, name in sorted(empty.items())]
    usual = norm.counts[layer]
    observed = f"it has {len(own)} {layer or 'RDMA'} ports for RDMA, where {usual} work on most of its peers"
    cause = "The node lacks a port that its peers have: its adapter is gone, has no driver, or is set up differently."
    yield Finding(
        "fail",
        ", ".join(lost) if len(lost) == short else "ports",
        observed=observed,
        cause=cause,
        fix=f"compare lspci and `rdma link` with a peer's; {_OR_LIST}",
        check="mesh.peers",
    )


def _fabrics(census: Census) -> frozenset[str | None]:
    return frozenset(port.fabric or port.link_layer for port in census.ports if port.works)


def _by_fabric(group: Mapping[str, Census]) -> list[dict[str, Census]]:
    """Take out the nodes that are in other fabrics than most, with ports for them that most do not have at all.

    A node that has only lost the ports of a fabric stays, and so does one that is alone in its own.
    """
    parts: dict[frozenset[str | None], dict[str, Census]] = defaultdict(dict)
    for host, census in sorted(group.items()):
        parts[_fabrics(census)][host] = census
    most, *others = sorted(parts.values(), key=lambda part: -len(part))
    usual = {(port.fabric, key) for census in most.values() for port in census.ports for key in _keys(port) if key[2]}
    apart = []
    for part in others:
        working = [port for census in part.values() for port in census.ports if port.works]
        if len(part) > 1 and any(usual.isdisjoint((port.fabric, key) for key in _keys(port)) for port in working):
            apart.append(part)
        else:
            most.update(part)
    return [most, *apart]


def split_by_fabric(hosts: Collection[str], censuses: Mapping[str, Census]) -> list[list[str]]:
    """Return like hosts in one group for each fabric. A host without a census goes with most."""
    known = {host: censuses[host] for host in hosts if host in censuses}
    apart = [list(part) for part in _by_fabric(known)[1:]] if known else []
    elsewhere = {host for part in apart for host in part}
    return [[host for host in hosts if host not in elsewhere], *apart]


def _groups(censuses: Mapping[str, Census]) -> list[dict[str, Census]]:
    """Peers have like names. Hosts whose names are like no other's are peers if they have the same ports."""
    sizes = Counter(map(group_of, censuses))
    groups: dict[object, dict[str, Census]] = defaultdict(dict)
    for host, census in censuses.items():
        ports = frozenset(key for port in census.ports for key in _keys(port))
        groups[group_of(host) if sizes[group_of(host)] > 1 else ports, census.gpus][host] = census
    return [part for group in groups.values() for part in _by_fabric(group) if len(part) > 1]


def findings(censuses: Mapping[str, Census]) -> Iterator[tuple[str, Finding]]:
    """Yield each finding with its host. What a node fails by itself is not said again."""
    for group in _groups(censuses):
        norm = _Norm(group.values())
        for host, census in group.items():
            if census.listed:
                continue
            for port in census.ports:
                if port.cause and norm.works(port):
                    observed = f"{port.observed}; its like works on most of the node's peers"
                    yield (
                        host,
                        Finding(
                            "fail", port.name, observed=observed, cause=port.cause, fix=port.fix, check="mesh.peers"
                        ),
                    )
            for layer in sorted(norm.counts, key=str):
                yield from ((host, found) for found in _lacking(census, norm, layer))

"""What two nodes do with each other: each probe on each rail that they share."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

from ..base.frozen import replace
from ..model.addressing import is_link_local
from ..model.probes import Target
from . import lockstep
from .channel import Channel
from .pair_probes import SCRIPTS, RailEnd
from .rails import Hello, MeshPort, pairs_of, source_pair, sources_of

# After one of these has failed, the rest would only wait out their deadlines to say the same.
BASIC = ("delivery", "rc", "sizes", "rdma_cm")


def probes_between(ours: MeshPort, theirs: MeshPort, *, sampled: bool) -> list[str]:
    """Return the probes for two ports. `sampled` says that the nodes are among the few for the costly ones."""
    if ours.limited and theirs.limited:
        return []
    left_out: set[str] = set()
    infiniband = ours.link_layer == "InfiniBand"
    if not sampled:  # Each join, and on InfiniBand each connection, is work for a switch or the subnet manager.
        left_out |= {"multicast", "rdma_cm"} if infiniband else {"multicast"}
    if ours.limited_ip and theirs.limited_ip:  # The other probes find a partition with a full member by themselves.
        left_out |= {"multicast", "rdma_cm"}
    one, other = source_pair(*sorted((ours, theirs), key=repr))
    if not (infiniband or (one and other and one.reaches(other) and other.reaches(one))):
        left_out.add("multicast")  # Few sites route it.
    return [probe for probe in SCRIPTS if probe in ours.probes and probe in theirs.probes and probe not in left_out]


def rails(
    own: Hello, theirs: Hello, targets: Mapping[str, Target], leader: bool
) -> Iterator[tuple[MeshPort, MeshPort, Target]]:
    """Yield the pairs of ports that can move data, each with how to send from ours."""
    for ours, other in pairs_of(own, theirs, leader):
        if not (ours.problem or other.problem):
            target = targets[ours.port]
            if source := sources_of(ours, other, leader)[0]:
                address = target.ip if is_link_local(source.gid) else source.address
                target = replace(target, gid=source.gid, ip=address)
            yield ours, other, target


def run(
    channel: Channel, own: Hello, targets: Mapping[str, Target], *, leader: bool, sampled: bool
) -> Iterator[object]:
    """Yield a PairOutcome for each probe that ran."""
    own = replace(own, seed=os.urandom(16).hex())
    theirs = channel.swap(own)
    for ours, other, target in rails(own, theirs, targets, leader):
        side = RailEnd(
            channel, target, f"{own.seed if leader else theirs.seed}{(ours if leader else other).port}".encode(), leader
        )
        for probe in probes_between(ours, other, sampled=sampled):
            pair_outcome = lockstep.perform(channel, probe, ours.port, SCRIPTS[probe](side))
            yield pair_outcome
            if probe in BASIC and pair_outcome.results - {"ok", "unsupported"}:
                break

"""Turns what was read of a subnet into findings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..base.frozen import replace
from ..model.findings import Finding
from . import cabling, counters, rates, shape
from .scan import Subnet
from .topology import Topology


def _managers(subnet: Subnet, found: Topology, allowed: Sequence[str]) -> Iterator[Finding]:
    ends = {guid: end for end, guid in found.port_guids.items()}
    names = {one.guid: found.name(ends[one.guid]) if one.guid in ends else one.guid for one in subnet.managers}
    listing = "; ".join(f"{names[one.guid]} is {one.state.lower()}, priority {one.priority}" for one in subnet.managers)
    masters = [one for one in subnet.managers if one.state == "MASTER"]
    if len(masters) > 1:
        cause = "Two masters undo each other's routes. They may have different SM keys."
        yield Finding("fail", subnet.name, observed=listing, cause=cause, fix="stop one of them")
    elif not masters and not subnet.administrator:
        cause = "The subnet has no master subnet manager. Ports stay active, but no change or new path is handled."
        yield Finding(
            "fail", subnet.name, observed=listing or "no answer", cause=cause, fix="start opensm, and read its log"
        )
    elif not masters:
        observed = "the subnet administrator answers, but sminfo does not, as under management keys"
        yield Finding("unknown" if allowed else "pass", subnet.name, observed=observed)
    elif allowed and not subnet.every_manager:
        cause = "Not every subnet manager could be asked, so one that is no --manager may stand by."
        yield Finding("unknown", subnet.name, observed=listing, cause=cause, fix="saquery -s")
    else:
        yield Finding("pass", subnet.name, observed=listing)
    for one in subnet.managers if allowed else ():
        hosts = found.hosts(ends[one.guid]) if one.guid in ends else ()
        if not {one.guid, *hosts} & set(allowed):
            observed = f"{one.guid} is {one.state.lower()}, priority {one.priority}"
            cause = f"An unexpected subnet manager {'runs' if one in masters else 'may take over'} the subnet."
            yield Finding(
                "fail" if one in masters else "warn",
                names[one.guid],
                observed=observed,
                cause=cause,
                fix="stop it",
                hosts=hosts,
            )


def findings(subnet: Subnet, saved: Topology | None, allowed: Sequence[str]) -> list[Finding]:
    """`saved` is how this subnet should be cabled, and `allowed` the hosts and port GUIDs that may manage it."""
    found = subnet.topology
    if found is None:
        return [
            Finding(
                "unknown", subnet.name, observed=subnet.problem, fix=subnet.fix, check="fabric.scan", scope="fabric"
            )
        ]
    answers: dict[str, tuple[Iterator[Finding], str]] = {}  # A check's faults, and what it says if there are none.
    answers["fabric.rate"] = (rates.findings(found, saved), f"{len(found.cables)} links, none below its like")
    answers["fabric.guid"] = (cabling.guids(found, saved), "no GUID twice")
    answers["fabric.lid"] = (cabling.lids(found, saved), "each port has a LID of its own")
    if any(node.host for node in found.nodes.values()):
        answers["fabric.adapters"] = (cabling.adapters(found, saved), "no host has fewer than its peers")
    if found.unanswered:
        answers["fabric.scan"] = (cabling.gaps(found, subnet.name), "")
    if saved:
        answers["fabric.cabling"] = (cabling.changes(found, saved), "as in the saved topology")
    else:
        answers["fabric.uplinks"] = (shape.uplinks(found), "no leaf has fewer than its like")
        if any(node.host for node in found.nodes.values()):
            answers["fabric.rails"] = (shape.rails(found), "no adapter is on another rail's leaf")
    if subnet.live:
        answers["fabric.manager"] = (_managers(subnet, found, allowed), "")
        answers["fabric.errors"] = (counters.findings(subnet, found), "no error counter grows")
    return [
        replace(finding, check=name, scope="fabric")
        for name, (faults, all_clear) in answers.items()
        for finding in list(faults) or [Finding("pass", subnet.name, observed=all_clear)]
    ]


def not_tested(subnet: Subnet, saved: Topology | None) -> Iterator[str]:
    """Yield what a subnet's findings say nothing about."""
    if subnet.topology is None:
        return
    if not subnet.live:
        yield "subnet managers and error counters, which need the live subnet"
    elif not subnet.every_manager or not subnet.managers:
        yield f"whether {subnet.name} has further subnet managers, since not all could be asked"
    if any(cable.lanes == rates.PLANE for cable in subnet.topology.cables.values()):
        yield "the other planes of multi-plane links, since a scan sees one"
    if saved is None:
        where = f" on {subnet.name}" if subnet.live else ""
        yield f"lost and moved links{where} (--expect takes a saved topology)"
    if not any(node.host for node in subnet.topology.nodes.values()):
        yield "whether a host lacks an adapter, since none has a host name (rdma-ndd sets it)"

"""Turns what was read of a subnet into findings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..findings import Finding
from ..frozen import replace
from . import cabling
from .survey import CABLE_COUNTERS, Subnet
from .topology import Topology


def _managers(subnet: Subnet, found: Topology, allowed: Sequence[str]) -> Iterator[Finding]:
    ends = {guid: end for end, guid in found.port_guids.items()}
    names = {one.guid: found.name(ends[one.guid]) if one.guid in ends else one.guid for one in subnet.managers}
    listing = "; ".join(f"{names[one.guid]} is {one.state.lower()}, priority {one.priority}" for one in subnet.managers)
    masters = [one for one in subnet.managers if one.state == "MASTER"]
    if len(masters) > 1:
        cause = "Two masters undo each other's routes. They may have different SM keys."
        yield Finding("fail", subnet.name, listing, cause, "stop one of them")
    elif not masters and not subnet.administrator:
        cause = "The subnet has no master subnet manager. Ports stay active, but no change or new path is handled."
        yield Finding("fail", subnet.name, listing or "no answer", cause, "start opensm, and read its log")
    elif not masters:
        status = "the subnet administrator answers, but sminfo does not, as under management keys"
        yield Finding("unknown", subnet.name, status) if allowed else Finding("pass", subnet.name, status)
    else:
        yield Finding("pass", subnet.name, listing)
    for one in subnet.managers if allowed else ():
        hosts = found.hosts(ends[one.guid]) if one.guid in ends else ()
        if not {one.guid, *hosts} & set(allowed):
            observed = f"{one.guid} is {one.state.lower()}, priority {one.priority}"
            cause = f"An unexpected subnet manager {'runs' if one in masters else 'may take over'} the subnet."
            yield Finding(
                "fail" if one in masters else "warn", names[one.guid], observed, cause, "stop it", hosts=hosts
            )


def _counters(subnet: Subnet, found: Topology) -> Iterator[Finding]:
    if subnet.counters is None:
        yield Finding("unknown", subnet.name, "ibqueryerrors could not read the counters")
        return
    first, second = subnet.counters
    nodes = {guid: end[0] for end, guid in found.port_guids.items()}
    cables = {end: cable for cable in found.cables.values() for end in cable.ends}
    for (guid, number), values in second.items():
        end = (nodes.get(guid, guid), number)
        before, now = first.get((guid, number), {}), {name: values[name] for name in CABLE_COUNTERS if name in values}
        grown = [
            f"{name} rose from {before.get(name, 0)} to {now[name]}" for name in now if now[name] > before.get(name, 0)
        ]
        stuck = [name for name in now if now[name] == (1 << CABLE_COUNTERS[name]) - 1]
        if end[0] not in found.nodes or not (grown or stuck):
            continue
        subject = found.describe(cables[end]) if end in cables else found.name(end)
        hosts = found.hosts(*cables[end].ends) if end in cables else ()
        if grown:
            observed = f"at {found.name(end)}, {', '.join(grown)}"
            yield Finding("fail", subject, observed, "The link has errors now.", cabling.RESEAT, hosts=hosts)
        else:
            observed = f"at {found.name(end)}, {', '.join(stuck)} is at its maximum"
            yield Finding("warn", subject, observed, "It can show no new error.", "reset it: perfquery -R LID PORT")


def findings(subnet: Subnet, saved: Topology | None, allowed: Sequence[str]) -> list[Finding]:
    """`saved` is how this subnet should be cabled, and `allowed` the hosts and port GUIDs that may manage it."""
    found = subnet.topology
    if found is None:
        return [Finding("unknown", subnet.name, subnet.problem, fix=subnet.fix, check="fabric.scan", scope="fabric")]
    answers = {
        "rate": (cabling.rates(found, saved), f"{len(found.cables)} links, none below its like"),
        "guid": (cabling.guids(found, saved), "no GUID twice"),
        "lid": (cabling.lids(found, saved), "no LID twice"),
        "adapters": (cabling.adapters(found, saved), "no host has fewer than its peers"),
    }
    if saved:
        answers["cabling"] = (cabling.changes(found, saved), "as in the saved topology")
    if subnet.live:
        answers["manager"] = (_managers(subnet, found, allowed), "")
        answers["errors"] = (_counters(subnet, found), "no error counter grows")
    return [
        replace(finding, check=f"fabric.{name}", scope="fabric")
        for name, (faults, all_clear) in answers.items()
        for finding in list(faults) or [Finding("pass", subnet.name, all_clear)]
    ]

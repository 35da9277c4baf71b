"""Holds each node to the majority of like nodes. That clears no node: what one fails by itself, it still fails.

Only a node that has less than the majority fails. So a fault that most share is never laid on the others.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from ..base.frozen import frozen, replace
from ..checks import engine
from ..checks.case import Case
from ..checks.limits import amount
from ..checks.link import rate_of
from ..checks.signs import carries
from ..checks.stack import gpudirect
from ..cluster import likeness
from ..model import firmware
from ..model.expectation import Expectation, ExpectedPort
from ..model.facts import UNLIMITED, Device, Port, is_below
from ..model.findings import Finding, Result
from ..model.matrix import Census
from . import groups
from .groups import kind_of
from .votes import Votes, memlock_of, most, mtu_of, width_of, working

Figure = TypeVar("Figure", int, float)

_BY_MAJORITY = ("port.mtu", "port.rate", "device.firmware", "module.gpudirect")


@frozen
class Node:
    """A node's facts, and what it found by itself."""

    case: Case
    result: Result

    @property
    def census(self) -> Census | None:
        return self.result.profile.census if self.result.profile else None


def _states_mtu(case: Case, port: Port) -> bool:
    interfaces = (one.name for one in case.expectation.interfaces if one.mtu)
    return bool(case.wanted(port).mtu) or any(carries(case.facts, port, name) for name in interfaces)


def _demands(case: Case, device: Device, port: Port, votes: Votes) -> ExpectedPort:
    """Return a port's entry, with the majority's values where it falls short and its own file states none."""
    wanted, place = case.wanted(port), votes.place(device, port)

    def if_above(usual: Figure | None, own: Figure | None) -> Figure | None:
        return usual if usual and own and own < usual else None

    if not _states_mtu(case, port):
        wanted = replace(wanted, mtu=if_above(votes.mtus[place], mtu_of(case, port)))
    if not (wanted.min_rate or wanted.min_width or device.soft):
        wanted = replace(wanted, min_rate=if_above(votes.rates[place], rate_of(case, device, port)))
        wanted = replace(wanted, min_width=if_above(votes.widths[place], width_of(device, port)))
    usual = votes.firmware.get(device.board_id or "")
    is_stated = wanted.firmware or device.board_id in case.expectation.firmware
    if usual and device.firmware and not is_stated and firmware.is_older(device.firmware, usual):
        wanted = replace(wanted, firmware=f">={usual}" if firmware.can_hold(f">={usual}", usual) else usual)
    return wanted


def _has_gpudirect(case: Case) -> bool:
    has_gpu = any(function.gpu for function in case.facts.pci or ())
    asked = replace(case, expectation=Expectation(gpudirect=True))
    return has_gpu and all(finding.status == "pass" for finding in gpudirect(asked))


def _shortfalls(case: Case, votes: Votes, *, needs_gpudirect: bool) -> Iterator[Finding]:
    """Yield what the checks say once the majority's values are expected."""
    demands = [(case.wanted(port), _demands(case, device, port, votes)) for device, port in working(case)]
    if not needs_gpudirect and all(own == usual for own, usual in demands):
        return
    ports = {**case.expected, **{usual.name: usual for _, usual in demands}}
    wanted = replace(case.expectation, ports=tuple(ports.values()), gpudirect=needs_gpudirect)
    before = {(found.check, found.subject, found.status) for found in engine.judge(case)}
    for found in engine.judge(replace(case, expectation=wanted)):
        is_new = (found.check, found.subject, found.status) not in before
        if is_new and found.check in _BY_MAJORITY and found.status in ("fail", "warn"):
            yield replace(found, cause=f"{found.cause} Most of its like nodes meet that.")


def _larger_mtus(case: Case, votes: Votes) -> Iterator[Finding]:
    """RoCE takes its packet size from the MTU, so the two sides disagree. Nothing tells which of them is right."""
    for device, port in working(case):
        usual, own = votes.mtus[votes.place(device, port)], mtu_of(case, port)
        if usual and own and own > usual and port.link_layer == "Ethernet" and not _states_mtu(case, port):
            yield Finding(
                "unknown",
                port.name,
                observed=f"{port.netdev} has MTU {own}, where most of its like nodes have {usual}",
                cause="Large packets between them may be lost. Either this MTU is too large, or theirs too small.",
                fix="give all nodes the MTU that the switches allow",
                check="port.mtu",
            )


def _low_memlock(node: Node, votes: Votes) -> Iterator[Finding]:
    """A limit that is set as a share of the memory differs a little between nodes."""
    own, usual = memlock_of(node.case), votes.memlock
    if own in (None, UNLIMITED) or usual is None or node.case.expectation.min_memlock_kib:
        return
    assert own is not None
    is_named = any(found.check == "limits.memlock" and found.status == "fail" for found in node.result.findings)
    if is_below(2 * own, usual) and not is_named:
        yield Finding(
            "warn",
            "login",
            observed=f"memlock is {amount(own)}, where most of its like nodes have {amount(usual)}",
            cause="A job that registers more memory than that fails on this node alone.",
            fix="compare /etc/security/limits.conf and limits.d with a like node's",
            check="limits.memlock",
        )


def _idle_ports(node: Node, votes: Votes) -> Iterator[Finding]:
    """Yield the ports that never came up here, and do work on some like nodes. Most nodes may have lost one switch."""
    case, census = node.case, node.census
    if census is None or census.listed:
        return
    causes = {port.name: port for port in census.ports if port.cause and not port.active}
    rails = {(kind_of(device), port.link_layer) for device, port in working(case)}
    cabled = {device.card for device, port in case.ports if port.active}
    for device, port in case.ports:
        if port.name in causes and votes.place(device, port) in votes.places:
            # A card's second port is often left empty. A whole card like those of the rails is not.
            is_like_a_rail = (kind_of(device), port.link_layer) in rails and device.card not in cabled
            yield Finding(
                "unknown" if is_like_a_rail else "warn",
                port.name,
                observed=f"{causes[port.name].observed}; its like works on some of the node's peers, but not on most",
                cause="No majority tells whether the port is a rail that never came up, or a spare.",
                fix=f"if it is a spare, put it into `ignore` in the expectation; else: {causes[port.name].fix}",
                check="mesh.peers",
            )


def _lost_ports(nodes: Mapping[str, Node]) -> dict[str, list[Finding]]:
    """Return the ports that work on most like nodes and not on a host. Where it is a tie, they are warnings."""
    # `likeness` would group the hosts again by their names, and lets half of the nodes outvote the other half.
    hosts = {f"n{number}": host for number, host in enumerate(nodes)}
    censuses = {name: replace(census, gpus=False) for name, host in hosts.items() if (census := nodes[host].census)}
    found: dict[str, list[Finding]] = defaultdict(list)
    for name, finding in likeness.findings({**censuses, f"n{'9' * 9}": Census(listed=True)}):  # It breaks each tie.
        found[hosts[name]].append(finding)
    outvoted = set(found)
    for name, finding in likeness.findings(censuses):
        if hosts[name] not in outvoted:
            found[hosts[name]].append(replace(finding, status="warn"))
    return found


def _with(result: Result, added: Sequence[Finding]) -> Result:
    """A pass gives way to what is added, and a warning to a failure that says the same.

    The census is marked as dealt with, or `report` would compare it again.
    """
    own = {(found.check, found.subject) for found in result.findings if found.status == "fail"}
    worst: dict[tuple[str, str], Finding] = {}
    for found in sorted(added, key=lambda found: ("fail", "unknown", "warn").index(found.status)):
        if (found.check, found.subject) not in own:
            worst.setdefault((found.check, found.subject), found)
    outdone = {(*key, "pass") for key in worst} | {(*key, "warn") for key in worst if worst[key].status == "fail"}
    kept = [one for one in result.findings if (one.check, one.subject, one.status) not in outdone]
    profile = result.profile
    if profile and profile.census:
        profile = replace(profile, census=replace(profile.census, listed=True))
    return replace(result, findings=(*kept, *worst.values()), profile=profile)


def like_nodes(nodes: Mapping[str, Node]) -> list[dict[str, Node]]:
    """Return the groups of like nodes, the largest first."""
    cases = {host: node.case for host, node in nodes.items()}
    censuses = {host: node.census for host, node in nodes.items() if node.census}
    return [{host: nodes[host] for host in hosts} for hosts in groups.of(cases, censuses)]


def judged(group: Mapping[str, Node]) -> Iterator[Result]:
    """Yield the result of each of a group of like nodes."""
    votes, lost = Votes([node.case for node in group.values()]), _lost_ports(group)
    reach_gpus = {host: _has_gpudirect(node.case) for host, node in group.items()}
    usually_reach = bool(most(reach_gpus.values()))
    for host, node in group.items():
        added = [
            *lost[host],
            *_idle_ports(node, votes),
            *_shortfalls(node.case, votes, needs_gpudirect=usually_reach and not reach_gpus[host]),
            *_larger_mtus(node.case, votes),
            *_low_memlock(node, votes),
        ]
        yield _with(node.result, added)

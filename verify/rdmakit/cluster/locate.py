"""From all nodes' views, the few nodes, ports, switches, rails and pairs that explain the failed traffic.

The plainest faults come first, and each takes its failures out of the evidence for the next.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from statistics import median

from ..base.frozen import replace
from ..base.text import natural
from ..model.findings import Finding
from ..model.matrix import BAD_PATH, DAMAGED, FAILED, NOT_RECEIVED, NOT_SENT, PASSED, SYMPTOMS, Attachment
from . import bad_paths, names
from .evidence import FEWEST_ON_A_LEAF, Evidence, standing_out
from .links import Links, Rail, as_bits, connected, count, members

_MOST_NAMED = 8
_LONGEST_SUBJECT = 200
_MOST_FLAKY_PORTS = 3  # On one rail, unless they stand out.
_TOO_MANY_FOR_CHANCE = 16  # Ports of one rail that fail alike, wherever they are.
_BETWEEN_SWITCHES = "look at the links between switches"


def blames_nobody(found: Finding) -> bool:
    """Tell whether a finding's `hosts` are only those that the fault hits, of which none is known to be unfit."""
    return found.scope == "fabric" and found.check in ("mesh.path", "mesh.spine", "mesh.rail")


def _some(names: Iterable[str]) -> str:
    listed = sorted(set(names), key=natural)
    more = f" and {len(listed) - _MOST_NAMED} more" if len(listed) > _MOST_NAMED else ""
    return ", ".join(listed[:_MOST_NAMED]) + more


def _names(evidence: Evidence, ports: Iterable[int]) -> str:
    return _some(map(evidence.links.name, ports))


def _all_names(evidence: Evidence, ports: Collection[int]) -> str:
    """A subject is repeated for each of its hosts, so it must stay short even where they are scattered."""
    places = names.places((evidence.links.host(port), evidence.links.ports[port].name) for port in ports)
    return places if len(places) <= _LONGEST_SUBJECT else _names(evidence, ports)


def _finding(evidence: Evidence, check: str, subject: str, observed: str, ports: Collection[int], mark: str) -> Finding:
    """Every packet has a checksum from end to end, so damaged data is never the network's doing."""
    cause, fix = SYMPTOMS[mark]
    hosts = tuple(sorted({evidence.links.host(port) for port in ports}))
    found = Finding("fail", subject, observed=observed, cause=cause, fix=fix, check=check, hosts=hosts)
    if mark == DAMAGED:
        return replace(found, effect="damages-data")
    return found if check in ("mesh.node", "mesh.port") else replace(found, scope="fabric")


def _in_the_fabric(
    evidence: Evidence, check: str, subject: str, observed: str, ports: Collection[int], where: str, fix: str
) -> Finding:
    """`where` says what is at fault. The cause goes on with how the traffic fails."""
    mark = evidence.symptom(ports)
    if mark in (NOT_SENT, NOT_RECEIVED):
        mark = FAILED
    found = _finding(evidence, check, subject, observed, ports, mark)
    return replace(found, cause=f"{where} {found.cause}", fix=fix if mark == FAILED else f"{fix}; {found.fix}")


def _at_a_node(evidence: Evidence, check: str, subject: str, observed: str, ports: Collection[int]) -> Finding:
    cables = [evidence.cables[port] for port in ports if port in evidence.cables]
    if cables:
        observed += f"; it is cabled to {', '.join(f'{cable.switch} port {cable.port}' for cable in cables)}"
    return _finding(evidence, check, subject, observed, ports, evidence.symptom(ports))


def _leaf(evidence: Evidence, ports: Collection[int], how: str) -> Finding:
    observed, switches = f"{len(ports)} ports {how}", {evidence.cables.get(port) for port in ports}
    named = {cable and cable.switch for cable in switches}
    if len(named) == 1 and (name := named.pop()):
        where = "The fault is in the switch, or in its uplinks."
        return _in_the_fabric(evidence, "mesh.switch", name, observed, ports, where, "look at the switch")
    where = "So many ports fail alike that the fault is in what they share, most likely a leaf switch."
    return _in_the_fabric(
        evidence, "mesh.leaf", _all_names(evidence, ports), observed, ports, where, "look at their switch"
    )


def _spine(evidence: Evidence, rail: Rail, ports: Collection[int], observed: str) -> Finding:
    where = "The fault lies between the leaf switches: in a spine switch, or in links to one."
    return _in_the_fabric(evidence, "mesh.spine", rail.name, observed, ports, where, _BETWEEN_SWITCHES)


def _whole_rail(evidence: Evidence, rail: Rail, ports: Collection[int], observed: str) -> Finding:
    where, fix = (
        "The fault is spread over the whole rail.",
        "look at the rail's switches, and at what its ports have in common",
    )
    return _in_the_fabric(evidence, "mesh.rail", rail.name, observed, ports, where, fix)


def _may_be_the_fabric(evidence: Evidence, ports: Iterable[int]) -> list[int]:
    return [port for port in ports if evidence.symptom([port]) != DAMAGED]


def _silent_hosts(evidence: Evidence, silent: set[int]) -> Iterator[Finding]:
    """Name the hosts that pass on none of their several ports. A row of them shares a switch for all its rails."""
    links, by_host = evidence.links, defaultdict(list)
    for port in sorted(members(evidence.tested), key=links.host_number):
        by_host[links.host(port)].append(port)
    dead = {
        own[0]: own
        for own in by_host.values()
        if len(own) > 1 and not any(map(evidence.works, own)) and not silent.isdisjoint(own)
    }
    alike = _may_be_the_fabric(evidence, dead)
    for row in evidence.rows(alike, [own[0] for own in by_host.values()], lambda _, other: other in alike):
        ports = [port for first in members(row) for port in dead.pop(first)]
        yield _leaf(evidence, ports, "pass with no peer")
        evidence.explain(ports)
    for own in dead.values():
        observed = "it passes with no peer, while they pass with each other"
        yield _at_a_node(evidence, "mesh.node", links.host(own[0]), observed, own)
    evidence.explain(port for own in dead.values() for port in own)


def _silent_ports(evidence: Evidence, rail: Rail, silent: set[int]) -> Iterator[Finding]:
    links, left = evidence.links, rail.ports & evidence.tested & ~evidence.explained
    working_hosts = {links.host(port) for port in members(evidence.working)}
    dead = list(evidence.failing_in(left & ~evidence.working))
    if len(dead) > max(2, count(left) // 2) and all(links.host(port) in working_hosts for port in dead):
        yield _whole_rail(evidence, rail, dead, f"{len(dead)} of its {count(left)} ports pass with no peer")
        evidence.explain(dead)
        return
    dead = [port for port in dead if port in silent]
    alike = set(_may_be_the_fabric(evidence, dead))
    rows = evidence.rows(alike, list(members(left)), lambda _, other: other in alike)
    scattered = as_bits(port for port in alike if port not in evidence.cables) & ~sum(rows)
    if count(scattered) >= _TOO_MANY_FOR_CHANCE:
        rows.append(scattered)
    for row in rows:
        yield _leaf(evidence, list(members(row)), "pass with no peer")
    for port in members(as_bits(dead) & ~sum(rows)):
        if links.host(port) in working_hosts:
            observed = "it passes with no peer, while the node passes on other ports"
            yield _at_a_node(evidence, "mesh.port", links.name(port), observed, [port])
        else:
            observed = "it passes with no peer, while they pass with each other"
            yield _at_a_node(evidence, "mesh.node", links.host(port), observed, [port])
    evidence.explain(dead)


def _silent(evidence: Evidence, rails: Collection[Rail]) -> Iterator[Finding]:
    """Name the ports that pass with nobody, although a partner of theirs passes with others."""
    silent = {
        port for port, others in evidence.failing.items() if not evidence.works(port) and others & evidence.working
    }
    for rail in rails if silent else ():
        silent -= evidence.may_be_silent_by_chance(rail.ports)
    for ports in evidence.whole_switches(as_bits(silent)).values():
        yield _leaf(evidence, list(members(ports)), "pass with no peer")
        evidence.explain(members(ports))
    yield from _silent_hosts(evidence, {port for port in silent if port in evidence.failing})
    for rail in rails:
        yield from _silent_ports(evidence, rail, silent)


def _cut_off(evidence: Evidence, island: int, *, tied: bool) -> Finding:
    ports = list(members(island))
    observed = f"{len(ports)} ports pass among themselves, and fail with the rest of their rail"
    switches = [name for name, own in evidence.whole_switches(island).items() if own == island]
    where = (
        "The switch is cut off from the others."
        if switches
        else "The network is split, as when a leaf switch is cut off."
    )
    if tied:
        where += " The evidence cannot decide which side is at fault."
    check, subject = ("mesh.switch", switches[0]) if switches else ("mesh.partition", _all_names(evidence, ports))
    return _in_the_fabric(evidence, check, subject, observed, ports, where, f"{_BETWEEN_SWITCHES}, and at partitions")


def _islands(evidence: Evidence, rail: Rail) -> Iterator[Finding]:
    """Name the groups of ports that pass among themselves and fail with the rest."""
    left, failing = rail.ports & ~evidence.explained, evidence.failing_in(rail.ports)
    islands = connected(evidence.passing(port) & left | 1 << port for port in members(left & evidence.tested))
    against = dict.fromkeys(islands, 0)
    island_of = {port: island for island in islands for port in members(island)}
    for port, partners in failing.items():
        against[island_of[port]] |= partners & ~island_of[port]
    apart = {island: count(island) for island in islands if against[island]}
    if alone := [island.bit_length() - 1 for island, size in apart.items() if size == 1]:
        observed = f"{evidence.links.name(alone[0])} and the others each pass with no peer"
        found = _finding(
            evidence, "mesh.undecided", _all_names(evidence, alone), observed, alone, evidence.symptom(alone[:1])
        )
        yield replace(found, cause=f"{found.cause} The evidence cannot decide between these ports.")
    groups = {island: size for island, size in apart.items() if size > 1}
    if len(groups) >= FEWEST_ON_A_LEAF and 2 * max(groups.values()) <= sum(groups.values()):
        ports = list(members(sum(groups)))
        yield _spine(evidence, rail, ports, f"{len(groups)} groups of ports pass only among themselves")
    else:
        for island, size in groups.items():
            largest = max((others for other, others in apart.items() if other & against[island]), default=0)
            if size <= largest:
                yield _cut_off(evidence, island, tied=size == largest)
    evidence.keep_failures(lambda port, partners: partners & island_of.get(port, partners))


def _flaky(evidence: Evidence, port: int) -> Finding:
    peers = names.some_hosts([evidence.links.host(other) for other in members(evidence.failing[port])])
    observed = f"it fails with {peers}, and passes with others"
    return _at_a_node(evidence, "mesh.port", evidence.links.name(port), observed, [port])


def _standing_out(evidence: Evidence, rail: Rail) -> Iterator[Finding]:
    """Name the ports that fail far more than their rail does: each by itself, or by what several of them share."""
    left = list(members(rail.ports & evidence.tested & ~evidence.explained))
    counts = {port: count(partners) for port, partners in evidence.failing_in(rail.ports).items()}
    if not counts:
        return
    suspects, usual = standing_out(counts, len(left))
    shared = _may_be_the_fabric(evidence, suspects)

    def alike(port: int, other: int) -> bool:
        return counts.get(other, 0) > 2 * usual and counts[port] / 3 <= counts[other] <= 3 * counts[port]

    rows = evidence.rows(shared, left, alike)
    for row in rows:
        yield _leaf(evidence, list(members(row)), "fail far more often than the others on their rail")
    rest = list(members(as_bits(shared) & ~sum(rows)))
    # InfiniBand routes by destination, so a bad spine cuts a port of each leaf off from all other leaves.
    behind_a_spine = [port for port in rest if evidence.neighbours(port, PASSED)]
    if len(behind_a_spine) >= FEWEST_ON_A_LEAF or len(rest) >= _TOO_MANY_FOR_CHANCE:
        ports = rest if len(rest) >= _TOO_MANY_FOR_CHANCE else behind_a_spine
        yield _spine(
            evidence, rail, ports, f"{len(ports)} ports fail with many peers, such as {_names(evidence, ports)}"
        )
        rows.append(as_bits(ports))
    yield from (_flaky(evidence, port) for port in members(as_bits(suspects) & ~sum(rows)))
    evidence.explain([*suspects, *members(sum(rows))])


def _pair(evidence: Evidence, pair: tuple[int, int]) -> Finding:
    mark, ends = evidence.symptom(pair[:1], among=1 << pair[1]), [evidence.links.name(port) for port in pair]
    found = _finding(evidence, "mesh.pair", " <-> ".join(sorted(ends)), "both pass with other peers", pair, mark)
    if mark in (FAILED, NOT_SENT, NOT_RECEIVED):
        found = replace(found, fix="look at the route between them, and at the firewalls of both")
    if mark in (NOT_SENT, NOT_RECEIVED):
        sender, receiver = ends if mark == NOT_SENT else ends[::-1]
        cause = f"Nothing from {sender} reaches {receiver}; the other way works."
        return replace(found, check="mesh.direction", subject=f"{sender} -> {receiver}", cause=cause)
    return found


def _shared_by_most(failing: Mapping[int, int], most: int) -> list[int]:
    """Return a few ports that have a part in most of the failures, and each in more than its partners do."""
    counts, named, covered = {port: count(partners) for port, partners in failing.items()}, 0, 0
    for port in sorted(counts, key=lambda port: -counts[port])[:most]:
        others = list(members(failing[port] & ~named))
        if len(others) > max(1, median([counts.get(other, 0) for other in others] or [0])):
            named, covered = named | 1 << port, covered + len(others)
    return list(members(named)) if 3 * covered > sum(counts.values()) else []


def _rest(evidence: Evidence, rail: Rail) -> Iterator[Finding]:
    """Name the ports that most failures share, and then the single pairs or, if those are many, the network."""
    failing = evidence.failing_in(rail.ports)
    damaged = evidence.symptom(failing) == DAMAGED
    named = _shared_by_most(failing, len(failing) if damaged else _MOST_FLAKY_PORTS)
    yield from (_flaky(evidence, port) for port in named)
    evidence.explain(named)
    failing = evidence.failing_in(rail.ports)
    pairs = sum(map(count, failing.values())) // 2
    if pairs < _MOST_NAMED:
        ends = {(min(port, other), max(port, other)) for port, others in failing.items() for other in members(others)}
        yield from (_pair(evidence, pair if pair[0] in failing else pair[::-1]) for pair in sorted(ends))
    elif evidence.spares_neighbours(failing):
        yield _spine(evidence, rail, failing, f"{pairs} pairs of {len(failing)} ports fail, and seldom neighbours")
    else:
        yield _whole_rail(evidence, rail, failing, f"{pairs} pairs of {len(failing)} ports fail, neighbours too")


def _on_bad_paths(evidence: Evidence, rail: Rail) -> dict[int, int]:
    left = rail.ports & ~evidence.explained
    marked = (port for port in members(left) if BAD_PATH in evidence.links.ports[port].marks)
    found = {port: evidence.links.partners(port, BAD_PATH) & left for port in marked}
    return {port: partners for port, partners in found.items() if partners}


def _paths(evidence: Evidence, rail: Rail, bad: Mapping[int, int]) -> Finding:
    """A pair that tried only the bad paths looks cut off, so the rail's other failures count among these."""
    links, failing = evidence.links, evidence.failing_in(rail.ports)
    hit = {port: bad.get(port, 0) | failing.get(port, 0) for port in {*bad, *failing}}
    counts = {port: count(partners) for port, partners in hit.items()}
    extent, ports = f"between {max(1, sum(counts.values()) // 2)} pairs of ports", list(hit)
    worst, _ = standing_out(counts, count(rail.ports))
    bits = as_bits(worst)
    if worst and all(bits >> port & 1 or not partners & ~bits for port, partners in hit.items()):
        extent, ports = f"{extent}, each with one of {_names(evidence, worst)}", worst
    example = max(sorted(bad), key=lambda port: (bool(links.ports[port].bad_flows), port in ports))
    found = bad_paths.finding(rail.name, extent, links.host(example), links.ports[example].bad_flows)
    return replace(found, hosts=tuple(sorted({links.host(port) for port in ports})))


def locate(links: Links, cables: Mapping[str, Attachment]) -> list[Finding]:
    """`cables` has the switch that a port GUID is cabled to, as far as that is known."""
    failed = as_bits(port for port, seen in links.ports.items() if seen.failed)
    if not failed:
        return []
    evidence, rails = Evidence(links, cables), [rail for rail in links.rails if rail.ports & failed]
    findings = list(_silent(evidence, rails))
    for rail in rails:
        findings += _islands(evidence, rail)
        while found := list(_standing_out(evidence, rail)):  # The worst faults hide lesser ones.
            findings += found
        bad = _on_bad_paths(evidence, rail)
        findings += [_paths(evidence, rail, bad)] if bad else _rest(evidence, rail)
    return findings

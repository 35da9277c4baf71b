"""A failed pair stays failed until it passes: what a view takes over from earlier ones, and from its peers'."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping

from ..base.frozen import replace
from ..model.findings import Result
from ..model.matrix import (
    BAD_PATH,
    FAILED,
    FAILURES,
    NOT_RECEIVED,
    NOT_SENT,
    PASSED,
    UNKNOWN,
    UNTESTED,
    Earlier,
    PortView,
    View,
)
from ..model.result_file import seconds_of
from .links import Links

Outcome = tuple[int, str, str, int]  # Our port's position, the peer, the mark, and the position of the peer's port.

_NOTHING = View((), ())
_FAILURES = (*FAILURES, BAD_PATH)
_ANY_FAILURE = re.compile(f"[{''.join(_FAILURES)}]")
_FROM_THE_OTHER_SIDE = {NOT_SENT: NOT_RECEIVED, NOT_RECEIVED: NOT_SENT}
_MOST_UNSEEN_PORTS = 32


def _disproves(result: Result, failure: str) -> bool:
    """Tell whether a pass in a result covers a failure. One pingpong shows neither loss nor a low MTU."""
    return result.level == "full" or failure in (FAILED, NOT_SENT, NOT_RECEIVED)


def _failures(view: View) -> Iterator[Outcome]:
    for position, port in enumerate(view.ports):
        for match in _ANY_FAILURE.finditer(port.marks):
            yield position, view.peers[match.start()], match[0], ord(port.partners[match.start()]) - ord("0")


def _with(view: View, outcomes: list[Outcome]) -> View:
    """Return a view with more outcomes, and with the peers and ports that they need."""
    if not outcomes:
        return view
    peers = tuple(dict.fromkeys((*view.peers, *(peer for _, peer, _, _ in outcomes))))
    columns = {peer: column for column, peer in enumerate(peers)}
    unseen = range(len(view.ports), 1 + max(position for position, _, _, _ in outcomes))
    ports = [*view.ports, *(PortView(f"port #{position + 1}", "", "") for position in unseen)]
    marks = [list(port.marks.ljust(len(peers), UNTESTED)) for port in ports]
    partners = [list(port.partners.ljust(len(peers), "0")) for port in ports]
    for position, peer, mark, partner in outcomes:
        marks[position][columns[peer]], partners[position][columns[peer]] = mark, chr(ord("0") + partner)
    ports = [replace(port, marks="".join(marks[at]), partners="".join(partners[at])) for at, port in enumerate(ports)]
    return replace(view, peers=peers, ports=tuple(ports))


def _whole(view: View, hosts: Container[str] | None) -> View:
    """Return a view with what it keeps of earlier runs, as far as that is about these hosts."""
    view = replace(view, ports=tuple(port.with_path_marks() for port in view.ports))
    if view.earlier is None:
        return view
    ports, outcomes = list(view.ports), []
    for port in (stored.with_path_marks() for stored in view.earlier.ports):
        if port.name not in (known.name for known in ports):
            ports.append(replace(port, marks=UNTESTED * len(view.peers), partners="0" * len(view.peers)))
        position = [known.name for known in ports].index(port.name)
        outcomes += [
            (position, peer, mark, ord(partner) - ord("0"))
            for peer, mark, partner in zip(view.earlier.peers, port.marks, port.partners)
            if mark != UNTESTED and (hosts is None or peer in hosts)
        ]
    return _with(replace(view, ports=tuple(ports), earlier=None), outcomes)


def carried(new: Result, old: Result | None, hosts: Container[str] | None = None, *, all_ports: bool = True) -> Result:
    """Return a host's new mesh result, with the pairs of its old one that have failed and have not passed since.

    A rail that two hosts no longer have between them is forgotten, unless the run was limited to some ports.
    The old passes come along: they never make a host ready, but they tell which side of a failure is at fault.
    """
    before = _whole(old.view, hosts) if old and old.view else _NOTHING
    if not any(port.failed for port in before.ports):
        return new
    view = new.view or _NOTHING
    latest = {port.name: dict(zip(view.peers, port.marks)) for port in view.ports}
    reached = {peer for marks in latest.values() for peer, mark in marks.items() if mark == PASSED}

    def left(name: str, peer: str, mark: str) -> str:
        now = latest.get(name, {}).get(peer, UNTESTED)
        gone = (hosts is not None and peer not in hosts) or (now == UNTESTED and all_ports and peer in reached)
        settled = now in FAILURES or (now == PASSED and (mark == PASSED or _disproves(new, mark)))
        return mark if (mark == PASSED or mark in _FAILURES) and not gone and not settled else UNTESTED

    rows = [[left(port.name, peer, mark) for peer, mark in zip(before.peers, port.marks)] for port in before.ports]
    columns = [column for column, marks in enumerate(zip(*rows)) if set(marks) != {UNTESTED}]
    ports = tuple(
        PortView(port.name, "".join(row[at] for at in columns), "".join(port.partners[at] for at in columns), port.guid)
        for port, row in zip(before.ports, rows)
    )
    if not any(port.failed for port in (*ports, *view.ports)) or not columns:
        return new
    stored = tuple(port.as_stored() for port in ports)
    return replace(new, view=replace(view, earlier=Earlier(tuple(before.peers[at] for at in columns), stored)))


def _has_passed_since(theirs: Result, position: int, ours: Result, failure: str) -> bool:
    view = theirs.view or _NOTHING
    if position >= len(view.ports) or ours.host not in view.peers or not _disproves(theirs, failure):
        return False
    later = seconds_of(theirs.time) - max(0.0, view.seconds) > seconds_of(ours.time)
    return later and view.ports[position].marks[view.peers.index(ours.host)] == PASSED


def _without_failures(view: View) -> View:
    return replace(view, ports=tuple(replace(port, marks=_ANY_FAILURE.sub(UNKNOWN, port.marks)) for port in view.ports))


def _passes_seen_by_others(host: str, views: Mapping[str, View], witnesses: set[str]) -> Iterator[Outcome]:
    for peer in sorted(witnesses):
        column = views[peer].peers.index(host)
        for position, port in enumerate(views[peer].ports):
            if port.marks[column] == PASSED:
                yield ord(port.partners[column]) - ord("0"), peer, PASSED, position


def _unmatched(views: Mapping[str, View]) -> Iterator[tuple[str, Outcome]]:
    """Yield the failures that the other side's view lacks."""
    links, failing = Links(views), "".join(_FAILURES)
    failed = {port: links.peers(port, failing) for port, seen in links.ports.items() if seen.failed}
    numbers = {host: number for number, host in enumerate(links.hosts)}
    for host, view in views.items():
        own = numbers[host]
        for position, peer, mark, partner in _failures(view):
            if peer != host and not failed.get(partner * len(numbers) + numbers[peer], 0) >> own & 1:
                yield host, (position, peer, mark, partner)


def reconciled(results: Mapping[str, Result], outdated: Container[str]) -> dict[str, View]:
    """Return views from any number of runs, in which both sides agree on each failure. They serve to lay the blame.

    An outdated result fails nobody. A host that left none gets a view made of what its peers saw.
    """
    views = {host: _whole(result.view, results) for host, result in results.items() if result.view}
    views.update({host: _without_failures(view) for host, view in views.items() if host in outdated})
    failing = {host for host, view in views.items() if any(port.failed for port in view.ports)}
    if not failing:
        return views

    def room(host: str) -> int:
        return max(len(views.get(host, _NOTHING).ports), _MOST_UNSEEN_PORTS)

    changes: dict[str, list[Outcome]] = defaultdict(list)
    for host, (position, peer, mark, partner) in _unmatched(views):
        failing.add(peer)
        if peer in results and peer not in outdated and _has_passed_since(results[peer], partner, results[host], mark):
            changes[host].append((position, peer, PASSED, partner))
        else:
            changes[host].append((position, peer, mark, min(partner, room(peer))))
            changes[peer].append((min(partner, room(peer)), host, _FROM_THE_OTHER_SIDE.get(mark, mark), position))
    partial = {host for host in failing if host not in views or len(views[host].peers) < len(views) - 1}
    witnesses: dict[str, set[str]] = defaultdict(set)
    for peer, view in views.items():
        for host in partial.intersection(view.peers):
            witnesses[host].add(peer)
    for host, peers in witnesses.items():
        passes = _passes_seen_by_others(host, views, peers - {*views.get(host, _NOTHING).peers})
        changes[host][:0] = [outcome for outcome in passes if outcome[0] <= room(host)]
    return {**views, **{host: _with(views.get(host, _NOTHING), outcomes) for host, outcomes in changes.items()}}


def failed_peers(views: Mapping[str, View]) -> dict[str, set[str]]:
    """Return the peers with which each host has a failed pair."""
    found = {host: {peer for _, peer, _, _ in _failures(view)} for host, view in views.items()}
    return {host: peers for host, peers in found.items() if peers}

"""One node's part in a mesh: offer its ports, meet the peers, and run a session with each."""

from __future__ import annotations

import socket
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from ..checks import engine, traffic
from ..checks.case import Case
from ..examine import probe, target
from ..findings import Finding, Result
from ..isolation import Harvest, run_jobs
from ..probes import binding
from ..probes.model import Target
from ..probes.path import gid_address, is_roce
from . import judge, session
from .channel import Channel
from .rendezvous import Meeting, join
from .schedule import Offer, Source, leads, peers_of
from .session import Greeting
from .view import UNTESTED, PortView, View

_SESSIONS_AT_ONCE = 16
_MOST_SOURCES = 16
_LOOPBACK_SECONDS = 40


def _offers(case: Case) -> tuple[Greeting, dict[str, Target]]:
    """Return the ports that count on this node. One that cannot work is offered too, with its root cause."""
    findings, broken = engine.judge(case), engine.what_is_broken(case)
    causes = {(finding.check, finding.subject): finding for finding in findings}
    prefixes = {
        found.address: found.prefix for netdev in case.facts.network.netdevs for found in netdev.addresses or ()
    }
    offers, targets = [], {}
    for device, port in case.ports:
        if case.counts(port.name):
            needs = (*traffic.needs_of(device, port), "pyverbs", f"traffic:{port.name}", f"firewall:{port.name}")
            roots = [causes[root] for label in needs for root in broken.get(label, ()) if root in causes]
            probes = tuple(kind for kind in judge.KINDS if not traffic.why_not(case, device, port, kind))
            gids = case.gids(device, port)[:_MOST_SOURCES] if is_roce(device, port) else []
            sources = tuple(Source(gid, prefixes.get(gid_address(gid))) for gid in gids)
            required = not roots or roots[0].status == "fail"
            offers.append(
                Offer(
                    port.name,
                    port.link_layer,
                    case.wanted(port).rail,
                    probes,
                    sources,
                    roots[0].cause if roots else "",
                    required,
                )
            )
            targets[port.name] = target(replace(case, level="full"), device, port, probes)
    missing = [finding.cause for finding in findings if finding.status == "fail" and finding.layer in ("pci", "device")]
    for wanted in case.expected.values():
        if wanted.name not in targets:
            offers.append(
                Offer(wanted.name, wanted.link_layer, wanted.rail, problem=next(iter(missing), "It does not exist."))
            )
    has_pyverbs = case.probed.pyverbs is None or case.probed.pyverbs.state == "ok"
    return Greeting(tuple(offers), "" if offers else next(iter(missing), "It has no RDMA port."), has_pyverbs), targets


def _session(link: socket.socket, own: Greeting, targets: Mapping[str, Target], leader: bool) -> Iterator[object]:
    return session.run(Channel(link), own, targets, leader)


def _work(
    meeting: Meeting, links: Mapping[int, socket.socket], own: Greeting, targets: Mapping[str, Target], deadline: float
) -> Iterator[dict[str, Harvest[object]]]:
    binding.load()
    peers = [peer for peer in peers_of(meeting.index, len(meeting.hosts)) if peer in links]
    jobs = {str(peer): partial(_session, links[peer], own, targets, leads(meeting.index, peer)) for peer in peers}
    yield run_jobs(jobs, deadline, at_once=_SESSIONS_AT_ONCE, hand_over={str(peer): [links[peer]] for peer in peers})


def _view(own: Greeting, targets: Mapping[str, Target], seen: Mapping[str, Mapping[str, tuple[str, int]]]) -> View:
    ports = []
    for name in (offer.port for offer in own.offers):
        row = [marks.get(name, (UNTESTED, 0)) for marks in seen.values()]
        partners = "".join(chr(ord("0") + position) for _, position in row)
        guid = targets[name].port.guid if name in targets else None
        ports.append(PortView(name, "".join(mark for mark, _ in row), partners, guid))
    return View(tuple(seen), tuple(ports))


def run(case: Case, meeting: Meeting, join_seconds: float, traffic_seconds: float, *, strict: bool = False) -> Result:
    """Take part in a mesh, and return this node's view of it."""
    own, targets = _offers(probe(replace(case, level="quick"), time.monotonic() + _LOOPBACK_SECONDS))
    host = meeting.hosts[meeting.index]
    links, absent = join(meeting, time.monotonic() + join_seconds)
    findings: list[Finding] = [
        judge.not_joined(meeting.hosts[peer], why, meeting.port) for peer, why in sorted(absent.items())
    ]
    seen = {peer: judge.marks(own, False, Harvest()) for peer in absent}
    if links:
        deadline = time.monotonic() + traffic_seconds
        job = partial(_work, meeting, links, own, targets, deadline - min(1.5, traffic_seconds / 10))
        worker = run_jobs({"": job}, deadline, hand_over={"": list(links.values())})[""]
        for peer in sorted(links):
            harvest = worker.items[0][str(peer)] if worker.items else Harvest([], worker.problem)
            findings += judge.with_peer(host, meeting.hosts[peer], own, leads(meeting.index, peer), harvest)
            seen[peer] = judge.marks(own, leads(meeting.index, peer), harvest)
    view = _view(own, targets, {meeting.hosts[peer]: seen[peer] for peer in sorted(seen)})
    return Result("mesh", host, case.level, "live", judge.folded(findings, len(seen)), strict=strict, view=view)

"""One node's part in a mesh: announce its ports, meet the peers, and run a session with each."""

from __future__ import annotations

import socket
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial

from ..base.frozen import frozen, replace
from ..base.isolation import JobResult, as_they_end, run_jobs
from ..checks.case import Case
from ..cluster import likeness
from ..model import matrix
from ..model.findings import Finding, Result
from ..model.matrix import PortView, View
from ..model.probes import UntestedError
from ..node.profile import profile
from ..probes import binding, perftest, worker
from . import pair_findings, session
from .channel import Channel, start_together
from .local_ports import LocalPorts, local_ports_of
from .rails import Hello
from .rendezvous import Lane, MeshRun, join
from .schedule import Plan, few_peers_of, leads, peers_of

_SESSIONS_AT_ONCE = 16
_MOST_RUNS = 6 * 3  # Of perftest on a rail: up to six rounds, each with both directions and latency.

Links = dict[int, socket.socket]
Progress = Callable[[str], None]
Job = Callable[[], Iterable[object]]


@frozen
class Limits:
    """What each node may choose for itself."""

    join_seconds: float
    traffic_seconds: float
    least_share: float = 0.8  # Of a port's line rate.
    compare_ports: bool = False  # With those of the peers. One partner alone is no norm, and `report` compares anyway.


def _bandwidth_seconds(ports: int) -> float:
    return _MOST_RUNS * max(1, ports) * perftest.SECONDS


def longest(limits: Limits, plan: Plan, ports: int) -> float:
    """Return the seconds that a node's part can take."""
    measuring = _bandwidth_seconds(ports) if plan.bandwidth else 0
    return 2 * limits.join_seconds + limits.traffic_seconds + measuring


def _work(mesh_run: MeshRun, links: Links, own: LocalPorts, deadline: float) -> Iterator[tuple[str, JobResult[object]]]:
    """Load the verbs interface once, and fork a child for each peer."""
    with suppress(UntestedError):  # Each probe will say so.
        binding.verbs()
    sampled = few_peers_of(mesh_run.index, len(mesh_run.hosts), mesh_run.plan.sample)

    def meet(peer: int) -> Iterator[object]:
        leader = leads(mesh_run.index, peer)
        return session.run(Channel(links[peer]), own.hello, own.targets, leader=leader, sampled=peer in sampled)

    jobs = {str(peer): partial(meet, peer) for peer in links}
    return as_they_end(
        jobs, deadline, at_once=_SESSIONS_AT_ONCE, hand_over={str(peer): [links[peer]] for peer in links}
    )


def _traffic(
    mesh_run: MeshRun, links: Links, own: LocalPorts, seconds: float, progress: Progress
) -> dict[int, JobResult[object]]:
    if not links:
        return {}
    deadline = time.monotonic() + seconds
    job = partial(_work, mesh_run, links, own, deadline - min(1.5, seconds / 10))
    parent = run_jobs(
        {"": job},
        deadline,
        hand_over={"": list(links.values())},
        watch=lambda count: progress(f"traffic: {count} of {len(links)} peers done"),
    )[""]
    ended = dict(parent.items)
    return {peer: ended.get(str(peer)) or JobResult([], parent.problem or "ran out of time") for peer in links}


def to_measure(own: Hello, marks: pair_findings.Marks) -> Hello:
    """Give each port that did not pass with a peer a `problem`. All else stays, so that the ports pair as before."""
    passed = {port for port, (mark, _) in marks.items() if mark == matrix.PASSED}
    return replace(own, offers=tuple(one if one.port in passed else replace(one, problem="-") for one in own.offers))


def _bandwidth(
    mesh_run: MeshRun, links: Links, own: LocalPorts, marks: Mapping[int, pair_findings.Marks], progress: Progress
) -> list[object]:
    """Measure with one peer at a time, by round, so that the pairs at work are disjoint."""
    from . import bandwidth

    def measure(peer: int) -> Iterator[object]:
        hello = to_measure(own.hello, marks[peer])
        return bandwidth.run(Channel(links[peer]), hello, own.targets, own.places, leads(mesh_run.index, peer))

    deadline = time.monotonic() + _bandwidth_seconds(len(own.targets))
    jobs: dict[str, Job] = {str(peer): partial(measure, peer) for peer in links}
    ended = as_they_end(jobs, deadline, at_once=1, hand_over={str(peer): [links[peer]] for peer in links})
    items = []
    for count, (_, job_result) in enumerate(ended, 1):
        items += job_result.items
        progress(f"bandwidth: {count} of {len(links)} peers done")
    return items


def _port_views(own: LocalPorts, marks: Mapping[int, pair_findings.Marks]) -> Iterator[PortView]:
    for name in (mesh_port.port for mesh_port in own.hello.offers):
        row = [found.get(name, (matrix.UNTESTED, 0)) for found in marks.values()]
        partners = "".join(chr(ord("0") + position) for _, position in row)
        guid = own.targets[name].port.guid if name in own.targets else None
        yield PortView(name, "".join(mark for mark, _ in row), partners, guid, name in own.expected)


def _not_tested(mesh_run: MeshRun, peers: int) -> Iterator[str]:
    others, plan = len(mesh_run.hosts) - 1, mesh_run.plan
    if peers < others:
        yield f"all pairs: this is a sample, in which each node meets {peers} of {others} peers"
    if plan.level != "full":
        yield "all but one pingpong on each rail (--level full tests more)"
    if not plan.bandwidth:
        yield "bandwidth and latency (--bandwidth)"


def _against_peers(host: str, own: Hello, job_results: Mapping[str, JobResult[object]]) -> list[Finding]:
    hellos = {
        peer: item for peer, job_result in job_results.items() for item in job_result.items if isinstance(item, Hello)
    }
    censuses = {name: hello.census for name, hello in {**hellos, host: own}.items() if hello.census}
    return [replace(found, hosts=(host,)) for name, found in likeness.findings(censuses) if name == host]


def run_mesh(
    case: Case, mesh_run: MeshRun, limits: Limits, progress: Progress = lambda _: None
) -> tuple[Result, Links]:
    """Take part in a mesh. Return this node's view of it, and the links for merging the views."""
    own, plan, hosts = local_ports_of(case, mesh_run.plan.level), mesh_run.plan, mesh_run.hosts
    host, peers = hosts[mesh_run.index], peers_of(mesh_run.index, len(hosts), plan.sample)
    sampled = few_peers_of(mesh_run.index, len(hosts), plan.sample)
    verbs = worker.usable_verbs()
    binding.choose(verbs)
    progress(f"waiting for {len(peers)} peers")
    links, absent = join(mesh_run, time.monotonic() + limits.join_seconds)
    absent.update(start_together(links[Lane.TRAFFIC], time.monotonic() + limits.join_seconds))
    met = time.monotonic()
    job_results = _traffic(mesh_run, links[Lane.TRAFFIC], own, limits.traffic_seconds, progress)
    findings = [
        *(replace(fault, hosts=(host,)) for fault in own.faults),
        *pair_findings.of_hello(host, own.hello),
    ]
    if limits.compare_ports:
        findings += _against_peers(host, own.hello, {hosts[peer]: found for peer, found in job_results.items()})
    marks: dict[int, pair_findings.Marks] = {}
    for peer in sorted(peers):
        if peer in job_results:
            pair = pair_findings.Pair(host, hosts[peer], leads(mesh_run.index, peer), peer in sampled)
            found, marks[peer] = pair_findings.with_peer(pair, own.hello, job_results[peer])
        else:
            found, marks[peer] = (
                [pair_findings.not_joined(hosts[peer], absent[peer], mesh_run.port)],
                pair_findings.unknown(own.hello),
            )
        findings += found
    ports = list(_port_views(own, marks))
    findings = [*pair_findings.without_proven(findings, host, ports), *pair_findings.idle_ports(host, own.hello, ports)]
    not_tested = (*_not_tested(mesh_run, len(peers)), *own.not_tested)
    if plan.bandwidth:
        from . import speed

        items = _bandwidth(mesh_run, links[Lane.BANDWIDTH], own, marks, progress)
        not_tested += tuple(speed.not_tested(own.places, items))
        for position, mesh_port in enumerate(own.hello.offers):
            if any(marks[peer].get(mesh_port.port, ("",))[0] == matrix.PASSED for peer in sampled):
                findings.append(speed.of_port(host, mesh_port, items, limits.least_share))
                ports[position] = replace(ports[position], speed=speed.best(mesh_port, items))
    result = Result("mesh", host, plan.level, "live", pair_findings.folded(findings, len(peers)), not_tested)
    seen = View(tuple(hosts[peer] for peer in marks), tuple(ports), round(time.monotonic() - met, 2))
    return replace(result, view=seen, profile=profile(case), verbs=verbs), links[Lane.MERGE]

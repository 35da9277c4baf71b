"""Turns what a node saw of each peer into findings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ..base.frozen import frozen, replace
from ..base.isolation import JobResult
from ..model import matrix
from ..model.check_names import BETWEEN_PORTS
from ..model.findings import Finding, Status
from .lockstep import PairOutcome
from .rails import Hello, MeshPort, pairs_of
from .session import BASIC, probes_between

Marks = dict[str, tuple[str, int]]  # Our port -> how it fared, and the position of the peer's port.

_MOST_PEERS_IN_FULL = 16
_MOST_FAULTS_IN_FULL = 64
_MORE_TIME = "if time was short, raise --timeout; srun gives a node only one CPU unless it has --exclusive"
_MARK_OF_PROBE = {"sizes": matrix.LARGE, "rdma_cm": matrix.NO_CM, "multicast": matrix.NO_MULTICAST}


@frozen
class Pair:
    """Two nodes, from the side of the first."""

    host: str
    peer: str
    leader: bool
    sampled: bool


def not_joined(peer: str, why: str, port: int) -> Finding:
    cause = f"{peer} is down, has not started `rdmakit mesh`, or cannot be reached on TCP port {port}."
    return Finding(
        "unknown",
        peer,
        observed=f"{peer} did not join: {why}",
        cause=cause,
        fix="start it there, or raise --join-timeout",
        check="mesh.join",
        hosts=(peer,),
    )


def _symptom(pair_outcome: PairOutcome) -> str:
    """Return the mark for a probe that failed."""
    here, there = pair_outcome.own.failure, pair_outcome.theirs.failure
    if "damage" in (here, there):
        return matrix.DAMAGED
    if "loss" in (here, there):
        return matrix.LOSS
    if "silence" in (here, there) and "ok" in pair_outcome.results:
        return matrix.NOT_RECEIVED if here == "silence" else matrix.NOT_SENT
    return _MARK_OF_PROBE.get(pair_outcome.own.probe, matrix.FAILED)


def _of_probe(pair: Pair, subject: str, pair_outcome: PairOutcome, link_layer: str | None) -> Finding:
    sides = [(pair.host, pair_outcome.own), (pair.peer, pair_outcome.theirs)]
    failed = sorted(
        ((name, outcome) for name, outcome in sides if outcome.result not in ("ok", "unsupported")),
        key=lambda side: (side[1].failure != "damage", side[1].failure == "peer-gave-up", side[0]),
    )
    if not failed:
        refused = [f"{name}: {outcome.detail}" for name, outcome in sides if outcome.result == "unsupported"]
        if refused:
            return Finding("skip", subject, observed=refused[0])
        return Finding("pass", subject, observed=max(pair_outcome.own.detail, pair_outcome.theirs.detail))
    name, first = failed[0]
    observed = "; ".join(f"{side}: {outcome.detail}" for side, outcome in failed)
    if first.result == "untested":
        return Finding("unknown", subject, observed=observed, hosts=(name,))
    if first.failure == "join-refused" and link_layer == "InfiniBand":  # It may have no multicast LID left.
        return Finding("skip", subject, observed=f"the subnet manager made no multicast group; {observed}")
    mark = _symptom(pair_outcome)
    cause, fix = matrix.SYMPTOMS[mark]
    if mark in (matrix.NOT_SENT, matrix.NOT_RECEIVED):
        cause = f"Nothing reaches {name} from {pair.peer if name == pair.host else pair.host}; the other way works."
    elif first.failure == "came-back":
        cause, fix = "The two ports have the same MAC or IP address.", "compare `ip address` on the two nodes"
    elif mark == matrix.FAILED and (first.errno or first.result == "unlisted"):
        cause, fix = f"{name} could not set up a queue pair for this path.", f"rdmakit check, on {name}"
    return Finding(
        "fail", subject, observed=observed, cause=cause, fix=fix, hosts=tuple(sorted((pair.host, pair.peer)))
    )


def _unusable(name: str, mesh_port: MeshPort) -> Finding:
    status: Status = "fail" if mesh_port.required else "warn"
    observed = f"{mesh_port.port} on {name} cannot move data"
    return Finding(
        status,
        f"{name} {mesh_port.port}",
        observed=observed,
        cause=mesh_port.problem,
        fix=f"rdmakit check, on {name}",
        check="mesh.port",
        hosts=(name,),
    )


def of_hello(name: str, hello: Hello) -> list[Finding]:
    """Return what a node says is wrong with its ports."""
    findings = [_unusable(name, mesh_port) for mesh_port in hello.offers if mesh_port.problem]
    if hello.problem:
        observed, fix = f"{name} has no port to offer", f"rdmakit check, on {name}"
        findings.append(
            Finding("fail", name, observed=observed, cause=hello.problem, fix=fix, check="mesh.port", hosts=(name,))
        )
    return findings


def _mark_without_a_failure(findings: list[Finding]) -> str:
    statuses = {finding.status for finding in findings}
    if "unknown" in statuses:
        return matrix.UNKNOWN
    return matrix.PASSED if "pass" in statuses else matrix.UNTESTED


def _rail(pair: Pair, ours: MeshPort, theirs: MeshPort, job_result: JobResult[object]) -> tuple[list[Finding], str]:
    """Return the findings about two ports, and their mark."""
    subject = " <-> ".join(sorted((f"{pair.host} {ours.port}", f"{pair.peer} {theirs.port}")))
    findings = [
        _unusable(name, mesh_port) for name, mesh_port in ((pair.host, ours), (pair.peer, theirs)) if mesh_port.problem
    ]
    mark = ""
    if ours.problem:
        mark = matrix.UNUSABLE
    elif theirs.problem:
        mark = matrix.PEER_UNUSABLE
    elif ours.limited and theirs.limited:
        observed = "both are only limited members, which cannot talk to each other"
        hosts = tuple(sorted((pair.host, pair.peer)))
        return [Finding("skip", subject, observed=observed, check="mesh.rail", hosts=hosts)], matrix.UNTESTED
    blockers = tuple((fault.check, fault.subject) for fault in findings)
    pair_outcomes = {
        item.own.probe: item
        for item in job_result.items
        if isinstance(item, PairOutcome) and item.own.port == ours.port
    }
    for probe in probes_between(ours, theirs, sampled=pair.sampled):
        if probe in pair_outcomes:
            finding = _of_probe(pair, subject, pair_outcomes[probe], ours.link_layer)
            if finding.status == "fail":
                mark = mark or _symptom(pair_outcomes[probe])
            if finding.status in ("fail", "unknown") and probe in BASIC:
                blockers = ((f"mesh.{probe}", subject),)
        elif blockers:
            finding = Finding("blocked", subject, blocked_by=blockers)
        else:
            observed = f"the session with {pair.peer} {job_result.problem}"
            finding = Finding("unknown", subject, observed=observed, fix=_MORE_TIME, hosts=(pair.peer,))
        findings.append(replace(finding, check=f"mesh.{probe}"))
    return findings, mark or _mark_without_a_failure(findings)


def unknown(own: Hello) -> Marks:
    """Return the marks for a peer with which nothing could be tried."""
    return {mesh_port.port: (matrix.UNUSABLE if mesh_port.problem else matrix.UNKNOWN, 0) for mesh_port in own.offers}


def with_peer(pair: Pair, own: Hello, job_result: JobResult[object]) -> tuple[list[Finding], Marks]:
    """Return the findings of one session, and how each of our ports fared in it."""
    host, peer = pair.host, pair.peer
    theirs = next((item for item in job_result.items if isinstance(item, Hello)), None)
    if theirs is None:
        observed = f"the session with {peer} {job_result.problem}"
        lost = Finding("unknown", peer, observed=observed, fix=_MORE_TIME, check="mesh.join", hosts=(peer,))
        return [lost], unknown(own)
    pairs = pairs_of(own, theirs, pair.leader)
    findings: list[Finding] = []
    marks = {} if pairs or theirs.problem else unknown(own)
    for ours, other in pairs:
        found, mark = _rail(pair, ours, other, job_result)
        findings += found
        marks[ours.port] = (mark, theirs.offers.index(other))
    for name, hello, paired in (
        (host, own, [rail[0] for rail in pairs]),
        (peer, theirs, [rail[1] for rail in pairs]),
    ):
        findings += of_hello(name, hello)
        for mesh_port in hello.offers:
            if mesh_port not in paired and pairs and not mesh_port.problem:
                observed = f"{peer if name == host else host} has no port on its rail, so it was not tested"
                findings.append(
                    Finding("warn", f"{name} {mesh_port.port}", observed=observed, check="mesh.rail", hosts=(name,))
                )
    kept_apart = bool(pairs) and all(ours.limited and other.limited for ours, other in pairs)
    if not kept_apart and not any(finding.status in ("pass", "fail", "unknown") for finding in findings):
        subject = " <-> ".join(sorted((host, peer)))
        fix = "give the ports that belong together the same `rail` in the expectation"
        findings.append(
            Finding(
                "unknown",
                subject,
                observed="no data moved",
                cause="The nodes share no rail that can be probed.",
                fix=fix,
                check="mesh.rail",
                hosts=(host, peer),
            )
        )
    return findings, marks


def idle_ports(host: str, own: Hello, ports: Sequence[matrix.PortView]) -> Iterator[Finding]:
    """Yield a doubt for each expected port that had nobody to try with, and for a limited member that had nobody."""
    if any(one.limited for one in own.offers) and all(set(port.marks) <= {matrix.UNTESTED} for port in ports):
        observed, fix = (
            "it is a limited member, and met no full one",
            "add a full member, such as the server, to the run",
        )
        yield Finding("unknown", host, observed=observed, fix=fix, check="mesh.rail", hosts=(host,))
        return
    for port in ports:
        if port.expected and set(port.marks) <= {matrix.UNTESTED, matrix.PEER_UNUSABLE}:
            observed = "it is expected, but no peer has a working port on its rail, so it moved no data"
            yield Finding("unknown", f"{host} {port.name}", observed=observed, check="mesh.rail", hosts=(host,))


def without_proven(findings: list[Finding], host: str, ports: Iterable[matrix.PortView]) -> list[Finding]:
    """Drop the warnings that a peer has no partner for a port of ours, where another peer had one."""
    proven = {f"{host} {port.name}" for port in ports if matrix.PASSED in port.marks}
    return [found for found in findings if found.check != "mesh.rail" or found.subject not in proven]


def folded(findings: list[Finding], peers: int) -> tuple[Finding, ...]:
    """Return the findings with, among many peers, only a count of the repetitive ones. The view has each pair."""
    distinct = tuple(dict.fromkeys(findings))
    if peers <= _MOST_PEERS_IN_FULL:
        return distinct
    seen: Counter[tuple[str, Status]] = Counter()
    left_out: Counter[tuple[str, Status]] = Counter()
    kept = []
    for found in distinct:
        kind = found.check, found.status
        seen[kind] += 1
        most = _MOST_FAULTS_IN_FULL if found.status in ("fail", "unknown") else 0
        of_a_pair = found.check in BETWEEN_PORTS or (found.check == "mesh.rail" and len(found.hosts) == 2)
        if of_a_pair and seen[kind] > most:
            left_out[kind] += 1
        else:
            kept.append(found)
    counts = []
    for (check, status), count in left_out.items():
        more = " more" if count < seen[check, status] else ""
        counts.append(Finding(status, "peers", observed=f"{count}{more} pairs of ports", check=check))
    return (*counts, *kept)

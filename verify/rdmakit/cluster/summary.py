"""One verdict for a cluster, from what each node found."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse

from ..base.frozen import frozen, replace
from ..base.text import natural
from ..model.findings import Finding, Result, Verdict
from ..model.matrix import PASSED, UNKNOWN, UNUSABLE, Attachment, Profile, View
from ..model.result_file import LEVELS, seconds_of
from . import ages, drift, likeness, pairs, speed, untested
from .links import Links
from .locate import blames_nobody, locate

_ABOUT_ONE_NODE = ("mesh.port", "mesh.rail", "mesh.bandwidth", "mesh.middleware", "mesh.neighbours")
_BEHIND_A_FAULT = Finding(
    "unknown", "nodes", observed="a fault of the network hits its traffic", check="mesh.result", scope="fabric"
)


@frozen
class NodeResults:
    """What one node left. It may have left nothing."""

    check: Result | None = None
    mesh: Result | None = None

    @property
    def results(self) -> list[Result]:
        """The newest first."""
        return sorted(filter(None, (self.check, self.mesh)), key=lambda result: -seconds_of(result.time))

    @property
    def profile(self) -> Profile | None:
        return next((result.profile for result in self.results if result.profile), None)


@frozen
class Summary:
    """The cluster's findings, each with the hosts that it is about."""

    result: Result
    verdicts: dict[str, Verdict]
    nodes: Mapping[str, NodeResults]  # Without the outdated results.
    views: dict[str, View]
    links: Links  # The outcomes by which blame was laid, also those of earlier runs.
    at_fault: set[str]  # The hosts that have a fault of their own, or were silent.
    failed_peers: dict[str, set[str]]  # In this run or an earlier one.
    not_tested: dict[str, list[str]]  # Each with the hosts of which it is true, or none if it is true of all.
    times: tuple[str, ...]  # When the results were taken, the oldest first. The outdated ones are among them.
    cables: Mapping[str, Attachment]  # By the port's GUID, and by its host and name.


def no_result(kind: str, host: str, why: str) -> Result:
    """Return what stands in for a result that was asked for and did not come."""
    return Result(kind, host, "full", "live", (Finding("unknown", "nodes", observed=why, check="mesh.result"),))


def is_no_result(result: Result) -> bool:
    said = [(found.check, found.status, found.advisory) for found in result.findings]
    return said == [("mesh.result", "unknown", False)] and not (result.view and result.view.peers)


def about_itself(mesh: Result) -> list[Finding]:
    """Return what a node's part in the mesh found wrong with that node alone."""
    return [
        found
        for found in mesh.findings
        if found.status in ("fail", "warn", "unknown")
        and (found.layer != "mesh" or (found.check in _ABOUT_ONE_NODE and found.hosts == (mesh.host,)))
    ]


def _weighty(result: Result, findings: Collection[Finding]) -> list[Finding]:
    """A warning that fails a strict check is still no reason to drain the node."""
    return [
        replace(finding, status="fail", effect="spares-jobs") if result.strict and finding.status == "warn" else finding
        for finding in findings
        if finding.status in ("fail", "warn") or (finding.status == "unknown" and not finding.advisory)
    ]


def _explains_traffic(found: Finding) -> bool:
    """Old firmware, say, is no reason for traffic to fail, and must not hide that it does."""
    return found.status == "fail" and found.effect != "spares-jobs"


def _own(node: NodeResults) -> list[Finding]:
    """Return what a node found wrong with itself, each thing once."""
    check, mesh = node.check, node.mesh
    found = _weighty(check, check.findings) if check else []
    if mesh is None:
        return found
    explained = any(map(_explains_traffic, found))
    said = {(finding.check, finding.subject, finding.status) for finding in found}
    checked_since = check is not None and seconds_of(check.time) > seconds_of(mesh.time)
    for finding in _weighty(mesh, about_itself(mesh)):
        if finding.layer == "mesh":
            is_new = not explained
        else:
            is_new = not checked_since and (finding.check, finding.subject, finding.status) not in said
        if is_new:
            found.append(finding)
    return found


def cable_of(host: str, port: str, view: View | None, cables: Mapping[str, Attachment]) -> Attachment | None:
    """`cables` are by GUID and by name."""
    guids = [one.guid for one in (view.ports if view else ()) if one.name == port and one.guid]
    names = (f"{name} {port}" for name in (host, host.partition(".")[0]))
    return next((cables[key] for key in (*guids, *names) if key in cables), None)


def _with_cable(host: str, found: Finding, view: View | None, cables: Mapping[str, Attachment]) -> Finding:
    """Add the switch and its port to a node's finding about one of its ports."""
    cable = cable_of(host, found.subject, view, cables)
    return (
        replace(found, observed=f"{found.observed}; it is cabled to {cable.switch} port {cable.port}")
        if cable
        else found
    )


def _of_scan(scan: Result, hosts: Collection[str]) -> Iterator[Finding]:
    """An adapter's description has its host's short name."""
    known = {host.partition(".")[0]: host for host in hosts}
    for found in _weighty(scan, scan.findings):
        named = (known.get(name.partition(".")[0]) for name in found.hosts)
        yield replace(found, scope="fabric", hosts=tuple(filter(None, named)))


def _doubt_about_traffic(host: str, views: Mapping[str, View]) -> str:
    view = views[host]
    if not any(PASSED in port.marks for port in view.ports):
        return "it exchanged data with no peer"
    idle = [port for port in view.ports if PASSED not in port.marks and UNUSABLE not in port.marks]
    if any(port.expected or port.failed or UNKNOWN in port.marks for port in idle):
        return "one of its ports exchanged data with no peer"
    unfinished = {
        peer
        for port in view.ports
        if UNKNOWN in port.marks
        for peer, mark in zip(view.peers, port.marks)
        if mark == UNKNOWN and peer in views
    }
    # A peer that does not list this host has worked only since, in a run with others.
    if any(host in views[peer].peers and any(PASSED in one.marks for one in views[peer].ports) for peer in unfinished):
        return "traffic with a peer that works was not tested"
    return ""


def _doubt(host: str, node: NodeResults, kinds: Collection[str]) -> str:
    """Return why a node against which nothing speaks lacks a result. `kinds` are the results that others have."""
    if node.check is None and node.mesh is None:
        return "it left no result: it was unreachable, or died"
    if node.check is None and "check" in kinds:
        return "it left no check result, as the others did"
    if node.check and node.check.verdict != "ready":
        return "" if is_no_result(node.check) else "its own check could not tell"
    if node.mesh and node.mesh.view and node.mesh.view.peers:
        return ""
    if node.mesh and is_no_result(node.mesh):
        return node.mesh.findings[0].observed or "its part in the mesh left no result"
    return "it left no mesh result: verify it together with another host" if "mesh" in kinds else ""


def _grouped(findings: list[tuple[str, Finding]]) -> Iterator[Finding]:
    """Say once what several hosts say alike, down to the port and what was seen."""
    groups: dict[tuple[object, ...], list[tuple[str, Finding]]] = defaultdict(list)
    for host, found in findings:
        said = (found.status, found.check, found.subject, found.observed, found.cause, found.fix)
        weight = (found.scope, found.effect, found.workload, found.blocked_by)
        groups[(*said, *weight, found.repair_tag, found.commands, found.look, found.until_reboot)].append((host, found))
    for group in groups.values():
        yield replace(group[0][1], hosts=tuple(dict.fromkeys(host for host, _ in group)))


def _current(host: str, node: NodeResults, outdated: Collection[tuple[str, str]]) -> NodeResults:
    return NodeResults(**{result.kind: result for result in node.results if (host, result.kind) not in outdated})


def _settled(node: NodeResults) -> NodeResults:
    """Drop the doubts of a check whose port could not send to itself, if that port moved data with a peer."""
    check, mesh = node.check, node.mesh
    if not (check and mesh and mesh.view) or LEVELS.index(mesh.level) < LEVELS.index(check.level):
        return node
    proven = {port.name for port in mesh.view.ports if PASSED in port.marks}

    def is_settled(found: Finding) -> bool:
        if found.status != "unknown" or not found.needs_peer or found.workload:  # The mesh did not run as that.
            return False
        return bool(proven) if found.check == "traffic.any" else found.subject in proven

    return replace(node, check=replace(check, findings=tuple(filterfalse(is_settled, check.findings))))


def _located(
    suspects: list[Finding], nodes: Mapping[str, NodeResults], own: list[tuple[str, Finding]]
) -> Iterator[Finding]:
    """A host without a current view stays unknown. A node's own finding is the better cause for what fails at it."""
    stopped = {host for host, found in own if _explains_traffic(found)}
    damaging = {host for host, found in own if found.effect == "damages-data"}
    for found in suspects:
        explained = damaging if found.effect == "damages-data" else stopped
        hosts = tuple(host for host in found.hosts if host in nodes and nodes[host].mesh)
        if hosts and (found.scope != "node" or not explained.issuperset(hosts)):
            yield replace(found, hosts=hosts)


def _by_host(findings: Iterable[tuple[str, Finding]]) -> dict[str, list[Finding]]:
    grouped: dict[str, list[Finding]] = {}
    for host, found in findings:
        grouped.setdefault(host, []).append(found)
    return grouped


def _counts(found: Finding, strict: bool) -> bool:
    return found.status in ("fail", "unknown") or (strict and found.status == "warn")


def summarise(
    results: Mapping[str, NodeResults],
    cables: Mapping[str, Attachment],
    *,
    scans: Sequence[Result] = (),
    strict: bool = False,
    max_age: float | None = None,
) -> Summary:
    """A host that is only known as another's peer is unknown. `cables` are by GUID, and `scans` results of `fabric`."""
    given = [result for node in results.values() for result in node.results]
    outdated = ages.outdated(given, max_age)
    # A scan can be too old for the nodes' results, but does not make them so.
    old_scans = {key: why for key, why in ages.outdated([*given, *scans], max_age).items() if key[1] == "fabric"}
    current = {host: _settled(_current(host, node, outdated)) for host, node in results.items()}
    views = {
        host: node.mesh.view for host, node in current.items() if node.mesh and node.mesh.view and node.mesh.view.peers
    }
    hosts = set(results).union(*(view.peers for view in views.values()))
    nodes = {host: current.get(host, NodeResults()) for host in sorted(hosts, key=natural)}
    profiles = {host: profile for host, node in nodes.items() if (profile := node.profile)}
    own = [(host, finding) for host, node in nodes.items() for finding in _own(node)]
    own += likeness.findings({host: profile.census for host, profile in profiles.items() if profile.census})
    cables = {**{cable.guid: cable for scan in scans for cable in scan.cables}, **cables}
    by_guid_or_name = {**{cable.adapter: cable for cable in cables.values()}, **cables}
    own = [(host, _with_cable(host, finding, views.get(host), by_guid_or_name)) for host, finding in own]
    sick = {host for host, finding in own if finding.status == "fail"}
    meshes = {host: node.mesh for host, node in results.items() if node.mesh}
    matrix = pairs.reconciled(meshes, {host for host, kind in outdated if kind == "mesh"})
    links = Links(matrix)
    suspects = list(_located([*locate(links, cables), *speed.against_the_median(views)], nodes, own))
    hit = _by_host((host, found) for found in filter(blames_nobody, suspects) for host in found.hosts)
    located = [replace(found, hosts=()) if blames_nobody(found) else found for found in suspects]
    located += [found for scan in scans if (scan.host, scan.kind) not in old_scans for found in _of_scan(scan, nodes)]
    bad = sick.union(*(found.hosts for found in located if found.status == "fail"))
    kinds = {result.kind for node in nodes.values() for result in node.results}
    doubts = []
    for host in filterfalse(bad.__contains__, nodes):
        why = outdated.get((host, "check")) or outdated.get((host, "mesh")) or _doubt(host, nodes[host], kinds)
        if why or (host not in hit and host in views and (why := _doubt_about_traffic(host, views))):
            doubts.append((host, Finding("unknown", "nodes", observed=why, check="mesh.result")))
        elif host in hit:
            roots = tuple((found.check, found.subject) for found in hit[host])
            doubts.append((host, replace(_BEHIND_A_FAULT, blocked_by=roots)))
    findings = [*_grouped(own), *located, *_grouped(doubts), *drift.findings(profiles, _by_host(own))]
    if strict:
        bad.update(host for finding in findings if finding.status == "warn" for host in finding.hosts)
    doubtful = {host for finding in findings if finding.status == "unknown" for host in finding.hosts}
    verdicts: dict[str, Verdict] = dict.fromkeys(nodes, "ready")
    for host in nodes:
        if host in bad:
            verdicts[host] = "not-ready"
        elif host in doubtful:
            verdicts[host] = "unknown"
    if good := tuple(host for host, verdict in verdicts.items() if verdict == "ready"):
        findings.append(
            Finding("pass", "nodes", observed=f"{len(good)} of {len(nodes)} are ready", check="mesh.result", hosts=good)
        )
    findings.sort(key=lambda found: (("fail", "unknown", "warn", "pass").index(found.status), -len(found.hosts)))
    real = [result for node in nodes.values() for result in node.results if not is_no_result(result)]
    level, gaps = min((result.level for result in real), key=LEVELS.index, default=LEVELS[0]), untested.of(real, views)
    gaps.update({f"the fabric: {why}": [] for why in old_scans.values()})
    result = Result("report", "cluster", level, "snapshot", tuple(findings), tuple(gaps), strict)
    times = sorted({one.time for one in given if not is_no_result(one)}, key=seconds_of)
    blamed = {host for found in findings if found.scope == "node" and _counts(found, strict) for host in found.hosts}
    failed_peers = pairs.failed_peers(matrix)
    return Summary(result, verdicts, nodes, views, links, blamed, failed_peers, gaps, tuple(times), by_guid_or_name)

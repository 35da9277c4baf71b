"""One verdict for a cluster, from what each node found."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ..facts.tree import natural
from ..findings import Finding, Result, Verdict
from ..frozen import frozen, replace
from . import drift, speed
from .locate import locate
from .view import PASSED, UNKNOWN, UNUSABLE, Profile, View


@frozen
class NodeResults:
    """What one node left. It may have left nothing."""

    check: Result | None = None
    mesh: Result | None = None

    @property
    def profile(self) -> Profile | None:
        return next((result.profile for result in (self.check, self.mesh) if result and result.profile), None)


@frozen
class Summary:
    """The cluster's findings, each with the hosts that it is about."""

    result: Result
    verdicts: dict[str, Verdict]
    nodes: Mapping[str, NodeResults]
    views: dict[str, View]


def about_itself(mesh: Result) -> list[Finding]:
    """Return what a node's part in the mesh found wrong with that node alone."""
    checks = ("mesh.port", "mesh.rail", "mesh.bandwidth")
    return [one for one in mesh.findings if one.check in checks and one.hosts == (mesh.host,) and one.status != "skip"]


def _own(node: NodeResults) -> list[Finding]:
    """Return what a node found wrong with itself."""
    found = [
        replace(finding, status="fail") if result.strict and finding.status == "warn" else finding
        for result in filter(None, [node.check])
        for finding in result.findings
        if finding.status in ("fail", "warn") or (finding.status == "unknown" and not finding.advisory)
    ]
    if node.mesh and not any(finding.status == "fail" for finding in found):
        found += about_itself(node.mesh)
    return found


def _doubt(node: NodeResults, views: Mapping[str, View], meshed: bool) -> str:
    """Return why a node against which nothing speaks is not proven."""
    view = node.mesh and node.mesh.view
    if node.check is None and node.mesh is None:
        return "it left no result: it was unreachable, or died"
    if node.check and node.check.verdict != "ready":
        return "its own check could not tell"
    if not view:
        return "its part in the mesh left no result" if meshed else ""
    if not any(PASSED in port.marks for port in view.ports):
        return "it exchanged data with no peer"
    idle = [port for port in view.ports if PASSED not in port.marks and UNUSABLE not in port.marks]
    if any(port.expected or port.failed or UNKNOWN in port.marks for port in idle):
        return "one of its ports exchanged data with no peer"
    unfinished = [
        peer
        for port in view.ports
        if UNKNOWN in port.marks
        for peer, mark in zip(view.peers, port.marks)
        if mark == UNKNOWN
    ]
    living = (peer for peer in unfinished if peer in views and any(PASSED in port.marks for port in views[peer].ports))
    return "traffic with a peer that works was not tested" if any(living) else ""


def _grouped(findings: list[tuple[str, Finding]]) -> Iterator[Finding]:
    groups: dict[tuple[str, ...], list[tuple[str, Finding]]] = defaultdict(list)
    for host, finding in findings:
        groups[finding.status, finding.check, finding.cause or finding.observed, finding.fix].append((host, finding))
    for group in groups.values():
        yield replace(group[0][1], hosts=tuple(dict.fromkeys(host for host, _ in group)))


def summarise(results: Mapping[str, NodeResults], switches: Mapping[str, str], *, strict: bool = False) -> Summary:
    """A host that is only known as another's peer is unknown."""
    views = {host: node.mesh.view for host, node in results.items() if node.mesh and node.mesh.view}
    hosts = set(results).union(*(view.peers for view in views.values()))
    nodes = {host: results.get(host, NodeResults()) for host in sorted(hosts, key=natural)}
    meshed = any(node.mesh for node in nodes.values())
    own = [(host, finding) for host, node in nodes.items() for finding in _own(node)]
    sick = {host for host, finding in own if finding.status == "fail"}
    # A node's own finding is the better cause for the traffic that fails at it.
    suspects = (*locate(views, switches), *speed.against_the_median(views))
    located = [found for found in suspects if found.scope != "node" or not sick.issuperset(found.hosts)]
    bad = sick.union(*(found.hosts for found in located))
    doubts = [
        (host, Finding("unknown", "nodes", why, check="mesh.result"))
        for host, node in nodes.items()
        if host not in bad and (why := _doubt(node, views, meshed))
    ]
    profiles = {host: node.profile for host, node in nodes.items() if node.profile}
    findings = [*_grouped(own), *located, *_grouped(doubts), *drift.findings(profiles)]
    if strict:
        bad.update(host for finding in findings if finding.status == "warn" for host in finding.hosts)
    doubtful = {host for finding in findings if finding.status == "unknown" for host in finding.hosts}
    verdicts: dict[str, Verdict] = {
        host: "not-ready" if host in bad else "unknown" if host in doubtful else "ready" for host in nodes
    }
    if good := tuple(host for host, verdict in verdicts.items() if verdict == "ready"):
        findings.append(
            Finding("pass", "nodes", f"{len(good)} of {len(nodes)} are ready", check="mesh.result", hosts=good)
        )
    findings.sort(key=lambda found: (("fail", "unknown", "warn", "pass").index(found.status), -len(found.hosts)))
    untested = tuple(dict.fromkeys(words for node in nodes.values() if node.mesh for words in node.mesh.not_tested))
    untested += ("traffic between the nodes",) * (not meshed)
    return Summary(
        Result("report", "cluster", "full", "snapshot", tuple(findings), untested, strict), verdicts, nodes, views
    )

"""What a cluster's verdict does not cover."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from ..model.findings import THE_WIRE, Result
from ..model.matrix import PASSED, View


def _are_of_one_run(views: Mapping[str, View]) -> bool:
    """In one run, even in a sample, each host is met as often as it meets, and all are connected."""
    met = Counter(peer for view in views.values() for peer in view.peers)
    if any(met[host] != len(views.keys() & view.peers) for host, view in views.items()):
        return False
    edge = list(views)[:1]
    left = set(views) - set(edge)
    while edge and left:
        near = left.intersection(views[edge.pop()].peers)
        left -= near
        edge += near
    return not left


def of(results: Sequence[Result], views: Mapping[str, View]) -> dict[str, list[str]]:
    """Return each gap with the hosts that have it, or with none if all do."""
    on_the_wire = {host for host, view in views.items() if any(PASSED in port.marks for port in view.ports)}
    gaps: dict[str, dict[str, None]] = defaultdict(dict)
    for result in sorted(results, key=lambda result: result.kind != "mesh"):
        for words in result.not_tested:
            if words != THE_WIRE or (views and result.host not in on_the_wire):
                gaps[words][result.host] = None
    everybody = len({result.host for result in results})
    found = {words: list(hosts) if len(hosts) < everybody else [] for words, hosts in gaps.items()}
    if not views:
        found["traffic between the nodes (the playbook rdmakit.stack.verify, or `rdmakit mesh`, tests it)"] = []
    elif not _are_of_one_run(views):
        found["all pairs in one run: these results are from several"] = []
    if not any(result.kind == "check" for result in results):
        found["what only `rdmakit check` tests on each node"] = []
    return found

"""Brings the nodes' results to the first live host, for a run that has no controller."""

from __future__ import annotations

import json
import time
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress

from ..base.frozen import replace
from ..cluster.received import received
from ..cluster.summary import NodeResults, about_itself
from ..model.findings import EXIT_CODES, Result
from ..model.result_file import as_document
from .exchange import Exchange
from .rendezvous import MeshRun
from .schedule import peers_of

_ANSWER_SECONDS = 300  # For the collector to judge and print.
_NO_CODE = -1


def slim(result: Result) -> str:
    """The view says how the pairs fared, so only what a node found about itself has to travel. Its peers are known."""
    view = result.view and replace(result.view, peers=())
    return json.dumps(as_document(replace(result, findings=tuple(about_itself(result)), view=view)))


def gathered(mesh_run: MeshRun, own: Result, posted: Mapping[int, Callable[[], bytes]]) -> dict[str, NodeResults]:
    hosts = mesh_run.hosts
    nodes = {**dict.fromkeys(hosts, NodeResults()), own.host: NodeResults(mesh=own)}
    for index, text in posted.items():
        with suppress(ValueError, RecursionError, LookupError, TypeError, zlib.error):
            document = json.loads(text())
            document["view"]["peers"] = [
                hosts[peer] for peer in sorted(peers_of(index, len(hosts), mesh_run.plan.sample))
            ]
            nodes[hosts[index]] = NodeResults(mesh=received(document, "mesh", hosts[index], hosts, own.time))
    return nodes


def merge(
    mesh_run: MeshRun, exchange: Exchange, own: Result, deadline: float, report: Callable[[dict[str, NodeResults]], int]
) -> int | None:
    """Return the cluster's exit code, which `report` gives on one host, or None if this node is alone.

    By `deadline` the slowest node has its result. If the collector dies, the next host takes over.
    """
    posted = exchange.store(slim(own), deadline, "collecting results")
    while posted and not exchange.left_out:
        is_collector = all(index in exchange.gone for index in posted if index < mesh_run.index)
        code = report(gathered(mesh_run, own, posted)) if is_collector else _NO_CODE
        codes = exchange.tell_all(int, code, time.monotonic() + _ANSWER_SECONDS, "")
        for found in (code, *codes.values()):
            if found in EXIT_CODES.values():
                return found
    return None

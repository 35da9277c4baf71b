"""Judges the bandwidth of a node's own ports against their line rates.

A port's figure is its best over its peers, since a slow peer or an oversubscribed spine lowers the others.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ..cluster.speed import SLOW_PORT_FIX, in_words
from ..model.findings import Finding
from ..model.matrix import Speed
from ..probes.perftest import Placement
from .bandwidth import Measurement
from .lockstep import PairOutcome
from .rails import MeshPort

_NO_RUN_FIX = "see that no firewall drops perftest's TCP port, the one after the mesh's, which gives 0 too"


def best(mesh_port: MeshPort, items: Sequence[object]) -> Speed | None:
    found = [item for item in items if isinstance(item, Measurement) and item.port == mesh_port.port]
    if not found:
        return None
    latency = min((one.latency for one in found if one.latency), default=None)
    sent, received = max(one.sent for one in found), max(one.received for one in found)
    return Speed(sent, received, latency, mesh_port.wire_gbps, found[0].gpu)


def of_port(host: str, mesh_port: MeshPort, items: Sequence[object], share: float) -> Finding:
    """`items` are from all of the node's bandwidth sessions."""
    speed, subject = best(mesh_port, items), f"{host} {mesh_port.port}"
    check, hosts = "mesh.bandwidth", (host,)
    if speed is None:
        pair_outcomes = [item for item in items if isinstance(item, PairOutcome) and item.own.port == mesh_port.port]
        failed = [side for one in pair_outcomes for side in (one.own, one.theirs) if side.result != "ok"]
        if failed and all(side.result == "unsupported" for side in failed):
            return Finding("skip", subject, observed=failed[0].detail, check=check, hosts=hosts)
        why = failed[0].detail if failed else "no session with a peer finished"
        return Finding("unknown", subject, observed=f"it was not measured: {why}", check=check, hosts=hosts)
    floor = share * (mesh_port.gbps or 0)
    if slow := [way for way, rate in (("sends", speed.sent), ("receives", speed.received)) if rate <= floor]:
        short = (
            f"under {share:.0%} of the {mesh_port.gbps:.0f} Gb/s that it should carry" if floor else "next to nothing"
        )
        cause = f"The port {' and '.join(slow)} {short}."
        fix = SLOW_PORT_FIX if speed.sent and speed.received else f"{_NO_RUN_FIX}; then {SLOW_PORT_FIX}"
        return Finding("fail", subject, observed=in_words(speed), cause=cause, fix=fix, check=check, hosts=hosts)
    return Finding("pass", subject, observed=in_words(speed), check=check)


def not_tested(places: Mapping[str, Placement], items: Sequence[object]) -> Iterator[str]:
    found = [item for item in items if isinstance(item, Measurement)]
    if any(places[one.port].gpu and not one.gpu for one in found):
        yield "bandwidth from GPU memory, which needs the GPUs in this job and a perftest that was built for them"
    if untimed := {one.port for one in found} - {one.port for one in found if one.latency}:
        yield f"the latency of {', '.join(sorted(untimed))}, which perftest could not time"

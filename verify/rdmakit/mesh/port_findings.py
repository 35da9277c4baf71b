"""What a node's traffic with all its peers says about each of its own ports."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..cluster import bad_paths
from ..model import matrix
from ..model.findings import Finding
from . import paths
from .local_ports import LocalPorts
from .port_sweep import udp_port_from
from .rails import Hello
from .schedule import Plan
from .sweep import Swept

_GC_THRESH = "net.ipv{}.neigh.default.gc_thresh"


def idle_ports(host: str, own: Hello, ports: Sequence[matrix.PortView]) -> Iterator[Finding]:
    """Yield a doubt for each expected port that had nobody to try with, and for a limited member that had nobody."""
    if any(one.limited for one in own.offers) and all(set(port.marks) <= {matrix.UNTESTED} for port in ports):
        observed, fix = (
            "it is a limited member, and met no full one",
            "add a full member, such as the server, to the run",
        )
        yield Finding("unknown", host, observed=observed, fix=fix, check="mesh.rail", hosts=(host,))
        return
    for mesh_port, port in zip(own.offers, ports):
        subject = f"{host} {port.name}"
        if port.expected and set(port.marks) <= {matrix.UNTESTED, matrix.PEER_UNUSABLE} and not mesh_port.problem:
            observed = "it is expected, but no peer has a working port on its rail, so it moved no data"
            yield Finding("unknown", subject, observed=observed, check="mesh.rail", hosts=(host,))
        elif set(port.marks) <= {matrix.UNTESTED} and not (mesh_port.problem or mesh_port.limited):
            observed = "no peer has a port on its rail, so it was not tested"
            yield Finding("warn", subject, observed=observed, check="mesh.rail", hosts=(host,))


def _varied_flows(plan: Plan, swept: Swept, port: str) -> int:
    """Return the number of a port's flows that were meant to find paths, and arrived."""
    if plan.level != "full" or plan.paths == 1:
        return 0
    legs = swept.legs.get(port, {})
    return sum(leg.flows for peer, leg in legs.items() if leg.many_paths and swept.marks[peer, port] == matrix.PASSED)


def of_paths(
    host: str, plan: Plan, own: LocalPorts, swept: Swept, ports: Sequence[matrix.PortView]
) -> Iterator[Finding]:
    for port in ports:
        subject = f"{host} {port.name}"
        if peers := port.bad_paths.count(matrix.BAD_PATH):
            yield bad_paths.finding(subject, f"with {peers} of its peers", host, port.bad_flows)
        elif (flows := _varied_flows(plan, swept, port.name)) and udp_port_from(own.targets[port.name]):
            chance = min(paths.coverage(plan.paths, flows), 0.9999)
            observed = f"{flows} flows arrived, which cover {plan.paths} equal-cost paths with {chance:.2%} probability"
            yield Finding("pass", subject, observed=observed, check="mesh.path")


def of_sweep(host: str, swept: Swept, *, all_connected: bool) -> Iterator[Finding]:
    """Yield what kept this node from its part in the sweep."""
    for port, problem in swept.problems.items():
        yield Finding(
            "unknown",
            f"{host} {port}",
            observed=f"it could not exchange datagrams with all peers: {problem}",
            fix=f"rdmakit check, on {host}; srun gives a node only one CPU unless it has --exclusive",
            check="mesh.port",
            hosts=(host,),
        )
    for version, (needed, limit) in swept.crowded.items():
        setting = _GC_THRESH.format(version)
        yield Finding(
            "warn" if all_connected else "unknown",
            f"IPv{version} neighbours",
            observed=f"the table takes {limit} entries, and the peers need {needed}, so only a few got datagrams",
            cause="Each peer takes an entry on each rail. While the table is full, new connections fail.",
            fix=f"raise {setting}2 and gc_thresh3, in /etc/sysctl.d",
            commands=(f"sysctl -w {setting}3={2 * needed} {setting}2={needed}",),
            until_reboot=True,
            check="mesh.neighbours",
            hosts=(host,),
        )


def paths_not_tested(plan: Plan, own: LocalPorts, swept: Swept) -> Iterator[str]:
    for port, target in own.targets.items():
        if target.port.link_layer != "Ethernet" or not target.gid or target.gid.type != "RoCE v2":
            continue
        if plan.level != "full" or plan.paths == 1 or port not in own.with_datagrams:
            yield "each of the network's equal-cost paths"
        elif port in swept.legs and not udp_port_from(target):
            yield f"whether {target.device.provider} gives each flow a UDP source port, and so a path, of its own"

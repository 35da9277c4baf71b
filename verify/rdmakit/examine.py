"""One `check`: read the facts, probe what can be probed, and judge."""

from __future__ import annotations

from dataclasses import replace

from .checks import engine, traffic
from .checks.case import Case
from .facts.gather import gather
from .facts.model import Device, Port
from .facts.tree import Tree
from .findings import Result
from .probes.model import Target

_EXCHANGES = {"quick": 1, "full": 100}


def target(case: Case, device: Device, port: Port, probes: tuple[str, ...]) -> Target:
    """Return how to send from a port."""
    gid = next(iter(case.gids(device, port)), None)
    wanted = case.expectation
    exchanges = _EXCHANGES[case.level]
    return Target(
        device, port, gid, case.ip(device, port), probes, exchanges, wanted.traffic_class, wanted.service_level
    )


def _stalls(broken: engine.Broken, device: Device, port: Port) -> bool:
    """Tell whether probing a port would only wait: libibverbs spends 5 s on a node that it cannot open."""
    labels = (f"device:{device.name}", f"node:{device.name}", f"link:{port.name}", f"gid:{port.name}")
    return any(label in broken for label in labels)


def probe(case: Case, deadline: float) -> Case:
    """Run the level's probes, and return the case with their results."""
    from .probes import worker

    broken = engine.what_is_broken(case)
    planned = [(device, port, traffic.probes_for(case, device, port)) for device, port in case.ports]
    targets = [
        target(case, device, port, tuple(probes))
        for device, port, probes in planned
        if probes and not _stalls(broken, device, port)
    ]
    case = replace(case, probed=worker.run(targets, deadline))
    if targets and not all(case.facts.module(name).loaded for name in ("ib_uverbs", "rdma_ucm")):
        again = gather(Tree(), case.expectation, deadline)  # Probing loads these, and their nodes come with them.
        case = case if again.problems else replace(case, facts=again)
    return case


def _not_tested(case: Case) -> tuple[str, ...]:
    if case.level == "passive" or case.source != "live":
        return ("any traffic",)
    untested = ["the wire, since loopback stays inside the adapter (rdmakit mesh tests it)"]
    if any(function.gpu for function in case.facts.pci or ()):
        untested.append("traffic to GPU memory")
    if any(device.provider == "efa" for device in case.devices):
        untested.append("EFA's SRD transport")
    return tuple(untested)


def examine(case: Case, deadline: float, *, strict: bool = False) -> Result:
    """Probe a node as far as the level asks, and return the result."""
    if case.source == "live" and case.level != "passive":
        case = probe(case, deadline)
    findings = tuple(engine.judge(case))
    return Result("check", case.facts.system.host, case.level, case.source, findings, _not_tested(case), strict)

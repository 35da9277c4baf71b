"""What a node brings to the mesh: its ports, how fast they should be, and why some cannot work."""

from __future__ import annotations

import time

from ..base.frozen import frozen, replace
from ..checks import engine, labels, pci, signs, traffic
from ..checks.case import Case
from ..knowledge.drivers import PEER_MEMORY_MODULES
from ..model.addressing import gid_address, is_roce
from ..model.facts import Device, Port
from ..model.findings import Finding
from ..model.probes import Target
from ..node import census
from ..node.probing import probe, target
from ..probes.perftest import Placement
from .rails import Hello, MeshPort, Source

_MOST_SOURCES = 16
_LOOPBACK_SECONDS = 40
_PCIE_PAYLOAD = 0.85  # The share of a PCIe link that its packets' headers leave.
_NVIDIA = "10de"
# Probe between nodes -> the loopback probe that has the same needs.
_NEEDS_AS = {"delivery": "ud", **{name: name for name in ("rc", "sizes", "uc", "ud", "rdma_cm", "multicast")}}


@frozen
class LocalPorts:
    """`hello` goes to the peers. The rest stays here."""

    hello: Hello
    targets: dict[str, Target]
    places: dict[str, Placement]
    expected: frozenset[str]
    faults: tuple[Finding, ...] = ()  # What else keeps the node from being ready.
    not_tested: tuple[str, ...] = ()


def attainable(case: Case, device: Device, port: Port) -> float | None:
    """Return the Gb/s that a port's wire and PCIe link can both carry. A software device has no such figure."""
    netdev, function = case.facts.network.netdev(port.netdev), case.facts.function(device)
    rate = pci.data_rate(port, port.rate or 0)
    if port.link_layer == "Ethernet":
        rate = (netdev.speed or 0) / 1000 if netdev else 0
    if function and function.speed and function.width and not (netdev and netdev.slaves):
        rate = min(rate, pci.capacity(function.speed, function.width) * _PCIE_PAYLOAD)
    return rate if rate > 0 and not device.soft else None


def placement(case: Case, device: Device) -> Placement:
    """Return the adapter's CPUs and, where the node can do GPUDirect, the options for the nearest GPU."""
    adapter = case.facts.function(device)
    if adapter is None:
        return Placement()
    gpus = [function for function in case.facts.pci or () if function.gpu and function.driver in ("nvidia", "amdgpu")]
    gpu = max(gpus, key=lambda gpu: len(set(gpu.bridges) & set(adapter.bridges)), default=None)
    options: tuple[str, ...] = ()
    if gpu is None or not set(gpu.bridges) & set(adapter.bridges):
        pass  # By way of the CPU, GPU memory is far slower than the wire.
    elif gpu.vendor != _NVIDIA:
        options = (f"--use_rocm={gpus.index(gpu)}",)
    elif any(case.facts.module(name).loaded for name in PEER_MEMORY_MODULES):
        options = (f"--use_cuda_bus_id={gpu.address}",)
    elif "Open Kernel Module" in (case.facts.system.gpu_driver or ""):
        options = (f"--use_cuda_bus_id={gpu.address}", "--use_cuda_dmabuf")
    return Placement(adapter.cpus or "", options)


def _probes(case: Case, device: Device, port: Port, level: str) -> tuple[str, ...]:
    probes = tuple(name for name, like in _NEEDS_AS.items() if not traffic.why_not(case, device, port, like))
    return probes if level == "full" else tuple(name for name in probes if name != "delivery")[:1]


def _mesh_port(case: Case, device: Device, port: Port, level: str) -> MeshPort:
    prefixes = {
        found.address: found.prefix for netdev in case.facts.network.netdevs for found in netdev.addresses or ()
    }
    gids = case.gids(device, port)[:_MOST_SOURCES] if is_roce(device, port) else []
    return MeshPort(
        port.name,
        port.link_layer,
        case.wanted(port).rail,
        _probes(case, device, port, level),
        tuple(Source(gid, prefixes.get(gid_address(gid))) for gid in gids),
        gbps=attainable(case, device, port),
        place=f"{device.pci or device.name}:{port.number}",
    )


def _faults(findings: list[Finding]) -> list[Finding]:
    """Return what decides a check's verdict. Whether data moves is for the mesh to find out."""
    return [
        found
        for found in findings
        if found.status == "fail" or (found.status == "unknown" and not found.advisory and found.layer != "traffic")
    ]


def local_ports_of(case: Case, level: str) -> LocalPorts:
    """Return the ports that count. One that cannot work is among them, with its root cause."""
    case = replace(case, level="passive")
    findings, broken = engine.assess(case)
    if _faults(findings):  # Loopback traffic may prove a rule wrong.
        case = probe(replace(case, level="quick"), time.monotonic() + _LOOPBACK_SECONDS)
        findings, broken = engine.assess(case)
    causes = {(finding.check, finding.subject): finding for finding in findings}
    mesh_ports, targets, places, not_tested = [], {}, {}, []
    said: list[Finding] = []  # What the peers are told is not repeated among the faults.
    for device, port in case.ports:
        if not case.counts(port.name):
            continue
        if port.name not in case.expected and signs.shares_address(case.facts, device, port):
            not_tested.append(f"traffic on {port.name}, which shares its address with another adapter")
            continue
        mesh_port = _mesh_port(case, device, port, level)
        needs = (*traffic.needs_of(device, port), labels.traffic(port.name), labels.firewall(port.name))
        if roots := [causes[root] for label in needs for root in broken.get(label, ()) if root in causes]:
            mesh_port = replace(mesh_port, problem=roots[0].cause, required=roots[0].status == "fail")
            if mesh_port.required:
                said.append(roots[0])
        mesh_ports.append(mesh_port)
        targets[port.name] = target(replace(case, level="full"), device, port, mesh_port.probes)
        places[port.name] = placement(case, device)
    missing = [finding for finding in findings if finding.status == "fail" and finding.layer in ("pci", "device")]
    for wanted in case.expected.values():
        if wanted.name not in targets:
            why = missing[0].cause if missing else "It does not exist."
            mesh_ports.append(MeshPort(wanted.name, wanted.link_layer, wanted.rail, problem=why))
            said += missing[:1]
    problem = ""
    if not mesh_ports and not not_tested:
        problem = missing[0].cause if missing else "It has no RDMA port."
        said += missing[:1]
    faults = tuple(found for found in _faults(findings) if found not in said)
    hello = Hello(tuple(mesh_ports), problem, census=census.take(case))
    return LocalPorts(hello, targets, places, frozenset(case.expected), faults, tuple(not_tested))

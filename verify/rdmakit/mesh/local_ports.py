"""What a node brings to the mesh: its ports, how fast they should be, and why some cannot work."""

from __future__ import annotations

import time
from collections.abc import Iterator

from ..base.frozen import frozen, replace
from ..base.text import natural
from ..checks import engine, labels, loopback_limits, pci, signs, traffic
from ..checks.case import Case
from ..knowledge.drivers import PEER_MEMORY_MODULES
from ..model.addressing import gid_address, is_roce
from ..model.expectation import ExpectedPort
from ..model.facts import Device, PciFunction, Port
from ..model.findings import Finding
from ..model.probes import Target
from ..node import census
from ..node.probing import probe, target
from ..probes.gpus import Gpu
from ..probes.perftest import Placement
from .rails import Hello, MeshPort, Source, place_of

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
    with_datagrams: frozenset[str] = frozenset()  # The ports that have UD.


def wire_rate(case: Case, device: Device, port: Port) -> float | None:
    """Return the Gb/s that a port's link can carry. A software device has no such figure."""
    rate = pci.data_rate(port, port.rate or 0)
    if port.link_layer == "Ethernet":
        netdev = case.facts.network.netdev(port.netdev)
        rate = (netdev.speed or 0) / 1000 if netdev else 0
    return rate if rate > 0 and not device.soft else None


def _bus_rate(case: Case, device: Device) -> float | None:
    """Return the Gb/s that adapter and slot can both do. A link that trained lower must not lower its own bar."""
    function = case.facts.function(device)
    if function and function.physical_function:
        function = next((one for one in case.facts.pci or () if one.address == function.physical_function), function)
    if function is None or not function.max_speed or not function.max_width:
        return None
    speed, width = function.max_speed, function.max_width
    if not case.facts.system.virtual:  # There the slot is emulated.
        speed, width = min(speed, function.slot_speed or speed), min(width, function.slot_width or width)
    return pci.capacity(speed, width) * _PCIE_PAYLOAD


def attainable(case: Case, device: Device, port: Port) -> float | None:
    """Return the Gb/s that a port's wire and PCIe can both carry. A bond's device, too, is one PCI function."""
    wire = wire_rate(case, device, port)
    return wire and min(wire, _bus_rate(case, device) or wire)


def _nearest_gpu(case: Case, adapter: PciFunction) -> Gpu | None:
    gpus = [function for function in case.facts.pci or () if function.gpu and function.driver in ("nvidia", "amdgpu")]
    gpu = max(gpus, key=lambda gpu: len(set(gpu.bridges) & set(adapter.bridges)), default=None)
    if gpu is None or not set(gpu.bridges) & set(adapter.bridges):
        return None  # By way of the CPU, GPU memory is far slower than the wire.
    if gpu.vendor != _NVIDIA:
        return Gpu(gpu.address, "rocm")
    if any(case.facts.module(name).loaded for name in PEER_MEMORY_MODULES):
        return Gpu(gpu.address, "cuda")
    if "Open Kernel Module" in (case.facts.system.gpu_driver or ""):
        return Gpu(gpu.address, "cuda", dmabuf=True)
    return None


def placement(case: Case, device: Device) -> Placement:
    """Return the adapter's CPUs and, where the node can do GPUDirect, the nearest GPU."""
    adapter = case.facts.function(device)
    return Placement(adapter.cpus or "", _nearest_gpu(case, adapter)) if adapter else Placement()


def _probes(case: Case, device: Device, port: Port, level: str) -> tuple[str, ...]:
    probes = tuple(name for name, like in _NEEDS_AS.items() if not traffic.why_not(case, device, port, like))
    return probes if level == "full" else tuple(name for name in probes if name != "delivery")[:1]


def _entry(case: Case, device: Device, port: Port) -> ExpectedPort:
    """Return the expected port in a port's place. After the loss of an adapter, its name may be another's."""
    wanted = case.wanted(port)
    if wanted.pci in (None, device.pci):
        return wanted
    in_place = (one for one in case.expected.values() if one.pci and (one.pci, one.port) == (device.pci, port.number))
    return next(in_place, wanted)


def _lost_ports(case: Case, why: str) -> Iterator[MeshPort]:
    """Yield a port for each expected name that is missing, on a rail that no other port has taken."""
    present = {port.name for _, port in case.ports}
    taken = {_entry(case, device, port).name for device, port in case.ports}
    vacated = (one for one in case.expected.values() if one.name in present - taken)
    for wanted in case.expected.values():
        if wanted.name not in present:
            lost = next(vacated, wanted) if wanted.name in taken else wanted
            place = place_of(lost.device, lost.pci, lost.port)
            yield MeshPort(
                wanted.name, lost.link_layer, lost.rail, problem=why, place=place, fabric=lost.fabric or lost.link_layer
            )


def _must_move_data(case: Case, mesh_port: MeshPort) -> bool:
    """A port that is meant to be only a limited member may have no server among its peers."""
    wanted = case.expected.get(mesh_port.port)
    return wanted is not None and not (mesh_port.limited and wanted.pkeys)


def _mesh_port(case: Case, device: Device, port: Port, level: str) -> MeshPort:
    prefixes = {
        found.address: found.prefix for netdev in case.facts.network.netdevs for found in netdev.addresses or ()
    }
    gids = case.gids(device, port)[:_MOST_SOURCES] if is_roce(device, port) else []
    return MeshPort(
        port.name,
        port.link_layer,
        _entry(case, device, port).rail,
        _probes(case, device, port, level),
        tuple(Source(gid, prefixes.get(gid_address(gid))) for gid in gids),
        gbps=attainable(case, device, port),
        wire_gbps=wire_rate(case, device, port),
        place=place_of(device.name, device.pci, port.number),
        limited=loopback_limits.is_limited(port),
        limited_ip=loopback_limits.has_limited_ip(case, port),
        fabric=_entry(case, device, port).fabric or port.link_layer,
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
        if mesh_port.limited:
            not_tested.append(f"traffic between {port.name} and other limited members, which the fabric forbids")
        elif mesh_port.limited_ip and "rdma_cm" in mesh_port.probes:
            not_tested.append(f"rdma_cm between {port.name} and other limited members of its IP address's partition")
        mesh_ports.append(mesh_port)
        targets[port.name] = target(replace(case, level="full"), device, port, mesh_port.probes)
        places[port.name] = placement(case, device)
    missing = [finding for finding in findings if finding.status == "fail" and finding.layer in ("pci", "device")]
    if lost := list(_lost_ports(case, missing[0].cause if missing else "It does not exist.")):
        mesh_ports = sorted([*mesh_ports, *lost], key=lambda one: natural(one.port))
        said += missing[:1]
    problem = ""
    if not mesh_ports and not not_tested:
        problem = missing[0].cause if missing else "It has no RDMA port."
        said += missing[:1]
    faults = tuple(found for found in _faults(findings) if found not in said)
    hello = Hello(tuple(mesh_ports), problem, census=census.take(case))
    expected = frozenset(one.port for one in mesh_ports if _must_move_data(case, one))
    with_datagrams = frozenset(
        name for name, found in targets.items() if not traffic.why_not(case, found.device, found.port, "ud")
    )
    return LocalPorts(hello, targets, places, expected, faults, tuple(not_tested), with_datagrams)

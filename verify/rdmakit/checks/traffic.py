"""Did data move, and arrive as it was sent?"""

from __future__ import annotations

import errno
from collections.abc import Iterator
from functools import partial
from itertools import islice

from ..base.frozen import replace
from ..knowledge.drivers import DRIVERS
from ..model import matrix
from ..model.facts import Device, Port
from ..model.findings import UNCONFIRMED, Finding, Label
from ..model.probes import Outcome
from . import labels, loopback_limits, packet_filter
from .case import Case
from .registry import check

# Probe -> what it needs of the transport, and its entry in the reference.
PROBES = {
    "rc": ("rc", "RC pingpong between two queue pairs of one port, with every payload compared."),
    "uc": ("uc", "The same on UC, where the adapter has it."),
    "ud": ("ud", "The same on UD, with messages of one MTU."),
    "inline": ("rc", "A 40-byte inline RC send arrives. An application that fails at this has a fault of its own."),
    "sizes": ("rc", "RC messages of 1 byte, around the MTU, and of 64 KiB arrive whole."),
    "write": ("rc", "An RDMA write lands, byte for byte."),
    "read": ("rc", "An RDMA read returns the right bytes."),
    "atomic": ("rc", "Fetch-and-add and compare-and-swap give the right values, where the adapter has them."),
    "register": ("register", "32 MiB can be registered, and sent from."),
    "rdma_cm": ("rdma_cm", "A connection through rdma_cm to the port's own IP address carries a pingpong."),
    "multicast": (
        "multicast",
        "A private multicast group can be joined through rdma_cm, and a message to it comes back.",
    ),
    "exit": ("exit", "A process that has loaded the libraries and all providers can end without a crash."),
}
CM_NEEDS = (
    labels.module("rdma_ucm"),
    labels.dependency("rdma_ucm"),
    labels.device_node("rdma_cm"),
    labels.library("librdmacm"),
    labels.ADDRESSES,
)
_THROUGH_CM = ("rdma_cm", "multicast")
_MEANINGS = {
    12: "Packets were not acknowledged: the GID, LID, P_Key or MTU is wrong, or the port drops them.",
    **dict.fromkeys(
        (1, 4, 9, 10, 11),
        "The device refused memory that was registered correctly: suspect the IOMMU, the driver or the firmware.",
    ),
}


def why_not(case: Case, device: Device, port: Port, probe: str) -> str:
    """Return why a probe does not apply to a port, or nothing if it does."""
    feature = PROBES[probe][0]
    if device.iwarp and probe != "rdma_cm":
        return "iWARP connects through rdma_cm only"
    if device.lacks(feature):
        return f"{device.provider} has no {feature.upper() if len(feature) == 2 else feature}"
    if probe in _THROUGH_CM and (
        (address := case.ip(device, port)) is None or (probe == "multicast" and ":" in address)
    ):
        return f"it needs an {'IPv4' if probe == 'multicast' else 'IP'} address on the port"
    return ""


def _why_no_loopback(case: Case, port: Port) -> str:
    """Return why a port is not probed by itself. Probes on a management port would make it look like a rail."""
    purpose = case.purposes[port.name]
    if purpose.role in ("management", "unused"):
        return f"a management port: {purpose.reason}"
    return "a limited member cannot send to itself" if loopback_limits.is_limited(port) else ""


def _why_not_alone(case: Case, device: Device, port: Port, probe: str) -> str:
    """Return why a probe does not apply to a port, or needs another node."""
    if reason := why_not(case, device, port, probe):
        return reason
    if probe in _THROUGH_CM and loopback_limits.has_limited_ip(case, port):
        return f"a limited member of {case.ip_interface(port)}'s partition cannot send to itself"
    if probe == "register" and case.monitor_lacks_memlock:
        return "the monitoring agent's memlock limit is too low for it"
    return ""


def probes_for(case: Case, device: Device, port: Port) -> list[str]:
    """Return the probes that the level runs on a port. The rest depend on the first."""
    if _why_no_loopback(case, port):
        return []
    applying = (probe for probe in PROBES if not _why_not_alone(case, device, port, probe))
    return list(islice(applying, {"passive": 0, "quick": 1, "full": None}[case.level]))


def needs_of(device: Device, port: Port) -> tuple[Label, ...]:
    """Return what any verbs traffic on a port needs."""
    provider = device.provider or device.name
    return (
        *(
            labels.NAMESPACE,
            labels.module("ib_uverbs"),
            labels.dependency("ib_uverbs"),
            labels.device(device.name),
            labels.device_node(device.name),
        ),
        *(
            labels.library("libibverbs"),
            labels.driver_file(provider),
            labels.provider(provider),
            labels.link(port.name),
            labels.gid(port.name),
        ),
    )


def further_needs(probe: str, port: Port) -> tuple[Label, ...]:
    """Return what a probe needs beyond verbs."""
    if probe not in _THROUGH_CM:
        return ()
    needs = (*CM_NEEDS, labels.subnet_manager(port.name))
    return (*needs, labels.firewall(port.name)) if probe == "multicast" else needs


def moved_data(case: Case, port: Port) -> list[str]:
    """Return the probes that passed on a port."""
    return [
        found.probe
        for found in case.probed.outcomes
        if found.port == port.name and found.result == "ok" and found.probe in PROBES
    ]


def proven(case: Case) -> set[Label]:
    """Return what traffic has shown to work, whatever a rule says."""
    working: set[Label] = set()
    for device, port in case.ports:
        passed = moved_data(case, port)
        working.update(needs_of(device, port) if passed else (), CM_NEEDS if "rdma_cm" in passed else ())
    return working


def _meaning(outcome: Outcome) -> str:
    """Return what a failed probe shows by itself, where nothing explains it."""
    if outcome.result == "hung":
        return "The driver or its provider hung or crashed."
    if outcome.failure == "crash":
        return "A library or a provider crashes, so every RDMA program fails at its end."
    if outcome.errno == errno.ENOMEM:
        return "The kernel refused memory."
    if outcome.failure == "no-echo":
        return "Multicast is dropped on the way, or the adapter does not loop it back."
    return _MEANINGS.get(outcome.status or 0, "")


def _without_rdma(device: Device, outcome: Outcome) -> bool:
    """Tell whether a device refused its first queue pair, being one of those that take only raw packets."""
    driver = DRIVERS.get(device.provider or "")
    refused = outcome.probe == "rc" and outcome.errno in (errno.EOPNOTSUPP, errno.EINVAL)
    return refused and driver is not None and driver.packets_only


def _excuse(case: Case, device: Device, port: Port, outcome: Outcome | None) -> Finding | None:
    """Return the finding for a probe whose failure is no fault of the node."""
    if outcome is None:
        return None
    if _without_rdma(device, outcome) and port.name not in case.expected:
        return Finding("skip", port.name, "it takes raw packets, and no RDMA")
    return loopback_limits.doubt(case, device, port, outcome, through_cm=outcome.probe in _THROUGH_CM)


def _finding(case: Case, device: Device, port: Port, outcome: Outcome | None) -> Finding:
    if outcome is None:
        return Finding("unknown", port.name, "not run" if case.source == "live" else "only a live node can move data")
    if outcome.result == "ok":
        return Finding("pass", port.name, outcome.detail)
    if outcome.result == "unsupported":
        return Finding("skip", port.name, outcome.detail)
    if outcome.result == "untested":
        return Finding("unknown", port.name, observed=outcome.detail, cause="The probe could not be started.")
    if outcome.result == "late":
        return Finding(
            "unknown",
            port.name,
            observed="the time was up before it finished",
            cause="A probe is slow, or hangs.",
            fix="raise --timeout",
        )
    failure = Finding("fail", port.name, observed=outcome.detail, cause=f"{_meaning(outcome)} {UNCONFIRMED}".strip())
    if outcome.failure == "damage":
        cause, fix = matrix.SYMPTOMS[matrix.DAMAGED]
        return replace(failure, cause=cause, fix=fix, look=("dmesg | rdmakit explain -",), effect="damages-data")
    if _without_rdma(device, outcome):
        return replace(failure, cause="The device takes raw packets, and no RDMA.", fix="expect another port")
    if outcome.failure == "join-refused" and port.link_layer == "InfiniBand":
        return replace(
            failure,
            status="warn",
            cause="The subnet manager made no new multicast group: it has no multicast LID left, or does not allow it.",
            fix="if jobs need multicast, look at the subnet manager's log",
            scope="fabric",
        )
    if outcome.failure == "no-echo" and not device.soft:
        return replace(failure, status="warn")  # Whether an adapter hands a sender its own multicast is a setting.
    chains, own = case.facts.firewall or (), case.ip(device, port)
    if outcome.failure == "no-echo" and own and (what := packet_filter.multicast_drop(chains, port.netdev or "", own)):
        return replace(failure, cause=f"Multicast is dropped by {what}.", fix=f"let RoCE's multicast past {what}")
    return failure


def _needs(case: Case, device: Device, port: Port, probe: str, outcome: Outcome | None) -> tuple[Label, ...]:
    needs = [*needs_of(device, port), *further_needs(probe, port), labels.traffic(port.name)]
    if case.facts.system.uid:
        needs.append(labels.READABLE)
    if probe == "multicast":
        needs.append(labels.cm_traffic(port.name))
    if outcome and outcome.result == "failed" and outcome.status is None:
        needs.append(labels.MEMLOCK)  # A tight limit shows as whatever error the call that hit it has.
    return tuple(needs)


def _traffic(probe: str, case: Case) -> Iterator[Finding]:
    for device, port in case.ports:
        planned = probes_for(case, device, port)
        outcome = case.probed.outcome(probe, port.name)
        first = case.probed.outcome(planned[0], port.name) if planned else None
        if excuse := _excuse(case, device, port, outcome):  # It breaks nothing, so the mesh still tries the port.
            yield replace(excuse, needs=needs_of(device, port), owner=port.name)
        elif outcome is None and probe in planned and _excuse(case, device, port, first):
            yield Finding("skip", port.name, f"traffic.{planned[0]} moved no data", owner=port.name)
        elif probe in planned or outcome:
            breaks: tuple[Label, ...] = ()
            if probe in planned[:1] or (outcome and outcome.result == "hung"):  # The rest were not run.
                breaks = (labels.traffic(port.name),)
            elif probe == "rdma_cm":
                breaks = (labels.cm_traffic(port.name),)
            needs = _needs(case, device, port, probe, outcome)
            yield replace(_finding(case, device, port, outcome), needs=needs, breaks=breaks, owner=port.name)
        elif reason := _why_no_loopback(case, port):
            if probe == "rc" and case.level != "passive":
                yield Finding("skip", port.name, reason, owner=port.name)
        elif case.level == "full":
            yield Finding("skip", port.name, _why_not_alone(case, device, port, probe), owner=port.name)


for _probe, (_, _description) in PROBES.items():
    _check = partial(_traffic, _probe)
    _check.__doc__, _check.__module__ = _description, __name__
    check(f"traffic.{_probe}", per_workload=True)(_check)


@check("traffic.any", per_workload=True)
def any_traffic(case: Case) -> Iterator[Finding]:
    """Above level `passive`, data moved on at least one port that is meant for RDMA. No waiver changes that."""
    ports = [port for _, port in case.ports if case.counts(port.name)]
    if case.level == "passive" or any(moved_data(case, port) for port in ports):
        return
    finding = Finding("unknown", "ports", "no data moved on any port that is meant for RDMA")
    if ports and all(map(loopback_limits.is_limited, ports)):
        cause = (
            "Each port is only a limited member of its partitions, so it can send to full members but not to itself."
        )
        finding = replace(
            finding, cause=cause, fix=f"{loopback_limits.TRY_THE_MESH} and a full member", needs_peer=True
        )
    yield finding

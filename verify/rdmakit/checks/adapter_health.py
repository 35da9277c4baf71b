"""Do the PCIe bus and the driver report errors of an adapter?"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from shlex import quote

from ..base.frozen import replace
from ..model.adapter_health import AdapterHealth, HealthReporter
from ..model.findings import Finding
from . import labels, pci_errors
from .case import Case
from .registry import check

_WORST_FIRST = ("fail", "warn", "unknown", "pass")


def _healths(case: Case) -> list[AdapterHealth]:
    """Return those of the judged devices, first the ones that count."""
    names = {device.name for device in case.devices}
    found = [health for health in case.facts.adapter_health or () if health.device in names]
    return sorted(found, key=lambda health: not case.counts(health.device))


def _worst(findings: list[Finding]) -> Finding:
    """Return one finding for a subject: the worst, with what the others saw."""
    worst, *others = sorted(findings, key=lambda found: _WORST_FIRST.index(found.status))
    return replace(worst, observed="; ".join(found.observed for found in (worst, *others)))


@check("pci.errors")
def errors(case: Case) -> Iterator[Finding]:
    """PCIe's error reporting (AER) has counted no uncorrectable error on an adapter or a bridge above it since boot.

    Corrected errors warn at 100 an hour, and fail at 10,000.
    """
    healths = _healths(case)
    functions = {function.address: function for health in healths for function in health.pci or ()}
    by_subject: dict[str, list[Finding]] = defaultdict(list)
    troubled: set[str] = set()
    for address, function in functions.items():
        behind = tuple(health for health in healths if any(one.address == address for one in health.pci or ()))
        for fault in pci_errors.faults(case, pci_errors.Suspect(function, behind)):
            by_subject[fault.subject].append(replace(fault, owner=fault.owner or behind[0].device))
            troubled.update(health.device for health in behind)
    yield from map(_worst, by_subject.values())
    clean = {health.pci[-1].address: health for health in healths if health.pci and health.device not in troubled}
    for address, health in clean.items():
        yield Finding("pass", address, f"{health.device}: {pci_errors.summary(health)}", owner=health.device)


def _errors_in_baseline(case: Case, reporter: HealthReporter) -> int | None:
    if case.baseline is None or case.baseline.system.boot_id != case.facts.system.boot_id:
        return None
    earlier = (one for health in case.baseline.adapter_health or () for one in health.reporters or ())
    return next((one.errors for one in earlier if (one.handle, one.name) == (reporter.handle, reporter.name)), None)


def _report(case: Case, device: str, reporter: HealthReporter) -> Finding:
    """The reporters whose names start with fw watch the firmware. Others, such as tx, watch the Ethernet queues."""
    state = "healthy again" if reporter.healthy else "in error"
    observed = f"{reporter.name} is {state}, after {reporter.errors} error(s) and {reporter.recoveries} recoveries"
    look = (
        f"devlink health show {quote(reporter.handle)} reporter {quote(reporter.name)}",
        "dmesg | rdmakit explain -",
    )
    fix = "read the driver's report, and keep it for the vendor if this recurs"
    warning = Finding("warn", device, observed=observed, fix=fix, look=look, effect="spares-jobs")
    if not reporter.name.startswith("fw"):
        before = _errors_in_baseline(case, reporter)
        if reporter.healthy and (before is None or reporter.errors <= before):
            return Finding("pass", device, observed)
        return replace(warning, cause="The driver has reported errors outside the firmware. RDMA may still work.")
    if reporter.healthy:
        return replace(warning, cause="The firmware failed and was reset, which ended all RDMA connections.")
    if not reporter.can_recover:
        cause = "The firmware reported a fault, such as overheating, or missed its heartbeat. It may be over by now."
        return replace(warning, cause=cause)
    return Finding(
        "fail",
        device,
        observed=observed,
        cause="The adapter's firmware has failed, and the driver has not recovered it.",
        fix="keep the output of dmesg for the vendor, and power-cycle the node; if it recurs, update the firmware",
        look=look,
        breaks=(labels.device(device),),
    )


@check("device.health")
def health(case: Case) -> Iterator[Finding]:
    """The driver's devlink health reporters show no failed firmware. One that has recovered warns. Not in `quick`."""
    for found in _healths(case):
        if not found.reporters:
            continue
        reports = [_report(case, found.device, one) for one in found.reporters if one.errors or not one.healthy]
        names = ", ".join(dict.fromkeys(one.name for one in found.reporters))
        finding = _worst(reports) if reports else Finding("pass", found.device, f"no errors reported by {names}")
        yield replace(finding, owner=found.device)


def not_tested(case: Case) -> Iterator[str]:
    known = {found.device: found for found in case.facts.adapter_health or ()}
    gaps: dict[tuple[str, str], list[str]] = defaultdict(list)
    for device in case.devices:
        if device.soft or not device.pci or not case.counts(device.name):
            continue
        found = known.get(device.name, AdapterHealth(device.name))
        if found.pci is None:
            gaps["PCIe errors", "they were not read"].append(device.name)
        elif all(function.bridge for function in found.pci):
            why = "the capture has no AER counters" if case.captured else "the kernel has no AER counters for it"
            gaps["PCIe errors", why].append(device.name)
        elif found.bios_handles_aer:
            gaps["some PCIe errors", "the BIOS handles AER and may keep them to itself"].append(device.name)
        if found.reporters is None:
            gaps["the health reports", found.reporters_problem or "they were not read"].append(device.name)
    for (what, why), names in gaps.items():
        yield f"{what} of {', '.join(names)}, since {why}"

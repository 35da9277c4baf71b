"""Judges the PCIe errors of one function, for the check pci.errors in adapter_health.py."""

from __future__ import annotations

import re
from itertools import dropwhile
from shlex import quote
from typing import NamedTuple

from ..base.frozen import frozen, replace
from ..model.adapter_health import SEVERITIES, AdapterHealth, PciErrors
from ..model.findings import Finding
from ..model.history import STALE_SECONDS, Window
from .case import Case

_HOUR = 3600
# Corrected errors in an hour. At a bit error rate of 1e-12, a link of 32 GT/s x16 would have 1,800.
WARN_RATE = 100
FAIL_RATE = 10_000
_QUIET_SECONDS = 23 * _HOUR  # The history holds a day, less what it leaves out.
_READ = "read the kernel's report"
_RESET = "A fatal PCIe error resets the link, which ends all RDMA connections of the adapter."
_RESEAT = "reseat the card and its riser; if the errors return, try another slot, and then another card"
_READ_AND_RESEAT = f"{_READ}; {_RESEAT}. A reboot clears the count"


class _Span(NamedTuple):
    """Corrected errors within some time."""

    errors: int
    seconds: float
    words: str

    @property
    def rate(self) -> float:
        """Errors an hour. A few in a short time are not scaled up to many."""
        return self.errors * _HOUR / max(self.seconds, _HOUR)


@frozen
class Suspect:
    """A PCI function, with the devices whose way to the CPU it is on."""

    function: PciErrors
    behind: tuple[AdapterHealth, ...]

    @property
    def place(self) -> str:
        names = ", ".join(health.device for health in self.behind)
        return f"the bridge above {names}" if self.function.bridge else f"the adapter of {names}"


def _windows(case: Case, suspect: Suspect) -> list[Window]:
    """Return the recorded hours of this boot. The card may have been reseated since earlier ones."""
    health = suspect.behind[0]
    ports = case.facts.history.ports if case.facts.history else ()
    windows = next((port.windows for port in ports if port.port.rpartition(":")[0] == health.device), ())
    return [window for window in windows if health.uptime is None or window.age < health.uptime]


def _recorded_seconds(windows: list[Window]) -> float:
    """Return the time that readings cover, or none if the recorder has stopped."""
    return sum(window.seconds for window in windows) if windows and windows[-1].age <= STALE_SECONDS else 0


def _since_baseline(case: Case, suspect: Suspect) -> _Span | None:
    function, uptime = suspect.function, suspect.behind[0].uptime
    if case.baseline is None or uptime is None or case.baseline.system.boot_id != case.facts.system.boot_id:
        return None
    for health in case.baseline.adapter_health or ():
        for old in health.pci or ():
            if old.address == function.address and health.uptime is not None and health.uptime <= uptime:
                grown = function.count("correctable") - old.count("correctable")
                return _Span(grown, uptime - health.uptime, "since the baseline") if grown >= 0 else None
    return None


def _worst_span(case: Case, suspect: Suspect) -> _Span | None:
    """The mean since boot is the last resort: it hides a new burst, and remembers an old one."""
    function, uptime, windows = suspect.function, suspect.behind[0].uptime, _windows(case, suspect)
    name = function.counter("correctable")
    spans = [_Span(one.growth.get(name, 0), one.seconds, "in one hour of the last day") for one in windows]
    watched = _recorded_seconds(windows)
    if baseline := _since_baseline(case, suspect):
        spans.append(baseline)
        watched = max(watched, baseline.seconds)
    if watched < _HOUR and uptime is not None:
        spans.append(_Span(function.count("correctable"), uptime, f"in the {uptime / _HOUR:.1f} hours since boot"))
    return max(spans, key=lambda span: span.rate, default=None)


def _counted(function: PciErrors, severity: str) -> str:
    kinds = ", ".join(f"{name} {count}" for name, count in function.kinds(severity).items())
    words = {"correctable": "corrected", "nonfatal": "uncorrectable, non-fatal", "fatal": "fatal"}[severity]
    return f"{function.count(severity)} {words} error(s) since boot" + (f" ({kinds})" if kinds else "")


def _uncorrectable(case: Case, suspect: Suspect) -> Finding | None:
    function = suspect.function
    counts = [_counted(function, severity) for severity in ("fatal", "nonfatal") if function.count(severity)]
    if not counts:
        return None
    observed = f"{suspect.place}: {'; '.join(counts)}"
    look = (f"dmesg | grep -F {quote(function.address)}",)
    failure = Finding("fail", function.address, observed=observed, cause=_RESET, fix=_READ_AND_RESEAT, look=look)
    if function.count("fatal"):
        return failure
    if function.shared:
        cause = "A PCIe transaction was lost on a bridge that other devices use too, so it may have been theirs."
        return replace(failure, status="warn", cause=cause, fix=_READ, effect="spares-jobs")
    cause = "A PCIe transaction between the adapter and the host was lost."
    windows, name = _windows(case, suspect), function.counter("nonfatal")
    if _recorded_seconds(windows) >= _QUIET_SECONDS and not any(name in window.growth for window in windows):
        observed += "; none in the last day"
        return replace(failure, status="warn", observed=observed, cause=cause, effect="spares-jobs")
    return replace(failure, cause=cause)


def _logged_senders(case: Case, suspect: Suspect) -> list[str]:
    """Return the devices for whose function the kernel has logged a fatal error."""
    lines = [line.text for line in case.facts.kernel_log or () if re.search(r"PCIe Bus Error.*\(Fatal\)", line.text)]
    return [
        health.device
        for health in suspect.behind
        if any(f"{one.address}:" in line for one in health.pci or () if not one.bridge for line in lines)
    ]


def _fatal_beneath(case: Case, suspect: Suspect) -> Finding | None:
    """Only the root port counts an endpoint's fatal error, and it counts those of GPUs and disks as well."""
    root = suspect.function
    if not root.fatal_beneath:
        return None
    told = f"the root port {root.address} was told of {root.fatal_beneath} fatal error(s) since boot"
    look = ("dmesg | grep -F 'PCIe Bus Error'",)
    senders = _logged_senders(case, suspect) if root.shared else [health.device for health in suspect.behind]
    if not senders:
        return Finding(
            "warn",
            root.address,
            observed=f"{told}, by one of the several devices beneath it",
            cause="Some device's PCIe link was reset. The counters do not say whose, so it may be a GPU's or a disk's.",
            fix=_READ,
            look=look,
            effect="spares-jobs",
        )
    way = next(health.pci or () for health in suspect.behind if health.device == senders[0])
    # A soft device on a bond has one way after the other, so the adapter is the first that follows this root port.
    own = [one for one in dropwhile(lambda one: one.address != root.address, way) if not one.bridge]
    evidence = "the kernel's log names this adapter" if root.shared else "no other device is beneath it"
    return Finding(
        "fail",
        own[0].address if own else root.address,
        observed=f"the adapter of {', '.join(senders)}: {told}, and {evidence}",
        cause=_RESET,
        fix=_READ_AND_RESEAT,
        look=look,
        owner=senders[0],
    )


def _correctable(case: Case, suspect: Suspect) -> Finding | None:
    function = suspect.function
    if function.count("correctable") < WARN_RATE:
        return None
    observed, span = f"{suspect.place}: {_counted(function, 'correctable')}", _worst_span(case, suspect)
    if span is None:
        return Finding("unknown", function.address, f"{observed}; the uptime is not known", advisory=True)
    if span.rate < WARN_RATE:
        return None
    return Finding(
        "fail" if span.rate >= FAIL_RATE else "warn",
        function.address,
        observed=f"{observed}; {span.errors} {span.words}",
        cause="The PCIe link has a poor signal. No data is lost, but each error costs a retry, and the link may fail.",
        fix=_RESEAT,
        effect="stops-jobs" if span.rate >= FAIL_RATE else "spares-jobs",
    )


def faults(case: Case, suspect: Suspect) -> list[Finding]:
    """Return what is wrong with a function, the gravest kind first."""
    return list(filter(None, (judge(case, suspect) for judge in (_fatal_beneath, _uncorrectable, _correctable))))


def summary(health: AdapterHealth) -> str:
    """Return the words for a device on whose way nothing is wrong."""
    functions = health.pci or ()
    counts = [f"{one.address}: {_counted(one, kind)}" for one in functions for kind in SEVERITIES if one.count(kind)]
    return "; ".join(counts) or f"no PCIe errors on {', '.join(one.address for one in functions)}"

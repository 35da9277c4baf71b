"""One `check`: probe what can be probed, look through each workload's eyes, and judge."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence

from ..base.errors import InputError
from ..base.frozen import replace
from ..checks import adapter_health, counters, engine, firmware, history, link_health, qos
from ..checks.case import Case
from ..checks.module import failed_to_load
from ..checks.registry import CHECKS
from ..facts.tree import READ_SECONDS, Tree
from ..model.facts import NextBoot
from ..model.findings import THE_WIRE, Finding, Result, is_workloads_doubt
from ..model.untested import in_findings
from ..model.workload import Workload
from .profile import profile

_LOOK_SECONDS = 2


def _unread(case: Case) -> Iterator[str]:
    """Yield what no check speaks of, because there was nothing to judge."""
    if case.facts.kernel_log is None:
        yield "link flaps and driver errors, since the kernel's log cannot be read"
    if case.facts.pci is None:
        yield "adapters without a driver, since the PCI bus cannot be read"
    blind = [
        port.name
        for device, port in case.ports
        if case.counts(port.name) and not device.soft and not counters.shows_errors(port)
    ]
    if blind:
        yield f"physical errors on {', '.join(blind)}, whose counters cannot be read"
    for subject in (link_health, adapter_health, history, qos, firmware):
        yield from subject.not_tested(case)


def _unprobed(case: Case, level: str) -> Iterator[str]:
    if level == "passive" or case.source != "live":
        yield "any traffic"
        return
    yield THE_WIRE
    if level == "quick":
        yield "all but one exchange on each port, and the subnet manager (--level full tests them)"
    elif (case.expectation.users or case.expectation.units) and not case.measured:
        yield "traffic as the expected users and units"
    if any(function.gpu for function in case.facts.pci or ()):
        yield "traffic to GPU memory"
    if any(device.provider == "efa" for device in case.devices):
        yield "EFA's SRD transport"


def _expected_workloads(case: Case) -> list[Workload]:
    """Return the users and units of the expectation that a full check on the host can become."""
    facts = case.facts
    if case.level != "full" or case.source != "live" or facts.system.uid != 0 or facts.system.private_dev:
        return []
    users = [Workload("user", account.name) for account in facts.accounts if account.uid is not None]
    return [*users, *(Workload("unit", unit.name) for unit in facts.units if unit.exists)]


def _logins_are_shaped(case: Case) -> bool:
    """Tell whether a login is worth trying: root can start one, and the files that shape it say what may matter."""
    system = case.facts.system
    return case.source == "live" and system.uid == 0 and not system.private_dev and case.facts.limits.shaped


def with_next_boot(case: Case, tree: Tree | None, deadline: float) -> Case:
    """Return the case for --before-reboot. A snapshot has no tree to read."""
    case = replace(case, before_reboot=True)
    if tree is None:
        return case
    from ..base.isolation import run_jobs
    from ..facts import next_boot
    from .module_causes import with_boot_flaws

    names, signatures = [module.name for module in case.facts.modules], bool(case.facts.system.secure_boot)

    def read() -> Iterator[NextBoot]:
        coming = next_boot.read(tree, names, signatures=signatures)
        on_the_host = tree.live and not case.facts.system.private_dev
        yield with_boot_flaws(case, tree, coming) if on_the_host else coming

    found = run_jobs({"": read}, deadline)[""].items
    return replace(case, facts=replace(case.facts, next_boot=found[0])) if found else case


def wait_for_links(case: Case, seconds: float) -> Case:
    """Read a live node again and again, until its devices, links and addresses are there or the time is up."""
    from ..facts.gather import gather

    until = time.monotonic() + seconds
    while time.monotonic() < until:
        findings = engine.assess(replace(case, level="passive"))[0]
        late = [found for found in findings if CHECKS[found.check].awaited and not found.advisory]
        # A link that is still training looks like one that was never cabled.
        training = not case.closed and any(case.purposes[port.name].role == "unused" for _, port in case.ports)
        # An address or an interface that has not come yet may look like one that is not meant to be there.
        doubted = any(found.status == "unknown" and found.layer == "address" for found in late)
        if not training and not doubted and not any(found.status == "fail" for found in late):
            break
        time.sleep(max(0.0, min(_LOOK_SECONDS, until - time.monotonic())))
        case = replace(case, facts=gather(Tree(), case.expectation, time.monotonic() + 2 * READ_SECONDS))
    return case


def untested(level: str, error: Exception) -> Result:
    """Return the result of a check that could not run, for a consumer that would else keep an earlier one."""
    words = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return Result(
        "check", os.uname().nodename, level, "live", (Finding("unknown", "rdmakit", words, check="traffic.any"),)
    )


def result_of(case: Case, findings: Sequence[Finding]) -> Result:
    """Return a result with these findings, and with what else it says of the node."""
    not_tested = (*_unprobed(case, case.level), *_unread(case), *in_findings(findings))
    result = Result("check", case.facts.system.host, case.level, case.source, tuple(findings), not_tested)
    if case.for_monitor:
        from . import metrics

        result = replace(result, metrics=metrics.of_node(case))
    return replace(result, profile=profile(case), verbs=case.probed.verbs)


def examine(case: Case, deadline: float, *, strict: bool = False, focus: Workload | None = None) -> Result:
    """Probe a node as far as the level asks, and return the result. `focus` is a workload to test in depth."""
    if case.facts.system.private_dev or case.facts.system.other_netns:
        from .handed_over import expecting_its_functions

        case = expecting_its_functions(case, case.facts)
    level = case.level
    workloads = [focus] if focus else _expected_workloads(case)
    case = replace(
        case, level="quick" if focus and level == "full" else level, focused=bool(focus), measured=tuple(workloads)
    )
    if case.source == "live" and level != "passive":
        from .probing import probe

        case = probe(case, deadline)
    if case.source == "live" and not case.facts.system.private_dev and (unloaded := failed_to_load(case)):
        from .module_causes import with_load_flaws

        case = with_load_flaws(case, unloaded, deadline)
    views, unseen = [], {}
    for workload in workloads:
        from .workload import view

        seen = view(case, workload, level if focus else "quick", deadline)
        if isinstance(seen, str):
            unseen[workload] = seen
        else:
            views.append(seen)
    if level == "full" and not focus and _logins_are_shaped(case):
        from .follow_up import with_any_login

        case = with_any_login(case, deadline)
    findings = tuple(engine.judge(case, views))
    if case.source == "live" and (
        unseen or any(found.status == "fail" or is_workloads_doubt(found) for found in findings)
    ):
        from .follow_up import follow_up

        findings = follow_up(replace(case, level=level), views, unseen, findings, deadline)
    return replace(result_of(replace(case, level=level), findings), strict=strict)

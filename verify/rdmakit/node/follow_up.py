"""After a failure: decides whose failures are worth an inquiry, holds those, and judges the node again."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from ..base.frozen import replace
from ..base.isolation import run_job
from ..checks import causes, effects, engine, labels, traffic
from ..checks.case import Case
from ..facts import limits, mounts, surroundings
from ..facts.gather import gather
from ..facts.tree import Tree
from ..knowledge.processes import RDMA_VARIABLES
from ..model.facts import Facts
from ..model.findings import Finding
from ..model.inquiry import CHANNEL, Inquiry, Suspect
from ..model.probes import Probed, Target
from ..model.workload import Workload
from . import evidence, inquiry, lifting
from .login import Login
from .probing import target
from .this_process import ThisProcess
from .workload import identity

_MOST_SECONDS = 40
_TO_REPORT_SECONDS = 1.5


def _until(deadline: float) -> float:
    return min(deadline - _TO_REPORT_SECONDS, time.monotonic() + _MOST_SECONDS)


def _targets(case: Case, seen: Case, *, large: bool = False) -> Iterator[Target]:
    """Yield what to retry: each port's first probe, librdmacm's start, and the probes that failed in `seen`.

    `case` is root's, since a workload may not even see the ports. A hang is not tried again.
    """
    case = replace(case, level="quick")
    _, broken = engine.assess(replace(case, level="passive"))
    for device, port in case.ports:
        own = [outcome for outcome in seen.probed.outcomes if outcome.port == port.name]
        first = traffic.probes_for(case, device, port)
        down = any(label in broken for label in (labels.device(device.name), labels.link(port.name)))
        if not first or down or not case.counts(port.name) or any(outcome.failure == "hang" for outcome in own):
            continue
        failed = [one.probe for one in own if one.result in ("failed", "hung") and one.failure in (None, "crash")]
        probes = [*first, *(() if device.lacks("rdma_cm") else [CHANNEL]), *failed]
        if large and not traffic.why_not(case, device, port, "register"):
            probes.append("register")
        known = [probe for probe in dict.fromkeys(probes) if probe == CHANNEL or probe in traffic.PROBES]
        yield target(case, device, port, tuple(known))


def _beneath_mounts(case: Case, deadline: float) -> Case:
    """Return the case with the devices that a mount in /sys hides, so that there is something to retry."""
    covers = list(mounts.suspects(Tree(), (), (), evidence.sysfs_paths(case)))

    def look() -> Iterator[Facts]:
        lifting.in_own_mounts(covers)
        yield gather(Tree(), case.expectation, deadline, brief=True)

    found = run_job(look, deadline).items if covers else []
    return replace(case, facts=found[0]) if found else case


def _inquiry(case: Case, seen: Case, findings: Sequence[Finding], deadline: float) -> Inquiry | None:
    own = [found for found in findings if found.workload == str(seen.workload or "")]
    software = [found for found in own if causes.is_about_software(found)]
    memlock = seen.workload or not seen.facts.limits.exempt
    if not software and not (
        memlock and any(found.check == "limits.memlock" and found.status == "fail" for found in own)
    ):
        return None
    targets: list[Target] = []
    # A missing adapter is no reason to try those that are there.
    if seen.level != "passive" and any(found.check != "device.present" or not case.devices for found in software):
        targets = list(_targets(case if seen.workload else _beneath_mounts(case, deadline), seen))
    who = partial(identity, case, seen.workload) if seen.workload else ThisProcess
    return inquiry.inquire(replace(case, workload=seen.workload), who, targets, deadline)


def _of_unseen(case: Case, workload: Workload, why: str, deadline: float) -> Finding:
    """Return the finding for a workload as which the verifier could not run. The retry is a far smaller program."""
    name = str(workload)
    cause = f"The verifier could not be run as {name}."
    finding = Finding("unknown", name, observed=why, cause=cause, check="limits.memlock", workload=name)
    targets = list(_targets(case, replace(case, probed=Probed()), large=True)) if case.level != "passive" else []
    found = inquiry.inquire(replace(case, workload=workload), partial(identity, case, workload), targets, deadline)
    if found is None or not found.causes:
        return finding
    named = causes.with_causes(case, finding, found)
    if not found.started:  # Python could not start. Another program might.
        return replace(named, cause=f"{cause} {named.cause}")
    failed = next(outcome for outcome in found.again if outcome.result != "ok")
    check = f"traffic.{'rdma_cm' if failed.probe == CHANNEL else failed.probe}"
    failure = replace(named, status="fail", subject=failed.port, observed=failed.detail, check=check)
    return engine.excused(case, effects.with_effect(replace(case, workload=workload), failure))


def follow_up(
    case: Case, views: Sequence[Case], unseen: Mapping[Workload, str], findings: Sequence[Finding], deadline: float
) -> tuple[Finding, ...]:
    """Return the findings once more, with the causes that could be confirmed. `unseen` says why a view is lacking."""
    until = _until(deadline)
    root = replace(case, level="quick") if case.focused and case.level == "full" else case
    root = replace(root, inquiry=_inquiry(case, root, findings, until))
    views = [replace(view, inquiry=_inquiry(case, view, findings, until)) for view in views]
    doubts = [_of_unseen(case, workload, why, until) for workload, why in unseen.items()]
    return (*engine.judge(root, views), *doubts)


def with_any_login(case: Case, deadline: float) -> Case:
    """Return the case with what a login gives `nobody`, whom no line singles out."""
    until = _until(deadline)

    def login() -> Login:
        return Login(limits.account("nobody"), "/bin/bash")

    def worth_a_retry() -> Iterator[Suspect]:
        seen = login().surroundings(until)
        for suspect in surroundings.suspects(seen) if seen else ():
            if suspect.kind == "limit" or suspect.name.startswith(RDMA_VARIABLES):
                yield suspect

    if not any(traffic.moved_data(case, port) for _, port in case.ports):
        return case
    targets = list(_targets(case, case, large=True)) if run_job(worth_a_retry, until).items else []
    as_nobody = replace(case, workload=Workload("user", "nobody"))
    return replace(case, any_login=inquiry.inquire(as_nobody, login, targets[:1], until))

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
from ..model.findings import Finding, is_workloads_doubt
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
_DEMANDING = ("register", "rdma_cm")  # These need the most memory, and the most descriptors.


def _until(deadline: float) -> float:
    return min(deadline - _TO_REPORT_SECONDS, time.monotonic() + _MOST_SECONDS)


def _targets(case: Case, seen: Case, *, thorough: bool = False) -> Iterator[Target]:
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
        if thorough:
            probes += [
                probe for probe in traffic.probes_for(replace(case, level="full"), device, port) if probe in _DEMANDING
            ]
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
    software = [found for found in own if causes.is_about_software(found) or is_workloads_doubt(found)]
    pinched = any(found.check == "limits.memlock" and found.status == "fail" for found in own)
    if not software and not (pinched and (seen.workload or not seen.facts.limits.exempt)):
        return None
    targets: list[Target] = []
    # A missing adapter is no reason to try those that are there.
    if seen.level != "passive" and any(found.check != "device.present" or not case.devices for found in software):
        # What keeps a workload from its probes may itself show only in a demanding one.
        no_lead = not any(found.layer == "traffic" for found in software)
        thorough = bool(seen.workload) and seen.level == "full" and no_lead
        targets = list(_targets(case if seen.workload else _beneath_mounts(case, deadline), seen, thorough=thorough))
    who = partial(identity, case, seen.workload) if seen.workload else ThisProcess
    return inquiry.inquire(replace(case, workload=seen.workload), who, targets, deadline)


def _failure(case: Case, workload: Workload, found: Inquiry) -> Finding:
    """Return the failure that a workload's retries have shown, where its own look at the node has not."""
    failed = next(outcome for outcome in found.again if outcome.result != "ok")
    check = f"traffic.{'rdma_cm' if failed.probe == CHANNEL else failed.probe}"
    finding = Finding("fail", failed.port, failed.detail, check=check, workload=str(workload))
    finding = effects.with_effect(replace(case, workload=workload), causes.with_causes(case, finding, found))
    return engine.excused(case, finding)


def _of_unseen(case: Case, workload: Workload, why: str, deadline: float) -> Finding:
    """Return the finding for a workload as which the verifier could not run. The retry is a far smaller program."""
    name = str(workload)
    cause = f"The verifier could not be run as {name}."
    finding = Finding("unknown", name, observed=why, cause=cause, check="limits.memlock", workload=name)
    if case.level == "passive":
        return finding
    targets = list(_targets(case, replace(case, probed=Probed()), thorough=case.focused and case.level == "full"))
    found = inquiry.inquire(replace(case, workload=workload), partial(identity, case, workload), targets, deadline)
    if found is None or not found.causes:
        return finding
    if found.started:
        return _failure(case, workload, found)
    named = causes.with_causes(case, finding, found)  # Python could not start. Another program might.
    return replace(named, cause=f"{cause} {named.cause}")


def follow_up(
    case: Case, views: Sequence[Case], unseen: Mapping[Workload, str], findings: Sequence[Finding], deadline: float
) -> tuple[Finding, ...]:
    """Return the findings once more, with the causes that could be confirmed. `unseen` says why a view is lacking."""
    until = _until(deadline)
    root = replace(case, level="quick") if case.focused and case.level == "full" else case
    root = replace(root, inquiry=_inquiry(case, root, findings, until))
    views = [replace(view, inquiry=_inquiry(case, view, findings, until)) for view in views]
    judged = engine.judge(root, views)
    failing = {found.workload for found in judged if causes.is_about_software(found)}
    for view in views:
        if view.workload and view.inquiry and view.inquiry.causes and str(view.workload) not in failing:
            judged.append(_failure(case, view.workload, view.inquiry))
    return (*judged, *(_of_unseen(case, workload, why, until) for workload, why in unseen.items()))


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
    targets = list(_targets(case, case, thorough=True)) if run_job(worth_a_retry, until).items else []
    as_nobody = replace(case, workload=Workload("user", "nobody"))
    return replace(case, any_login=inquiry.inquire(as_nobody, login, targets[:1], until))

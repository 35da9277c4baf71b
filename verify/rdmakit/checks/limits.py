"""Can the workload pin the memory that it needs? Root ignores the limit, so root's own success proves nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator
from errno import ENOMEM, EPERM
from shlex import quote

from ..base.frozen import replace
from ..knowledge.starters import STARTERS
from ..model.facts import PROBES_MEMLOCK_KIB, SERVICE_MEMLOCK_KIB, UNLIMITED, Account, LimitRule, Line, Unit, is_below
from ..model.findings import UNCONFIRMED, Finding
from ..model.workload import Workload
from . import labels
from .case import Case
from .logins import ANYONE, governing_rule, login_limit
from .module import where
from .registry import check
from .starters import is_started_by_hand, job_starters, starts_jobs

# NCCL registers 9408 KiB for each connection (init.cc), so one ring of its 64 channels takes 1176 MiB without
# GPUDirect. UCX and MPI register the application's own buffers, and have no such bound.
LEAST_KIB = 2 << 20
_LAST_FILE = "/etc/security/limits.d/zzzzz-memlock.conf"  # Among equal lines the last one wins.
_FOR_ALL = LimitRule("*", "-", UNLIMITED, Line(_LAST_FILE, 1, ""))


def amount(kib: int) -> str:
    if kib == UNLIMITED:
        return "unlimited"
    if kib and not kib % (1 << 20):
        return f"{kib >> 20} GiB"
    return f"{kib >> 10} MiB" if kib and not kib % 1024 else f"{kib} KiB"


def _needed(case: Case, listed: bool) -> int:
    """What the expectation does not list is never held to more than the default, and follows a lower figure."""
    stated = case.expectation.min_memlock_kib or LEAST_KIB
    kib = UNLIMITED if stated == "unlimited" else stated
    if listed:
        return kib
    return max(kib, PROBES_MEMLOCK_KIB) if is_below(kib, LEAST_KIB) else LEAST_KIB


def _too_low(subject: str, kib: int, needed: int, source: str, fix: str, tag: str = "") -> Finding:
    whom = "A login" if subject == "login" else subject.capitalize()[0] + subject[1:]
    cause = (
        f"{whom} may lock only {amount(kib)} of memory, so larger RDMA buffers fail with ENOMEM, although root's work."
    )
    return Finding(
        "fail",
        subject,
        observed=f"memlock is {amount(kib)}{source}; {amount(needed)} is needed",
        cause=cause,
        fix=fix,
        repair_tag=tag,
    )


def _starters_have_enough(case: Case) -> bool:
    starters = job_starters(case)
    limits = [unit.memlock if unit.running_memlock is None else unit.running_memlock for unit in starters]
    return bool(limits) and not any(kib is None or is_below(kib, _needed(case, listed=False)) for kib in limits)


def _of_logins(case: Case, finding: Finding) -> Finding:
    """Jobs that a daemon starts do not get a login's limit."""
    return replace(finding, effect="spares-jobs") if _starters_have_enough(case) else finding


def _appending(text: str, file: str, *, unless: str = "") -> str:
    """Return the command that adds lines to a file, unless it has a certain one. Its last line may lack an end."""
    append = f"printf '\\n%s\\n' {text} >> {quote(file)}"
    return f"grep -qsxF {quote(unless)} {quote(file)} || {append}" if unless else append


def _lifting(rules: tuple[LimitRule, ...], domain: str) -> str:
    file = max([_LAST_FILE, *(rule.line.file for rule in rules)])
    line = f"{domain} - memlock unlimited"
    outranked = any((rule.line.file, rule.line.text) == (file, line) for rule in rules)
    return _appending(quote(line), file, unless="" if outranked else line)


def _login(case: Case, subject: str, account: Account, needed: int, measured: int | None = None) -> Finding:
    limits = case.facts.limits
    rule = governing_rule(limits.rules or (), account, limits.inherited)
    kib = login_limit(limits, account) if measured is None else measured
    if kib is None:
        asked = case.captured or case.expectation.min_memlock_kib or account is not ANYONE
        return _of_logins(case, Finding("unknown", subject, "the limits for logins cannot be read", advisory=not asked))
    if not is_below(kib, needed):
        return Finding("pass", subject, f"memlock is {amount(kib)}")
    inquiry = case.inquiry if case.workload else case.any_login
    if inquiry and inquiry.memlock_by_profile and inquiry.memlock_origin and inquiry.memlock == kib:
        source = f", by {where(inquiry.memlock_origin)}"  # It runs after pam_limits, so no line there mends it.
        return _of_logins(case, _too_low(subject, kib, needed, source, "take that command out of the shell's profile"))
    if limits.pam_applies is False:
        fix = "add `session required pam_limits.so` to /etc/pam.d/sshd, and try a login before you close this one"
        return _of_logins(case, _too_low(subject, kib, needed, ", as /etc/pam.d/sshd does not use pam_limits", fix))
    if measured is not None and measured != login_limit(limits, account):
        cause = "limits.conf does not explain it."
        origin = inquiry.memlock_origin if inquiry else None
        finding = _too_low(subject, kib, needed, f", by {where(origin)}" if origin else "", "raise it there")
        if origin is None:
            finding = replace(finding, cause=f"{finding.cause} {cause} {UNCONFIRMED}", fix="")
        return _of_logins(case, finding)
    # A cap for a user or a group is the site's policy. It is lifted for one user, and by `site` only if expected.
    rules = limits.rules or ()
    cap = governing_rule((*rules, _FOR_ALL), account)
    capped = cap is not None and is_below(cap.kib, needed)
    if capped:
        rule = cap
    fix = f"lift the limit for {account.name if capped else 'all users'}; it holds from the next login on"
    tag = "" if capped and account.name not in case.expectation.users else "limits"
    finding = _too_low(subject, kib, needed, f", by {where(rule.line)}" if rule else " by default", fix, tag)
    finding = replace(finding, commands=(_lifting(rules, account.name if capped else "*"),))
    return _of_logins(case, replace(finding, needs=() if capped else (labels.LOGIN_MEMLOCK,)))


def _is_listed(case: Case, unit: Unit) -> bool:
    return any(unit.name in (name, f"{name}.service") for name in case.expectation.units)


def _raising(case: Case, unit: Unit) -> str:
    """Return the command for a running daemon. A process's number would differ between nodes, and go stale."""
    program = next((program for program, name in STARTERS.items() if name == unit.name), None)
    if program and unit not in case.facts.units:  # It was found by its name, and systemd may not have started it.
        return f'for pid in $(pidof -c {program}); do prlimit --pid "$pid" --memlock=unlimited; done'
    return f'prlimit --pid "$(systemctl show -p MainPID --value {quote(unit.name)})" --memlock=unlimited'


def _unit(case: Case, unit: Unit, measured: int | None = None, *, exempt: bool = False) -> Finding:
    subject = f"unit {unit.name}"
    listed = _is_listed(case, unit)
    kib, needed = unit.memlock if measured is None else measured, _needed(case, listed)
    if unit.exists is False:
        return Finding(
            "fail",
            subject,
            observed="systemd does not know it",
            cause=f"The expected unit {unit.name} is not installed, or is masked.",
            fix="look at the unit's name and state",
            look=(f"systemctl status {quote(unit.name)}",),
        )
    if kib is None:
        return Finding("unknown", subject, f"its limit cannot be read: {unit.problem}")
    folder, setting = f"/etc/systemd/system/{unit.name}.d", "LimitMEMLOCK=infinity"
    source = " (LimitMEMLOCK; limits.conf does not apply to units)"
    if case.inquiry and case.unit and case.inquiry.memlock_origin:
        source = f", by {where(case.inquiry.memlock_origin)}"
    fix = f"set {setting} in a drop-in; jobs that run already keep their limit"
    commands = [
        f"mkdir -p {quote(folder)}",
        _appending(f"'[Service]' {setting}", f"{folder}/zzzzz-memlock.conf", unless=setting),
        "systemctl daemon-reload",
    ]
    if not is_below(kib, needed):
        if unit.running_memlock is None or not is_below(unit.running_memlock, needed):
            return Finding("pass", subject, f"memlock is {amount(kib)}")
        kib, source = unit.running_memlock, f" in its running process {unit.pid}, which is older than the setting"
        fix, commands = "raise the limit of that process, or restart the unit", []
    if unit.pid:
        commands.append(_raising(case, unit))
    finding = replace(_too_low(subject, kib, needed, source, fix, "limits" if listed else ""), commands=tuple(commands))
    if exempt and not listed and (not starts_jobs(case, unit.name) or is_started_by_hand(case, unit)):
        return replace(
            finding,
            status="warn",
            cause="The unit runs with root's exemption, but a job that it starts as a user gets this limit.",
        )
    return finding


def _of_monitor(case: Case) -> Finding:
    """An agent's limit is no fault of the node. It matters only if it may be why a probe's call failed."""
    if case.monitor_lacks_memlock and any(outcome.errno in (ENOMEM, EPERM) for outcome in case.probed.outcomes):
        return Finding(
            "unknown",
            "this process",
            observed=f"memlock is {amount(case.facts.limits.own or 0)}",
            cause="The monitoring agent may lock too little memory for the probes.",
            fix="set LimitMEMLOCK=infinity in the agent's unit",
            breaks=(labels.MEMLOCK,),
        )
    return Finding("skip", "this process", "no job inherits a monitoring agent's limit")


def _measured(case: Case) -> Finding:
    """Judge the limit that the probing process really had."""
    limits, workload = case.facts.limits, case.workload
    process = f"process {case.pid}" if case.pid else "this process"
    if name := case.unit:
        finding = _unit(
            case,
            next((unit for unit in case.facts.units if unit.name == name), Unit(name)),
            limits.own,
            exempt=limits.exempt,
        )
    elif limits.exempt:
        finding = Finding("pass", str(workload or process), "exempt from memlock")
    elif workload:
        name = workload.name
        account = next((account for account in case.facts.accounts if account.name == name), Account(name))
        finding = _login(case, str(workload), account, _needed(case, name in case.expectation.users), limits.own)
    elif case.for_monitor:
        return _of_monitor(case)
    elif limits.own is not None and is_below(limits.own, _needed(case, listed=False)):
        fix = f"raise it where {process} was started: limits.conf, LimitMEMLOCK=, or a container's --ulimit memlock=-1"
        if case.facts.system.private_dev:
            fix += "; a pod gets the limit of its container runtime's unit, unless it runs as root with IPC_LOCK"
        origin = case.inquiry.memlock_origin if case.inquiry else None
        source = f", by {where(origin)}" if origin else ""
        finding = _of_logins(case, _too_low(process, limits.own, _needed(case, listed=False), source, fix))
    else:
        return Finding(
            "unknown" if limits.own is None else "pass",
            process,
            f"memlock is {'not known' if limits.own is None else amount(limits.own)}",
        )
    pinched = not limits.exempt and limits.own is not None and is_below(limits.own, PROBES_MEMLOCK_KIB)
    return replace(finding, breaks=(labels.MEMLOCK,) if pinched else ())


def _any_login(case: Case) -> Iterator[Finding]:
    seen = case.any_login.memlock if case.any_login and case.any_login.memlock_by_profile else None
    finding = _login(case, "login", ANYONE, _needed(case, listed=True), seen)
    rules = case.facts.limits.rules or ()
    rule = governing_rule(rules, ANYONE, case.facts.limits.inherited)
    lowered = seen is not None or (rule is not None and is_below(rule.kib, SERVICE_MEMLOCK_KIB))
    # Where jobs come from a daemon, the system's default for logins may well be all that a site wants.
    elsewhere = _starters_have_enough(case) or any(not is_started_by_hand(case, unit) for unit in job_starters(case))
    if finding.status == "fail" and elsewhere and not (lowered or case.expectation.min_memlock_kib):
        finding = replace(finding, status="warn")
    yield replace(finding, needs=(), breaks=(labels.LOGIN_MEMLOCK,) if finding.status == "fail" else ())
    last = {rule.domain: rule for rule in rules if rule.domain not in ("*", "root", *case.expectation.users)}
    for domain, rule in last.items():
        if is_below(rule.kib, _needed(case, listed=False)):
            cause = f"Logins of {domain} may lock only {amount(rule.kib)}. That matters if they run RDMA jobs."
            yield Finding(
                "warn", domain, observed=where(rule.line), cause=cause, fix="rdmakit check --user NAME tests one user"
            )


def _users(case: Case) -> Iterator[Finding]:
    for account in case.facts.accounts:
        subject = f"user {account.name}"
        if account.uid is None:
            cause = f"The expected user {account.name} is not known on this node."
            fix, look = (
                "correct the name, or look at the node's user directory",
                (f"getent passwd {quote(account.name)}",),
            )
            yield Finding("fail", subject, "there is no such user", cause, fix, look=look, effect="spares-jobs")
        elif Workload("user", account.name) not in case.measured:
            yield _login(case, subject, account, _needed(case, listed=True))


def _units(case: Case) -> Iterator[Finding]:
    """Judge the expected units, and those that start jobs although nobody expects them."""
    for unit in {unit.name: unit for unit in (*job_starters(case), *case.facts.units)}.values():
        if Workload("unit", unit.name) in case.measured:
            continue
        finding, starter = _unit(case, unit), starts_jobs(case, unit.name)
        if finding.status == "fail" and is_started_by_hand(case, unit) and not _is_listed(case, unit):
            cause = "Its containers get this limit, unless they are started with --ulimit memlock=-1."
            finding = replace(finding, status="warn", cause=cause)
        limits = [kib for kib in (unit.memlock, unit.running_memlock) if kib is not None]
        pinched = bool(limits) and is_below(limits[-1], _needed(case, _is_listed(case, unit)))
        yield finding if starter and pinched else replace(finding, effect="spares-jobs")


@check("limits.memlock", per_workload=True)
def memlock(case: Case) -> Iterator[Finding]:
    """Jobs may lock 2 GiB, or what is expected: those of a scheduler, a kubelet, a login, an expected user or unit."""
    facts = case.facts
    if case.workload or case.pid or (not case.captured and not facts.limits.exempt):
        yield _measured(case)
    elif not case.focused and not facts.system.private_dev:
        yield from _any_login(case)
    if case.workload or case.focused or facts.system.private_dev:
        return
    yield from _users(case)
    yield from _units(case)
    read = {*(account.name for account in facts.accounts), *(unit.name for unit in facts.units)}
    for name in (*case.expectation.users, *case.expectation.units):
        if not {name, f"{name}.service"} & read:
            yield Finding("unknown", name, "its limit was not recorded", effect="spares-jobs")


@check("limits.login", spares_jobs=True)
def login(case: Case) -> Iterator[Finding]:
    """At level `full`: no variable or limit that every login gets keeps RDMA programs from working."""
    if case.any_login and case.any_login.causes:
        from .causes import with_causes

        failed = next(outcome for outcome in case.any_login.again if outcome.result != "ok")
        finding = Finding("fail", "login", f"on {failed.port}, after a login: {failed.detail}")
        yield with_causes(case, finding, case.any_login)


@check("limits.slurm")
def slurm(case: Case) -> Iterator[Finding]:
    """Warns where slurm.conf lets jobs inherit the memlock limit of the host that submitted them."""
    lines = case.facts.limits.slurm
    if lines is None:
        return
    text = " ".join(line.text.partition("#")[0] for line in lines).upper()
    settings = {
        key: value.split(",") for key, value in re.findall(r'PROPAGATERESOURCELIMITS(\w*)\s*=\s*"?([\w,]*)', text)
    }
    listed = {"MEMLOCK", "ALL"} & set(settings.get("EXCEPT", settings.get("", ["ALL"])))
    if bool(listed) == ("EXCEPT" in settings):
        yield Finding("pass", "slurm.conf", "jobs do not inherit the submitter's memlock limit")
    else:
        observed = where(lines[-1]) if lines else "it has no PropagateResourceLimitsExcept"
        cause = "Jobs inherit the memlock limit of the host that submits them, which may be low."
        yield Finding(
            "warn",
            "slurm.conf",
            observed=observed,
            cause=cause,
            fix="set PropagateResourceLimitsExcept=MEMLOCK",
            scope="fabric",
        )

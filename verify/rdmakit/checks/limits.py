"""Can the workload pin the memory that it needs? Root ignores the limit, so root's own success proves nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator
from shlex import quote

from ..facts.model import UNLIMITED, Account, LimitRule, Limits, Unit, is_below
from ..findings import Finding, Status
from ..frozen import replace
from .case import Case
from .module import where
from .registry import check

LEAST_KIB = 64 << 10
_SYSTEM_DEFAULT_KIB = 8 << 10
_ANYONE = Account("", 1000)


def amount(kib: int) -> str:
    return "unlimited" if kib == UNLIMITED else f"{kib >> 10} MiB" if kib and not kib % 1024 else f"{kib} KiB"


def _in_range(text: str, number: int) -> bool:
    low, _, high = text.partition(":")
    if not (low + high).isdecimal():
        return False
    return int(low) <= number <= int(high or number) if low else number == int(high)


def _rank(domain: str, account: Account) -> int:
    """Return how closely a domain of limits.conf names a user: 3 by name, 2 by group, 1 by `*`, 0 not at all."""
    if domain == account.name or (":" in domain and _in_range(domain, account.uid or 0) and account is not _ANYONE):
        return 3
    if account.uid == 0:
        return 0
    group = domain[1:]
    if domain.startswith("@") and (
        group in account.groups or (":" in group and any(_in_range(group, gid) for gid in account.groups.values()))
    ):
        return 2
    return int(domain == "*")


def governing_rule(rules: tuple[LimitRule, ...], account: Account) -> LimitRule | None:
    """Return the line that decides a login's soft limit. The closest domain wins, and among equals the last line."""
    winners = []
    for kind in ("soft", "hard"):
        matching = [rule for rule in reversed(rules) if rule.kind in (kind, "-") and _rank(rule.domain, account)]
        winners.append(max(matching, key=lambda rule: _rank(rule.domain, account), default=None))
    soft, hard = winners
    return hard if hard and is_below(hard.kib, soft.kib if soft else LEAST_KIB) else soft


def login_limit(limits: Limits, account: Account = _ANYONE) -> int | None:
    """Return the limit that a fresh login gets."""
    if limits.pam_applies is False:
        return _SYSTEM_DEFAULT_KIB
    rule = governing_rule(limits.rules or (), account)
    return None if limits.rules is None else rule.kib if rule else limits.inherited


def _needed(case: Case, listed: bool) -> int:
    stated = case.expectation.min_memlock_kib if listed else None
    return UNLIMITED if stated == "unlimited" else stated or LEAST_KIB


def _too_low(subject: str, kib: int, needed: int, source: str, fix: str, tag: str = "") -> Finding:
    whom = "A login" if subject == "login" else subject.capitalize()[0] + subject[1:]
    cause = (
        f"{whom} may lock only {amount(kib)} of memory, so larger RDMA buffers fail with ENOMEM, although root's work."
    )
    return Finding("fail", subject, f"memlock is {amount(kib)}{source}; {amount(needed)} is needed", cause, fix, tag)


def _login(case: Case, subject: str, account: Account, needed: int, measured: int | None = None) -> Finding:
    limits = case.facts.limits
    rule = governing_rule(limits.rules or (), account)
    kib = login_limit(limits, account) if measured is None or limits.pam_applies is False else measured
    if kib is None:
        return Finding("unknown", subject, "the limits for logins cannot be read", advisory=not case.captured)
    if not is_below(kib, needed):
        return Finding("pass", subject, f"memlock is {amount(kib)}")
    if limits.pam_applies is False:
        fix = "echo 'session required pam_limits.so' >> /etc/pam.d/sshd"
        return _too_low(subject, kib, needed, ", as /etc/pam.d/sshd does not use pam_limits", fix)
    fix = "echo '* - memlock unlimited' > /etc/security/limits.d/memlock.conf"
    if rule:
        fix = f"sed -i {quote(f'{rule.line.number}c {rule.domain} - memlock unlimited')} {quote(rule.line.file)}"
    finding = _too_low(subject, kib, needed, f", by {where(rule.line)}" if rule else " by default", fix, "limits")
    return replace(finding, needs=("memlock:login",) if not rule or rule.domain == "*" else ())


def _unit(case: Case, unit: Unit, measured: int | None = None, *, exempt: bool = False) -> Finding:
    subject = f"unit {unit.name}"
    listed = any(unit.name in (name, f"{name}.service") for name in case.expectation.units)
    kib, needed = unit.memlock if measured is None else measured, _needed(case, listed)
    if unit.exists is False:
        return Finding(
            "fail",
            subject,
            "systemd does not know it",
            f"The expected unit {unit.name} is not installed, or is masked.",
            f"systemctl status {quote(unit.name)}",
        )
    if kib is None:
        return Finding("unknown", subject, f"its limit cannot be read: {unit.problem}")
    folder = quote(f"/etc/systemd/system/{unit.name}.d")
    source = " (LimitMEMLOCK; limits.conf does not apply to units)"
    fix = (
        f"mkdir -p {folder} && printf '[Service]\\nLimitMEMLOCK=infinity\\n' > {folder}/zzzz-memlock.conf && "
        "systemctl daemon-reload"
    )
    if not is_below(kib, needed):
        if unit.running_memlock is None or not is_below(unit.running_memlock, needed):
            return Finding("pass", subject, f"memlock is {amount(kib)}")
        kib, source = unit.running_memlock, f" in its running process {unit.pid}, which is older than the setting"
        fix = f"prlimit --pid {unit.pid} --memlock=unlimited"
    finding = _too_low(subject, kib, needed, source, fix, "limits" if listed else "")
    if exempt and not listed:
        return replace(
            finding,
            status="warn",
            cause="The unit runs with root's exemption, but a job that it starts as a user gets this limit.",
        )
    return finding


def _measured(case: Case) -> Finding:
    """Judge the limit that the probing process really had."""
    limits, (kind, _, name) = case.facts.limits, case.workload.partition(" ")
    if kind == "unit":
        finding = _unit(
            case,
            next((unit for unit in case.facts.units if unit.name == name), Unit(name)),
            limits.own,
            exempt=limits.exempt,
        )
    elif limits.exempt:
        finding = Finding("pass", case.workload or "this process", "exempt from memlock")
    elif kind == "user":
        account = next((account for account in case.facts.accounts if account.name == name), Account(name))
        finding = _login(case, case.workload, account, _needed(case, name in case.expectation.users), limits.own)
    elif limits.own is not None and is_below(limits.own, LEAST_KIB):
        fix = (
            "raise it where this process was started: limits.conf, LimitMEMLOCK=, or a container's --ulimit memlock=-1"
        )
        finding = _too_low("this process", limits.own, LEAST_KIB, "", fix)
    else:
        return Finding(
            "unknown" if limits.own is None else "pass",
            "this process",
            f"memlock is {'not known' if limits.own is None else amount(limits.own)}",
        )
    pinched = not limits.exempt and limits.own is not None and is_below(limits.own, LEAST_KIB)
    return replace(finding, breaks=("memlock",) if pinched else ())


def _any_login(case: Case) -> Iterator[Finding]:
    finding = _login(case, "login", _ANYONE, _needed(case, listed=True))
    rules = case.facts.limits.rules or ()
    rule = governing_rule(rules, _ANYONE)
    # Where jobs come from a scheduler, the system's default for logins may well be all that a site wants.
    lowered = rule is not None and is_below(rule.kib, _SYSTEM_DEFAULT_KIB)
    status: Status = (
        "warn" if finding.status == "fail" and not (lowered or case.expectation.min_memlock_kib) else finding.status
    )
    yield replace(finding, status=status, needs=(), breaks=("memlock:login",) if status == "fail" else ())
    last = {rule.domain: rule for rule in rules if rule.domain not in ("*", "root", *case.expectation.users)}
    for domain, rule in last.items():
        if is_below(rule.kib, LEAST_KIB):
            cause = f"Logins of {domain} may lock only {amount(rule.kib)}. That matters if they run RDMA jobs."
            yield Finding("warn", domain, where(rule.line), cause, "rdmakit check --user NAME tests one user", "limits")


@check("limits.memlock")
def memlock(case: Case) -> Iterator[Finding]:
    """Logins, expected users and units, and an unprivileged caller may lock 64 MiB, or what is expected."""
    facts = case.facts
    if case.workload or (not case.captured and not facts.limits.exempt):
        yield _measured(case)
    elif not case.focused and not facts.system.private_dev:
        yield from _any_login(case)
    if case.workload or case.focused or facts.system.private_dev:
        return
    for account in facts.accounts:
        subject = f"user {account.name}"
        if account.uid is None:
            yield Finding(
                "fail",
                subject,
                "there is no such user",
                f"The expected user {account.name} is not known on this node.",
                f"getent passwd {quote(account.name)}",
            )
        elif subject not in case.measured:
            yield _login(case, subject, account, _needed(case, listed=True))
    yield from (_unit(case, unit) for unit in facts.units if f"unit {unit.name}" not in case.measured)
    read = {*(account.name for account in facts.accounts), *(unit.name for unit in facts.units)}
    for name in (*case.expectation.users, *case.expectation.units):
        if not {name, f"{name}.service"} & read:
            yield Finding("unknown", name, "its limit was not recorded")


@check("limits.slurm")
def slurm(case: Case) -> Iterator[Finding]:
    """Warns where slurm.conf lets jobs inherit the memlock limit of the host that submitted them."""
    lines = case.facts.limits.slurm
    if lines is None or case.workload:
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
            "warn", "slurm.conf", observed, cause, "set PropagateResourceLimitsExcept=MEMLOCK", scope="fabric"
        )

"""Which memlock limit does a login get? These are the rules of pam_limits."""

from __future__ import annotations

from ..model.facts import SERVICE_MEMLOCK_KIB, Account, LimitRule, Limits, is_below

ANYONE = Account("", 1000)  # A user whom no line names.


def _in_range(text: str, number: int) -> bool:
    low, _, high = text.partition(":")
    if not (low + high).isdecimal():
        return False
    return int(low) <= number <= int(high or number) if low else number == int(high)


def _rank(domain: str, account: Account) -> int:
    """Return how closely a domain of limits.conf names a user: 3 by name, 2 by group, 1 by `*`, 0 not at all."""
    if domain == account.name or (":" in domain and _in_range(domain, account.uid or 0) and account is not ANYONE):
        return 3
    if account.uid == 0:
        return 0
    group = domain[1:]
    if domain.startswith("@") and (
        group in account.groups or (":" in group and any(_in_range(group, gid) for gid in account.groups.values()))
    ):
        return 2
    return int(domain == "*")


def governing_rule(rules: tuple[LimitRule, ...], account: Account, inherited: int | None = None) -> LimitRule | None:
    """Return the line that decides a login's soft limit. The closest domain wins, and among equals the last line.

    A hard limit alone decides only if it is below what the login inherits.
    """
    winners = []
    for kind in ("soft", "hard"):
        matching = [rule for rule in reversed(rules) if rule.kind in (kind, "-") and _rank(rule.domain, account)]
        winners.append(max(matching, key=lambda rule: _rank(rule.domain, account), default=None))
    soft, hard = winners
    soft_kib = soft.kib if soft else inherited or SERVICE_MEMLOCK_KIB
    return hard if hard and is_below(hard.kib, soft_kib) else soft


def login_limit(limits: Limits, account: Account = ANYONE) -> int | None:
    """Return the limit that a fresh login gets."""
    if limits.pam_applies is False:
        return SERVICE_MEMLOCK_KIB
    if limits.rules is None:
        return None
    rule = governing_rule(limits.rules, account, limits.inherited)
    return rule.kib if rule else limits.inherited

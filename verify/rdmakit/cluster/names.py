"""Many hosts and ports in few characters, with each port still beside its own host."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from ..base.host_ranges import fold, number_ranges
from ..base.text import natural

_NUMBERED = re.compile(r"(.{0,80}?[a-z_])(0|[1-9][0-9]{0,3})((?::[0-9]{1,3})?(?: .{0,80})?)")
_FEWEST_IN_A_RANGE = 3
_LONGEST_RANGES = 200
_MOST_NAMED = 8


def subjects(names: Iterable[str]) -> str:
    """Return `mlx5_[0-7]:1, rxe0:1`."""
    items, numbers = [], defaultdict(list)
    for name in set(names) - {""}:
        if parts := _NUMBERED.fullmatch(name):
            numbers[parts[1], parts[3]].append(int(parts[2]))
        else:
            items.append(name)
    for (before, after), own in numbers.items():
        if len(own) >= _FEWEST_IN_A_RANGE:
            items.append(f"{before}[{number_ranges(own)}]{after}")
        else:
            items += [f"{before}{number}{after}" for number in own]
    return ", ".join(sorted(items, key=natural))


def by_subjects(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Take pairs of a host and a subject. Return the hosts that have just the same subjects, under those."""
    of_host = defaultdict(set)
    for host, subject in pairs:
        of_host[host].add(subject)
    hosts = defaultdict(list)
    for host in sorted(of_host, key=natural):
        hosts[frozenset(of_host[host] - {""})].append(host)
    return {subjects(own): alike for own, alike in hosts.items()}


def places(pairs: Iterable[tuple[str, str]]) -> str:
    """Return `gpu[01-04] mlx5_1:1; gpu07 mlx5_3:1`."""
    return "; ".join(f"{fold(hosts)} {own}".strip() for own, hosts in by_subjects(pairs).items())


def some_hosts(hosts: Collection[str]) -> str:
    """Return all hosts as ranges or, if they are too scattered for that, the first few. It is for asides only."""
    ranges, listed = fold(hosts), sorted(set(hosts), key=natural)
    if len(ranges) <= _LONGEST_RANGES or len(listed) <= _MOST_NAMED:
        return ranges
    return f"{fold(listed[:_MOST_NAMED])} and {len(listed) - _MOST_NAMED} more"

"""Which nodes are set up differently from the rest of their group."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ..base.hostlist import group_of
from ..model.findings import Finding
from ..model.matrix import Profile
from .likeness import split_by_fabric


def _like_hosts(profiles: Mapping[str, Profile]) -> Iterator[list[str]]:
    by_name = defaultdict(list)
    for host in profiles:
        by_name[group_of(host)].append(host)
    censuses = {host: found.census for host, found in profiles.items() if found.census}
    for hosts in by_name.values():
        yield from split_by_fabric(hosts, censuses)


def findings(profiles: Mapping[str, Profile]) -> Iterator[Finding]:
    groups: dict[tuple[int, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for number, like in enumerate(_like_hosts(profiles)):
        for host in like:
            for trait, value in profiles[host].traits.items():
                groups[number, trait][value].append(host)
    for (_, trait), values in groups.items():
        (usual, most), *others = sorted(values.items(), key=lambda item: -len(item[1]))
        for value, hosts in others:
            tied = len(hosts) == len(most)
            against = f"{most[0]} and as many others have" if tied and len(most) > 1 else f"{most[0]} has"
            observed = f"{hosts[0]} has {value}, where {against if tied else 'most of its group have'} {usual}"
            blamed = (*most, *hosts) if tied else tuple(hosts)
            yield Finding("warn", trait, observed, check=f"drift.{trait.split()[0]}", hosts=blamed)

"""Which nodes are meant to be alike: by their names, their GPUs, their adapters and their fabrics."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from ..base.hostlist import group_of
from ..base.text import natural
from ..checks.case import Case
from ..cluster.likeness import split_by_fabric
from ..model.facts import Device
from ..model.matrix import Census

Kind = tuple[str, str]


def kind_of(device: Device) -> Kind:
    """A spare card from another maker has another board_id, but the same chip."""
    return device.provider or "", device.model or ""


def _pattern(host: str, case: Case) -> str:
    is_address = ":" in host or re.fullmatch(r"[0-9.]+", host)
    return group_of(case.facts.system.host if is_address else host)


def _by_name(cases: Mapping[str, Case]) -> list[list[str]]:
    """Hosts whose names are like no other's go by their number of GPUs or, without any, by their ports."""
    patterns = {host: _pattern(host, case) for host, case in cases.items()}
    sizes = Counter(patterns.values())
    groups: dict[object, list[str]] = defaultdict(list)
    for host, case in cases.items():
        gpus = sum(function.gpu for function in case.facts.pci or ())
        if sizes[patterns[host]] > 1:
            groups[patterns[host], gpus > 0].append(host)
        else:
            groups[gpus or frozenset(port.name for _, port in case.ports)].append(host)
    return list(groups.values())


def _by_adapter(hosts: list[str], cases: Mapping[str, Case]) -> Iterator[list[str]]:
    """A node is of another kind if it has other adapters in place of the usual ones, not if it has only lost those."""
    kinds = {host: {kind_of(device) for device in cases[host].devices if device.provider} for host in hosts}
    leading = {}
    for host in hosts:
        used = Counter(kind_of(device) for device, port in cases[host].ports if cases[host].counts(port.name))
        leading[host] = max(sorted(used), key=used.__getitem__, default=None)
    while hosts:
        votes = Counter(leading[host] for host in hosts if leading[host])
        main = max(votes, key=votes.__getitem__, default=None)
        core = [host for host in hosts if leading[host] == main]
        held = Counter(kind for host in core for kind in kinds[host])
        usual = {kind for kind, count in held.items() if 2 * count > len(core)}
        like = {*core, *(host for host in hosts if main in kinds[host] or kinds[host] <= usual)}
        yield [host for host in hosts if host in like]
        hosts = [host for host in hosts if host not in like]


def of(cases: Mapping[str, Case], censuses: Mapping[str, Census]) -> list[list[str]]:
    """Return each host in one group, the largest group first."""
    named = _by_name({host: cases[host] for host in sorted(cases, key=natural)})
    groups = [
        sorted(part, key=natural)
        for hosts in named
        for like in _by_adapter(hosts, cases)
        for part in split_by_fabric(like, censuses)
    ]
    return sorted(filter(None, groups), key=lambda hosts: -len(hosts))

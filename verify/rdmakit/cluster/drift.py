"""Which nodes are set up differently from the rest of their group."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..base.frozen import replace
from ..base.hostlist import group_of
from ..model.findings import Finding
from ..model.matrix import Profile
from .likeness import split_by_fabric

_LOST_ADAPTER = ("device.present", "device.count", "pci.driver", "mesh.peers")
# By the kind of a trait, the checks with which a node finds the same fault by itself.
_OF_A_PORT = {
    "firmware": ("device.firmware",),
    "rate": ("port.rate", "port.bond"),
    "mtu": ("port.mtu",),
    "gid_index": ("address.gid", "address.ip"),
}
_OF_THE_NODE = {
    "devices": _LOST_ADAPTER,
    "gpus": (*_LOST_ADAPTER, "pci.gpus"),
    "qos": ("port.qos",),
    "firmware_settings": ("device.firmware_settings",),
}

Roots = tuple[tuple[str, str], ...]


def _like_hosts(profiles: Mapping[str, Profile]) -> Iterator[list[str]]:
    by_name = defaultdict(list)
    for host in profiles:
        by_name[group_of(host)].append(host)
    censuses = {host: found.census for host, found in profiles.items() if found.census}
    for hosts in by_name.values():
        yield from split_by_fabric(hosts, censuses)


def _repeated(trait: str, profile: Profile, own: Iterable[Finding]) -> Roots:
    """Return a node's own findings that a difference in this trait only repeats."""
    kind, _, rest = trait.partition(" ")
    checks = _OF_A_PORT.get(kind) or _OF_THE_NODE.get(kind, ())
    found = [one for one in own if one.check in checks and one.status in ("fail", "warn")]
    if found and kind in _OF_A_PORT:
        # A finding about an interface does not say which port is beneath it, so only other ports' are ruled out.
        port, ports = rest.partition(" ")[0], profile.traits.get("devices", "").split()
        others = {*ports, *(name.rpartition(":")[0] for name in ports)} - {port, port.rpartition(":")[0]}
        found = [one for one in found if one.subject not in others]
    return tuple(dict.fromkeys((one.check, one.subject) for one in found))


def _of_trait(trait: str, values: Mapping[str, list[str]], roots: Mapping[str, Roots]) -> Iterator[Finding]:
    def finding(observed: str, hosts: Sequence[str]) -> Finding:
        causes = tuple(dict.fromkeys(root for host in hosts for root in roots[host]))
        check = f"drift.{trait.split()[0]}"
        return Finding("warn", trait, observed, check=check, hosts=tuple(hosts), blocked_by=causes)

    (usual, most), *others = sorted(values.items(), key=lambda item: -len(item[1]))
    for value, hosts in others:
        if len(hosts) == len(most):
            against = f"{most[0]} and as many others have" if len(most) > 1 else f"{most[0]} has"
            found = finding(f"{hosts[0]} has {value}, where {against} {usual}", (*most, *hosts))
            is_explained = any(all(roots[host] for host in side) for side in (most, hosts))
            yield found if is_explained else replace(found, blocked_by=())
            continue
        for part in ([host for host in hosts if roots[host]], [host for host in hosts if not roots[host]]):
            if part:
                yield finding(f"{part[0]} has {value}, where most of its group have {usual}", part)


def findings(profiles: Mapping[str, Profile], own: Mapping[str, Sequence[Finding]] | None = None) -> Iterator[Finding]:
    """Drift that only repeats one of its hosts' `own` findings names that one in `blocked_by`."""
    groups: dict[tuple[int, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for number, like in enumerate(_like_hosts(profiles)):
        for host in like:
            for trait, value in profiles[host].traits.items():
                groups[number, trait][value].append(host)
    for (_, trait), values in groups.items():
        if len(values) > 1:
            hosts = (host for alike in values.values() for host in alike)
            roots = {host: _repeated(trait, profiles[host], (own or {}).get(host, ())) for host in hosts}
            yield from _of_trait(trait, values, roots)

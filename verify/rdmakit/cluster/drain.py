"""Which broken nodes a report may propose to drain. Like a gate, it must never drain a cluster."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ..base.frozen import frozen
from ..model.findings import OWN_LIMIT, Finding
from .faults import Fault, host_subjects

_PERCENT = 5  # As the gates have it by default.
_FEWEST_ON_A_SWITCH = 4
_DEAD_PORT = ("port.state", "mesh.peers")


@frozen
class Drain:
    """Each broken node is in one of the four sets."""

    hosts: set[str]  # To be drained.
    own_limit: set[str]  # The memlock limit of whoever ran the check is too low. That of jobs may not be.
    same_port: set[str]  # A node cannot tell its own bad cable from a switch that is off.
    past_the_cap: set[str]
    cap: int

    @property
    def is_whole(self) -> bool:
        return not (self.own_limit or self.same_port or self.past_the_cap)


def cap_for(nodes: int) -> int:
    """A small cluster may lose a few nodes, but no more than half."""
    return max(1, nodes * _PERCENT // 100, min(_FEWEST_ON_A_SWITCH - 1, nodes // 2))


def _shared_dead_ports(findings: Iterable[Finding]) -> set[str]:
    hosts = defaultdict(set)
    for host, port in host_subjects(found for found in findings if found.check in _DEAD_PORT):
        hosts[port].add(host)
    return {port for port, alike in hosts.items() if len(alike) >= _FEWEST_ON_A_SWITCH}


def of(faults: Iterable[Fault], nodes: int) -> Drain:
    """Take the hosts of each check together or not at all, the worst fault first, as far as the cap has room."""
    broken = [found for fault in faults if fault.kind == "broken" for found in fault.findings]
    shared, cap = _shared_dead_ports(broken), cap_for(nodes)
    own_limit: set[str] = set()
    same_port: set[str] = set()
    alike: dict[tuple[str, str], set[str]] = defaultdict(set)
    for found in broken:
        if (found.check, found.subject) == OWN_LIMIT:
            own_limit.update(found.hosts)
        elif found.check in _DEAD_PORT and found.subject in shared:
            same_port.update(found.hosts)
        else:
            alike[found.check, found.effect].update(found.hosts)
    drained: set[str] = set()
    for hosts in alike.values():
        if len(drained | hosts) <= cap:
            drained |= hosts
    past = set().union(*alike.values()) - drained
    return Drain(drained, own_limit - drained - past - same_port, same_port - drained - past, past, cap)

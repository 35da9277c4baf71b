"""All ports of a cluster and their outcomes with each other, with a set of ports as the bits of one number.

A thousand hosts with eight rails have eight million outcomes, too many to go through one by one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property

from ..base.frozen import frozen
from ..base.text import natural
from ..model.matrix import BAD_PATH, FAILURES, MARKS, PASSED, PEER_UNUSABLE, PortView, View

_PAIRED = "".join((PASSED, BAD_PATH, PEER_UNUSABLE, *FAILURES))  # With any other mark, the peer's port is not known.


def count(bits: int) -> int:
    return bin(bits).count("1")  # Python 3.9 has no int.bit_count.


def members(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


def as_bits(numbers: Iterable[int]) -> int:
    return sum(1 << number for number in set(numbers))


def connected(sets: Iterable[int]) -> list[int]:
    """Join the sets that overlap, until none do."""
    groups: list[int] = []
    for bits in sets:
        apart = [group for group in groups if not group & bits]
        if len(apart) < len(groups):
            for group in groups:
                bits |= group if group & bits else 0
        groups = [*apart, bits]
    return sorted(groups, key=lambda group: group & -group)


@cache
def _table(marks: str) -> dict[int, str]:
    return {ord(mark): "1" if mark in marks else "0" for mark in (*MARKS, BAD_PATH)}


def _columns(text: str, table: Mapping[int, str]) -> int:
    return int(text.translate(table)[::-1] or "0", 2)


@frozen
class Rail:
    """Ports that were tried with each other."""

    name: str  # Its label in the expectation, or what most of its ports are called.
    fabric: str
    ports: int


class Links:
    """A port's number is its host's, plus the number of hosts for each port before it on that host."""

    def __init__(self, views: Mapping[str, View]) -> None:
        self.hosts = sorted(set(views).union(*(view.peers for view in views.values())), key=natural)
        self._numbers = {host: number for number, host in enumerate(self.hosts)}
        self.ports: dict[int, PortView] = {
            position * len(self.hosts) + self._numbers[host]: port
            for host, view in views.items()
            for position, port in enumerate(view.ports)
        }
        self._all = as_bits(self.ports)
        self._most_ports = max((len(view.ports) for view in views.values()), default=0)
        self._runs = {self._numbers[host]: self._runs_of(view) for host, view in views.items()}

    def _runs_of(self, view: View) -> list[tuple[int, int, int]]:
        """Return the stretches of a view's peers that are in our order, as (first column, bits, first host)."""
        numbers = [self._numbers[peer] for peer in view.peers]
        starts = [column for column, number in enumerate(numbers) if not column or number != numbers[column - 1] + 1]
        return [
            (start, (1 << end - start) - 1, numbers[start]) for start, end in zip(starts, [*starts[1:], len(numbers)])
        ]

    def _as_hosts(self, port: int, columns: int) -> int:
        if not columns:
            return 0
        return sum((columns >> start & bits) << host for start, bits, host in self._runs[self.host_number(port)])

    def host_number(self, port: int) -> int:
        return port % len(self.hosts)

    def host(self, port: int) -> str:
        return self.hosts[self.host_number(port)]

    def name(self, port: int) -> str:
        return f"{self.host(port)} {self.ports[port].name}"

    def peers(self, port: int, marks: str) -> int:
        """Return the hosts with which a port had one of these outcomes."""
        return self._as_hosts(port, _columns(self.ports[port].marks, _table(marks)))

    def partners(self, port: int, marks: str) -> int:
        """Return the ports with which a port had one of these outcomes. A peer that left no view is no witness."""
        seen, found = self.ports[port], 0
        columns = _columns(seen.marks, _table(marks))
        positions = set(seen.partners) if columns else set()
        for character in positions:
            if (position := ord(character) - ord("0")) < self._most_ports:
                table = {ord(other): "1" if other == character else "0" for other in positions}
                here = columns if len(positions) == 1 else columns & _columns(seen.partners, table)
                found |= self._as_hosts(port, here) << position * len(self.hosts)
        return found & self._all

    @cached_property
    def rails(self) -> list[Rail]:
        paired = ((port, self.partners(port, _PAIRED)) for port in self.ports)
        found = []
        for group in connected(partners | 1 << port for port, partners in paired if partners):
            seen = [self.ports[port] for port in members(group)]
            name = Counter(port.rail or port.name for port in seen).most_common(1)[0][0]
            found.append(Rail(name, next((port.fabric for port in seen if port.fabric), ""), group))
        return found

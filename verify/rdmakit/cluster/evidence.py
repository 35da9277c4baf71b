"""The failed pairs that no finding explains yet, and the patterns that they form."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from statistics import median

from ..model.matrix import BAD_PATH, FAILED, FAILURES, PASSED, Attachment
from .links import Links, as_bits, connected, count, members

ANY_FAILURE = "".join(FAILURES)
FEWEST_ON_A_LEAF = 4  # Fewer hosts that fail alike are taken for faults of their own.

_BY_CHANCE = 0.001  # How often a healthy port may stand out, on a whole rail.
_FEWEST_FOR_STATISTICS = 16
_FEWEST_NEAR_FAILURES = 6  # Counted from both ends. A few may be chance, or hosts that are next in name only.


def standing_out(counts: Mapping[int, int], ports: int) -> tuple[list[int], float]:
    """Return the ports with far more failures than is usual among so many, and that usual number.

    Failures that fall on ports by chance follow a Poisson distribution, whose tail Chernoff's bound limits.
    """
    usual = max(median([*counts.values(), *[0] * (ports - len(counts))]), 1.5 * len(counts) / ports)

    def stands_out(number: int) -> bool:
        return number > 2 * usual and number * (1 + math.log(usual / number)) - usual < math.log(_BY_CHANCE / ports)

    return [port for port, number in counts.items() if stands_out(number)], usual


class Evidence:
    def __init__(self, links: Links, cables: Mapping[str, Attachment]) -> None:
        self.links = links
        self.working = as_bits(
            port for port, seen in links.ports.items() if PASSED in seen.marks or BAD_PATH in seen.marks
        )
        failed = {port: links.partners(port, ANY_FAILURE) for port, seen in links.ports.items() if seen.failed}
        self.failing = {port: partners for port, partners in failed.items() if partners}
        self.tested = self.working | as_bits(self.failing)
        self.explained = 0
        self.cables = {
            port: cables[seen.guid] for port, seen in links.ports.items() if seen.guid in cables and seen.guid
        }
        self.on_switch: dict[str, int] = defaultdict(int)
        for port, cable in self.cables.items():
            self.on_switch[cable.switch] |= 1 << port & self.tested

    def works(self, port: int) -> bool:
        return bool(self.working >> port & 1)

    def passing(self, port: int) -> int:
        return self.links.partners(port, PASSED + BAD_PATH)

    def failing_in(self, ports: int) -> dict[int, int]:
        return {port: self.failing[port] for port in members(ports) if port in self.failing}

    def keep_failures(self, kept: Callable[[int, int], int]) -> None:
        left = ((port, kept(port, partners)) for port, partners in self.failing.items())
        self.failing = {port: partners for port, partners in left if partners}

    def explain(self, ports: Iterable[int]) -> None:
        """Take out every failure that one of these ports has a part in."""
        if bits := as_bits(ports):
            self.explained |= bits
            self.keep_failures(lambda port, partners: 0 if bits >> port & 1 else partners & ~bits)

    def symptom(self, ports: Iterable[int], among: int = -1) -> str:
        """Return the mark of most of the ports' unexplained failures."""
        counts: Counter[str] = Counter()
        for port in filter(self.failing.__contains__, ports):
            for mark in FAILURES:
                if mark in self.links.ports[port].marks:
                    counts[mark] += count(self.links.partners(port, mark) & self.failing[port] & among)
        return counts.most_common(1)[0][0] if counts else FAILED

    def may_be_silent_by_chance(self, rail: int) -> set[int]:
        """In a sample with many failures everywhere, some port fails with each of its few peers."""
        failures = {port: count(partners & self.working) for port, partners in self.failing_in(rail).items()}
        among_working = sum(number for port, number in failures.items() if self.works(port))
        if count(rail) < _FEWEST_FOR_STATISTICS or not among_working:
            return set()
        passes = sum(count(self.passing(port)) for port in members(rail & self.working))
        share = among_working / (among_working + passes)
        return {port for port, number in failures.items() if share**number * count(rail) > _BY_CHANCE}

    def whole_switches(self, ports: int) -> dict[str, int]:
        """Return the switches of which every tested port is among these, or has another fault, on two hosts or more."""
        left = {name: own & ~self.explained for name, own in self.on_switch.items()}
        return {
            name: own
            for name, own in left.items()
            if not own & ~ports and len({self.links.host(port) for port in members(own)}) > 1
        }

    def rows(self, suspects: Iterable[int], among: Collection[int], alike: Callable[[int, int], bool]) -> list[int]:
        """Return the groups in which a suspect has several ports that fail like it on its switch.

        Without the cabling, hosts that are next to each other in the order of their names stand in for a switch's.
        """
        in_order = sorted(among, key=self.links.host_number)
        places = {port: place for place, port in enumerate(in_order)}
        groups = []
        for port in suspects:
            near = in_order[max(0, places[port] - FEWEST_ON_A_LEAF) : places[port] + FEWEST_ON_A_LEAF + 1]
            if port in self.cables:
                near = [other for other in members(self.on_switch[self.cables[port].switch]) if other in places]
            company = [other for other in near if other == port or alike(port, other)]
            if len(company) >= FEWEST_ON_A_LEAF:
                groups.append(as_bits(company))
        return connected(groups)

    def neighbours(self, port: int, marks: str) -> int:
        """Count the hosts on a port's switch, or else next to its own, with which it had one of these outcomes."""
        if port in self.cables:
            return count(self.links.partners(port, marks) & self.on_switch[self.cables[port].switch])
        return count(self.links.peers(port, marks) << 1 & 0b101 << self.links.host_number(port))

    def spares_neighbours(self, failing: Mapping[int, int]) -> bool:
        """Tell whether these ports fail far less with their neighbours than with others, as behind a bad spine."""
        failures, passes = sum(map(count, failing.values())), sum(count(self.passing(port)) for port in failing)
        near_failures, near_passes = (
            sum(self.neighbours(port, marks) for port in failing) for marks in (ANY_FAILURE, PASSED)
        )
        return near_failures < _FEWEST_NEAR_FAILURES or 2 * near_failures * (failures + passes) < failures * (
            near_failures + near_passes
        )

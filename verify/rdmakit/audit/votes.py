"""What most of a group of like nodes have. A majority is more than half, so a tie decides nothing."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

from ..base.text import natural
from ..checks.case import Case
from ..checks.link import is_infiniband, netdev_of, rate_of
from ..checks.logins import login_limit
from ..model.facts import UNLIMITED, Device, Port
from .groups import kind_of

Value = TypeVar("Value")
Place = tuple[object, ...]


def most(values: Collection[Value]) -> Value | None:
    """Return the value that more than half have."""
    return next((value for value, count in Counter(values).most_common(1) if 2 * count > len(values)), None)


def floor(values: Iterable[Value | None], key: Callable[[Any], Any] = lambda value: value) -> Value | None:
    """Return the highest value that more than half of the known ones reach."""
    known = sorted((value for value in values if value is not None), key=key)
    return known[(len(known) - 1) // 2] if known else None


def mtu_of(case: Case, port: Port) -> int | None:
    netdev = netdev_of(case, port)
    return netdev.mtu if netdev and not netdev.down and netdev.mtu and netdev.mtu > 0 else None


def width_of(device: Device, port: Port) -> int | None:
    return port.width or None if is_infiniband(device, port) else None


def memlock_of(case: Case) -> int | None:
    """Return the limit of whoever read the facts or, where that was root, of a login."""
    limits = case.facts.limits
    return login_limit(limits) if limits.exempt or case.captured else limits.own


def working(case: Case) -> list[tuple[Device, Port]]:
    return [(device, port) for device, port in case.ports if port.active and case.counts(port.name)]


class Votes:
    """The values of a group's working ports, by their place, and those of its nodes."""

    def __init__(self, cases: Collection[Case]) -> None:
        slots = Counter(slot for case in cases for slot in {device.pci for device in case.devices})
        self._usual_slots = {slot for slot, count in slots.items() if slot and 2 * count > len(cases)}
        alike: dict[Place, list[tuple[Case, Device, Port]]] = defaultdict(list)
        versions: dict[str, list[str]] = defaultdict(list)
        for case in cases:
            oldest: dict[str, str] = {}
            for device, port in working(case):
                alike[self.place(device, port)].append((case, device, port))
                if device.board_id and device.firmware and not device.soft:
                    own = (oldest.get(device.board_id, device.firmware), device.firmware)
                    oldest[device.board_id] = min(own, key=natural)
            for board, version in oldest.items():
                versions[board].append(version)
        self.places = set(alike)
        self.mtus = {
            place: most([mtu for case, _, port in ports if (mtu := mtu_of(case, port))])
            for place, ports in alike.items()
        }
        self.rates = {place: floor(rate_of(*one) for one in ports) for place, ports in alike.items()}
        self.widths = {place: floor(width_of(*one[1:]) for one in ports) for place, ports in alike.items()}
        self.firmware = {board: floor(found, natural) for board, found in versions.items()}
        self.memlock = floor(map(memlock_of, cases), lambda kib: (kib == UNLIMITED, kib))

    def place(self, device: Device, port: Port) -> Place:
        """Return what a port shares with its like. The slot decides where it can: names shift when a card is lost."""
        where = device.pci if device.pci in self._usual_slots and not device.soft else device.name
        return kind_of(device), port.link_layer, where, port.number

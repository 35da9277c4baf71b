"""What the entries of the expectation's `ports` mean on one node: which ports, and which demands on each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ..base import records
from ..base.errors import nearest
from ..base.frozen import frozen, replace
from ..model import patterns
from ..model.expectation import Expectation, ExpectedPort, is_ignored
from ..model.facts import Device, Facts, Port
from .signs import carries

_MOST_GBPS = 3200  # Four times the fastest port, and below the slowest one's figure in Mb/s.
_MOST_LANES = 12


@frozen
class Mistake:
    """A demand that no node like this one could meet, or fail."""

    subject: str
    observed: str
    fix: str
    loses_ports: bool = False  # A whole entry is left out for it, so that its ports may be dead unseen.


@frozen
class Listed:
    """The expectation's ports, with each pattern replaced by what it matches, and without the mistakes."""

    ports: tuple[ExpectedPort, ...]
    matched: tuple[tuple[ExpectedPort, tuple[str, ...]], ...]  # Each pattern, with the names of its ports.
    mistakes: tuple[Mistake, ...]


def long_number(key: str, pattern: str) -> Mistake:
    observed = f"{key} has {pattern}, but brackets stand for one character, not for a number"
    return Mistake(pattern, observed, "write two patterns, such as mlx5_[0-9] and mlx5_1[01]")


def _port_of(facts: Facts, wanted: ExpectedPort) -> Port | None:
    ports = (port for device in facts.devices or () if device.name == wanted.device for port in device.ports)
    return next((port for port in ports if port.number == wanted.port), None)


def _matches(entry: ExpectedPort, expectation: Expectation, facts: Facts, devices: Sequence[Device]) -> list[str]:
    """Return the devices that a pattern stands for. Only a count would miss one that has changed its link layer."""
    found = []
    for device in devices:
        if not patterns.matches(device.name, entry.device) or is_ignored(expectation, device.name, entry.port):
            continue
        port = _port_of(facts, replace(entry, device=device.name))
        if entry.count and entry.link_layer and port and port.link_layer not in (None, entry.link_layer):
            continue
        found.append(device.name)
    return found


def _misspelt_device(entry: ExpectedPort, expectation: Expectation, facts: Facts) -> Mistake | None:
    """Tell a slip of the pen from adapters that are gone."""
    names = [device.name for device in facts.devices or ()]
    if entry.device in names:
        return None
    if patterns.has_long_number(entry.device):
        return long_number("ports", entry.device)
    if patterns.has_foreign_syntax(entry.device):
        observed = f"{entry.device} is neither a device's name nor a pattern of names"
        return Mistake(entry.device, observed, "write one name, or a pattern with *, ? and [], such as mlx5_[0-7]")
    stem = patterns.stem(entry.device)
    if not entry.is_pattern or any(name.startswith(stem) for name in names):
        return None
    free = [name for name in names if not any(patterns.matches(name, one.device) for one in expectation.ports)]
    meant = nearest(stem, [name[: len(stem)] for name in free if not is_ignored(expectation, name, entry.port)])
    if meant is None:
        return None
    observed = f"{entry.device} matches no device; this node has: {', '.join(names)}"
    return Mistake(entry.device, observed, f"did you mean {meant + entry.device[len(stem) :]!r}?")


def _out_of_range(entry: ExpectedPort) -> Iterator[tuple[str, Mistake]]:
    if entry.min_rate and entry.min_rate > _MOST_GBPS:
        observed = f"min_rate is {entry.min_rate:g}, and is in Gb/s"
        yield "min_rate", Mistake(entry.name, observed, f"did you mean {entry.min_rate / 1000:g}?")
    if entry.min_width and entry.min_width > _MOST_LANES:
        observed = f"min_width is {entry.min_width}, and no InfiniBand link has more than {_MOST_LANES} lanes"
        yield "min_width", Mistake(entry.name, observed, "state the lanes of the cable, such as 4, not of the slot")


def _of_one_port(entry: ExpectedPort, count: int) -> Iterator[tuple[str, Mistake]]:
    stated = {"pci": entry.pci, "netdev": entry.netdev, "address": entry.address}
    for key, value in stated.items():
        if count > 1 and isinstance(value, str):
            observed = f"{entry.device} matches {count} ports, which cannot all have the {key} {value}"
            yield key, Mistake(entry.name, observed, f"state {key} in an entry that names one device")


def _meant_interface(wanted: ExpectedPort, expectation: Expectation, facts: Facts) -> str | None:
    """Return the port's interface of which `netdev` is a misspelling. A VLAN or one of ours can well be missing."""
    port, name, network = _port_of(facts, wanted), wanted.netdev, facts.network
    if port is None or name is None or network.netdev(name) or name == port.netdev or facts.system.other_netns:
        return None
    ours = wanted.managed or wanted.software or any(interface.name == name for interface in expectation.interfaces)
    if ours or network.netdev(name.rpartition(".")[0]):
        return None
    return nearest(name, [netdev.name for netdev in network.netdevs if carries(facts, port, netdev.name)])


def _completed(first: ExpectedPort, second: ExpectedPort) -> ExpectedPort:
    """Return an entry, with those keys of another that it does not state."""
    return replace(second, **{key: getattr(first, key) for key in records.dump(first, sparse=True)})


def resolve(expectation: Expectation, facts: Facts, devices: Sequence[Device]) -> Listed:
    """`devices` are those that a pattern may match. An entry that names a device comes before any pattern."""
    ports: dict[str, ExpectedPort] = {}
    matched, mistakes = [], []
    for entry in sorted(expectation.ports, key=lambda entry: entry.is_pattern):
        if misspelt := _misspelt_device(entry, expectation, facts):
            mistakes.append(replace(misspelt, loses_ports=True))
            continue
        names = [entry.device]
        if entry.is_pattern:
            names = _matches(entry, expectation, facts, devices)
            matched.append((entry, tuple(f"{name}:{entry.port}" for name in names)))
        impossible = dict([*_out_of_range(entry), *_of_one_port(entry, len(names))])
        mistakes += impossible.values()
        for name in names:
            left_out: dict[str, Any] = dict.fromkeys(impossible)
            port = replace(entry, device=name, count=None, **left_out)
            ports[port.name] = _completed(ports[port.name], port) if port.name in ports else port
    for name, port in ports.items():
        if meant := _meant_interface(port, expectation, facts):
            mistakes.append(Mistake(name, f"there is no interface {port.netdev}", f"did you mean {meant!r}?"))
            ports[name] = replace(port, netdev=meant)
    return Listed(tuple(ports.values()), tuple(matched), tuple(mistakes))

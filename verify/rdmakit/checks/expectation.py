"""Does the expectation fit this node? A demand that matches nothing must not pass for one that is met."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..base.errors import nearest, suggestion
from ..base.frozen import replace
from ..model import patterns
from ..model.expectation import ExpectedPort
from ..model.facts import Device, Port
from ..model.findings import Finding
from . import labels
from .case import Case
from .listed import Mistake, long_number
from .registry import CHECKS, check
from .signs import carries

_CAUSE = "This demand of the expectation can never match as it is written, so it was not tested."


def _doubt(mistake: Mistake) -> Finding:
    finding = Finding("unknown", mistake.subject, observed=mistake.observed, cause=_CAUSE, fix=mistake.fix)
    return finding if mistake.loses_ports else replace(finding, effect="spares-jobs")


def _count(case: Case, entry: ExpectedPort, names: tuple[str, ...]) -> Finding:
    observed = f"{entry.device} matches {len(names)} port(s): {', '.join(names) or 'none'}"
    if len(names) < (entry.count or 1):
        present = ", ".join(device.name for device in case.facts.devices or ()) or "none"
        kind = f"{entry.link_layer} port(s)" if entry.link_layer and entry.count else "port(s)"
        return Finding(
            "fail",
            entry.device,
            observed=f"{observed}; this node has: {present}",
            cause=f"The node has {len(names)} of {entry.count or 1} expected {kind} on {entry.device}: an adapter is "
            "gone, has no driver, or has another name or link layer.",
            fix="find the missing ports, and read the driver's messages",
            look=("rdma link", "dmesg | tail -50"),
            needs=(labels.ADAPTERS, labels.NAMESPACE) if case.devices else (labels.DEVICES,),
            breaks=(labels.DEVICES,),
        )
    if entry.count is None:
        return Finding(
            "unknown", entry.device, observed="without a count, an adapter that is gone is not missed", advisory=True
        )
    if len(names) > entry.count:
        return Finding(
            "unknown",
            entry.device,
            observed=f"{observed}; its count is {entry.count}",
            cause="The pattern matches more ports than its count, so one could stand in for another that is gone.",
            fix="correct the count, narrow the pattern, state its link_layer, or put the others into `ignore`",
            effect="spares-jobs",
        )
    return Finding("pass", entry.device, observed=observed)


@check("device.count", awaited=True)
def count(case: Case) -> Iterator[Finding]:
    """Each pattern among the expected ports matches as many as its `count` says, and at least one."""
    if case.selection or case.facts.devices is None:
        return
    for entry, names in case.listed.matched:
        yield _count(case, entry, names)


def _loosely(text: str | None) -> str:
    """Return a board_id without what is easily mistyped: case, separators and runs of zeros."""
    return re.sub(r"0+", "0", re.sub(r"[\W_]", "", (text or "").lower()))


def _is_meant_for(key: str, device: Device) -> bool:
    """Boards of one maker differ by a digit, so a key that does only that may be another kind of node's."""
    if _loosely(key) in (_loosely(device.board_id), _loosely(device.name), _loosely(device.model)):
        return True
    return sorted(key) == sorted(device.board_id or "")


def _firmware_keys(case: Case) -> Iterator[Mistake]:
    table, devices = case.expectation.firmware, case.facts.devices or ()
    boards = [device.board_id for device in devices if device.board_id]
    if not devices or any(device.board_id is None and not device.soft for device in devices):
        return  # device.present or device.firmware says so.
    unmatched = [key for key in table if key not in boards]
    uncovered = [device for device in case.devices if device.board_id and device.board_id not in table]
    for key in unmatched:
        meant = next((device.board_id for device in uncovered if _is_meant_for(key, device)), None)
        if meant is None and len(unmatched) < len(table):
            continue
        meant = meant or nearest(key, boards)
        observed = (
            f"firmware has the key {key}; the boards of this node are: {', '.join(sorted(set(boards))) or 'none'}"
        )
        yield Mistake(
            "firmware", observed, f"did you mean {meant!r}?" if meant else "use each adapter's board_id as key"
        )


def _infiniband_keys(case: Case) -> Iterator[Mistake]:
    """Yield the keys that only InfiniBand has, in entries that have no such port."""
    layers = {port.name: port.link_layer for _, port in case.ports}
    named = [(entry, (entry.name,)) for entry in case.expectation.ports if not entry.is_pattern]
    for entry, names in (*named, *case.listed.matched):
        found = {layers.get(name) for name in names}
        if not found or found & {None, "InfiniBand"} or entry.link_layer == "InfiniBand":
            continue
        for key in ("min_width", "pkeys"):
            if getattr(entry, key):
                observed = f"only InfiniBand has {key}, and {', '.join(names)} is not InfiniBand"
                yield Mistake(entry.name, observed, f'take {key} out, or expect "link_layer": "InfiniBand"')


def _waivers(case: Case) -> Iterator[Mistake]:
    for name in dict.fromkeys(waiver.check for waiver in case.expectation.waivers):
        if name not in CHECKS:
            yield Mistake("waivers", f"a waiver names {name}, which is no check of a node", suggestion(name, CHECKS))


@check("device.expectation")
def expectation(case: Case) -> Iterator[Finding]:
    """Each demand of the expectation can match. One that cannot, such as a misspelt board_id, is `unknown`."""
    ignored = [long_number("ignore", one) for one in case.expectation.ignore if patterns.has_long_number(one)]
    yield from map(_doubt, (*case.listed.mistakes, *ignored, *_infiniband_keys(case), *_waivers(case)))
    for mistake in _firmware_keys(case):  # The board may be that of an adapter which is gone.
        yield replace(_doubt(mistake), needs=(labels.ADAPTERS, labels.DEVICES))


def _foreign_interface(case: Case, port: Port, name: str) -> str:
    """Return why an interface is not a port's, or nothing."""
    network = case.facts.network
    if network.netdev(name) is None:
        if name == port.netdev or case.is_managed(name):  # address.ip misses an expected interface.
            return ""
        return f"the capture holds no interface {name}" if case.captured else f"there is no interface {name}"
    own = network.netdev(port.netdev)
    if own is None or name in own.slaves or carries(case.facts, port, name):
        return ""
    others = [other.name for device in case.facts.devices or () for other in device.ports if other.netdev == name]
    return f"{name} is the interface of {others[0]}" if others else f"{name} is not above this port"


@check("address.interface", awaited=True, spares_jobs=True)
def interface(case: Case) -> Iterator[Finding]:
    """A port's expected `netdev` exists, and is its own or above it. Otherwise it is `unknown`."""
    if case.facts.system.other_netns or not case.facts.network.netdevs:
        return
    for device, port in case.ports:
        name = case.wanted(port).netdev
        if name and (observed := _foreign_interface(case, port, name)):
            fix = f"did you mean {port.netdev!r}?" if port.netdev else "correct netdev, or make that interface"
            needs = [labels.device_name(device.name), labels.link_layer(port.name), labels.link(port.name)]
            needs += [labels.address(name), labels.mtu(name)]
            if port.link_layer == "InfiniBand":
                needs.append(labels.module("ib_ipoib"))
            yield replace(_doubt(Mistake(port.name, observed, fix)), needs=tuple(needs), owner=port.name)

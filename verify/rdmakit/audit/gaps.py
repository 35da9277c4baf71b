"""What an audit does not cover, and how to cover it."""

from __future__ import annotations

from collections.abc import Iterator

from ..base.frozen import replace
from ..model.facts import Facts
from .majority import Node


def only_for_root(facts: Facts) -> Iterator[str]:
    """Yield what root could have read on a node, and the user who audited it could not."""
    if not facts.system.uid:
        return
    adapters = [device for device in facts.devices or () if device.pci and not device.soft]
    yield "other users' limits"
    if facts.kernel_log is None:
        yield "the kernel's log"
    if facts.firewall is None:
        yield "the firewall's rules"
    if facts.firmware:
        yield "firmware settings"
    if adapters:
        yield "cable diagnostics"
    if adapters and any(function.gpu and function.redirecting is None for function in facts.pci or ()):
        yield "PCIe ACS"


def noted(node: Node) -> Node:
    """Return a node whose result names the gaps, so that a later `report` does too."""
    unread = ", ".join(only_for_root(node.case.facts))
    gaps = [f"what root would add: {unread}"] if unread else []
    return replace(node, result=replace(node.result, not_tested=(*gaps, *node.result.not_tested)))

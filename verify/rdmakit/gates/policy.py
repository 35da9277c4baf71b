"""When a verdict may take a node out of Slurm, or put it back. No fault may drain a whole cluster."""

from __future__ import annotations

from collections.abc import Sequence

from ..findings import Finding, Result
from ..report.consumers import decisive, reason
from .slurm import Node, Slurm

MARK = "rdmakit: "  # Begins the reason of a gate's drain. NHC puts its own name before it.
NOT_THE_NODES = "not draining: the fault is not known to lie in this node"
_CLAIM = "[rdmakit wants to drain]"
_TIDYING_SECONDS = 3


def own_fault(result: Result) -> Finding | None:
    """Return the root cause that lies in the node itself. One in the fabric hits every node alike."""
    return next((found for found in result.findings if found.status == "fail" and found.scope == "node"), None)


def is_ours(node: Node) -> bool:
    return node.drained and node.reason.removeprefix("NHC: ").startswith(MARK)


def cap(most: str, nodes: int) -> int:
    """Return how many nodes may be drained, given a number or a percentage. A percentage allows one at least."""
    return max(1, nodes * int(most[:-1]) // 100) if most.endswith("%") else int(most)


def has_room(nodes: Sequence[Node], most: str) -> bool:
    """Tell whether the drained nodes and all that want to be are within the cap."""
    return sum(is_ours(node) or _CLAIM in node.comment for node in nodes) <= cap(most, len(nodes))


def _unclaimed(node: Node) -> str:
    return node.comment.replace(_CLAIM, "").strip()


def _drain_within_cap(slurm: Slurm, node: Node, why: str, most: str) -> bool:
    """Health checks run on all nodes at once, so counting and then draining would let all of them through.

    Each node first leaves a claim in its comment, and then counts. Whichever counts last has seen all the others.
    """
    slurm.deadline -= _TIDYING_SECONDS
    try:
        slurm.update(Comment=f"{_unclaimed(node)} {_CLAIM}".strip())
        if room := has_room(slurm.everyone(), most):
            slurm.drain(why)
        return room
    finally:
        slurm.deadline += _TIDYING_SECONDS
        slurm.update(Comment=_unclaimed(node))


def enforce(slurm: Slurm, result: Result, most: str, *, resume: bool, prefix: str = "") -> tuple[bool, str]:
    """Act on a result. Return whether the node is out of service on our account, and what was done."""
    node, fault = slurm.own(), own_fault(result)
    if _CLAIM in node.comment:  # Left by a run that was killed.
        slurm.update(Comment=_unclaimed(node))
    if result.verdict == "ready":
        if resume and node.drained and node.reason.startswith(MARK):
            slurm.update(State="UNDRAIN")
            return False, "resumed the node"
        return False, ""
    if fault is None:
        return is_ours(node), NOT_THE_NODES
    why = f"{prefix}{MARK}{reason(fault)}"
    if is_ours(node):
        if node.reason.startswith(prefix or MARK) and not why.startswith(node.reason):
            slurm.drain(why)
        return True, "the node stays drained"
    if node.out_of_service:
        return False, f"left as it is: already out of service ({node.reason})"
    if _drain_within_cap(slurm, node, why, most):
        return True, "drained the node"
    return False, f"not draining: that would exceed the cap of {most} drained nodes"


def alert(result: Result) -> str:
    """Return what an admin should hear of a result, if anything."""
    findings = decisive(result)
    return (
        ""
        if result.verdict == "ready"
        else f"{result.verdict}: {reason(findings[0]) if findings else 'nothing was tested'}"
    )

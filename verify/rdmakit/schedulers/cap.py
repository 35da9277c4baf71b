"""Drains nodes up to a cap and never past it, although all of them may ask at the same moment.

There is no lock. So a node leaves a claim in its comment and then counts: whichever counts last has seen all others.
Where there are too many claims, those that are last by name step back, and the first ones count again.
"""

from __future__ import annotations

import re
import time
from collections.abc import Sequence

from .interface import MARK, Node, Scheduler

NHC = "NHC: "  # NHC puts this before the reason of its drains.
_CLAIM = re.compile(r" ?\[rdmakit wants to drain(?: since ([0-9]{1,12}))?\]")
_CLAIM_SECONDS = 600  # An older claim is from a run that was killed. The clocks of a cluster are closer.
_TIDYING_SECONDS = 3
_LOOK_SECONDS = 0.5


def is_ours(node: Node) -> bool:
    return node.drained and node.reason.removeprefix(NHC).startswith(MARK)


def limit(most: str, nodes: int) -> int:
    """Return how many nodes may be drained, given a number or a percentage. A percentage allows one at least."""
    return max(1, nodes * int(most[:-1]) // 100) if most.endswith("%") else int(most)


def withdraw_claim(scheduler: Scheduler, node: Node) -> None:
    if _CLAIM.search(node.comment):
        scheduler.set_comment(_CLAIM.sub("", node.comment))


def _room(nodes: Sequence[Node], most: str) -> tuple[int, list[str]]:
    """Return how many more nodes may be drained, and the names of those that want to be."""
    oldest = time.time() - _CLAIM_SECONDS
    claims = {node.name: _CLAIM.search(node.comment) for node in nodes if not is_ours(node)}
    wanting = [name for name, claim in claims.items() if claim and int(claim[1] or 0) > oldest]
    return limit(most, len(nodes)) - sum(map(is_ours, nodes)), sorted(wanting)


def _wins(scheduler: Scheduler, name: str, most: str) -> bool:
    while True:
        room, wanting = _room(scheduler.everyone(), most)
        if name not in wanting[: max(0, room)] or time.monotonic() + 2 * _LOOK_SECONDS > scheduler.deadline:
            return False
        if len(wanting) <= room:
            return True
        time.sleep(_LOOK_SECONDS)


def drain(scheduler: Scheduler, node: Node, nodes: Sequence[Node], why: str, most: str) -> bool:
    """Drain the node if the cap has room for it, and tell whether it had. `nodes` are all, as just listed."""
    room, wanting = _room(nodes, most)
    if sum(name < node.name for name in wanting) >= room:  # Its claim would only have to step back.
        return False
    comment = _CLAIM.sub("", node.comment)
    scheduler.deadline -= _TIDYING_SECONDS
    try:
        scheduler.set_comment(f"{comment} [rdmakit wants to drain since {time.time():.0f}]".lstrip())
        if won := _wins(scheduler, node.name, most):
            scheduler.drain(why)
        return won
    finally:
        scheduler.deadline += _TIDYING_SECONDS
        scheduler.set_comment(comment)

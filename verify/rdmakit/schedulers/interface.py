"""What a gate needs of a scheduler. The rules and the cap know no more of Slurm or Kubernetes than this."""

from __future__ import annotations

from typing import Protocol

from ..base.frozen import frozen

MARK = "rdmakit: "  # Begins the reason of a gate's drain.


@frozen
class Node:
    """What the scheduler knows of a node, in Slurm's terms."""

    name: str
    states: frozenset[str]
    reason: str = ""
    comment: str = ""

    @property
    def drained(self) -> bool:
        return bool(self.states & {"DRAIN", "DRAINED", "DRAINING", "FAIL"})

    @property
    def out_of_service(self) -> bool:
        return self.drained or "DOWN" in self.states

    @property
    def busy(self) -> bool:
        return bool(self.states & {"ALLOCATED", "MIXED", "COMPLETING", "DRAINING"})


class Scheduler(Protocol):
    """One node's view of the scheduler. Each call ends by `deadline`, and raises InputError if it fails."""

    name: str
    deadline: float
    verb: str  # What its users call holding a node back. It takes `ed` and `ing`.

    def everyone(self) -> list[Node]:
        """Return all nodes that the cap is a share of, with every drain and comment made before this call."""

    def own(self) -> Node: ...

    def drain(self, reason: str) -> None:
        """Keep new jobs off the node, or renew the reason."""

    def resume(self) -> None: ...

    def set_comment(self, comment: str) -> None: ...

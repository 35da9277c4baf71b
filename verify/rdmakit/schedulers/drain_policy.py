"""When a result takes a node out of service, or puts it back."""

from __future__ import annotations

from collections.abc import Sequence

from ..base.frozen import frozen, replace
from ..model.findings import Result, decisive, reason
from . import cap, faults
from .cap import NHC
from .interface import MARK, Node, Scheduler
from .memory import GOOD_CHECKS, Memory

BY_HAND = "(resume by hand)"
# Release 0.1.0 left no such words, so its drains for damaged data show only by their cause.
_KEPT_BY_HAND = (BY_HAND, "Data was changed on ")
_STAY_MENDED = ("module", "library", "provider", "limits")  # Unlike a link, these do not come and go.
_CAUSE_CHARACTERS = 160


@frozen
class Decision:
    """What a gate did. `memory.holds` says whether the node is out of service on our account."""

    memory: Memory
    words: str = ""


def is_kept_by_hand(node: Node) -> bool:
    """Tell whether a drain of ours is for damaged data, which only an admin may undo."""
    return any(words in node.reason for words in _KEPT_BY_HAND)


def cause_to_drain_for(result: Result, memory: Memory) -> str:
    """A fault in the fabric must last for two checks, since a subnet manager may be about to sweep."""
    fault, damage = faults.stopping(result), noting(result, memory).damage
    if fault and (fault.scope == "node" or memory.fabric_fault):
        return damage or reason(fault)
    return "" if memory.holds else damage  # The cap may have had no room when it was seen.


def noting(result: Result, memory: Memory) -> Memory:
    fault = faults.stopping(result)
    if fault and fault.effect == "damages-data" and not memory.damage:
        memory = replace(memory, damage=reason(fault))
    if fault:
        memory = replace(memory, good_checks_to_go=1 if fault.layer in _STAY_MENDED else GOOD_CHECKS)
    return replace(memory, fabric_fault=fault is not None and fault.scope == "fabric")


def why_not_drained(result: Result, verb: str = "drain") -> str:
    if faults.stopping(result):
        return f"not {verb}ing yet: the fault lies in the fabric, and may pass"
    if faults.is_fit(result):
        return "" if result.verdict == "ready" else f"not {verb}ing: that stops no job"
    return f"not {verb}ing: no fault is known"


def _without_a_fault(scheduler: Scheduler, node: Node, result: Result, memory: Memory, gate: str) -> Decision:
    drained = f"{scheduler.verb}ed"
    if not memory.holds:
        return Decision(memory, why_not_drained(result, scheduler.verb))
    if memory.damage:
        return Decision(memory, f"the node damaged data, and stays {drained} {BY_HAND}")
    if not faults.is_fit(result):
        return Decision(replace(memory, good_checks_to_go=GOOD_CHECKS), f"the node stays {drained}")
    if faults.keeps_flapping(result):
        return Decision(
            replace(memory, good_checks_to_go=GOOD_CHECKS), f"a link keeps flapping; the node stays {drained}"
        )
    if node.reason.startswith(NHC) != (gate == "nhc") or gate == "prolog":
        return Decision(memory)  # The gate that drained it resumes it.
    if (to_go := memory.good_checks_to_go - 1) > 0:
        return Decision(
            replace(memory, good_checks_to_go=to_go), f"the node stays {drained} for {to_go} more good checks"
        )
    if gate == "nhc":
        return Decision(Memory(), "NHC may resume the node")
    scheduler.resume()
    return Decision(Memory(), "resumed the node")


def _with_a_fault(
    scheduler: Scheduler, node: Node, nodes: Sequence[Node], cause: str, memory: Memory, gate: str, most: str
) -> Decision:
    held, prefix = replace(memory, holds=True), NHC if gate == "nhc" else ""
    drained = f"{scheduler.verb}ed"
    ending = f" {BY_HAND}" if memory.damage else ""
    why = f"{prefix}{MARK}{cause[:_CAUSE_CHARACTERS]}{ending}"
    if cap.is_ours(node):
        if (
            node.reason.startswith(prefix or MARK)
            and not is_kept_by_hand(node)
            and why.replace('"', "'") != node.reason
        ):
            scheduler.drain(why)
        return Decision(held, f"the node stays {drained}{ending}")
    if gate == "nhc" and node.drained and node.reason.startswith(NHC):  # NHC would resume it once its own checks pass.
        return Decision(held, f"the node stays {drained}{ending}")
    if node.out_of_service:
        return Decision(memory, f"left as it is: already out of service ({node.reason})")
    if cap.drain(scheduler, node, nodes or scheduler.everyone(), why, most):
        return Decision(held, f"{drained} the node{ending}")
    return Decision(memory, f"not {scheduler.verb}ing: that would exceed the cap of {most} {drained} nodes")


def enforce(scheduler: Scheduler, result: Result, memory: Memory, gate: str, most: str) -> Decision:
    """Act on a result as the gate `health`, `prolog`, `nhc` or `kubernetes`."""
    # scontrol fetches all nodes even to show one, so a node that may be drained asks once for both.
    nodes = scheduler.everyone() if cause_to_drain_for(result, memory) else []
    node = next((node for node in nodes if node.name == scheduler.name), None) or scheduler.own()
    cap.withdraw_claim(scheduler, node)
    if cap.is_ours(node):
        memory = replace(memory, holds=True, damage=memory.damage or (node.reason if is_kept_by_hand(node) else ""))
    elif memory.holds and not node.drained:  # It was resumed by hand.
        memory = Memory()
    elif not node.reason.startswith(NHC):  # Another of NHC's checks may have put its reason in place of ours.
        memory = replace(memory, holds=False)
    cause, memory = cause_to_drain_for(result, memory), noting(result, memory)
    if cause:
        return _with_a_fault(scheduler, node, nodes, cause, memory, gate, most)
    return _without_a_fault(scheduler, node, result, memory, gate)


def alert(result: Result) -> str:
    """Return what an admin should hear of a result, if anything."""
    if result.verdict == "ready":
        return ""
    worst = faults.stopping(result) or next(iter(decisive(result)), None)
    return f"{result.verdict}: {reason(worst) if worst else 'nothing was tested'}"

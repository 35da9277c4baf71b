"""The audit's part on a node. It is imported from memory, and prints its answer as one line."""

from __future__ import annotations

import base64
import json
import os
import signal
import time
import zlib

from ..base.errors import InputError
from ..base.frozen import replace
from ..checks.case import Case
from ..facts.details import gather_in_detail
from ..facts.tree import Tree
from ..model import expectation, snapshot_file
from ..model.facts import SERVICE_MEMLOCK_KIB, Facts, is_below
from ..model.findings import OWN_LIMIT, Finding, Result
from ..model.result_file import as_document
from ..node.examine import examine

ANSWER = "rdmakit-audit-answer:"
_TO_ANSWER_SECONDS = 30


def level_for(facts: Facts) -> str:
    """A probe would make the kernel load these modules, and they would stay."""
    return "quick" if all(facts.module(name).loaded for name in ("ib_uverbs", "rdma_ucm")) else "passive"


def as_a_login(result: Result, case: Case) -> Result:
    """Where a scheduler gives jobs enough memlock, the system's default for logins may be all that a site wants.

    `check` says so when root runs it. Else an ordinary user's audit would have every node of such a site drained.
    """
    own = case.facts.limits.own
    if own is None or is_below(own, SERVICE_MEMLOCK_KIB) or case.expectation.min_memlock_kib:
        return result
    in_the_way = {root for found in result.findings for root in found.blocked_by}

    def judged(found: Finding) -> Finding:
        key = (found.check, found.subject)
        is_harmless = key == OWN_LIMIT and found.effect == "spares-jobs" and key not in in_the_way
        return replace(found, status="warn") if is_harmless and found.status == "fail" else found

    return replace(result, findings=tuple(map(judged, result.findings)))


def _answer(deadline: float) -> dict[str, object]:
    wanted = expectation.read(None)
    facts = gather_in_detail(Tree(), wanted, deadline)
    case = Case(facts, wanted, level_for(facts), own_expectation=True)
    result = examine(case, deadline)
    if "SLURM_STEP_ID" not in os.environ:  # A job step's limit is that of jobs.
        result = as_a_login(result, case)
    return {"snapshot": json.loads(snapshot_file.as_json(facts, "live", wanted)), "check": as_document(result)}


def line_of(answer: dict[str, object]) -> str:
    """A login's profile may print anything before it."""
    return f"\n{ANSWER}{base64.b64encode(zlib.compress(json.dumps(answer).encode())).decode()}\n"


def main(seconds: float) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.alarm(int(seconds) + _TO_ANSWER_SECONDS)  # Nothing stays behind, even if the controller is gone.
    try:
        answer = _answer(time.monotonic() + seconds)
    except InputError as error:
        answer = {"problem": str(error)}
    print(line_of(answer), end="")

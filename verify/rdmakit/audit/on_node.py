"""The audit's part on a node. It is imported from memory, and prints its answer as one line."""

from __future__ import annotations

import base64
import json
import signal
import time
import zlib

from ..base.errors import InputError
from ..checks.case import Case
from ..facts.details import gather_in_detail
from ..facts.tree import Tree
from ..model import expectation, snapshot_file
from ..model.facts import Facts
from ..model.result_file import as_document
from ..node.examine import examine

ANSWER = "rdmakit-audit-answer:"
_TO_ANSWER_SECONDS = 30


def level_for(facts: Facts) -> str:
    """A probe would make the kernel load these modules, and they would stay."""
    return "quick" if all(facts.module(name).loaded for name in ("ib_uverbs", "rdma_ucm")) else "passive"


def _answer(deadline: float) -> dict[str, object]:
    wanted = expectation.read(None)
    facts = gather_in_detail(Tree(), wanted, deadline)
    result = examine(Case(facts, wanted, level_for(facts), own_expectation=True), deadline)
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

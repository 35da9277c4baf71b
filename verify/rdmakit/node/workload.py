"""Looks at the node as a user or a systemd unit does, with its real limits, device access and sandbox.

Dropping privileges would keep the caller's limits. So a user gets a login, and a unit a twin.
"""

import json
import os
import time
from typing import TYPE_CHECKING, Union

from ..base import isolation, records
from ..base.errors import InputError
from ..base.frozen import frozen, replace
from ..checks.case import Case
from ..facts.gather import gather
from ..facts.tree import Tree
from ..model.expectation import Expectation
from ..model.facts import Facts
from ..model.probes import Probed
from ..model.workload import Workload
from ..probes import binding
from .probing import probe

if TYPE_CHECKING:  # The other identity imports this module too, and has no use for these.
    from .login import Login
    from .twin import Twin


@frozen
class _Request:
    expectation: Expectation
    level: str
    selection: tuple[str, ...]
    workload: Workload
    seconds: float
    verbs: str  # The implementation that the caller demands, if any.


@frozen
class _View:
    facts: Facts
    probed: Probed


def answer(request: str) -> None:
    """Gather and probe in this identity, and print what was seen."""
    isolation.stay_in_this_group()
    asked = records.load(_Request, json.loads(request), "the request")
    deadline = time.monotonic() + asked.seconds
    os.environ[binding.VARIABLE] = asked.verbs
    wanted = replace(asked.expectation, users=(), units=())
    case = Case(
        gather(Tree(), wanted, deadline), wanted, asked.level, selection=asked.selection, workload=asked.workload
    )
    case = probe(case, deadline) if asked.level != "passive" else case
    print("\n" + json.dumps(records.dump(_View(case.facts, case.probed))))  # A profile may have left a line open.


def identity(case: Case, workload: Workload) -> "Union[Login, Twin]":
    if workload.kind == "user":
        from .login import Login

        return Login(next(account for account in case.facts.accounts if account.name == workload.name))
    from .twin import Twin

    return Twin(next(unit for unit in case.facts.units if unit.name == workload.name))


def view(case: Case, workload: Workload, level: str, deadline: float) -> Union[Case, str]:
    """Return the case as a user or a unit has it, or why that could not be found out."""
    from . import launch

    seconds = max(0.0, deadline - time.monotonic()) * 0.8
    request = _Request(case.expectation, level, case.selection, workload, seconds, binding.forced())
    start = identity(case, workload).run
    code, output, errors = launch.ask(start, "node.workload", json.dumps(records.dump(request)), deadline)
    try:
        seen = records.load(_View, json.loads(output.strip().rpartition("\n")[2]), "its answer")
    except (ValueError, InputError):
        return "".join(errors.strip().splitlines()[-1:]) or f"it ended with status {code} and no answer"
    # What a sandbox hides of the kernel and the configuration is still true of the node.
    limits = replace(case.facts.limits, own=seen.facts.limits.own, exempt=seen.facts.limits.exempt)
    facts = replace(
        seen.facts,
        modules=case.facts.modules,
        limits=limits,
        accounts=case.facts.accounts,
        units=case.facts.units,
        starters=case.facts.starters,
    )
    return replace(case, facts=facts, probed=seen.probed, level=level, workload=workload)

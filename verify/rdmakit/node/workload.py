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
    from .launch import Start
    from .login import Login
    from .twin import Twin


@frozen
class Request:
    """What another identity is to find out."""

    expectation: Expectation
    level: str
    selection: tuple[str, ...]
    workload: Workload
    seconds: float
    verbs: str  # The implementation that the caller demands, if any.


@frozen
class View:
    """What it found."""

    facts: Facts
    probed: Probed


def answer(request: str) -> None:
    """Gather and probe in this identity, and print what was seen."""
    isolation.stay_in_this_group()
    asked = records.load(Request, json.loads(request), "the request")
    deadline = time.monotonic() + asked.seconds
    os.environ[binding.VARIABLE] = asked.verbs
    wanted = replace(asked.expectation, users=(), units=())
    # Root asks the gateways and the subnet manager for a user or a unit. A process may have a network of its own.
    who = None if asked.workload.kind == "process" else asked.workload
    case = Case(gather(Tree(), wanted, deadline), wanted, asked.level, selection=asked.selection, workload=who)
    case = probe(case, deadline) if asked.level != "passive" else case
    print("\n" + json.dumps(records.dump(View(case.facts, case.probed))))  # A profile may have left a line open.


def identity(case: Case, workload: Workload) -> "Union[Login, Twin]":
    if workload.kind == "user":
        from .login import Login

        return Login(next(account for account in case.facts.accounts if account.name == workload.name))
    from .twin import Twin

    return Twin(next(unit for unit in case.facts.units if unit.name == workload.name))


def request(case: Case, workload: Workload, level: str, deadline: float) -> Request:
    seconds = max(0.0, deadline - time.monotonic()) * 0.8
    verbs = "ctypes" if workload.kind == "process" else binding.forced()
    return Request(case.expectation, level, case.selection, workload, seconds, verbs)


def look(start: "Start", module: str, asked: Request, deadline: float) -> Union[View, str]:
    """Have a module answer a request in a fresh process. Return what it saw, or why there was no answer."""
    from . import launch

    code, output, errors = launch.ask(start, module, json.dumps(records.dump(asked)), deadline)
    try:
        return records.load(View, json.loads(output.strip().rpartition("\n")[2]), "its answer")
    except (ValueError, RecursionError, InputError):
        return "".join(errors.strip().splitlines()[-1:]) or f"it ended with status {code} and no answer"


def view(case: Case, workload: Workload, level: str, deadline: float) -> Union[Case, str]:
    """Return the case as a user or a unit has it, or why that could not be found out."""
    seen = look(identity(case, workload).run, "node.workload", request(case, workload, level, deadline), deadline)
    if isinstance(seen, str):
        return seen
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

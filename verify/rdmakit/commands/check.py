"""`rdmakit check`: is this node ready, and if not, why?"""

from __future__ import annotations

import os
import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace

from .. import expectation, snapshot
from ..checks.case import Case
from ..errors import InputError
from ..examine import examine
from ..facts import limits, units
from ..facts.gather import READ_SECONDS
from ..isolation import Item, run_job
from .output import emit
from .source import case_from


def _look_up(read: Callable[[str], Item], name: str, deadline: float) -> Item:
    harvest = run_job(lambda: [read(name)], deadline, READ_SECONDS)
    if not harvest.items:
        raise InputError(f"looking up {name!r} {harvest.problem}")
    return harvest.items[0]


def _with_user(case: Case, name: str, deadline: float) -> tuple[Case, str]:
    account = _look_up(limits.account, name, deadline)
    if account.uid is None:
        raise InputError(f"--user: there is no user {name!r} on this node")
    if os.geteuid() not in (0, account.uid):
        raise InputError(f"--user {name} needs root")
    return replace(case, facts=replace(case.facts, accounts=(account,))), f"user {name}"


def _with_unit(case: Case, name: str, deadline: float) -> tuple[Case, str]:
    unit = _look_up(units.read, name, deadline)
    if not unit.exists or not unit.name.endswith(".service"):
        raise InputError(f"--unit: {unit.problem or f'systemd has no service {unit.name!r}'}")
    if os.geteuid() != 0:
        raise InputError("--unit needs root")
    return replace(case, facts=replace(case.facts, units=(unit,))), f"unit {unit.name}"


def run(arguments: Namespace) -> int:
    deadline = time.monotonic() + arguments.timeout
    baseline = None if arguments.baseline is None else snapshot.read(arguments.baseline)[0]
    case = case_from(arguments, deadline, None if arguments.expect is None else expectation.read(arguments.expect))
    level = arguments.level or ("full" if case.source == "live" else "passive")
    case = replace(case, level=level, selection=tuple(arguments.device), baseline=baseline)
    focus = ""
    if arguments.user is not None:
        case, focus = _with_user(case, arguments.user, deadline)
    elif arguments.unit is not None:
        case, focus = _with_unit(case, arguments.unit, deadline)
    return emit(examine(case, deadline, strict=arguments.strict, focus=focus), arguments)

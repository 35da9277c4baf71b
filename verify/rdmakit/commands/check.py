"""`rdmakit check`: is this node ready, and if not, why?"""

from __future__ import annotations

import os
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import TypeVar

from ..base.errors import InputError
from ..base.frozen import replace
from ..checks.case import Case
from ..facts.tree import READ_SECONDS
from ..model import expectation
from ..model.findings import Result
from ..model.workload import Workload
from ..node.examine import examine, wait_for_links, with_next_boot
from ..output import formats
from ..output.formats import FORMATS
from . import options
from .load_case import case_from, detailed, tree_of
from .output import emit

Item = TypeVar("Item")


def _default_timeouts() -> str:
    own = [f"{name} {form.timeout}" for name, form in FORMATS.items() if form.timeout != formats.DEFAULT_TIMEOUT]
    return "; ".join([f"default {formats.DEFAULT_TIMEOUT}", *own])


def add_options(parser: ArgumentParser) -> None:
    levels = "passive only reads; quick adds one exchange on each port; full (the default) runs every probe"
    parser.add_argument("--level", choices=("passive", "quick", "full"), help=levels)
    options.add_scope(parser)
    viewpoint = parser.add_mutually_exclusive_group()
    viewpoint.add_argument("--user", metavar="NAME", help="test as this user, in a fresh login session")
    viewpoint.add_argument("--unit", metavar="UNIT", help="test with this systemd unit's limits, user and sandbox")
    pid = options.matching("[1-9][0-9]{0,8}", "the number of a process")
    viewpoint.add_argument("--pid", type=pid, help="test in the place of a running process, as of a container or a job")
    options.add_sources(viewpoint)
    parser.add_argument("--baseline", metavar="SNAPSHOT", help="judge error counters by their growth since then")
    parser.add_argument("--state", metavar="DIR", help="judge by the readings that `history --state DIR` recorded")
    parser.add_argument("--before-reboot", action="store_true", help="also judge what the next boot will do to RDMA")
    options.add_wait(parser)
    parser.add_argument(
        "--timeout", type=options.seconds, metavar="S", help=f"answer within this time ({_default_timeouts()})"
    )
    options.add_output(parser, formats.offered_by("check"))


def _look_up(read: Callable[[str], Item], name: str, deadline: float) -> Item:
    from ..base.isolation import run_job

    job_result = run_job(lambda: [read(name)], deadline, READ_SECONDS)
    if not job_result.items:
        raise InputError(f"looking up {name!r} {job_result.problem}")
    return job_result.items[0]


def _with_user(case: Case, name: str, deadline: float) -> tuple[Case, Workload]:
    from ..facts import limits

    account = _look_up(limits.account, name, deadline)
    if account.uid is None:
        raise InputError(f"--user: there is no user {name!r} on this node")
    if os.geteuid() not in (0, account.uid):
        raise InputError(f"--user {name} needs root")
    return replace(case, facts=replace(case.facts, accounts=(account,))), Workload("user", name)


def _with_unit(case: Case, name: str, deadline: float) -> tuple[Case, Workload]:
    from ..facts import units

    unit = _look_up(units.read, name, deadline)
    if not unit.exists or not unit.name.endswith(".service"):
        raise InputError(f"--unit: {unit.problem or f'systemd has no service {unit.name!r}'}")
    if os.geteuid() != 0:
        raise InputError("--unit needs root")
    return replace(case, facts=replace(case.facts, units=(unit,))), Workload("unit", unit.name)


def _require_process(arguments: Namespace) -> None:
    if os.geteuid() != 0:
        raise InputError("--pid needs root")
    if not os.path.isdir(f"/proc/{arguments.pid}"):
        raise InputError(f"--pid: there is no process {arguments.pid} on this node; give the number that the host has")
    if arguments.before_reboot:
        raise InputError("--before-reboot is about the node, and does not go with --pid")


def _check(arguments: Namespace, seconds: float) -> Result:
    deadline = time.monotonic() + seconds
    if arguments.wait and (arguments.root or arguments.snapshot):
        raise InputError("--wait is for a live node: a capture or a snapshot does not change")
    if arguments.state is not None and (arguments.snapshot or not os.path.isdir(arguments.state)):
        why = "a snapshot has its own history" if arguments.snapshot else "there is no such folder"
        raise InputError(f"--state {arguments.state}: {why}")
    if arguments.pid is not None:
        _require_process(arguments)
    baseline = None
    if arguments.baseline is not None:
        from ..model import snapshot_file

        baseline = snapshot_file.read(arguments.baseline)[0]
    wanted = None if arguments.expect is None else expectation.read(arguments.expect)
    case = case_from(arguments, deadline, wanted, brief=(arguments.level or FORMATS[arguments.format].level) == "quick")
    default_level = FORMATS[arguments.format].level if case.source == "live" else "passive"
    level = arguments.level or default_level
    case = replace(case, level=level, selection=tuple(arguments.device), baseline=baseline)
    case = replace(case, for_monitor=FORMATS[arguments.format].for_monitor)
    if arguments.wait:
        case = wait_for_links(case, arguments.wait)
        deadline = time.monotonic() + seconds
    case = detailed(case, arguments, deadline, quick=level == "quick")
    if arguments.pid is not None:
        from ..node.process.judging import examine_process

        return examine_process(case, int(arguments.pid), deadline, strict=arguments.strict)
    if arguments.before_reboot:
        case = with_next_boot(case, tree_of(arguments), deadline)
    focus = None
    if arguments.user is not None:
        case, focus = _with_user(case, arguments.user, deadline)
    elif arguments.unit is not None:
        case, focus = _with_unit(case, arguments.unit, deadline)
    return examine(case, deadline, strict=arguments.strict, focus=focus)


def run(arguments: Namespace) -> int:
    return emit(_check(arguments, arguments.timeout or FORMATS[arguments.format].timeout), arguments)

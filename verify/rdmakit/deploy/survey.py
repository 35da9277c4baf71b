"""Looks at a node once, and returns every role's plan. A task costs a round trip, so there is no other look."""

from __future__ import annotations

import json
import os
import time
from dataclasses import replace
from typing import Any

from .. import records
from ..checks import engine
from ..checks.case import Case
from ..errors import InputError
from ..examine import probe
from ..facts.gather import gather
from ..facts.model import Facts
from ..facts.tree import Tree
from ..knowledge.drivers import DRIVERS
from ..knowledge.systems import SUPPORTED
from . import expected, kernel, limits, settings, userspace
from .packages import Dpkg

_SECONDS = 120


def _refusals(facts: Facts) -> list[str]:
    system = facts.system
    found = (*system.os_ids[:1], system.os_version)
    if found not in SUPPORTED:
        name = " ".join(found).strip() or "a system without /etc/os-release"
        return [f"This node runs {name}, which is not supported. Supported: {', '.join(map(' '.join, SUPPORTED))}."]
    return [] if os.geteuid() == 0 else ["The roles need root: connect as root, or set `become`."]


def answer(request: dict[str, Any]) -> dict[str, Any]:
    wanted, tree = settings.parse(request["settings"]), Tree()
    deadline = time.monotonic() + _SECONDS
    expectation = expected.after_install(wanted, ())
    facts = gather(tree, expectation, deadline, [DRIVERS[device.type].provider for device in wanted.soft_devices])
    for section, problem in facts.problems.items():
        raise InputError(f"reading {section} {problem}; `rdmakit check` may say more")
    if refusals := _refusals(facts):
        return {"plan": {"refusals": refusals}}

    case, database = Case(facts, replace(expectation, ports=())), Dpkg(tree)
    changes = database.changes(userspace.wanted_packages(case, wanted))
    if any(not change.missing for change in changes):  # Only traffic tells whether a replaced file works.
        case = probe(replace(case, level="quick"), deadline)
    drivers, modules, access = (
        kernel.drivers_plan(facts, wanted),
        kernel.modules_plan(facts, wanted),
        limits.plan(facts, wanted),
    )
    if wanted.stack and (vendor := userspace.vendor_stack(database)):
        drivers.refusals.append(
            f"rdmakit_stack is {wanted.stack}, but this node has a vendor's stack ({vendor}). Two are never mixed."
        )
    final = records.dump(expected.after_install(wanted, access.installed_units), sparse=True)
    plan = {
        "refusals": [*drivers.refusals, *modules.refusals, *access.refusals],
        "userspace": userspace.plan(case, engine.judge(case), wanted, database, changes),
        "drivers": drivers,
        "modules": modules,
        "limits": access,
        "expectation": json.dumps({"schema": 1, **final}, indent=2) + "\n",
    }
    return {"plan": records.dump(plan)}

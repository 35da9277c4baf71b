"""Looks at a node once, and returns every role's plan. A task costs a round trip, so there is no other look."""

from __future__ import annotations

import json
import os
import sys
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
from ..knowledge.systems import DEBIAN, SUPPORTED, family_of, system_key
from . import expected, kernel, ledger, limits, network, settings, subnet_manager, userspace
from .dpkg import Dpkg
from .packages import Database
from .rpm import Rpm

_SECONDS = 120


def _refusals(facts: Facts) -> list[str]:
    found = system_key(facts.system.os_ids, facts.system.os_version)
    if found not in SUPPORTED:
        name = " ".join(found).strip() or "a system without /etc/os-release"
        return [f"This node runs {name}, which is not supported. Supported: {', '.join(map(' '.join, SUPPORTED))}."]
    return [] if os.geteuid() == 0 else ["The roles need root: connect as root, or set `become`."]


def _packaged_blacklists(facts: Facts, database: Database) -> list[str]:
    files = {
        line.file for module in facts.modules for line in module.blacklists if line.file.startswith(("/usr/", "/lib/"))
    }
    return sorted(filter(database.owner, files))


def _plans(case: Case, wanted: settings.Settings, database: Database, deadline: float) -> dict[str, object]:
    facts = case.facts
    changes = database.changes(userspace.wanted_packages(case, wanted))
    if any(not change.missing for change in changes):  # Only traffic tells whether a replaced file works.
        case = probe(replace(case, level="quick"), deadline)
    packaged = _packaged_blacklists(facts, database)
    drivers, modules = kernel.drivers_plan(facts, wanted, packaged), kernel.modules_plan(facts, wanted, packaged)
    access, interfaces = (
        limits.plan(facts, wanted),
        network.plan(facts, wanted, pending=bool(drivers.load or modules.load)),
    )
    refusals = [*drivers.refusals, *modules.refusals, *access.refusals, *interfaces.refusals]
    if wanted.stack and (vendor := userspace.vendor_stack(database)):
        refusals.append(
            f"rdmakit_stack is {wanted.stack}, but this node has a vendor's stack ({vendor}). Two are never mixed."
        )
    final = records.dump(expected.after_install(wanted, access.installed_units), sparse=True)
    return {
        "refusals": refusals,
        "userspace": userspace.plan(case, engine.judge(case), wanted, database, changes),
        "drivers": drivers,
        "modules": modules,
        "limits": access,
        "network": interfaces,
        "subnet_manager": subnet_manager.plan(Tree(), wanted, database),
        "expectation": json.dumps({"schema": 1, **final}, indent=2) + "\n",
    }


def answer(request: dict[str, Any]) -> dict[str, Any]:
    wanted, tree = settings.parse(request["settings"]), Tree()
    deadline = time.monotonic() + _SECONDS
    expectation = replace(expected.after_install(wanted, ()), ports=())
    facts = gather(tree, expectation, deadline, [DRIVERS[device.type].provider for device in wanted.soft_devices])
    for section, problem in facts.problems.items():
        raise InputError(f"reading {section} {problem}; `rdmakit check` may say more")
    family = family_of(facts.system.os_ids)
    if (refusals := _refusals(facts)) or family is None:
        return {"plan": {"refusals": refusals}}
    database: Database = Dpkg(tree) if family is DEBIAN else Rpm()
    shared = {"family": family.name, "python": sys.executable, "ledger": ledger.plan(tree, database)}
    if request.get("uninstall"):
        from . import uninstall

        removal = uninstall.plan(Case(facts), database)
        return {"plan": records.dump({**shared, "refusals": removal.refusals, "uninstall": removal})}
    return {"plan": records.dump({**shared, **_plans(Case(facts, expectation), wanted, database, deadline)})}

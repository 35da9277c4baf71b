"""Looks at a node once, and returns every role's plan. A task costs a round trip, so there is no other look."""

from __future__ import annotations

import json
import os
import sys
import time
from typing import Any

from .. import records
from ..checks import engine
from ..checks.case import Case
from ..errors import InputError
from ..examine import probe
from ..expectation import Expectation
from ..facts.gather import gather
from ..facts.model import Facts
from ..facts.tree import Tree
from ..frozen import replace
from ..knowledge.drivers import DRIVERS
from ..knowledge.systems import DEBIAN, SUPPORTED, Family, family_of, system_key
from . import (
    doca,
    expected,
    gates,
    image,
    kernel,
    ledger,
    limits,
    network,
    settings,
    source,
    stacks,
    subnet_manager,
    userspace,
)
from .dpkg import Dpkg
from .packages import Database
from .rpm import Rpm
from .settings import Settings

_SECONDS = 120

Plans = dict[str, object]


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


def _plans(tree: Tree, case: Case, wanted: Settings, family: Family, database: Database, deadline: float) -> Plans:
    facts, stack = case.facts, stacks.choose(tree, wanted, database)
    changes = database.changes(userspace.wanted_packages(case, wanted, stack))
    if tree.live and any(not change.missing for change in changes):  # Only traffic tells whether a replaced file works.
        case = probe(replace(case, level="quick"), deadline)
    packaged = _packaged_blacklists(facts, database)
    drivers, modules = kernel.drivers_plan(facts, wanted, packaged), kernel.modules_plan(facts, wanted, packaged)
    access = limits.plan(facts, wanted)
    interfaces = network.plan(tree, facts, wanted, pending=bool(drivers.load or modules.load))
    vendor = doca.plan(tree, facts, wanted, family, database)
    build = source.plan(tree, facts, wanted, family, database, stack)
    folder = source.library_folder(family) if stack.wanted == "source" else None
    final = expected.after_install(wanted, access.installed_units, folder)
    gating = gates.plan(tree, wanted, final)
    parts = (stack, vendor, build, drivers, modules, access, interfaces, gating)
    return {
        "refusals": [refusal for part in parts for refusal in part.refusals],
        "userspace": userspace.plan(case, engine.judge(case), wanted, database, changes, stack),
        "doca": vendor,
        "source": build,
        "versions": database.versions if vendor.pending or build.build else {},
        "ledger": ledger.plan(
            tree,
            database,
            [name for name in vendor.replaces if name in doca.held_off(facts)] if stack.present == "distro" else (),
        ),
        "drivers": drivers,
        "modules": modules,
        "limits": access,
        "network": interfaces,
        "subnet_manager": subnet_manager.plan(tree, wanted, database),
        "gates": gating,
        "expectation": json.dumps({"schema": 1, **records.dump(final, sparse=True)}, indent=2) + "\n",
    }


def _look(wanted: Settings, expectation: Expectation, deadline: float) -> tuple[Tree, Facts]:
    providers = [DRIVERS[device.type].provider for device in wanted.soft_devices]
    if wanted.image_kernel:
        root = image.ImageTree()
        return root, image.gather(root, wanted.image_kernel, expectation, providers)
    if image.in_chroot():
        raise InputError(
            "This is a chroot, where the kernel and the adapters are the builder's. "
            "To build an image, name its kernel in rdmakit_image_kernel."
        )
    tree = Tree()
    facts = gather(tree, expectation, deadline, providers)
    for section, problem in facts.problems.items():
        raise InputError(f"reading {section} {problem}; `rdmakit check` may say more")
    return tree, facts


def answer(request: dict[str, Any]) -> dict[str, Any]:
    wanted, deadline = settings.parse(request["settings"]), time.monotonic() + _SECONDS
    expectation = replace(expected.after_install(wanted, ()), ports=())
    tree, facts = _look(wanted, expectation, deadline)
    family = family_of(facts.system.os_ids)
    if (refusals := _refusals(facts)) or family is None:
        return {"plan": {"refusals": refusals}}
    database: Database = Dpkg(tree) if family is DEBIAN else Rpm()
    shared = {"family": family.name, "python": sys.executable, "remove": database.remove}
    if request.get("uninstall"):
        from . import uninstall

        removal = uninstall.plan(tree, facts, family, database)
        return {"plan": records.dump({**shared, "refusals": removal.refusals, "uninstall": removal})}
    plans = _plans(tree, Case(facts, expectation), wanted, family, database, deadline)
    return {"plan": records.dump({**shared, **plans})}

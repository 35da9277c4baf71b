"""The plan for the `uninstall` playbook."""

from __future__ import annotations

import glob
import os
import re
from dataclasses import dataclass, field

from ..facts.model import Facts
from ..facts.tree import Tree
from ..knowledge.systems import DEBIAN, Family
from ..upgrade.holders import processes
from ..upgrade.transaction import STASH
from . import MARK, doca, gates, ledger, network, revert, stacks, subnet_manager, userspace
from .packages import Database

_MARK = MARK.strip("# .\n")
_DISABLED = "# Needed for RDMA, so rdmakit disabled: "
# Of these, only a file that bears the mark is ours.
_CONFIGURATION = (
    *("/etc/modules-load.d/rdmakit*.conf", "/etc/udev/rules.d/*rdma*.rules", "/etc/security/limits.d/*rdmakit.conf"),
    *("/etc/systemd/system/rdmakit-*.service", "/etc/systemd/system/*.d/*rdmakit-memlock.conf"),
    *(userspace.PIN_FILE, "/usr/local/bin/rdmakit", *network.OWNED),
    *subnet_manager.OWNED,
    *doca.OWNED,
    *gates.OWNED,
)
_FOLDERS = ("/usr/local/lib/rdmakit", STASH)


@dataclass
class Plan:
    """What the playbook's tasks act on."""

    commands: list[list[str]] = field(default_factory=list)
    repository: list[str] = field(default_factory=list)  # These go first: they hold off what is to come back.
    manifest: str = ""
    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    blacklists: list[str] = field(default_factory=list)
    disabled_mark: str = _DISABLED
    notes: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)


def removable(added: list[str], needs: dict[str, set[str]]) -> list[str]:
    """Return the added packages that nothing else on the node has come to depend on."""
    going = set(added)
    while kept := {name for package, names in needs.items() if package not in going for name in names & going}:
        going -= kept
    return sorted(going)


def _packages(plan: Plan, tree: Tree, family: Family, database: Database) -> None:
    added = ledger.added(tree, database)
    lost = [name for name in ledger.replaced(tree) if not doca.is_distributions(database.versions.get(name, ""))]
    going = removable(added, {name: needs for name, needs in database.needs().items() if name not in lost})
    if kept := sorted(set(added) - set(going)):
        plan.notes.append(f"These packages stay, since others have come to depend on them: {', '.join(kept)}.")
    theirs = [name for name in kept if re.search("mlnx|doca|^libib|rdma", name)]
    if theirs and tree.exists(stacks.DOCA_REPOSITORY[family.name]):
        plan.refusals.append(f"Half of DOCA would stay, since other packages depend on {', '.join(theirs)}.")
    if not lost:
        plan.commands = [[*database.remove, *going]] * bool(going)
        return
    offered = database.offered(lost)
    back = {name: next(filter(doca.is_distributions, offered.get(name, ())), "") for name in lost}
    if missing := [name for name, version in back.items() if not version]:
        plan.refusals.append(f"DOCA replaced {', '.join(missing)}, and no repository has the distribution's.")
    plan.commands = (revert.apt_commands if family is DEBIAN else revert.dnf_commands)(going, back)


def plan(tree: Tree, facts: Facts, family: Family, database: Database) -> Plan:
    result = Plan(manifest=stacks.SOURCE_MANIFEST if tree.exists(stacks.SOURCE_MANIFEST) else "")
    _packages(result, tree, family, database)
    if users := processes(tree):
        result.refusals.append(f"RDMA is in use by {', '.join(users[:8])}. Uninstall when that has ended.")
    result.files = sorted(
        {path for pattern in _CONFIGURATION for path in glob.glob(pattern) if _MARK in (tree.text(path) or "")}
    )
    result.repository = [path for path in result.files if path in doca.OWNED]
    result.repository += [path for pattern in doca.KEY_FILES for path in glob.glob(pattern)]
    result.units = [
        os.path.basename(path) for path in result.files if path in (*network.UNITS, *gates.UNITS, subnet_manager.UNIT)
    ]
    result.folders = [path for path in _FOLDERS if tree.exists(path)]
    # An admin may keep files of their own beside the expectation.
    if set(tree.unsorted("/etc/rdmakit")) <= {"expect.json", *map(os.path.basename, result.files)}:
        result.folders += filter(tree.exists, ["/etc/rdmakit"])
    result.files += filter(tree.exists, ["/etc/rdmakit/expect.json", ledger.PATH, *gates.metrics_files(tree)])
    configuration = tree.drop_ins(f"{root}/modprobe.d" for root in ("/etc", "/run", "/usr/local/lib", "/usr/lib"))
    result.blacklists = [path for path in configuration if _DISABLED in (tree.text(path) or "")]
    if facts.devices:
        result.notes.append("Loaded modules, software devices and addresses stay until the next reboot.")
    return result

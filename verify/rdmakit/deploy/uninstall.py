"""The plan for the `uninstall` playbook."""

from __future__ import annotations

import glob
import os
from dataclasses import dataclass, field

from ..checks.case import Case
from ..facts.tree import Tree
from . import ledger, network, subnet_manager, userspace
from .packages import Database

_MARK = "Managed by rdmakit"
_DISABLED = "# Needed for RDMA, so rdmakit disabled: "
# Of these, only a file that bears the mark is ours.
_CONFIGURATION = (
    *("/etc/modules-load.d/rdmakit*.conf", "/etc/udev/rules.d/*rdma*.rules", "/etc/security/limits.d/*rdmakit.conf"),
    *("/etc/systemd/system/rdmakit-*.service", "/etc/systemd/system/*.d/*rdmakit-memlock.conf"),
    *(userspace.PIN_FILE, "/usr/local/bin/rdmakit", *network.OWNED),
    *subnet_manager.OWNED,
)
_FOLDERS = ("/usr/local/lib/rdmakit",)


@dataclass
class Plan:
    """What the playbook's tasks act on."""

    packages: list[str] = field(default_factory=list)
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


def _users(tree: Tree) -> list[str]:
    """Return the processes that have an RDMA device open for verbs."""
    found = []
    for pid in filter(str.isdecimal, tree.unsorted("/proc")):
        if any(
            (tree.link(f"/proc/{pid}/fd/{fd}") or "").startswith("uverbs") for fd in tree.unsorted(f"/proc/{pid}/fd")
        ):
            found.append(f"{tree.value(f'/proc/{pid}/comm')} ({pid})")
    return found


def plan(case: Case, database: Database) -> Plan:
    tree, result = Tree(), Plan()
    added = ledger.added(tree, database)
    result.packages = removable(added, database.needs())
    if kept := sorted(set(added) - set(result.packages)):
        result.notes.append(f"These packages stay, since others have come to depend on them: {', '.join(kept)}.")
    if users := _users(tree):
        result.refusals.append(f"RDMA is in use by {', '.join(users[:8])}. Uninstall when that has ended.")
    result.files = sorted(
        path for pattern in _CONFIGURATION for path in glob.glob(pattern) if _MARK in (tree.text(path) or "")
    )
    result.units = [os.path.basename(path) for path in result.files if path in (*network.UNITS, subnet_manager.UNIT)]
    result.folders = [path for path in _FOLDERS if tree.exists(path)]
    # An admin may keep files of their own beside the expectation.
    if set(tree.unsorted("/etc/rdmakit")) <= {"expect.json", *map(os.path.basename, result.files)}:
        result.folders += filter(tree.exists, ["/etc/rdmakit"])
    result.files += filter(tree.exists, ["/etc/rdmakit/expect.json"])
    configuration = tree.drop_ins(f"{root}/modprobe.d" for root in ("/etc", "/run", "/usr/local/lib", "/usr/lib"))
    result.blacklists = [path for path in configuration if _DISABLED in (tree.text(path) or "")]
    if case.facts.devices:
        result.notes.append("Loaded modules, software devices and addresses stay until the next reboot.")
    return result

"""The plan for the `limits` role: memlock, and the device nodes."""

from __future__ import annotations

import re
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..base.frozen import frozen
from ..checks.logins import governing_rule
from ..checks.module import where
from ..facts import udev, units
from ..facts.device_nodes import FOLDER
from ..facts.tree import Tree
from ..model.facts import UNLIMITED, Account, DeviceNode, Facts, LimitRule, Line, is_below
from .settings import Settings

LIMITS_FILE = "/etc/security/limits.d/zzzz-rdmakit.conf"
ACCESS_RULES = "/etc/udev/rules.d/90-rdmakit-access.rules"
_DROP_IN = "/etc/systemd/system/{}.d/zzzz-rdmakit-memlock.conf"
OWNED = (LIMITS_FILE, ACCESS_RULES, _DROP_IN.format("*"))
_SECONDS = 30


@dataclass
class Plan:
    """What the role's tasks act on."""

    limits_file: str = LIMITS_FILE
    domains: list[str] = field(default_factory=list)
    drop_ins: list[str] = field(default_factory=list)
    reload: bool = False
    installed_units: list[str] = field(default_factory=list)
    unit_limit: str = ""
    raise_pids: list[int] = field(default_factory=list)
    nodes: list[dict[str, object]] = field(default_factory=list)
    open_folder: bool = False
    notes: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)


@frozen
class _Access:
    mode: int
    uid: int = 0
    gid: int = 0


def _logins(plan: Plan, facts: Facts, settings: Settings, users: Sequence[str]) -> None:
    """A cap for a named user or group beats our line for `*`. It is the site's policy, but for an expected user."""
    named = tuple(rule for rule in facts.limits.rules or () if rule.line.file != LIMITS_FILE and rule.domain != "*")
    ours = LimitRule("*", "-", settings.memlock_kib, Line(LIMITS_FILE, 1, ""))
    accounts = {account.name: account for account in facts.accounts}
    capped = []
    for name in users:
        rule = governing_rule((*named, ours), accounts.get(name) or Account(name, -1))
        if rule and is_below(rule.kib, settings.memlock_kib) and rule.domain not in settings.memlock_exempt:
            capped.append(name)
    plan.domains = [name for name in dict.fromkeys(["*", "root", *capped]) if name not in settings.memlock_exempt]


def _units(plan: Plan, tree: Tree, settings: Settings) -> None:
    names = list(dict.fromkeys(map(units.full_name, settings.memlock_units)))
    plan.drop_ins = [_DROP_IN.format(name) for name in names]
    plan.unit_limit = "unlimited" if settings.memlock_kib == UNLIMITED else str(settings.memlock_kib * 1024)
    if settings.image_kernel:  # systemctl would answer for the builder.
        folders = [f"{root}/systemd/system" for root in ("/etc", "/usr/local/lib", "/usr/lib", "/lib")]
        plan.installed_units = [name for name in names if any(tree.exists(f"{at}/{name}") for at in folders)]
        return
    for name in names:
        unit = units.read(name, tree)
        if unit.exists:
            plan.installed_units.append(unit.name)
            plan.reload |= unit.memlock != settings.memlock_kib
        if unit.pid and unit.running_memlock is not None and is_below(unit.running_memlock, settings.memlock_kib):
            plan.raise_pids.append(unit.pid)


def _number_of(tree: Tree, database: Literal["passwd", "group"], name: str) -> int | None:
    """Return a user's or a group's id. It may come from LDAP or the like, so the files do not tell."""
    fields = tree.run(["getent", database, "--", name], _SECONDS)[1].split(":")
    return int(fields[2]) if len(fields) > 2 and fields[2].isdecimal() else None


def _number_in_rule(tree: Tree, database: Literal["passwd", "group"], name: str | None) -> int:
    """udev passes over a name that it cannot resolve, and the node stays root's."""
    if not name:
        return 0
    if name.isdecimal():
        return int(name)
    return _number_of(tree, database, name) or 0


def _by_rule(tree: Tree, rule: udev.Access, kernels_mode: int) -> _Access:
    """Return what udev makes of a rule."""
    uid, gid = _number_in_rule(tree, "passwd", rule.owner), _number_in_rule(tree, "group", rule.group)
    if rule.mode and re.fullmatch("[0-7]{3,4}", rule.mode):
        return _Access(int(rule.mode, 8), uid, gid)
    return _Access(0o660 if gid and kernels_mode == 0o600 else kernels_mode, uid, gid)


def _given_away(node: DeviceNode) -> bool:
    return node.found == node.number and bool(node.owner or node.group)


def _wanted(tree: Tree, node: DeviceNode, siblings: Sequence[DeviceNode], kernels_mode: int) -> _Access:
    """Return the access that the site means a node to have. A bare chmod would not outlast a boot, so it is a fault."""
    sound, rule = node.found == node.number, udev.access(tree, node.path.rpartition("/")[2])
    if _given_away(node) or (sound and rule and not rule.certain):
        return _Access(node.mode, node.owner, node.group)
    if rule:
        meant = _by_rule(tree, rule, kernels_mode)
        is_wider = sound and node.mode & meant.mode == meant.mode  # udev has yet to apply the rule, which is its job.
        return _Access(node.mode) if is_wider else meant
    like = None if sound else next(filter(_given_away, siblings), None)
    return _Access(like.mode, like.owner, like.group) if like else _Access(kernels_mode)


def _nodes(plan: Plan, tree: Tree, facts: Facts, group: int | None) -> None:
    devices = facts.devices or ()
    shared = [node for node in (facts.cm_node, *(device.uverbs for device in devices)) if node and node.number]
    private = [node for one in devices for port in one.ports for node in (port.umad, port.issm) if node and node.number]
    wanted = {
        node: _Access(0o660, 0, group) if group is not None else _wanted(tree, node, shared, 0o666) for node in shared
    }
    wanted.update({node: _wanted(tree, node, private, 0o600) for node in private if node.found != node.number})
    plan.nodes = [
        {"path": node.path, "number": node.number, **vars(access)}
        for node, access in wanted.items()
        if node.found != node.number or access != _Access(node.mode, node.owner, node.group)
    ]
    folder = tree.status(FOLDER)
    plan.open_folder = bool(shared and folder and not (folder.st_mode & stat.S_IXOTH or folder.st_uid or folder.st_gid))
    if group is None and any(not wanted[node].mode & stat.S_IWOTH for node in shared):
        plan.notes.append("The site has closed device nodes to some users, and they stay so.")


def _outranked(tree: Tree, group: str) -> list[str]:
    """Refuse to put our rule for a group above one with which the site closes the nodes in another way."""
    for rule in filter(None, (udev.access(tree, name) for name in ("uverbs0", "rdma_cm"))):
        is_closed = not _by_rule(tree, rule, 0o666).mode & stat.S_IWOTH
        if is_closed and (rule.group != group or rule.owner not in (None, "root")):
            return [f"rdmakit_device_group would outrank the site's udev rule {where(rule.line)}. Keep only one."]
    return []


def plan(tree: Tree, facts: Facts, settings: Settings, users: Sequence[str]) -> Plan:
    """`users` are those of the expectation."""
    result, group = Plan(), None
    _logins(result, facts, settings, users)
    _units(result, tree, settings)
    if settings.device_group:
        group = _number_of(tree, "group", settings.device_group)
        if group is None:
            result.refusals.append(f"rdmakit_device_group is {settings.device_group}, but this node has no such group.")
        result.refusals += _outranked(tree, settings.device_group)
    _nodes(result, tree, facts, group)
    return result

"""The plan for the `limits` role: memlock, and the device nodes."""

from __future__ import annotations

import grp
import os
import stat
from dataclasses import dataclass, field

from ..facts import units
from ..facts.model import UNLIMITED, DeviceNode, Facts, is_below
from ..facts.nodes import FOLDER
from .settings import Settings

LIMITS_FILE = "/etc/security/limits.d/zzzz-rdmakit.conf"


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
    access_rule: bool = True
    nodes: list[dict[str, object]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)


def _memlock(plan: Plan, facts: Facts, settings: Settings) -> None:
    # A rule for a user or group beats one for `*`, wherever it stands.
    # So our file, which is read last, repeats its domain.
    lower = [
        rule
        for rule in facts.limits.rules or ()
        if rule.line.file != LIMITS_FILE and is_below(rule.kib, settings.memlock_kib)
    ]
    plan.domains = [
        name
        for name in dict.fromkeys(["*", "root", *(rule.domain for rule in lower)])
        if name not in settings.memlock_exempt
    ]
    names = list(dict.fromkeys(map(units.full_name, settings.memlock_units)))
    plan.drop_ins = [f"/etc/systemd/system/{name}.d/zzzz-rdmakit-memlock.conf" for name in names]
    plan.unit_limit = "unlimited" if settings.memlock_kib == UNLIMITED else str(settings.memlock_kib * 1024)
    if settings.image_kernel:  # systemctl would answer for the builder.
        folders = [f"{root}/systemd/system" for root in ("/etc", "/usr/local/lib", "/usr/lib", "/lib")]
        plan.installed_units = [name for name in names if any(os.path.exists(f"{at}/{name}") for at in folders)]
        return
    for unit in map(units.read, names):
        if unit.exists:
            plan.installed_units.append(unit.name)
            plan.reload |= unit.memlock != settings.memlock_kib
        if unit.pid and unit.running_memlock is not None and is_below(unit.running_memlock, settings.memlock_kib):
            plan.raise_pids.append(unit.pid)


def _kept_to_a_group(node: DeviceNode) -> bool:
    return bool(node.group) and node.mode & 0o067 == 0o060


def _nodes(plan: Plan, facts: Facts, group: int | None) -> None:
    shared = [
        node for node in (facts.cm_node, *(device.uverbs for device in facts.devices or ())) if node and node.number
    ]
    ports = [port for device in facts.devices or () for port in device.ports]
    private = [node for port in ports for node in (port.umad, port.issm) if node and node.number]
    if group is None and any(map(_kept_to_a_group, shared)):
        plan.access_rule = False
        plan.notes.append(
            "The device nodes are kept to a group and stay so. Set rdmakit_device_group to manage that here."
        )
    mode = 0o666 if group is None else 0o660
    folder_closed = bool(shared) and os.path.isdir(FOLDER) and not os.stat(FOLDER).st_mode & stat.S_IXOTH
    for node in shared:
        closed = plan.access_rule and (
            folder_closed or node.mode != mode or (group is not None and node.group != group)
        )
        if node.found != node.number or closed:
            sibling = next(filter(_kept_to_a_group, shared), None) if not plan.access_rule else None
            plan.nodes.append(
                {
                    "path": node.path,
                    "number": node.number,
                    "mode": sibling.mode if sibling else mode,
                    "gid": sibling.group if sibling else group or 0,
                }
            )
    plan.nodes += [
        {"path": node.path, "number": node.number, "mode": 0o600, "gid": 0}
        for node in private
        if node.found != node.number
    ]


def plan(facts: Facts, settings: Settings) -> Plan:
    result = Plan()
    _memlock(result, facts, settings)
    try:
        _nodes(result, facts, grp.getgrnam(settings.device_group).gr_gid if settings.device_group else None)
    except KeyError:
        result.refusals.append(f"rdmakit_device_group is {settings.device_group}, but this node has no such group.")
    return result

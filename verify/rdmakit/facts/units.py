"""A systemd unit's effective settings."""

from __future__ import annotations

import re
import shlex

from ..knowledge.processes import RDMA_VARIABLES, RESOURCES
from ..model.facts import UNLIMITED, Unit
from .limits import soft_limit
from .tree import Tree

# The settings that decide what a process may do with RDMA.
# Others, such as RuntimeDirectory, would act on the real unit's files.
SANDBOX_SETTINGS = (
    *("User", "Group", "SupplementaryGroups", "PAMName", "Slice", "AmbientCapabilities", "NoNewPrivileges"),
    *("PrivateDevices", "DevicePolicy", "DeviceAllow", "PrivateNetwork", "NetworkNamespacePath", "PrivateUsers"),
    *("PrivateTmp", "ProtectSystem", "ProtectHome", "ProtectKernelTunables", "ProtectKernelModules", "ProtectProc"),
    *(
        "ProcSubset",
        "RootDirectory",
        "InaccessiblePaths",
        "ReadOnlyPaths",
        "ReadWritePaths",
        "NoExecPaths",
        "ExecPaths",
    ),
    *("BindPaths", "BindReadOnlyPaths", "TemporaryFileSystem", "RestrictAddressFamilies", "SystemCallFilter"),
    *("SystemCallErrorNumber", "MemoryDenyWriteExecute", "DynamicUser", "SystemCallArchitectures", "RootImage"),
    *("AppArmorProfile", "SELinuxContext", "MemoryMax", "MemoryHigh", "MemorySwapMax", "TasksMax", "PrivateIPC"),
    *("PrivateMounts", "ProtectControlGroups", "ProtectClock", "ProtectKernelLogs", "IPAddressAllow", "IPAddressDeny"),
)
_KEPT = (
    *SANDBOX_SETTINGS,
    "LoadState",
    "MainPID",
    *(f"Limit{name.upper()}{which}" for name in RESOURCES for which in ("", "Soft")),
    *("FragmentPath", "DropInPaths", "ControlGroup"),
    "CapabilityBoundingSet",
    "Environment",
    "EnvironmentFiles",
)
_SECONDS = 10


def full_name(name: str) -> str:
    """Return a unit's name with its type, which is `service` if left out."""
    return name if name.endswith((".service", ".socket", ".scope", ".mount")) else f"{name}.service"


def _kibibytes(limit: str) -> int | None:
    if limit.isdecimal():
        return int(limit) // 1024
    return UNLIMITED if limit else None


def read(name: str, tree: Tree | None = None) -> Unit:
    """Ask systemd about a unit. Drop-ins and the manager's defaults are already applied in its answer."""
    name, tree = full_name(name), tree or Tree()
    code, output, errors = tree.run(["systemctl", "show", "--", name], _SECONDS)
    if code != 0:
        return Unit(name, problem=errors or "systemctl failed")
    properties: dict[str, tuple[str, ...]] = {}
    for key, value in re.findall(r"(?m)^(\w+)=(.*)$", output):
        properties[key] = (*properties.get(key, ()), value)
    # A unit's environment and commands may hold secrets, and snapshots get passed around.
    properties = {key: values for key, values in properties.items() if key in _KEPT}
    ours = [word for word in shlex.split("".join(properties.get("Environment", ()))) if word.startswith(RDMA_VARIABLES)]
    properties["Environment"] = (shlex.join(ours),)
    one = {key: values[0] for key, values in properties.items()}
    limit, pid = one.get("LimitMEMLOCKSoft", ""), int(one.get("MainPID", "0"))
    return Unit(
        name,
        exists=one.get("LoadState") == "loaded",
        memlock=_kibibytes(limit),
        pid=pid,
        running_memlock=soft_limit(tree, str(pid)) if pid else None,
        properties=properties,
    )


def of_process(tree: Tree, process: str) -> Unit | None:
    """Return the service that a process belongs to, if any."""
    found = re.search(r"(?m)^\d+:(?:name=systemd)?:.*?/([^/\n]+\.service)", tree.text(f"/proc/{process}/cgroup") or "")
    return read(found[1], tree) if found else None

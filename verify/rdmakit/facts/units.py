"""A systemd unit's effective settings."""

from __future__ import annotations

import re

from .. import programs
from .limits import soft_limit
from .model import UNLIMITED, Unit
from .tree import Tree

_SECONDS = 20


def full_name(name: str) -> str:
    """Return a unit's name with its type, which is `service` if left out."""
    return name if name.endswith((".service", ".socket", ".scope", ".mount")) else f"{name}.service"


def read(name: str) -> Unit:
    """Ask systemd about a unit. Drop-ins and the manager's defaults are already applied in its answer."""
    name = full_name(name)
    code, output, errors = programs.run(["systemctl", "show", "--", name], _SECONDS)
    if code != 0:
        return Unit(name, problem=errors or "systemctl failed")
    properties: dict[str, tuple[str, ...]] = {}
    for key, value in re.findall(r"(?m)^(\w+)=(.*)$", output):
        properties[key] = (*properties.get(key, ()), value)
    one = {key: values[0] for key, values in properties.items()}
    limit, pid = one.get("LimitMEMLOCKSoft", ""), int(one.get("MainPID", "0"))
    return Unit(
        name,
        exists=one.get("LoadState") == "loaded",
        memlock=int(limit) // 1024 if limit.isdecimal() else UNLIMITED if limit else None,
        pid=pid,
        running_memlock=soft_limit(Tree(), str(pid)) if pid else None,
        properties=properties,
    )

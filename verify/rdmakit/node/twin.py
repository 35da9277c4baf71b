"""A unit's twin: a transient unit with its effective settings. The unit itself is never started or touched."""

from __future__ import annotations

import os
import re
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from ..base import programs
from ..base.frozen import replace
from ..facts import origins, surroundings
from ..facts.tree import Tree
from ..facts.units import SANDBOX_SETTINGS
from ..knowledge.processes import RESOURCES
from ..model.facts import UNLIMITED, Line, Unit
from ..model.inquiry import Surroundings, Suspect
from . import launch
from .launch import Ended, Start

_UNSET = ("", "~", "no", "default", "auto", "all", "infinity", "[unprintable]", "2147483646")
# Without these a retry would be another user's, or would pass for the wrong reason.
_IDENTITY = ("User", "Group", "SupplementaryGroups", "DynamicUser", "AmbientCapabilities", "Slice")
_CLOSING_DEVICES = ("PrivateDevices", "ProtectClock", "DeviceAllow")
_DEVICE_LIST = ("DevicePolicy", "DeviceAllow")


class Twin:
    """Starts programs as systemd starts a unit's."""

    def __init__(self, unit: Unit) -> None:
        self._unit, self._tree = unit, Tree()
        self._one = {key: values[0] for key, values in unit.properties.items() if values}
        self._cgroup = self._one.get("ControlGroup", "")

    def _sandbox(self) -> Iterator[tuple[str, str]]:
        for key in SANDBOX_SETTINGS:
            unset = (*_UNSET, "0") if key == "SystemCallErrorNumber" else _UNSET  # Old releases show, and refuse, 0.
            yield from ((key, value) for value in self._unit.properties.get(key, ()) if value not in unset)
        yield "CapabilityBoundingSet", self._one.get("CapabilityBoundingSet", "")

    def _rdma_limits(self, name: str) -> Iterator[str]:
        """systemd knows no rdma controller, so what was written into the unit's own cgroup is copied."""
        own = f"{surroundings.CGROUPS}{self._cgroup}/rdma.max"
        ours = f"{os.path.dirname(os.path.dirname(own))}/{name}/rdma.max"
        for line in (self._tree.text(own) or "").splitlines() if self._cgroup else ():
            if re.search(r"=\d", line):
                words = ["/bin/sh", "-c", 'echo "$$0" >"$$1"', line, ours]
                yield "ExecStartPre=+" + " ".join(shlex.quote(word).replace("\\", "\\\\") for word in words)

    def _options(self, name: str, lifted: Sequence[Suspect]) -> Iterator[str]:
        gone = {(suspect.kind, suspect.name) for suspect in lifted}
        if not self.origin(Suspect("setting", "DevicePolicy")):  # systemd derives it from these, and will again.
            gone.update(("setting", "DevicePolicy") for key in _CLOSING_DEVICES if ("setting", key) in gone)
        if ("setting", "DevicePolicy") in gone:  # A list of devices closes all others by itself.
            gone.add(("setting", "DeviceAllow"))
        yield from (f"{key}={value}" for key, value in self._sandbox() if ("setting", key) not in gone)
        for limit, resource in RESOURCES.items():
            key = f"Limit{limit.upper()}"
            if ("limit", limit) in gone:
                yield f"{key}={'infinity' if resource.usual == UNLIMITED else resource.usual}"
            elif key in self._one:
                yield f"{key}={self._one[f'{key}Soft']}:{self._one[key]}"
        for assignment in shlex.split(self._one.get("Environment", "")):
            yield f"Environment={shlex.quote(assignment)}"
        for entry in self._unit.properties.get("EnvironmentFiles", ()):
            yield f"EnvironmentFile=-{re.sub(r' [(]ignore_errors=.*', '', entry)}"
        yield from (f"UnsetEnvironment={suspect.name}" for suspect in lifted if suspect.kind == "variable")
        if any(suspect.kind == "cgroup" for suspect in lifted):
            yield "Slice=-.slice"
        else:
            yield from self._rdma_limits(name)

    def run(
        self,
        command: Sequence[str],
        stdin: bytes,
        deadline: float,
        lifted: Sequence[Suspect] = (),
        variables: Mapping[str, str] | None = None,
    ) -> Ended:
        name = f"rdmakit-check-{os.urandom(4).hex()}.service"
        options = [*self._options(name, lifted), f"RuntimeMaxSec={max(0.0, deadline - time.monotonic()) + 2:.0f}"]
        options += [f"Environment={key}={value}" for key, value in (variables or {}).items()]
        starter = [programs.find("systemd-run") or "systemd-run", "--quiet", "--pipe", "--wait", "--collect"]
        starter += [f"--unit={name}", *(f"--property={option}" for option in options), "--"]
        ended = Ended(None, "", "")
        try:
            ended = launch.run([*starter, *command], stdin, deadline)
        finally:
            if ended.code is None:  # The twin is systemd's child, not ours.
                programs.run(["systemctl", "kill", "--signal=KILL", name], 2)
        return ended

    def surroundings(self, deadline: float) -> Surroundings | None:
        """Look from outside the sandbox, which may keep even `cat` from running."""
        seen = surroundings.parse(self.run(["/bin/cat", *surroundings.FILES], b"", deadline, self.settings()).output)
        if seen and self._cgroup:
            return replace(seen, cgroups=dict.fromkeys(seen.cgroups, self._cgroup))
        return seen

    def settings(self) -> list[Suspect]:
        values: dict[str, str] = {}
        for key, value in self._sandbox():
            if key not in _IDENTITY and self.origin(Suspect("setting", key)):
                values[key] = f"{values.get(key, '')} {value}".strip()
        if all(key in values for key in _DEVICE_LIST):
            del values["DeviceAllow"]
        return [Suspect("setting", key, value) for key, value in values.items()]

    def origin(self, suspect: Suspect) -> Line | None:
        lines = self._tree.lines(origins.unit_files(self._tree, self._unit))
        if suspect.kind == "variable":
            return origins.of_variable(lines, suspect.name)
        if suspect.kind == "limit":
            return origins.of_setting(lines, f"Limit{suspect.name.upper()}")
        return origins.of_setting(lines, suspect.name) if suspect.kind == "setting" else None

    def without(self, lifted: Sequence[Suspect], variables: Mapping[str, str]) -> Start:
        return partial(self.run, lifted=[*lifted, Suspect("limit", "memlock")], variables=variables)

"""Reads what a running process has: its user, capabilities, limits, variables, cgroups and namespaces."""

from __future__ import annotations

import os
import re
import resource
from collections.abc import Iterator

from ...base.errors import InputError
from ...base.frozen import frozen
from ...facts import surroundings
from ...facts.tree import Tree
from ...model.inquiry import Surroundings

# The user namespace is the last to be entered, since root gives up its rights over the others there.
NAMESPACES = ("cgroup", "ipc", "uts", "net", "pid", "mnt", "user")
_RESOURCES = 16  # RLIM_NLIMITS.


@frozen
class Target:
    """A process, with open descriptors of what is to be entered."""

    given: Surroundings
    capabilities: int  # The effective ones, a bit for each.
    limits: tuple[tuple[int, int], ...]  # The soft and the hard limit, by the resource's number.
    namespaces: dict[str, int]  # Only those that are not this process's own.
    root: int


def _foreign_namespaces(folder: str) -> Iterator[tuple[str, int]]:
    own = os.listdir("/proc/self/ns")
    for name in NAMESPACES:
        if name in own and not os.path.samefile(f"{folder}/ns/{name}", f"/proc/self/ns/{name}"):
            yield name, os.open(f"{folder}/ns/{name}", os.O_RDONLY)


def read(pid: int) -> Target:
    """Read a process through one descriptor, so that nothing is of a later process with the same number."""
    try:
        held = os.open(f"/proc/{pid}", os.O_RDONLY | os.O_DIRECTORY)
        try:
            limits = tuple(resource.prlimit(pid, number) for number in range(_RESOURCES))
            process = f"{os.getpid()}/fd/{held}"
            given = surroundings.of_process(Tree(), process)
            capabilities = re.search(r"(?m)^CapEff:\t(\w+)", Tree().text(f"/proc/{process}/status") or "")
            namespaces = dict(_foreign_namespaces(f"/proc/{process}"))
            root = os.open(f"/proc/{process}/root", os.O_PATH | os.O_DIRECTORY)  # Root may be unable to read it.
        finally:
            os.close(held)
    except (FileNotFoundError, ProcessLookupError) as error:
        raise InputError(f"process {pid} has ended") from error
    if given is None or capabilities is None:
        raise InputError(f"process {pid} has ended")
    return Target(given, int(capabilities[1], 16), limits, namespaces, root)


def spare_memory(tree: Tree, cgroups: dict[str, str]) -> int | None:
    """Return the bytes that a cgroup can take before the kernel kills a process in it, or None without a limit."""
    used, cache = "memory.current", "inactive_file"
    if "memory" in cgroups:  # Version 1.
        used, cache = "memory.usage_in_bytes", "total_inactive_file"
    spare = []
    for limit in surroundings.cgroup_limits(tree, cgroups, "memory"):
        folder = os.path.dirname(limit.name)
        droppable = re.search(rf"(?m)^{cache} (\d+)", tree.text(f"{folder}/memory.stat") or "")
        in_use = (tree.number(f"{folder}/{used}") or 0) - int(droppable[1] if droppable else 0)
        spare.append(max(0, int(limit.value) - in_use))
    return min(spare, default=None)

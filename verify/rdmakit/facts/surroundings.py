"""What a process is given: its limits, variables, cgroups and user. /proc tells, so `cat` can report them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..knowledge.processes import RESOURCES
from ..model.facts import UNLIMITED, is_below
from ..model.inquiry import Surroundings, Suspect
from .tree import Tree

FILES = tuple(f"/proc/self/{name}" for name in ("status", "cgroup", "limits", "environ"))
CGROUPS = "/sys/fs/cgroup"
# Every login or unit has these, and RDMA reads none of them.
_ORDINARY = re.compile(
    "PATH|HOME|USER|LOGNAME|SHELL|SHLVL|_|(OLD)?PWD|TERM|MAIL|LANG|PS4|INVOCATION_ID|JOURNAL_STREAM|"
    "(LC|SSH|SUDO|XDG|SYSTEMD|RDMAKIT)_.*"
)
_CGROUP_LIMITS = {"rdma": ("rdma.max",), "memory": ("memory.max", "memory.limit_in_bytes")}


def _number(text: str) -> int:
    return int(text) if text.isdecimal() else UNLIMITED


def parse(text: str) -> Surroundings | None:
    """Read FILES as `cat` prints them. A profile may have printed anything before."""
    found = re.search(r"(?ms)^Uid:\t(.*?)^Limit +Soft Limit(.*?\n)(?!Max )(.*)", text)
    if found is None:
        return None
    status, table, environment = found.groups()
    ids = re.match(r"\d+\t(\d{1,10})\t.*\nGid:\t\d+\t(\d{1,10})\t", status)
    if ids is None:
        return None
    others = "".join(re.findall(r"(?m)^Groups:(.*)", status))
    limits = {}
    for name, resource in RESOURCES.items():
        if row := re.search(rf"(?m)^{resource.title} +(\w{{1,20}}) +(\w{{1,20}})", table):
            limits[name] = _number(row[1]), _number(row[2])
    cgroups = {
        controller: path
        for controllers, path in re.findall(r"(?m)^\d+:([\w,=]*):(/.*)", status)
        for controller in controllers.split(",")
        if ".." not in path.split("/")
    }
    return Surroundings(
        limits=limits,
        variables=dict(re.findall(r"(?:\A|(?<=\0))([^=\0]+)=([^\0]*)(?=\0)", environment)),
        cgroups=cgroups,
        uid=int(ids[1]),
        groups=(int(ids[2]), *map(int, re.findall(r"\d{1,10}", others))),
    )


def of_process(tree: Tree, process: str) -> Surroundings | None:
    content = b"".join(tree.data(path.replace("self", process)) or b"" for path in FILES)
    return parse(content.decode(errors="surrogateescape"))


def suspects(seen: Surroundings) -> Iterator[Suspect]:
    """Yield each limit that is lower than usual, and each variable that not every process has."""
    for name, (soft, _) in seen.limits.items():
        if name != "memlock" and is_below(soft, RESOURCES[name].usual):  # limits.memlock judges that one.
            yield Suspect("limit", name, str(soft))
    for name, value in seen.variables.items():
        if not _ORDINARY.fullmatch(name):
            yield Suspect("variable", name, value)


def cgroup_folder(cgroups: dict[str, str], controller: str) -> str:
    """Return the folder of a process's cgroup, in the hierarchy that has a controller."""
    if controller in cgroups:
        return f"{CGROUPS}/{controller}{cgroups[controller]}".rstrip("/")
    return f"{CGROUPS}{cgroups.get('', '')}".rstrip("/")


def cgroup_limits(tree: Tree, cgroups: dict[str, str], controller: str) -> Iterator[Suspect]:
    """Yield the limits of `rdma` or `memory` on a cgroup and on those above it, the lowest first."""
    folder, found = cgroup_folder(cgroups, controller), []
    while folder.startswith(CGROUPS):
        for name in _CGROUP_LIMITS[controller]:
            for line in (tree.text(f"{folder}/{name}") or "").splitlines():
                # Version 1 shows the lack of a limit as a number of 19 digits.
                if numbers := [int(number) for number in re.findall(r"(?:^|=)(\d{1,18})\b", line)]:
                    found.append((min(numbers), Suspect("cgroup", f"{folder}/{name}", line.strip())))
        folder = folder.rpartition("/")[0]
    yield from (suspect for _, suspect in sorted(found, key=lambda pair: pair[0]))

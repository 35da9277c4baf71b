"""Which file or folder keeps a user out, and by what?"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ..model.inquiry import Defect, Surroundings


def _way_to(path: str) -> list[str]:
    """Return the folders that lead to a path and to what it links to, and then that file."""
    real = os.path.realpath(path)
    folders = [one[:end] for one in (path, real) for end, letter in enumerate(one) if letter == "/" and end]
    return [*dict.fromkeys(folders), real]


def _needed(status: os.stat_result, *, last: bool) -> int:
    if stat.S_ISDIR(status.st_mode):
        return os.X_OK | os.R_OK if last else os.X_OK
    return os.R_OK | os.W_OK if stat.S_ISCHR(status.st_mode) else os.R_OK


def _granted_by_mode(status: os.stat_result, who: Surroundings) -> int:
    if status.st_uid == who.uid:
        return status.st_mode >> 6 & 7
    return status.st_mode >> 3 & 7 if status.st_gid in who.groups else status.st_mode & 7


def denials(paths: Iterable[str], who: Surroundings) -> Iterator[Defect]:
    """Become a user for good, and yield what the kernel then refuses on the way to each path. Call it in a child."""
    ways = []
    for path in paths:
        with suppress(OSError):
            ways.append([(step, os.stat(step)) for step in _way_to(path)])
    if os.geteuid() == 0:
        os.setgroups(who.groups)
        os.setgid(who.groups[0])
        os.setuid(who.uid)
    for way in ways:
        for step, status in way:
            needed = _needed(status, last=step == way[-1][0])
            if os.access(step, needed):
                continue
            mode = f"has mode {stat.S_IMODE(status.st_mode):04o}, owner {status.st_uid} and group {status.st_gid}"
            if _granted_by_mode(status, who) & needed != needed:
                yield Defect("mode", step, f"{mode}, which shut this user out")
            else:
                yield Defect(
                    "acl", step, f"{mode}, yet an access control list or a security module shuts this user out"
                )
            break

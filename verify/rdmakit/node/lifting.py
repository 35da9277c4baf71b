"""Frees a child process of suspects. Call these between fork and exec: nothing outside the child changes."""

from __future__ import annotations

import ctypes
import os
import resource
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..facts.surroundings import CGROUPS
from ..knowledge.processes import RESOURCES
from ..model.facts import is_below
from ..model.inquiry import Surroundings, Suspect

_CLONE_NEWNS, _MNT_DETACH = 0x20000, 2
_MS_REMOUNT, _MS_BIND, _MS_REC, _MS_PRIVATE = 0x20, 0x1000, 0x4000, 0x40000
_OPTIONS = {"ro": 1, "nosuid": 2, "nodev": 4, "noexec": 8}  # statvfs and mount use the same bits.
_ON_MOUNTS = ("mount-option", "mount", "shadow", "file")


def set_limit(name: str, soft: int, hard: int) -> None:
    resource.setrlimit(getattr(resource, f"RLIMIT_{name.upper()}"), (soft, hard))


def within_reach(name: str, soft: int, hard: int) -> tuple[int, int]:
    """Return a limit, cut down to what this process could set without being root."""
    most = resource.getrlimit(getattr(resource, f"RLIMIT_{name.upper()}"))[1]
    return (most if is_below(most, soft) else soft), (most if is_below(most, hard) else hard)


def join(cgroup_folder: str) -> None:
    Path(cgroup_folder, "cgroup.procs").write_text("0")


def _libc(name: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name} failed")


def _mount(source: str, point: str, flags: int) -> None:
    _libc("mount", os.fsencode(source), os.fsencode(point), None, ctypes.c_ulong(flags), None)


def in_own_mounts(lifted: Sequence[Suspect]) -> None:
    _libc("unshare", _CLONE_NEWNS)
    _mount("none", "/", _MS_REC | _MS_PRIVATE)  # Else what follows would reach the node's own mounts.
    for suspect in sorted(lifted, key=lambda one: _ON_MOUNTS.index(one.kind)):
        if suspect.kind == "mount-option":
            kept = os.statvfs(suspect.name).f_flag & sum(_OPTIONS.values()) & ~_OPTIONS[suspect.value]
            _mount("none", suspect.name, _MS_REMOUNT | _MS_BIND | kept)
        elif suspect.kind == "mount":
            _libc("umount2", os.fsencode(suspect.name), _MNT_DETACH)
        elif os.path.isfile(suspect.name):  # It may have gone with a mount.
            _mount(suspect.value if suspect.kind == "shadow" else os.devnull, suspect.name, _MS_BIND)


def give(seen: Surroundings, lifted: Sequence[Suspect], variables: Mapping[str, str]) -> None:
    """Give this process the limits and variables that were seen, but for those that are lifted, and for memlock."""
    names = {(suspect.kind, suspect.name) for suspect in lifted}
    if on_mounts := [suspect for suspect in lifted if suspect.kind in _ON_MOUNTS]:
        in_own_mounts(on_mounts)
    for suspect in lifted:
        if suspect.kind == "cgroup":
            first = suspect.name.removeprefix(f"{CGROUPS}/").partition("/")[0]
            join(f"{CGROUPS}/{first}" if first in seen.cgroups else CGROUPS)
    os.environ.clear()
    os.environ.update({name: value for name, value in seen.variables.items() if ("variable", name) not in names})
    os.environ.update(variables)
    for name, (soft, hard) in seen.limits.items():
        if name != "memlock" and ("limit", name) not in names:
            set_limit(name, soft, hard)
            continue
        usual = RESOURCES[name].usual
        set_limit(name, usual if is_below(usual, hard) else hard, hard)
        if is_below(hard, usual):
            with suppress(ValueError):  # Only root may.
                set_limit(name, usual, usual)

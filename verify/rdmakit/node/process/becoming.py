"""Gives this process a target's cgroups, limits, namespaces, user and capabilities, for good."""

from __future__ import annotations

import ctypes
import fcntl
import os
import resource
import termios
from collections.abc import Iterator
from contextlib import suppress

from ...base.errors import InputError
from ...facts.tree import Tree
from .target import Target

# From linux/prctl.h, linux/capability.h and linux/keyctl.h.
_SET_KEEPCAPS, _CAPBSET_DROP, _SET_NO_NEW_PRIVS, _CAP_AMBIENT, _AMBIENT_RAISE = 8, 24, 38, 47, 2
_CAPABILITY_VERSION = 0x20080522
_KEYCTL = {"x86_64": 250, "aarch64": 219, "ppc64le": 271}
_JOIN_SESSION_KEYRING = 1

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: object) -> None:
    if getattr(_libc, name)(*arguments) < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")


def _prctl(*arguments: int) -> None:
    _call("prctl", *map(ctypes.c_ulong, (*arguments, 0, 0, 0, 0)[:5]))


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)


def _leave_the_session() -> None:
    """The target's libraries must not type into the caller's terminal, nor read the caller's keys."""
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # There may be none.
        fcntl.ioctl(terminal, termios.TIOCNOTTY)
    if number := _KEYCTL.get(os.uname().machine):
        _libc.syscall(ctypes.c_long(number), ctypes.c_long(_JOIN_SESSION_KEYRING), None)


def cgroup_folders(tree: Tree, cgroups: dict[str, str]) -> Iterator[str]:
    """Yield a process's folder in each hierarchy that is mounted. Version 2 has one, without a controller's name."""
    for _, point, kind, options in tree.mounts():
        if not f"{point}/".startswith("/sys/fs/cgroup/") or kind not in ("cgroup", "cgroup2"):
            continue
        names = options.split(",") if kind == "cgroup" else [""]
        path = next((cgroups[name] for name in names if name in cgroups), None)
        if path is None:
            raise InputError(f"its cgroup is not beneath {point}: run this on the host")
        yield f"{point}{path}"


def _hold_capabilities(bits: int, *, inheritable: bool = False) -> None:
    halves = [(half, half, half if inheritable else 0) for half in (bits & 0xFFFFFFFF, bits >> 32)]
    _call("capset", (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)(*halves[0], *halves[1]))


def _own_capabilities() -> int:
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    _call("capget", header, sets)
    return int(sets[1] | sets[4] << 32)  # The permitted ones.


def _keep_only(capabilities: int, last: int) -> None:
    """Have just these capabilities, also after an exec as any user, and never gain another."""
    kept = [number for number in range(last + 1) if capabilities >> number & 1]
    for number in range(last + 1):
        if number not in kept:
            _prctl(_CAPBSET_DROP, number)
    _hold_capabilities(capabilities, inheritable=True)
    for number in kept:
        _prctl(_CAP_AMBIENT, _AMBIENT_RAISE, number)
    _prctl(_SET_NO_NEW_PRIVS, 1)


def become(target: Target) -> None:
    """Only children of this process will be in the target's PID namespace."""
    tree, given = Tree(), target.given
    last_capability = tree.number("/proc/sys/kernel/cap_last_cap") or 0
    _leave_the_session()
    _write("/proc/self/oom_score_adj", "1000")  # If memory runs out, the kernel takes us and not the job.
    for folder in cgroup_folders(tree, given.cgroups):
        _write(f"{folder}/cgroup.procs", "0")
    for number, limit in enumerate(target.limits):
        resource.setrlimit(number, limit)
    for name, descriptor in target.namespaces.items():
        if name != "user":
            _call("setns", descriptor, 0)
    # The ids are the host's, so they are taken before the user namespace, which would number them otherwise.
    _prctl(_SET_KEEPCAPS, 1)
    os.setgroups(given.groups[1:])
    os.setgid(given.groups[0])
    os.setuid(given.uid)
    _hold_capabilities(_own_capabilities())
    if "user" in target.namespaces:
        _call("setns", target.namespaces["user"], 0)
    # A root folder on FUSE, as Enroot and Apptainer mount an image, admits only its own user or user namespace.
    os.fchdir(target.root)
    os.chroot(".")
    _keep_only(target.capabilities, last_capability)
    for descriptor in (*target.namespaces.values(), target.root):
        os.close(descriptor)

"""A user's login, as sshd makes it: sshd's own limits, its PAM modules, the user's slice, and the shell's profiles.

Of the PAM modules only those run that shape the process. The others would record a login, or make a home folder.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import pwd
import re
import shlex
import termios
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import count, takewhile

from ..base import memory_file, programs
from ..base.frozen import replace
from ..facts import limits, origins, surroundings, units
from ..facts.tree import Tree
from ..model.facts import SERVICE_MEMLOCK_KIB, Account, Line
from ..model.inquiry import Surroundings, Suspect
from . import launch, lifting
from .launch import Ended, Start

_SHAPING = re.compile(r"\s*-?(auth|session)\s+(?:\[[^]]*\]|\S+)\s+(\S*pam_(?:limits|env|umask|group)\.so[^#]*)")
_OWN_KEYRING = "session optional pam_keyinit.so force\n"  # Else the user would possess root's keys.
_BEGUN = "rdmakit: the profiles have run"
_PATH = "/usr/local/bin:/usr/bin:/bin"
_ESTABLISH_CREDENTIALS, _CONVERSATION_ERROR = 2, 19
_SECONDS = 5


class _Conversation(ctypes.Structure):
    _fields_ = (("function", ctypes.c_void_p), ("data", ctypes.c_void_p))


def _open_session(user: str, stack: str) -> None:
    """Run PAM modules on this process, and take over the variables that they set."""
    pam, handle = ctypes.CDLL("libpam.so.0"), ctypes.c_void_p()
    refuse = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: _CONVERSATION_ERROR)
    conversation = _Conversation(ctypes.cast(refuse, ctypes.c_void_p))
    common = (os.fsencode(user), ctypes.byref(conversation))
    if hasattr(pam, "pam_start_confdir"):
        file = memory_file.create(stack.encode())
        code = pam.pam_start_confdir(str(file).encode(), *common, b"/proc/self/fd", ctypes.byref(handle))
    else:  # Before Linux-PAM 1.4, a stack must be in /etc/pam.d. This one has pam_limits, and records nothing.
        code = pam.pam_start(b"runuser", *common, ctypes.byref(handle))
    if code:
        raise OSError(f"pam_start gave {code}")
    pam.pam_getenvlist.restype = ctypes.POINTER(ctypes.c_char_p)
    pam.pam_setcred(handle, _ESTABLISH_CREDENTIALS)
    pam.pam_open_session(handle, 0)
    listed = pam.pam_getenvlist(handle)
    for entry in takewhile(bool, (listed[index] for index in count())) if listed else ():
        name, _, value = entry.partition(b"=")
        os.environb[name] = value


def _enter_slice(uid: int) -> None:
    """Do what pam_systemd does for a login, without its record of a session and without the user's manager."""
    scope, manager = f"rdmakit-check-{os.urandom(4).hex()}.scope", "org.freedesktop.systemd1"
    call = ["busctl", "call", manager, "/org/freedesktop/systemd1", f"{manager}.Manager", "StartTransientUnit"]
    properties = ["2", "PIDs", "au", "1", str(os.getpid()), "Slice", "s", f"user-{uid}.slice"]
    if programs.run([*call, "ssa(sv)a(sa(sv))", scope, "fail", *properties, "0"], _SECONDS)[0] == 0:
        until = time.monotonic() + _SECONDS
        while scope not in (Tree().text("/proc/self/cgroup") or "") and time.monotonic() < until:
            time.sleep(0.01)


def _drop_terminal() -> None:
    """What a user's profile runs must not be able to type into root's terminal."""
    with suppress(OSError), open("/dev/tty", "wb", buffering=0) as terminal:
        fcntl.ioctl(terminal, termios.TIOCNOTTY)


class Login:
    """Starts programs as a user has them after logging in. Without root, only the shell's profiles are added."""

    def __init__(self, account: Account, shell: str = "") -> None:
        self._account, self._tree = account, Tree()
        self._other_shell = shell
        self._seen: Surroundings | None = None
        self._trace: list[Line] = []

    @cached_property
    def _entry(self) -> pwd.struct_passwd:
        return pwd.getpwnam(self._account.name)

    @property
    def _shell(self) -> str:
        return self._other_shell or self._entry.pw_shell or "/bin/sh"

    def _sshd_setting(self, key: str) -> str:
        """Return a setting that holds for all users."""
        for path in origins.sshd_files(self._tree):
            for line in self._tree.lines([path]):
                name, *values = re.split(r"[\s=]+", line.text.strip(), maxsplit=1)
                if name.lower() == key:
                    return "".join(values)
                if name.lower() == "match":
                    break
        return ""

    def _as_sshds_child(self) -> Surroundings | None:
        """Take sshd's limits in place of ours, and return its surroundings if it runs."""
        pid = limits.sshd(self._tree)
        sshd = surroundings.of_process(self._tree, str(pid)) if pid else None
        for name, (soft, hard) in (sshd.limits if sshd else {"memlock": (SERVICE_MEMLOCK_KIB << 10,) * 2}).items():
            with suppress(ValueError):  # A container's root cannot raise a limit.
                lifting.set_limit(name, soft, hard)
        return sshd

    def _enter(self) -> None:
        """Get all that a login gets before its shell starts, and stay root."""
        entry, tree = self._entry, self._tree
        _drop_terminal()
        os.environ.clear()
        os.environ.update(HOME=entry.pw_dir, USER=entry.pw_name, LOGNAME=entry.pw_name, SHELL=self._shell, PATH=_PATH)
        if os.geteuid() != 0:
            return
        service = next((name for name in ("sshd", "login") if tree.exists(f"/etc/pam.d/{name}")), "runuser")
        without_pam = tree.exists("/etc/ssh/sshd_config") and not self._sshd_setting("usepam").lower().startswith("yes")
        stack = [] if without_pam else list(limits.pam_stack(tree, service))
        sshd = self._as_sshds_child()
        if any("pam_systemd.so" in line for line in stack):
            _enter_slice(entry.pw_uid)
        elif sshd:
            with suppress(OSError):
                lifting.join(surroundings.cgroup_folder(sshd.cgroups, "rdma"))
        os.setgroups(list(self._account.groups.values()))
        shaping = filter(None, map(_SHAPING.match, stack))
        _open_session(entry.pw_name, _OWN_KEYRING + "".join(f"{found[1]} optional {found[2]}\n" for found in shaping))
        with suppress(ValueError):
            os.environ.update(word.partition("=")[::2] for word in shlex.split(self._sshd_setting("setenv")))

    def _become(self) -> None:
        if os.geteuid() == 0:
            os.setgid(self._entry.pw_gid)
            os.setuid(self._entry.pw_uid)
        with suppress(OSError):
            os.chdir(self._entry.pw_dir)

    def run(self, command: Sequence[str], stdin: bytes, deadline: float, *, trace: bool = False) -> Ended:
        """Run a command from the user's login shell. A service's account has none, and reads no profile."""

        def prepare() -> None:
            self._enter()
            self._become()
            if trace:
                os.environ["PS4"] = origins.BASH_TRACE

        name = os.path.basename(self._shell)
        if name not in ("nologin", "false") and os.access(self._shell, os.X_OK):
            options, line = "-xc" if trace and name == "bash" else "-c", f"echo {_BEGUN}; exec {shlex.join(command)}"
            ended = launch.run([f"-{name}", options, line], stdin, deadline, prepare, self._shell)
            # A profile may end by starting another shell, and some shells take no commands.
            if _BEGUN in ended.output or ended.code is None or ended.code < 0:
                return ended
        return launch.run(command, stdin, deadline, prepare)

    def surroundings(self, deadline: float) -> Surroundings | None:
        ended = self.run(["/bin/cat", *surroundings.FILES], b"", deadline, trace=True)
        self._seen, self._trace = surroundings.parse(ended.output), origins.traced(ended.errors)
        return self._seen

    def settings(self) -> list[Suspect]:
        return []

    def profile_lines(self) -> list[Line]:
        """Return what bash ran, or under another shell what it may have run."""
        return self._trace or list(self._tree.lines(origins.profiles(self._tree)))

    def origin(self, suspect: Suspect) -> Line | None:
        tree = self._tree
        by_pam = list(tree.lines(origins.pam_files(tree)))
        if suspect.kind == "variable":
            by_sshd = tree.lines(origins.sshd_files(tree))
            return origins.of_variable([*by_pam, *by_sshd, *self.profile_lines()], suspect.name)
        if suspect.kind != "limit":
            return None
        name, limit = suspect.name, int(suspect.value)
        line = origins.of_ulimit(self.profile_lines(), name, limit) or origins.of_pam_limit(
            by_pam, name, limit, self._account
        )
        if line is None and (unit := units.of_process(tree, str(limits.sshd(tree)))):
            return origins.of_setting(tree.lines(origins.unit_files(tree, unit)), f"Limit{name.upper()}")
        return line

    def without(self, lifted: Sequence[Suspect], variables: Mapping[str, str]) -> Start:
        """A profile would lower the limits again. So a retry gets what the profiles gave, and no shell."""

        def prepare() -> None:
            assert self._seen is not None
            self._enter()
            # What was seen is the user's own word, and root must not raise a limit on that.
            held = {name: lifting.within_reach(name, *pair) for name, pair in self._seen.limits.items()}
            lifting.give(replace(self._seen, limits=held), lifted, variables)
            self._become()

        return partial(launch.run, prepare=prepare)

"""Limits on locked memory: the rules for logins, and what this process has."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from ..knowledge.distros import family_of, system_key
from ..knowledge.processes import RDMA_VARIABLES, RESOURCES
from ..model.facts import SERVICE_MEMLOCK_KIB, UNLIMITED, Account, LimitRule, Limits, Line, is_below
from .system import os_release
from .tree import Tree

_CAP_IPC_LOCK = 1 << 14
_SLURM_FOLDERS = ("/etc/slurm", "/etc/slurm-llnl", "/run/slurm/conf", "/usr/local/etc")


def _kib(text: str) -> int | None:
    if text in ("unlimited", "infinity", "-1"):
        return UNLIMITED
    return int(text) if re.fullmatch("[0-9]{1,18}", text) else None


def _rules(tree: Tree) -> Iterator[LimitRule]:
    for line in tree.lines(["/etc/security/limits.conf", *tree.drop_ins(["/etc/security/limits.d"])]):
        domain, kind, item, value = [*line.text.partition("#")[0].split(), "", "", "", ""][:4]
        kib = _kib(value.lower())
        if item.lower() == "memlock" and kind.lower() in ("soft", "hard", "-") and kib is not None:
            yield LimitRule(domain, kind.lower(), kib, line)


def pam_stack(tree: Tree, service: str, kind: str = "", depth: int = 0) -> Iterator[str]:
    """Yield a service's PAM lines, with those that it includes. An `include` takes only the lines of its own kind."""
    for line in tree.lines([f"/etc/pam.d/{service}"] if depth < 8 else []):
        first, second, third = [*line.text.partition("#")[0].split(), "", "", ""][:3]
        if first == "@include":
            yield from pam_stack(tree, second, kind, depth + 1)
        elif kind in ("", first.lstrip("-")) and second in ("include", "substack"):
            yield from pam_stack(tree, third, first.lstrip("-"), depth + 1)
        elif kind in ("", first.lstrip("-")):
            yield line.text.partition("#")[0]


def _slurm_lines(tree: Tree, path: str, depth: int = 0) -> Iterator[Line]:
    for line in tree.lines([path] if depth < 4 else []):
        if included := re.match(r"(?i)\s*include\s+([^\s#]+)", line.text):
            yield from _slurm_lines(tree, os.path.join(os.path.dirname(path), included[1]), depth + 1)
        elif "propagateresourcelimits" in line.text.partition("#")[0].lower():
            yield line


def _slurm(tree: Tree) -> tuple[Line, ...] | None:
    paths = [
        os.environ.get("SLURM_CONF", "") if tree.live else "",
        *(f"{folder}/slurm.conf" for folder in _SLURM_FOLDERS),
    ]
    path = next((path for path in paths if path and tree.data(path, 1)), None)
    return None if path is None else tuple(_slurm_lines(tree, path))


def soft_limit(tree: Tree, process: str) -> int | None:
    """Return the memlock limit that a process has."""
    match = re.search(r"Max locked memory +(\w+)", tree.text(f"/proc/{process}/limits") or "")
    size = _kib(match[1]) if match else None
    return size if size in (None, UNLIMITED) else (size or 0) // 1024


def sshd(tree: Tree) -> int | None:
    """Return the ID of the sshd that takes logins, if one runs."""
    pid = tree.number("/run/sshd.pid")
    return pid if tree.value(f"/proc/{pid}/comm") == "sshd" else None


def _inherited(tree: Tree, pam_lines: list[str]) -> int | None:
    """Return the limit of a login that no rule names: sshd's own or, with pam_limits' `set_all`, that of process 1.

    systemd takes an eighth of the memory for itself, and gives a service 8 MiB or less.
    """
    ids, version = os_release(tree)
    family, of_init = family_of(ids), soft_limit(tree, "1")
    always = family is not None and system_key(ids, version) in family.pam_sets_all
    if always or any("set_all" in line.split() for line in pam_lines):
        return of_init
    if pid := sshd(tree):
        return soft_limit(tree, str(pid))
    return of_init if of_init is None or is_below(of_init, SERVICE_MEMLOCK_KIB) else SERVICE_MEMLOCK_KIB


def account(name: str) -> Account:
    """Look up a user, with the groups that a login gets."""
    import grp
    import pwd

    try:
        entry = pwd.getpwnam(name)
    except KeyError:
        return Account(name)
    groups = {}
    for number in (entry.pw_gid, *os.getgrouplist(name, entry.pw_gid)):
        try:
            groups[grp.getgrgid(number).gr_name] = number
        except KeyError:
            groups[str(number)] = number
    return Account(name, entry.pw_uid, groups)


def _shape_logins(tree: Tree) -> bool:
    """Tell whether a login's files name a limit or a variable that matters, or run what cannot be followed."""
    from . import origins

    others = "|".join(name for name in RESOURCES if name != "memlock")
    telling = re.compile(rf"\bulimit\b|\b(?:{'|'.join(RDMA_VARIABLES)})|^\s*\*\s+\S+\s+(?:{others})\s")
    paths = [*origins.profiles(tree), *origins.pam_files(tree), *origins.sshd_files(tree)]
    for line in tree.lines(paths):  # It also reads those that are added on the way.
        if telling.search(line.text):
            return True
        for word in re.findall(r"(?:^|[\s;])(?:\.|source|module) +([^\s;]+)", line.text):
            if not re.fullmatch(r"/[\w./-]+", word):
                if line.file.startswith("/etc/profile.d/"):
                    return True
            elif word not in paths:
                paths.append(word)
    return False


def read(tree: Tree, *, brief: bool = False) -> Limits:
    """Read the limits. With `brief`, the shells' profiles are left out."""
    capabilities = re.search(r"CapEff:\s*([0-9a-f]+)", tree.text("/proc/self/status") or "") if tree.live else None
    # Inside a user namespace the capability is there, but the kernel does not honour it.
    privileged = (tree.text("/proc/self/uid_map") or "0 0 4294967295").split() == ["0", "0", "4294967295"]
    pam_lines = [line for line in pam_stack(tree, "sshd", "session") if "pam_limits.so" in line]
    return Limits(
        rules=tuple(_rules(tree)) if tree.live or tree.exists("/etc/security/limits.conf") else None,
        pam_applies=bool(pam_lines) if tree.exists("/etc/pam.d/sshd") else None,
        inherited=_inherited(tree, pam_lines),
        own=soft_limit(tree, "self") if tree.live else None,
        exempt=bool(capabilities and int(capabilities[1], 16) & _CAP_IPC_LOCK and privileged),
        shaped=tree.live and not brief and _shape_logins(tree),
        slurm=_slurm(tree),
    )

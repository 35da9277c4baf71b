"""Who set it? Finds the line of configuration behind a limit, a variable, a unit's setting, a mount or a sysctl."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ..knowledge.processes import RESOURCES
from ..model.facts import UNLIMITED, Account, Line, Unit
from .tree import Tree

# As PS4, it makes bash say where each command of a profile stands.
BASH_TRACE = "+rdmakit ${LINENO} ${BASH_SOURCE}\t"
_ROOTS = ("/etc", "/run", "/usr/local/lib", "/usr/lib")
_SHELLS_OWN = ("/etc/profile", "/etc/bash.bashrc", "/etc/bashrc", "/etc/csh.cshrc", "/etc/csh.login")


def traced(errors: str) -> list[Line]:
    """Return the commands that bash ran from files, with their variables put in."""
    found = re.findall(r"(?m)^\++rdmakit (\d{1,9}) (/[^\t\n]*)\t(.*)", errors)
    return [Line(file, int(number), text) for number, file, text in found]


def profiles(tree: Tree) -> list[str]:
    """Return the files that every user's login shell may read."""
    names = tree.names("/etc/profile.d") or ()
    return [*_SHELLS_OWN, *(f"/etc/profile.d/{name}" for name in names if name.endswith("sh"))]


def pam_files(tree: Tree) -> list[str]:
    """Return the files from which pam_limits and pam_env set up a login."""
    return [
        *("/etc/security/limits.conf", *tree.drop_ins(["/etc/security/limits.d"])),
        *("/etc/security/pam_env.conf", "/etc/environment", "/etc/default/locale"),
    ]


def sshd_files(tree: Tree) -> list[str]:
    """Return sshd's configuration. The distributions include the folder at its top, and the first value wins."""
    return [*tree.drop_ins(["/etc/ssh/sshd_config.d"]), "/etc/ssh/sshd_config"]


def unit_files(tree: Tree, unit: Unit) -> list[str]:
    """Return the files that decide a unit's settings and variables, the manager's defaults first."""
    listed = [" ".join(unit.properties.get(key, ())) for key in ("FragmentPath", "DropInPaths", "EnvironmentFiles")]
    defaults = ["/etc/systemd/system.conf", *tree.drop_ins(f"{root}/systemd/system.conf.d" for root in _ROOTS)]
    return [*defaults, *(word for word in " ".join(listed).split() if word.startswith("/"))]


def _last(lines: Iterable[Line], pattern: str) -> Line | None:
    return next((line for line in reversed(list(lines)) if re.search(pattern, line.text)), None)


def of_ulimit(lines: Iterable[Line], name: str, limit: int) -> Line | None:
    """Return the shell's command that gave a limit its value. One with another value was undone, or failed."""
    resource = RESOURCES[name]
    value = "unlimited" if limit == UNLIMITED else limit // resource.unit
    return _last(lines, rf"\bulimit\b[^#;]*-[HS]*{resource.option}[HS]*\s+(-[HS]\s+)?{value}\b")


def of_pam_limit(lines: Iterable[Line], name: str, limit: int, account: Account) -> Line | None:
    """Return the line of limits.conf that gives a user a limit's value."""
    domains = "|".join(map(re.escape, ("*", account.name, *(f"@{group}" for group in account.groups))))
    return _last(lines, rf"(?i)^\s*({domains}|@?\d*:\d*)\s+\S+\s+{name}\s+{limit // RESOURCES[name].unit}\b")


def of_setting(lines: Iterable[Line], key: str, value: str = "") -> Line | None:
    """Return the line of a unit that sets a key. Of several, that with the value is meant."""
    setting = [line for line in lines if re.match(rf"\s*(Default)?{re.escape(key)}\s*=", line.text)]
    return _last(setting, re.escape(value)) or _last(setting, "")


def of_variable(lines: Iterable[Line], name: str) -> Line | None:
    """Return the line that sets a variable, with only that assignment: the rest of the line may be a secret."""
    word = re.escape(name)
    pattern = rf"(?:(?<![\w$]){word}=|^\s*{word}\s+(?:DEFAULT|OVERRIDE)=|setenv\s+{word}\s)\S*"
    line = _last(lines, pattern)
    return line and Line(line.file, line.number, re.findall(pattern, line.text)[-1].strip("\"' "))


def of_mount(tree: Tree, point: str) -> Line | None:
    return _last(tree.lines(["/etc/fstab"]), rf"^\s*\S+\s+{re.escape(point)}/?\s")


def of_sysctl(tree: Tree, name: str, value: str) -> Line | None:
    files: Sequence[str] = [*tree.drop_ins(f"{root}/sysctl.d" for root in _ROOTS), "/etc/sysctl.conf"]
    return _last(tree.lines(files), rf"^\s*-?{name.replace('.', '[./]')}\s*=\s*{re.escape(value)}\s*$")

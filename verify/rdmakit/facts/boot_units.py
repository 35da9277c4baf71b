"""What will keep a unit from doing its work at the next boot."""

from __future__ import annotations

import grp
import re
import shlex
import stat
from collections.abc import Iterable, Iterator, Sequence

from ..base.frozen import replace
from ..model.facts import Flaw, FlawEffect
from . import checksums, elf, unit_files
from .tree import Tree
from .unit_files import Entry, is_true, last, listed

SOFT_UNIT = "rdmakit-soft@"
SOFT_COMMAND = (
    """/bin/sh -c 'IFS=:; set -- $$0; test -e "/sys/class/infiniband/$$1" """
    """|| rdma link add "$$1" type "$$2" netdev "$$3"' %i"""
)
_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
_PREFIXES = "@-:+!"
_FAILS = re.compile(r"(\S*/)?false\b|\S*sh -c .?(exit [1-9]|false)")
_IDLE = re.compile(r"(\S*/)?(true|false|echo|sleep)\b|\S*sh -c .?(exit|true|false|:)")
_MODULES_UNIT = "systemd-modules-load.service"
# Settings that may hide a program or refuse its calls, and limits that are too tight for a shell and `rdma`.
_RISKY = re.compile(
    r"(SystemCallFilter|RootDirectory|RootImage|InaccessiblePaths|NoExecPaths|TemporaryFileSystem|Bind\w*Paths"
    r"|NetworkNamespacePath|AppArmorProfile|SELinuxContext)=.+|(TasksMax|LimitNOFILE)=[0-7]"
    r"|(MemoryMax|MemoryLimit|LimitAS|LimitDATA|LimitSTACK)=(\d{1,6}|\d{1,3}K|[1-4]M)|Timeout(Start)?Sec=\d+[mu]s"
)


def _at(unit: str, entry: Entry, seen: str, effect: FlawEffect = "stops") -> Flaw:
    return Flaw(unit, "unit", entry.line.file, seen, effect, entry.line)


def _find(tree: Tree, program: str, folders: Sequence[str] = _PATH) -> str:
    if program.startswith("/"):
        return program
    paths = [f"{folder}/{program}" for folder in folders]
    return next(filter(tree.exists, paths), program)


def _program_damage(tree: Tree, path: str) -> str:
    status = tree.status(path) if path.startswith("/") else None
    if status is None:
        return "is missing"
    if not (stat.S_ISREG(status.st_mode) and status.st_mode & 0o111):
        return "is not executable"
    return "" if tree.data(path, 2) == b"#!" else elf.damage(tree, path)


def _of_commands(tree: Tree, unit: str, path: str, entries: Sequence[Entry]) -> Iterator[Flaw]:
    starts = listed(entries, "Service", "ExecStart")
    every = [entry for entry in entries if (entry.section, entry.key) == ("Service", "ExecStart")]
    kind = last(entries, "Service", "Type")
    if not starts:
        yield _at(unit, every[-1], "that leaves no command") if every else Flaw(unit, "unit", path, "has no ExecStart")
    elif len(starts) > 1 and not (kind and kind.value == "oneshot"):
        yield _at(unit, starts[-1], "only a oneshot service may have a second ExecStart")
    elif every[0] not in starts and all(_IDLE.match(entry.value.lstrip(_PREFIXES)) for entry in starts):
        yield _at(unit, starts[0], "that replaces the unit's command")
    restart = last(entries, "Service", "Restart")
    if kind and kind.value == "oneshot" and restart and restart.value in ("always", "on-success"):
        yield _at(unit, restart, "systemd refuses that in a oneshot service")
    for entry in (*listed(entries, "Service", "ExecCondition"), *listed(entries, "Service", "ExecStartPre"), *starts):
        command = entry.value.lstrip(_PREFIXES)
        is_main = bool(starts) and entry == starts[0]
        optional = "-" in entry.value.removesuffix(command)
        if (optional and not is_main) or (entry.key == "ExecStart" and not is_main):
            continue
        try:
            program = _find(tree, [*shlex.split(command), ""][0])
        except ValueError:
            yield _at(unit, entry, "its quotes are not closed")
            continue
        if _FAILS.match(command):
            yield _at(unit, entry, "that command fails")
        elif "%" not in program and (damage := _program_damage(tree, program)):
            yield _at(unit, entry, f"{program} {damage}")


def _of_conditions(tree: Tree, unit: str, entries: Sequence[Entry]) -> Iterator[Flaw]:
    for pattern in (r"Condition\w+", r"Assert\w+"):
        conditions = listed(entries, "Unit", pattern)
        own = [entry for entry in conditions if entry.line.file.startswith("/etc/")]
        if not own:  # What a package ships holds wherever the unit is of use.
            continue
        instance = unit.partition("@")[2].rpartition(".")[0]
        words = {entry: f"{entry.key}={instance.join(re.split('%[iI]', entry.value))}" for entry in conditions}
        if tree.run(["systemd-analyze", "condition", *words.values()], 10)[0] in (0, None):
            continue
        failing = (entry for entry in own if tree.run(["systemd-analyze", "condition", words[entry]], 10)[0])
        entry = own[0] if len(own) == 1 else next(failing, own[0])
        passing = re.match(r"\|?!/(sys|run|dev|proc)/", entry.value)  # What is there now may not be there yet.
        yield _at(unit, entry, "that does not hold", "none" if passing else "stops")


def _of_requirements(tree: Tree, unit: str, entries: Sequence[Entry]) -> Iterator[Flaw]:
    after = {name for entry in entries if entry.key == "After" for name in entry.value.split()}
    for entry in entries:
        if entry.section != "Unit" or entry.key not in ("Requires", "Requisite", "BindsTo"):
            continue
        for name in entry.value.split():
            if "%" in name or not name.endswith((".service", ".target", ".socket", ".path", ".timer")):
                continue
            path = unit_files.fragment(tree, name)
            if path is None or unit_files.is_masked(tree, path):
                yield _at(unit, entry, f"{name} is masked" if path else f"there is no {name}")
            elif name in after and name.endswith(".service"):
                theirs = unit_files.parse(tree, [path, *unit_files.drop_ins(tree, name)])
                if any(flaw.line for flaw in _of_commands(tree, name, path, theirs)):
                    yield _at(unit, entry, f"{name} will fail")


def _denial(entries: Sequence[Entry], key: str, word: str) -> Entry | None:
    """Return the assignment that takes a word out of an allow list, or None if the word stays allowed."""
    denial, first = None, True
    for entry in entries:
        if (entry.section, entry.key) != ("Service", key):
            continue
        named, inverted = word in entry.value.lstrip("~").upper().split(), entry.value.startswith("~")
        if not entry.value:
            denial, first = (entry if key == "CapabilityBoundingSet" else None), True
            continue
        if named:
            denial = entry if inverted else None
        elif first and not inverted:
            denial = entry
        first = False
    return denial


def _is_group(name: str) -> bool:
    try:
        grp.getgrnam(name)
    except KeyError:
        return False
    return True


def _of_sandbox(tree: Tree, unit: str, entries: Sequence[Entry]) -> Iterator[Flaw]:
    for key in ("WorkingDirectory", "RootDirectory", "EnvironmentFile"):
        for entry in listed(entries, "Service", key):
            if (
                entry.value.startswith("/")
                and not re.search(r"[%*]|^/run/", entry.value)
                and not tree.exists(entry.value)
            ):
                yield _at(unit, entry, f"{entry.value} is missing")
    for entry in listed(entries, "Service", "Group|SupplementaryGroups"):
        for group in entry.value.split():
            if re.fullmatch(r"[a-zA-Z_][\w-]*", group) and not _is_group(group):
                yield _at(unit, entry, f"there is no group {group}")
    if any(entry.value.startswith("+") for entry in listed(entries, "Service", "ExecStart")):
        return
    soft, loads = unit.startswith(SOFT_UNIT), unit in (_MODULES_UNIT, "openibd.service")
    switches = ["PrivateUsers", "ProtectKernelModules"] if loads else ["PrivateUsers", "PrivateNetwork"]
    denials = list(filter(is_true, (last(entries, "Service", key) for key in switches)))
    capability = "CAP_SYS_MODULE" if loads else "CAP_NET_ADMIN"
    user, dynamic = last(entries, "Service", "User"), last(entries, "Service", "DynamicUser")
    if not any(capability in entry.value for entry in listed(entries, "Service", "AmbientCapabilities")):
        denials.append(user if user and user.value not in ("root", "0") else None)
        denials.append(dynamic if is_true(dynamic) else None)
    if soft or loads or unit == "systemd-networkd.service":
        denials.append(_denial(entries, "CapabilityBoundingSet", capability))
    if not loads and "trigger" not in unit:
        denials.append(_denial(entries, "RestrictAddressFamilies", "AF_NETLINK"))
    for denial in filter(None, denials):
        if not (denial.key == "PrivateNetwork" and "trigger" in unit):
            yield _at(unit, denial, "with that it cannot reach the host's devices")


def _of_soft_unit(tree: Tree, unit: str, entries: Sequence[Entry]) -> Iterator[Flaw]:
    starts = listed(entries, "Service", "ExecStart")
    if starts and all(entry.value != SOFT_COMMAND for entry in starts):
        adds = any(re.search(r"rdma link add .* netdev .*\w", entry.value) for entry in starts)
        yield _at(unit, starts[0], "that is not the command which makes the device", "may-stop" if adds else "stops")
    for entry in entries:
        if entry.section == "Service" and _RISKY.fullmatch(f"{entry.key}={entry.value}"):
            for_all = "/service.d/" in entry.line.file
            yield _at(unit, entry, "that may stop its command", "none" if for_all else "may-stop")
    program = _find(tree, "rdma")
    for entry in listed(entries, "Service", "Environment"):
        search = re.search(r"""\bPATH=([^\s"']*)""", entry.value)
        if search and _find(tree, "rdma", search[1].split(":")) == "rdma":
            yield _at(unit, entry, "`rdma` is not on that path")
    digests = checksums.shipped(tree, "iproute2", [program])
    if damage := _program_damage(tree, program):
        packaged = next((path for path in digests if path.endswith("bin/rdma")), program)
        yield Flaw(unit, "program", program if tree.exists(program) else f"/usr{packaged}", damage)
        return
    code, output, errors = tree.run([tree.outside(program), "-V"], 10)
    if code != 0 or not output:
        yield Flaw(unit, "program", program, f"does not run: {errors[-200:]}")
    elif checksums.differs(tree, program, digests):
        yield Flaw(unit, "program", program, "differs from its package's checksum", "may-stop")


def read(tree: Tree, unit: str, command_line: str, enabled: set[str] | None = None) -> Iterator[Flaw]:
    """Yield a service's flaws. With `enabled`, it must be among those, or have its socket there."""
    path = unit_files.fragment(tree, unit)
    if path is None:
        template = re.sub(r"@.*\.", "@.", unit)
        yield Flaw(unit, "unit", template, "is in none of systemd's folders, such as /etc/systemd/system")
        return
    if unit_files.is_masked(tree, path):
        yield Flaw(unit, "unit", path, "is a link to /dev/null or empty, which masks the unit")
        return
    if f"systemd.mask={unit}" in command_line.split():
        yield Flaw(unit, "unit", unit, "is masked on the kernel command line")
    if enabled is not None and not {unit, unit.replace(".service", ".socket")} & enabled:
        yield Flaw(unit, "disabled", unit, "is not enabled")
    entries = unit_files.parse(tree, [path, *unit_files.drop_ins(tree, unit)])
    found = [
        *_of_commands(tree, unit, path, entries),
        *_of_conditions(tree, unit, entries),
        *_of_requirements(tree, unit, entries),
        *_of_sandbox(tree, unit, entries),
    ]
    if unit.startswith(SOFT_UNIT):
        found += _of_soft_unit(tree, unit, entries)
    yield from found


def softened(flaws: Iterable[Flaw], effect: FlawEffect) -> list[Flaw]:
    """Return the flaws of a unit whose work something else may do."""
    return [replace(flaw, effect=effect) if flaw.effect != "none" else flaw for flaw in flaws]

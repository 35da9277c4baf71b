"""What will close the device nodes to ordinary users at the next boot: udev's rules, tmpfiles.d and fstab."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from ..model.facts import Account, DeviceNode, Flaw, FlawEffect
from .device_nodes import FOLDER
from .modprobe import LASTING_ROOTS
from .tree import Tree
from .udev_events import Assignment, in_force


def _octal(text: str) -> int | None:
    return int(text, 8) if re.fullmatch("[0-7]{1,5}", text) else None


def of_rules(node: DeviceNode, assignments: Sequence[Assignment], accounts: Sequence[Account]) -> Iterator[Flaw]:
    """Yield the rule that leaves a node less open than it is now."""
    modes = [one for one in in_force(assignments, "MODE") if _octal(one.value) is not None]
    likely = [one for one in modes if one.certain or re.search("infiniband|uverbs|rdma_cm", one.line.text)]
    if not likely:
        return
    rule = likely[-1]
    mode = _octal(rule.value) or 0
    group, owner = ("".join(one.value for one in in_force(assignments, key)[-1:]) for key in ("GROUP", "OWNER"))
    through_group = mode & 0o060 == 0o060 and group not in ("", "root", "0")
    if mode & 0o006 == 0o006 or mode == node.mode or (through_group and node.mode & 0o006 != 0o006):
        return
    served = [account.name == owner or (through_group and group in account.groups) for account in accounts]
    effect: FlawEffect = "stops" if rule.certain else "may-stop"
    if served and all(served):
        effect = "none"
    yield Flaw(node.path, "access", rule.line.file, f"{node.path} gets mode {mode:04o}", effect, rule.line)


def of_programs(nodes: Sequence[DeviceNode], assignments: Sequence[Assignment]) -> Iterator[Flaw]:
    """Yield the rules whose programs remove the nodes, or close them or their folder."""
    paths = [FOLDER, *(node.path for node in nodes if node.mode & 0o006 == 0o006)]
    for rule in in_force(assignments, "RUN"):
        for program, arguments in re.findall(r"\b(chmod|rm|unlink|mv)\s+([^;&|]*)", rule.value):
            words = [word.strip("'\"\\").rstrip("/") for word in arguments.split()]
            hit = [path for path in paths if any(fnmatchcase(path, word) for word in words)]
            if not hit:
                continue
            how = next((word for word in words if not word.startswith("-")), "")
            needed = 0o001 if hit[0] == FOLDER else 0o006
            mode = _octal(how)
            closes = bool(re.search(r"[oa]\w*(-|=r?(,|$))", how)) if mode is None else mode & needed != needed
            if program != "chmod" or closes:
                effect: FlawEffect = "stops" if rule.certain else "may-stop"
                yield Flaw(hit[0], "access", rule.line.file, f"it runs {program} on {hit[0]}", effect, rule.line)


def of_tmpfiles(tree: Tree, nodes: Sequence[DeviceNode]) -> Iterator[Flaw]:
    """These lines act on /dev before udev starts, which sets the nodes' modes again, but not their folder's."""
    for line in tree.lines(tree.drop_ins(f"{root}/tmpfiles.d" for root in LASTING_ROOTS)):
        kind, pattern, text = [*line.text.split(), "", ""][:3]
        hit = [path for path in (FOLDER, *(node.path for node in nodes)) if fnmatchcase(path, pattern.rstrip("/"))]
        if not hit or kind[0] in "xXrR":  # At boot, systemd-tmpfiles removes nothing in /dev.
            continue
        mode = _octal(text.lstrip("~:"))
        needed = 0o001 if hit[0] == FOLDER else 0o006
        closes = mode is not None and mode & needed != needed
        if hit[0] == FOLDER and closes:
            effect: FlawEffect = "stops" if kind[0] in "dDvqQ" else "may-stop"  # The others need it to be there.
            yield Flaw(FOLDER, "access", line.file, "users cannot enter that folder", effect, line)
        elif kind[0] in "fFLpcb" or (kind[0] in "dD" and hit[0] != FOLDER):
            yield Flaw(hit[0], "access", line.file, f"it takes the place of {hit[0]}", "may-stop", line)
        elif closes:
            yield Flaw(hit[0], "access", line.file, "udev may set the mode again", "none", line)


def of_fstab(tree: Tree, nodes: Sequence[DeviceNode]) -> Iterator[Flaw]:
    """Yield the mounts that will hide the nodes, or forbid devices."""
    mounted = {mount[1] for mount in tree.mounts() if len(mount) > 1}
    for line in tree.lines(["/etc/fstab"]):
        source, place, _, text = [*line.text.split(), "", "", ""][:4]
        place, options = place.rstrip("/"), text.split(",")
        if "noauto" in options or place not in ("/dev", FOLDER, *(node.path for node in nodes)):
            continue
        if "nodev" in options:
            yield Flaw(place, "access", line.file, "no device can be opened on that mount", line=line)
        elif place not in ("/dev", source.rstrip("/"), *mounted):
            yield Flaw(place, "access", line.file, "that mount hides the kernel's nodes", line=line)

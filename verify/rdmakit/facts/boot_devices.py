"""Whether the next boot will bring the devices up again: under their names, with their interfaces, open to users."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ..base.frozen import frozen, replace
from ..model.facts import Device, Facts, Flaw, FlawEffect, Netdev
from . import boot_network, boot_nodes, boot_units, udev_events, unit_files
from .tree import Tree
from .udev_events import Assignment, Event, in_force

_SOFT_RULES = "/etc/udev/rules.d/90-rdmakit-soft.rules"
_ADDS = re.compile(r"rdma\s+link\s+add")
_UNDOES = re.compile(r"rdma\s+link\s+del|\b(rmmod|modprobe\s+-r)\s+(rdma_|ib_|mlx|siw)")


@frozen
class Target:
    """A device that the node needs."""

    device: Device
    netdevs: tuple[Netdev, ...]  # The interfaces without which its ports do not work.
    expected: bool  # The expectation lists it.


def _by_rule(subject: str, kind: str, rule: Assignment, seen: str, effect: FlawEffect = "stops") -> Flaw:
    if effect == "stops" and not rule.certain:
        effect = "may-stop"
    return Flaw(subject, kind, rule.line.file, seen, effect, rule.line)


def _of_device(target: Target, assignments: Sequence[Assignment]) -> Iterator[Flaw]:
    name = target.device.name
    for rule in (*(one for one in assignments if one.key == "PROGRAM"), *in_force(assignments, "RUN")):
        fixed = re.search(r"(?:rdma_rename \S+ NAME_FIXED|rdma dev set \S+ name) ([\w.-]+)(?![\w.$%-])", rule.value)
        by_guid = re.search(r"rdma_rename \S+ NAME_GUID", rule.value) and not re.search("x[0-9a-f]{16}$", name)
        if fixed and fixed[1] == name:
            break
        if rule.certain and (fixed or by_guid):
            seen = f"{name} becomes {fixed[1]}" if fixed else f"{name} is named after its GUID"
            yield _by_rule(name, "name", rule, seen, "stops" if target.expected else "none")
            break


def _of_adapter(tree: Tree, device: Device, rules: Sequence[Sequence[udev_events.Rule]]) -> Iterator[Flaw]:
    """A list or the initramfs may load the driver too."""
    assignments = list(Event(tree, f"/sys/bus/pci/devices/{device.pci}", "pci").assignments(rules))
    if not any(re.match(r"kmod load($| .?pci:)", rule.value) for rule in in_force(assignments, "RUN")):
        seen = f"of udev is masked or undone, so no rule loads the driver of {device.pci}"
        yield Flaw(device.name, "unrequested", "80-drivers.rules", seen, "may-stop")


def _of_interface(tree: Tree, name: str, assignments: Sequence[Assignment], renaming: FlawEffect) -> Iterator[Flaw]:
    names = in_force(assignments, "NAME")
    for rule in [one for one in names if one.certain][-1:]:
        keeps = any(one.value == name for one in names) or boot_network.share_address(tree, name, rule.value)
        if rule.value and not keeps and not re.search("[$%]", rule.value):
            yield _by_rule(name, "name", rule, f"{name} becomes {rule.value}", renaming)
    for rule in (*in_force(assignments, "ATTR{mtu}"), *in_force(assignments, "RUN")):
        pattern = rf"link set (?:dev )?{re.escape(name)} .*mtu (\d{{2,3}})\b" if rule.key == "RUN" else r"^(\d{2,3})$"
        mtu = re.search(pattern, rule.value)
        if mtu and int(mtu[1]) < boot_network.LEAST_MTU:
            yield _by_rule(name, "network", rule, f"RoCE needs an MTU of {boot_network.LEAST_MTU}")


def _site_adds_one(tree: Tree, enabled: set[str], assignments: Sequence[Assignment]) -> bool:
    """Tell whether a rule, a unit or a script of the site's own runs `rdma link add`."""
    wanted = [unit for rule in in_force(assignments, "ENV{SYSTEMD_WANTS}") for unit in rule.value.split()]
    units = [unit for unit in (*enabled, *wanted) if not unit.startswith(boot_units.SOFT_UNIT)]
    texts = [rule.value for rule in in_force(assignments, "RUN")] + ["/etc/rc.local"]
    texts += [tree.text("/etc/systemd/system/" + re.sub(r"@.*\.", "@.", unit)) or "" for unit in units]
    scripts = [tree.text(path) or "" for text in texts for path in re.findall(r"/(?:etc|opt|usr/local)/[\w./-]+", text)]
    return any(map(_ADDS.search, (*texts, *scripts)))


def _of_soft_device(
    tree: Tree, target: Target, netdev: str, assignments: Sequence[Assignment], enabled: set[str], command_line: str
) -> Iterator[Flaw]:
    name = target.device.name
    unit = f"{boot_units.SOFT_UNIT}{name}:{target.device.provider}:{netdev}.service"
    wants = in_force(assignments, "ENV{SYSTEMD_WANTS}")
    tags = [one for one in in_force(assignments, "TAG") if one.value == "systemd" or one.operator in ("=", ":=")]
    unready = [one for one in in_force(assignments, "ENV{SYSTEMD_READY}")[-1:] if one.value == "0" and one.certain]
    untagged = [one for one in tags[-1:] if (one.operator == "-=" or one.value != "systemd") and one.certain]
    if unit in enabled or any(unit in rule.value.split() for rule in wants):
        yield from boot_units.read(tree, unit, command_line)
        for rule in () if unit in enabled else (*unready, *untagged):
            yield _by_rule(name, "soft", rule, f"systemd will not start {unit}")
    elif _site_adds_one(tree, enabled, assignments):
        return
    elif wants and any(unit in rule.value.split() for rule in assignments):
        yield _by_rule(name, "soft", wants[0], f"that takes the place of {unit}")
    else:
        seen = f"has no sound rule that starts {unit}" if tree.exists(_SOFT_RULES) else "is missing"
        yield Flaw(name, "soft", _SOFT_RULES, seen, "stops" if target.expected else "may-stop")


def read(tree: Tree, facts: Facts, targets: Sequence[Target], command_line: str) -> Iterator[Flaw]:
    """Yield the flaws in udev's rules, and in the units and files that bring the targets up."""
    rules, enabled = udev_events.rules(tree), unit_files.enabled(tree)
    events: list[list[Assignment]] = []

    def event(subsystem: str, name: str) -> list[Assignment]:
        events.append(list(Event(tree, f"/sys/class/{subsystem}/{name}", subsystem).assignments(rules)))
        return events[-1]

    units = ["systemd-udevd.service", "systemd-udev-trigger.service"]
    nodes = [node for node in (facts.cm_node, *(target.device.uverbs for target in targets)) if node and node.number]
    for node in nodes:
        assignments = event("misc" if node is facts.cm_node else "infiniband_verbs", node.path.rpartition("/")[2])
        yield from boot_nodes.of_rules(node, assignments, facts.accounts)
    for target in targets:
        yield from _of_device(target, event("infiniband", target.device.name))
        if target.device.pci and not target.device.soft:
            yield from _of_adapter(tree, target.device, rules)
        for netdev in target.netdevs:
            assignments, current = event("net", netdev.name), boot_network.network_file(tree, netdev.name)
            renaming: FlawEffect = "stops" if target.device.soft or target.expected else "none"
            yield from _of_interface(tree, netdev.name, assignments, renaming)
            if not netdev.kind:
                yield from boot_network.of_link_files(tree, netdev, renaming)
            if current:
                units.append("systemd-networkd.service")
                yield from boot_network.of_network_files(tree, netdev, current)
            elif boot_network.has_network_manager(tree, netdev.name):
                units.append("NetworkManager.service")
            if target.device.soft and netdev.name == target.device.ports[0].netdev:
                yield from _of_soft_device(tree, target, netdev.name, assignments, enabled, command_line)
    for assignments in events:
        yield from boot_nodes.of_programs(nodes, assignments)
        for rule in in_force(assignments, "RUN"):
            if _UNDOES.search(rule.value):
                yield _by_rule("udev", "access", replace(rule, certain=False), "that takes a device away")
    yield from boot_nodes.of_tmpfiles(tree, nodes)
    yield from boot_nodes.of_fstab(tree, nodes)
    for unit in dict.fromkeys(units):
        # The trigger pulls udevd in.
        yield from boot_units.read(tree, unit, command_line, None if unit == units[0] else enabled)

"""The plan for the `network` role. Only the interfaces that must change are touched; no service is restarted."""

from __future__ import annotations

import glob
import ipaddress
import os
from dataclasses import dataclass, field

from .. import programs
from ..facts.model import Facts, Netdev
from ..facts.tree import Tree
from ..frozen import replace
from ..knowledge.drivers import VENDOR_MARK
from . import MARK, backends, lifelines, roce
from .backends import Link
from .settings import Interface, Settings

SYSCTL_FILE = "/etc/sysctl.d/90-rdmakit.conf"
UNITS = (roce.FIREWALL_UNIT,)
OWNED = (*backends.PATTERNS, SYSCTL_FILE, roce.FIREWALL_UNIT, roce.TOS_UNIT, roce.TOS_RULES)

_FIRST_TABLE = 4791
_NETWORKD_WITH_IPOIB = 250
# Answer ARP only on the interface that has the address, and ask only from it.
_RAIL_SETTINGS = {"arp_ignore": 1, "arp_announce": 2, "rp_filter": 2}


@dataclass
class Plan:
    """What the role's tasks act on."""

    files: dict[str, str] = field(default_factory=dict)
    private_files: dict[str, str] = field(default_factory=dict)
    commands: list[list[str]] = field(default_factory=list)
    waits: list[list[str]] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)


def _service(tree: Tree) -> str | None:
    """Return the service that configures interfaces now or, in an image, the one that is enabled."""
    if not tree.live:
        enabled = tree.unsorted("/etc/systemd/system/multi-user.target.wants")
        units = {"NetworkManager.service": "NetworkManager", "systemd-networkd.service": "networkd"}
        return next((service for unit, service in units.items() if unit in enabled), None)
    running = {tree.value(f"/proc/{pid}/comm") for pid in tree.unsorted("/proc") if pid.isdecimal()}
    return "NetworkManager" if "NetworkManager" in running else "networkd" if "systemd-network" in running else None


def _links(facts: Facts, interfaces: tuple[Interface, ...]) -> list[Link]:
    subnets = {item.name: ipaddress.IPv4Interface(item.address).network for item in interfaces if item.address}
    links = []
    for index, item in enumerate(interfaces):
        netdev = facts.network.netdev(item.name)
        shares = item.name in subnets and any(
            subnets[item.name].overlaps(other) for name, other in subnets.items() if name != item.name
        )
        children = tuple(other.name for other in interfaces if other.partition and other.partition[0] == item.name)
        infiniband = netdev.infiniband if netdev else bool(item.mode or item.partition) or item.name.startswith("ib")
        links.append(Link(item, infiniband, _FIRST_TABLE + index if shares else None, children))
    return links


def _in_force(link: Link, netdev: Netdev | None) -> bool:
    wanted = link.wanted
    if (
        netdev is None
        or not netdev.up
        or wanted.mtu not in (None, netdev.mtu)
        or wanted.mode not in (None, netdev.mode)
    ):
        return False
    own = [found for found in netdev.addresses or () if f"{found.address}/{found.prefix}" == wanted.address]
    routed = not link.table or netdev.state != "up" or all(found.leaves_by == netdev.name for found in own)
    return wanted.address is None or (bool(own) and routed)


def _unfit(tree: Tree, facts: Facts, link: Link, backend: str, pending: bool) -> str:
    """Return why an interface cannot be set up as asked, or nothing."""
    wanted = link.wanted
    if facts.network.netdev(wanted.name) is None and not wanted.partition and not pending:
        return f"this node has only: {', '.join(netdev.name for netdev in facts.network.netdevs)}"
    if (wanted.mode or wanted.partition) and not link.infiniband:
        return "modes and P_Keys are for IPoIB, and this is not an IPoIB interface"
    if wanted.mode == "connected" and facts.module(VENDOR_MARK).path:
        return "NVIDIA's stack has no connected mode"
    if wanted.partition and backend == "netplan":
        return "netplan cannot make P_Key children; set rdmakit_network_backend to its renderer"
    if backend != "networkd" and any(
        f"DEVTYPE={kind}" in (tree.text(f"/sys/class/net/{wanted.name}/uevent") or "")
        for kind in ("vlan", "bond", "bridge")
    ):
        return f"VLANs, bonds and bridges are not supported under {backend}"
    if backend == "networkd" and wanted.partition:
        version = "".join(programs.run(["networkctl", "--version"], 10)[1].split()[1:2])
        if version.isdecimal() and int(version) < _NETWORKD_WITH_IPOIB:
            return f"systemd-networkd {version} cannot make P_Key children; that came with {_NETWORKD_WITH_IPOIB}"
    return ""


def _apply(plan: Plan, backend: str, service: str | None, names: list[str]) -> None:
    if backend == "netplan":
        plan.commands.append(["netplan", "generate"])  # `netplan apply` would disturb every interface.
    if backend == "NetworkManager" or (backend == "netplan" and service == "NetworkManager"):
        plan.commands.append(["nmcli", "connection", "reload"])
        for name in names:
            connection = f"netplan-{name}" if backend == "netplan" else backends.connection_name(name)
            plan.commands.append(["nmcli", "--wait", "60", "connection", "up", connection])
    else:
        present = [name for name in names if os.path.exists(f"/sys/class/net/{name}")]
        plan.commands += [["networkctl", "reload"], *([["networkctl", "reconfigure", *present]] if present else [])]
        plan.waits.append(
            ["/lib/systemd/systemd-networkd-wait-online", "--timeout=30", *(f"--interface={name}" for name in names)]
        )


def _interfaces(plan: Plan, tree: Tree, facts: Facts, settings: Settings, pending: bool) -> None:
    service = _service(tree)
    uses_netplan = any("rdmakit" not in path for path in glob.glob("/etc/netplan/*.yaml")) and programs.find("netplan")
    backend = settings.network_backend or ("netplan" if uses_netplan else service)
    if backend is None:
        plan.refusals.append(
            "rdmakit_interfaces needs NetworkManager, netplan or systemd-networkd, and none is in use here."
        )
        return
    carried, changing = lifelines.find(tree, facts.network) if tree.live else {}, []
    links = _links(facts, settings.interfaces)
    for link in links:
        name, files = link.wanted.name, backends.RENDERERS[backend](link)
        (plan.files if backend == "networkd" else plan.private_files).update(files)
        why = _unfit(tree, facts, link, backend, pending)
        if any(tree.text(path) != text.strip() for path, text in files.items()) or not _in_force(
            link, facts.network.netdev(name)
        ):
            changing.append(name)
            netdev = facts.network.netdev(name)
            if netdev and link.wanted.mode not in (None, netdev.mode) and backend != "NetworkManager":
                plan.commands.append(["ip", "link", "set", name, "type", "ipoib", "mode", link.wanted.mode or ""])
            if name in carried and name not in settings.disruptible_interfaces:
                why = f"it carries {carried[name]}. If it may be cut off, list it in rdmakit_disruptible_interfaces"
        if why:
            plan.refusals.append(f"rdmakit_interfaces asks to change {name}, but {why}.")
    if rails := [link.wanted.name for link in links if link.table]:
        lines = [f"net/ipv4/conf/{name}/{key} = {value}\n" for name in rails for key, value in _RAIL_SETTINGS.items()]
        plan.files[SYSCTL_FILE] = MARK + "".join(lines)
        if any(
            tree.number(f"/proc/sys/net/ipv4/conf/{name}/{key}") != value
            for name in rails
            for key, value in _RAIL_SETTINGS.items()
        ):
            plan.commands.append(["sysctl", "--ignore", "--load", SYSCTL_FILE])
    if changing:
        _apply(plan, backend, service, changing)


def plan(tree: Tree, facts: Facts, settings: Settings, *, pending: bool) -> Plan:
    """Work out the role's changes. While modules are `pending`, an interface may be yet to appear."""
    result = Plan()
    if settings.interfaces:
        _interfaces(result, tree, facts, settings, pending or not tree.live)
    opening = roce.firewall_commands(facts, settings)
    result.commands += [*opening, *roce.tos_commands(tree, facts, settings)]
    result.files.update(roce.tos_files(settings))
    link = f"/etc/systemd/system/multi-user.target.wants/{os.path.basename(roce.FIREWALL_UNIT)}"
    if unit := roce.firewall_unit(tree, settings, opening):
        result.files[roce.FIREWALL_UNIT] = unit
    if bool(unit) != os.path.lexists(link):
        result.commands.append(["systemctl", "enable", os.path.basename(link)] if unit else ["rm", link])
    stale = [
        path for pattern in OWNED for path in glob.glob(pattern) if path not in {**result.files, **result.private_files}
    ]
    result.files.update(dict.fromkeys(stale, ""))
    return result if tree.live else replace(result, commands=[], waits=[])

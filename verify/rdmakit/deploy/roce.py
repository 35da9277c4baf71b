"""What RoCE needs beside addresses: a way through the firewall, and the site's type of service."""

from __future__ import annotations

import re
import shlex

from ..checks.firewall import ROCE_PORT, drops, opening_command
from ..facts.model import Facts
from ..facts.tree import Tree
from ..probes.path import is_roce
from . import MARK
from .settings import Settings

FIREWALL_UNIT = "/etc/systemd/system/rdmakit-firewall.service"
TOS_UNIT = "/etc/systemd/system/rdmakit-tos@.service"
TOS_RULES = "/etc/udev/rules.d/90-rdmakit-tos.rules"

_FIREWALL_SERVICES = "nftables.service firewalld.service ufw.service netfilter-persistent.service iptables.service"
_FIREWALL = f"""{MARK}[Unit]
Description=Let soft-RoCE through the firewall
After={_FIREWALL_SERVICES}
PartOf={_FIREWALL_SERVICES}

[Service]
Type=oneshot
RemainAfterExit=yes
{{commands}}

[Install]
WantedBy=multi-user.target
"""
_TOS = f"""{MARK}[Unit]
Description=Default type of service for rdma_cm on %i
After=systemd-modules-load.service sys-kernel-config.mount
Wants=sys-kernel-config.mount
ConditionPathExists=/sys/class/infiniband/%i

[Service]
Type=oneshot
ExecStart=modprobe rdma_cm
ExecStart=mkdir -p /sys/kernel/config/rdma_cm/%i
ExecStart=/bin/sh -ec 'for port in "$$0"/ports/*; do echo {{tos}} >"$$port/default_roce_tos"; done' \\
    /sys/kernel/config/rdma_cm/%i
"""
# At `add` a device may be about to get another name, and then `move` follows.
_TOS_RULE = (
    MARK + 'ACTION=="add|move", SUBSYSTEM=="infiniband", ATTR{ports/1/link_layer}=="Ethernet", '
    'RUN+="/bin/systemctl --no-block start rdmakit-tos@%k.service"\n'
)


def firewall_commands(facts: Facts, settings: Settings) -> list[list[str]]:
    """Return the commands that open the chains which now drop a soft-RoCE interface's packets."""
    commands = []
    planned = {item.name: item.address for item in settings.interfaces}
    for device in settings.soft_devices if settings.open_firewall else ():
        netdev = facts.network.netdev(device.netdev)
        present = [
            f"{found.address}/{found.prefix}" for found in (netdev and netdev.addresses) or () if "." in found.address
        ]
        address = planned.get(device.netdev) or next(iter(present), None)
        for _, chain, _ in (
            drops(facts.firewall or (), device.netdev, address) if address and device.type == "rxe" else ()
        ):
            # firewalld lets nobody else change its table.
            by_firewalld = ["firewall-cmd", f"--add-port={ROCE_PORT}/udp"]
            commands.append(by_firewalld if chain.table == "inet firewalld" else opening_command(chain, device.netdev))
    return commands


def firewall_unit(tree: Tree, settings: Settings, commands: list[list[str]]) -> str:
    """Return the unit that runs the commands at boot. Earlier ones stay: their chains no longer show as dropping."""
    earlier = re.findall(r"(?m)^ExecStart=.*", tree.text(FIREWALL_UNIT) or "")
    lines = dict.fromkeys([*earlier, *(f"ExecStart=-{shlex.join(command)}" for command in commands)])
    wanted = lines and settings.open_firewall and settings.soft_devices
    return _FIREWALL.format(commands="\n".join(lines)) if wanted else ""


def tos_files(settings: Settings) -> dict[str, str]:
    if settings.roce_tos is None:
        return {}
    return {TOS_UNIT: _TOS.format(tos=settings.roce_tos), TOS_RULES: _TOS_RULE}


def tos_commands(tree: Tree, facts: Facts, settings: Settings) -> list[list[str]]:
    """Return the commands that set the type of service on the devices that lack it."""
    stale = {
        device.name
        for device in facts.devices or ()
        for port in device.ports
        if settings.roce_tos is not None
        and is_roce(device, port)
        and tree.number(f"/sys/kernel/config/rdma_cm/{device.name}/ports/{port.number}/default_roce_tos")
        != settings.roce_tos
    }
    units = [f"rdmakit-tos@{name}.service" for name in sorted(stale)]
    return [["systemctl", "daemon-reload"], ["systemctl", "start", *units]] if units else []

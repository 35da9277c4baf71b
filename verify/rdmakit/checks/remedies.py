"""The shell lines that several checks put into a finding's `commands` and `look`.

A list may be run twice, and before or after that of any other finding. What the site made is kept, not deleted.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from posixpath import basename, dirname
from shlex import quote

from ..base.frozen import replace
from ..knowledge.distros import family_of, package_names
from ..knowledge.drivers import DRIVERS, VENDOR_MARK
from ..knowledge.paths import KEPT_BY_HAND
from ..knowledge.stack_packages import DISTRIBUTIONS_VERSION
from ..model.expectation import ExpectedInterface, ExpectedPort
from ..model.facts import Device, Facts, Netdev, Port
from ..model.findings import Finding
from .case import Case

TO_LAST = "to make it last, put it into the interface's network profile"


def keep(path: str) -> tuple[str, ...]:
    """Copy a file, or what a link leads to, into the quarantine if it is there. An earlier copy stays too."""
    folder = quote(KEPT_BY_HAND + dirname(path))
    return f"mkdir -p {folder}", f"[ ! -f {quote(path)} ] || cp -pL --backup=numbered {quote(path)} {folder}"


def _if_local(folder: str, command: str) -> str:
    """On a shared file system a move would reach other nodes too. There `df --local` fails."""
    return f"df --local {quote(folder)} >/dev/null && {command}"


def set_aside(path: str, *, endings: str = "") -> tuple[str, ...]:
    """Move a file into the quarantine. With `endings`, a pattern, move all whose names go on so."""
    folder = quote(KEPT_BY_HAND + dirname(path))
    pattern = re.sub(r"[][*?\\]", r"\\\g<0>", basename(path)) + endings
    move = (
        f"find {quote(dirname(path))} -maxdepth 1 -name {quote(pattern)} -exec mv --backup=numbered -t {folder} {{}} +"
    )
    return f"mkdir -p {folder}", _if_local(dirname(path), move)


def make_room(path: str) -> tuple[str, ...]:
    """Clear the way for a package's file. A reinstall may leave a folder that is in its place, or delete it."""
    kept = quote(f"{KEPT_BY_HAND}{path}.folder")  # Under the file's own name, it would be in the way of `keep`.
    move = _if_local(dirname(path), f"mv -T --backup=numbered {quote(path)} {kept}")
    return *keep(path), f"[ ! -d {quote(path)} ] || {{ {move}; }}"


def make_folder(path: str) -> str:
    """Make a folder. A file or a dead link in its place goes into the quarantine."""
    name, kept = quote(path), quote(KEPT_BY_HAND + path)
    clear = f"{{ [ ! -e {name} ] && [ ! -L {name} ]; }} || {{ mkdir -p {kept} && mv --backup=numbered {name} {kept}; }}"
    return f"[ -d {name} ] || {{ {clear}; mkdir -p -m 755 {name}; }}"


def move_home(path: str, home: str) -> tuple[str, ...]:
    """Move a file to where it belongs, unless that place is filled. It gets that place's SELinux label."""
    folder = quote(dirname(home))
    move = _if_local(dirname(path), f"mv -Z {quote(path)} {quote(home)}")
    return f"[ -d {folder} ] || install -d {folder}", f"[ -e {quote(home)} ] || {{ {move}; }}"


def _has_vendors_libraries(facts: Facts) -> bool:
    vendor = facts.module(VENDOR_MARK)
    version = facts.system.verbs_package or ""
    return bool(vendor.path or vendor.loaded) and not fnmatchcase(version, DISTRIBUTIONS_VERSION)


def _names(case: Case) -> Mapping[str, str]:
    """A vendor builds rdma-core's own packaging, which has none of the names of a distribution's single releases."""
    system = case.facts.system
    family = family_of(system.os_ids)
    if family and _has_vendors_libraries(case.facts):
        return family.packages
    return package_names(system.os_ids, system.os_version)


def packages(case: Case, finding: Finding) -> set[str]:
    """Return the packages that a finding would have installed again."""
    return {_names(case)[part] for part in finding.parts}


def reinstall(case: Case, package: str, damaged: str) -> tuple[str, ...]:
    """Unpack the installed version of any package again, for the sake of one of its files."""
    family = family_of(case.facts.system.os_ids)
    return (*make_room(damaged), *family.refresh, family.reinstall.format(package=quote(package))) if family else ()


def from_package(case: Case, finding: Finding, part: str, *, maybe_absent: bool = False) -> Finding:
    """Return a finding with the advice and the commands that restore a part of the stack, at its installed version.

    The commands that the finding has already come first.
    """
    if folder := case.expectation.library_folder:  # No line could build it as it was built.
        return replace(finding, fix=f"install the build of rdma-core in {folder} again, and run ldconfig", commands=())
    vendors, family, names = _has_vendors_libraries(case.facts), family_of(case.facts.system.os_ids), _names(case)
    if family is None or not names[part]:
        return replace(finding, fix="reinstall the distribution's packages of rdma-core", commands=())
    package = names[part]
    commands = [*finding.commands, *family.refresh]
    if maybe_absent and not vendors:
        commands.append(family.install.format(package=package, version=""))
    elif maybe_absent and package != names["libibverbs"]:  # The distribution's would mix two stacks.
        commands.append(family.install.format(package=package, version=family.like_verbs))
    commands.append(family.reinstall.format(package=package))
    whose = "the vendor's" if vendors else "the"
    return replace(finding, fix=f"reinstall {whose} package {package}", commands=tuple(commands))


def add_software_device(wanted: ExpectedPort) -> tuple[str, ...]:
    """Make an expected software device, if its type and interface are known."""
    if not (wanted.software and wanted.netdev):
        return ()
    name = quote(wanted.device)
    add = f"rdma link add {name} type {wanted.software} netdev {quote(wanted.netdev)}"
    return f"modprobe {DRIVERS[wanted.software].module}", f"[ -e /sys/class/infiniband/{name} ] || {add}"


def _lacks_address(netdev: Netdev, address: str) -> bool:
    return address not in [f"{held.address}/{held.prefix}" for held in netdev.addresses or ()]


def set_up(netdev: Netdev, wanted: ExpectedInterface) -> tuple[str, ...]:
    """Give an interface all that it lacks, since one fault of it can hide the next. No address is taken away."""
    name, commands = quote(netdev.name), []
    new_mode = wanted.mode not in (None, netdev.mode)
    if new_mode:
        commands.append(f"echo {wanted.mode} > /sys/class/net/{name}/mode")
    if wanted.mtu and (new_mode or wanted.mtu != netdev.mtu):  # The mode sets an MTU of its own.
        commands.append(f"ip link set dev {name} mtu {wanted.mtu}")
    if netdev.up is False:
        commands.append(f"ip link set dev {name} up")
    if wanted.address and "/" in wanted.address and _lacks_address(netdev, wanted.address):
        commands.append(f"ip address replace {quote(wanted.address)} dev {name}")
    return tuple(commands)


def _wanted(case: Case, name: str) -> ExpectedInterface:
    """Return all that the expectation asks of an interface, in its own entry or in that of its port."""
    wanted = next((one for one in case.expectation.interfaces if one.name == name), ExpectedInterface(name))
    for _, port in case.ports:
        stated = case.wanted(port)
        if (stated.netdev or port.netdev) == name:
            address = stated.address if isinstance(stated.address, str) else None
            wanted = replace(wanted, address=address or wanted.address, mtu=stated.mtu or wanted.mtu)
    return wanted


def knows_address(case: Case, name: str | None) -> bool:
    return name is not None and "/" in (_wanted(case, name).address or "")


def for_interface(case: Case, finding: Finding, name: str | None) -> Finding:
    """Return a finding with the commands that set an interface up as it is expected."""
    netdev = case.facts.network.netdev(name)
    commands = set_up(netdev, _wanted(case, netdev.name)) if netdev else ()
    fix = f"{finding.fix}; {TO_LAST}" if commands and not case.is_managed(name) else finding.fix
    return replace(finding, fix=fix, commands=commands, until_reboot=bool(commands))


def is_mlx5(device: Device) -> bool:
    """A capture may lack the link to the driver. The kernel's name for the device tells it too."""
    return device.provider == "mlx5" if device.provider else device.name.startswith("mlx5_")


def nvidia_tool(facts: Facts, job: str) -> str:
    """Return the shell's word for mlxJOB of NVIDIA's tools, or for its open build mstJOB, whichever the node has."""
    found = next((card.tool for card in facts.firmware or () if card.tool), "")
    return (
        found.replace("config", job)
        if found in ("mlxconfig", "mstconfig")
        else f"$(command -v mlx{job} || echo mst{job})"
    )


def link_queries(facts: Facts, device: Device, port: Port) -> tuple[str, ...]:
    """Show a link's state, module and bit errors, and on InfiniBand the name of its switch."""
    lines = []
    if is_mlx5(device) and not device.virtual_function:
        lines.append(f"{nvidia_tool(facts, 'link')} -d {quote(device.pci or device.name)} -m -c")
    elif port.link_layer == "Ethernet" and port.netdev:
        lines.append(f"ethtool {quote(port.netdev)}")
    has_switch = port.link_layer == "InfiniBand" and port.phys_state == "LinkUp" and not device.lacks("subnet_manager")
    if has_switch and not (device.virtual_function or device.iwarp):
        ask = f"smpquery -C {quote(device.name)} -P {port.number} -D"
        lines += [f"{ask} nodedesc 0,{port.number}", f"{ask} nodeinfo 0,{port.number} | grep LocalPort"]
    return tuple(lines)


def for_link(case: Case, port: Port, finding: Finding) -> Finding:
    """Return a finding about a cable with the commands that tell more of it."""
    if finding.status not in ("fail", "warn"):
        return finding
    device = next(device for device, one in case.ports if one.name == port.name)
    return replace(finding, look=(*finding.look, *link_queries(case.facts, device, port)))

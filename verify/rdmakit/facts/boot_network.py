"""What systemd's .network and .link files will make of an interface at the next boot."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from ..model.facts import Flaw, FlawEffect, Netdev
from . import unit_files
from .modprobe import LASTING_ROOTS
from .tree import Tree
from .unit_files import Entry, is_true, last, listed

LEAST_MTU = 352  # RoCE's smallest packet of 256 bytes, and its headers.
_FOLDERS = tuple(f"{root}/systemd/network" for root in LASTING_ROOTS)


def _index(tree: Tree, name: str) -> int | None:
    return tree.number(f"/sys/class/net/{name}/ifindex")


def network_file(tree: Tree, name: str) -> str:
    """Return the file by which networkd manages an interface now, or nothing."""
    state = tree.text(f"/run/systemd/netif/links/{_index(tree, name)}") or ""
    return "".join(re.findall(r'(?m)^NETWORK_FILE="?([^"\n]+)', state))


def has_network_manager(tree: Tree, name: str) -> bool:
    state = tree.text(f"/run/NetworkManager/devices/{_index(tree, name)}") or ""
    return "managed=true" in state and "connection-uuid=" in state


def share_address(tree: Tree, name: str, other: str) -> bool:
    """Tell whether a rule that names `other` by its address only seems to mean this one, as in a bond or a VLAN."""
    address = tree.value(f"/sys/class/net/{name}/address")
    return address is not None and address == tree.value(f"/sys/class/net/{other}/address")


def _untouched(tree: Tree, path: str, entries: list[Entry]) -> bool:
    """Tell whether this boot had the same file and drop-ins."""
    booted = int("".join(re.findall(r"(?m)^btime (\d+)", tree.text("/proc/stat") or "")) or 0)
    statuses = map(tree.status, {path, *(entry.line.file for entry in entries)})
    return all(status and status.st_ctime < booted for status in statuses)


def _matches(tree: Tree, netdev: Netdev, entries: list[Entry]) -> bool | None:
    """None is a [Match] that only systemd can decide."""
    folder = f"/sys/class/net/{netdev.name}"
    known = {
        "Name": netdev.name,
        "OriginalName": netdev.name,
        "MACAddress": tree.value(f"{folder}/address"),
        "Driver": tree.link(f"{folder}/device/driver"),
        "Type": None if netdev.kind or netdev.infiniband else "ether",
    }
    keys = {
        entry.key for entry in entries if entry.section == "Match" and listed(entries, "Match", re.escape(entry.key))
    }
    for key in keys:
        text = " ".join(entry.value for entry in listed(entries, "Match", re.escape(key))).lower()
        actual = known.get(key)
        if actual and any(fnmatchcase(actual.lower(), word) for word in text.lstrip("!").split()) == (text[0] == "!"):
            return False
    return bool(keys) if all(map(known.get, keys)) else None


def _first(tree: Tree, netdev: Netdev, ending: str, current: str = "") -> tuple[str, list[Entry]] | None:
    paths: dict[str, str] = {}
    for folder in _FOLDERS:
        for name in tree.unsorted(folder):
            if name.endswith(ending) and not name.startswith("."):
                paths.setdefault(name, f"{folder}/{name}")
    for name, path in sorted(paths.items()):
        entries = unit_files.parse(tree, [path, *tree.drop_ins(f"{folder}/{name}.d" for folder in _FOLDERS)])
        matches = _matches(tree, netdev, entries)
        # networkd has judged this one, and knows more: alternative names, and the address before a bond changed it.
        if path == current and _untouched(tree, path, entries):
            return path, entries
        if matches or (matches is None and name == current.rpartition("/")[2]):
            return path, entries
    return None


def _is_small(entry: Entry | None) -> bool:
    return entry is not None and bool(re.fullmatch(r"[0-9]{2,3}", entry.value)) and 68 <= int(entry.value) < LEAST_MTU


def _at(name: str, entry: Entry, seen: str, effect: FlawEffect = "stops") -> Flaw:
    return Flaw(name, "network", entry.line.file, seen, effect, entry.line)


def of_link_files(tree: Tree, netdev: Netdev, renaming: FlawEffect) -> Iterator[Flaw]:
    """Yield what the interface's .link file does to it. `renaming` is the effect of another name."""
    _, entries = _first(tree, netdev, ".link") or ("", [])
    name, mtu = last(entries, "Link", "Name"), last(entries, "Link", "MTUBytes")
    keeps = name is None or name.value == netdev.name or share_address(tree, netdev.name, name.value)
    if name and not keeps and not last(entries, "Link", "NamePolicy"):
        yield Flaw(netdev.name, "name", name.line.file, f"{netdev.name} becomes {name.value}", renaming, name.line)
    if mtu and _is_small(mtu):
        yield _at(netdev.name, mtu, f"RoCE needs an MTU of {LEAST_MTU}", "may-stop")


def _address(text: str) -> str:
    try:
        return str(ipaddress.ip_interface(text).ip)
    except ValueError:
        return ""


def _of_addresses(tree: Tree, netdev: Netdev, path: str, entries: list[Entry], untouched: bool) -> Iterator[Flaw]:
    now = {one.address for one in netdev.addresses or () if one.routable and ":" not in one.address}
    lines = [*listed(entries, "Network", "Address"), *listed(entries, "Address", "Address")]
    then = [entry for entry in lines if _address(entry.value)]
    dhcp = last(entries, "Network", "DHCP")
    if not now or now & {_address(entry.value) for entry in then}:
        return
    if dhcp and (is_true(dhcp) or dhcp.value == "ipv4"):
        if not (untouched or tree.exists(f"/run/systemd/netif/leases/{_index(tree, netdev.name)}")):
            yield _at(netdev.name, dhcp, f"{netdev.name} has no lease now", "may-stop")
    elif then:
        yield _at(netdev.name, then[0], f"it has {', '.join(sorted(now))} now", "none")
    elif lines:
        yield _at(netdev.name, lines[0], "that is no address")
    elif cleared := [entry for entry in entries if entry.key == "Address" and not entry.value]:
        yield _at(netdev.name, cleared[-1], "that leaves no address")
    else:  # If this boot had the same file, something else gives the address.
        yield Flaw(netdev.name, "network", path, f"gives {netdev.name} no address", "none" if untouched else "stops")


def of_network_files(tree: Tree, netdev: Netdev, current: str) -> Iterator[Flaw]:
    """Yield what will leave an interface unusable, which networkd manages now by the file `current`."""
    if current.startswith("/run/"):  # A generator such as netplan writes it anew.
        return
    name, found = netdev.name, _first(tree, netdev, ".network", current)
    if found is None:
        mask = f"{_FOLDERS[0]}/{current.rpartition('/')[2]}"
        seen = f"no longer matches {name}" if tree.exists(current) else "is gone"
        yield Flaw(name, "network", mask if tree.exists(mask) else current, f"{seen}, and no other file sets it up")
        return
    path, entries = found
    unmanaged, policy = last(entries, "Link", "Unmanaged"), last(entries, "Link", "ActivationPolicy")
    if unmanaged and is_true(unmanaged):
        yield _at(name, unmanaged, f"networkd will leave {name} alone")
        return
    if policy and policy.value in ("down", "always-down", "manual"):
        yield _at(name, policy, f"{name} stays down")
    mtu, local = last(entries, "Link", "MTUBytes"), last(entries, "Network", "LinkLocalAddressing")
    if mtu and _is_small(mtu):
        without_ipv6 = local is not None and not is_true(local) and local.value != "ipv6"
        if without_ipv6:
            yield _at(name, mtu, f"RoCE needs an MTU of {LEAST_MTU}")
        else:
            yield _at(name, mtu, "networkd raises that to 1280, for IPv6", "none")
    untouched = path == current and _untouched(tree, path, entries)
    yield from _of_addresses(tree, netdev, path, entries, untouched)

"""RDMA devices and their ports, from sysfs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from ..base.frozen import replace
from ..knowledge.counters import COUNTERS, DATA_COUNTERS, ETHERNET_COUNTERS, TRANSPORT_COUNTERS, data_counters
from ..knowledge.drivers import BY_PCI_DRIVER, PCI_ADDRESS
from ..knowledge.verbs import FULL_MEMBER
from ..model.addressing import GID, is_link_local
from ..model.facts import Device, Gid, PKey, Port
from . import device_nodes, rtnetlink, system
from .tree import Tree

CLASS = "/sys/class/infiniband"

_INDEX = re.compile(r"[0-9]{1,5}")
_RATE = re.compile(r"([0-9]{1,6}(?:\.[0-9]+)?) Gb/sec(?: \(([0-9]{1,2})X ?(\w+)?\))?")
_STATES = ("NOP", "DOWN", "INIT", "ARMED", "ACTIVE", "ACTIVE_DEFER")
# Tables fill from the front and reuse freed slots, so this many empty entries in a row mostly end one.
_LONGEST_GAP = 32
_DRIVER_FILES = "/etc/libibverbs.d"


def _label(text: str | None) -> str | None:
    """Return the word of a value such as `4: ACTIVE`."""
    match = re.fullmatch(r"[0-9]+: *(.+)", text or "")
    return match[1] if match else None


def _has_old_intel_provider(tree: Tree) -> bool:
    """Before irdma, rdma-core served the X722 with the provider i40iw."""
    return tree.exists(f"{_DRIVER_FILES}/i40iw.driver") and not tree.exists(f"{_DRIVER_FILES}/irdma.driver")


def provider_of(tree: Tree, name: str) -> str | None:
    """Return the provider that a device needs. Its name says nothing: udev renames devices."""
    folder = f"{CLASS}/{name}"
    if tree.exists(f"{folder}/parent"):
        return "rxe"
    pci_driver = (tree.link(f"{folder}/device/driver") or "").partition(".")[0]
    if pci_driver == "i40e" and _has_old_intel_provider(tree):
        return "i40iw"
    known = BY_PCI_DRIVER.get(pci_driver)
    if known:
        return known.provider
    return "siw" if _label(tree.value(f"{folder}/node_type")) == "RNIC" and tree.exists("/sys/module/siw") else None


def _slots(tree: Tree, table: str) -> list[int]:
    return sorted(int(name) for name in tree.unsorted(table) if _INDEX.fullmatch(name))


def _gid(tree: Tree, folder: str, index: int) -> Gid | None:
    """Return a slot of the GID table, or None if it cannot be read. Raise ValueError if it is damaged."""
    value, attributes = tree.text(f"{folder}/gids/{index}", 64) or "", f"{folder}/gid_attrs"
    if not GID.fullmatch(value):
        if value or tree.value(f"{attributes}/types/{index}"):
            raise ValueError(index)
        return None
    # An empty slot is all zeros, or on InfiniBand the subnet prefix alone. Entry 0 may be a port without a GUID.
    if not (value[20:] if index else value).strip("0:"):
        return Gid(index, "")
    return Gid(index, value, tree.value(f"{attributes}/types/{index}"), tree.value(f"{attributes}/ndevs/{index}"))


def _may_have_gaps(tree: Tree, provider: str, found: list[Gid]) -> bool:
    """Tell whether a RoCE table must be read to its end.

    Pods that are gone leave gaps, and NVIDIA's modules show the GIDs of other namespaces as empty slots.
    Only soft-RoCE's 1,024 slots are too many to read without a reason.
    """
    return provider != "rxe" or system.in_other_netns(tree) or all(map(is_link_local, found))


def _gids(tree: Tree, folder: str, provider: str, layer: str | None) -> tuple[Gid, ...] | None:
    slots: list[Gid | None] = []
    gap = 0
    try:
        while gap <= _LONGEST_GAP:
            slots.append(slot := _gid(tree, folder, len(slots)))
            gap = 0 if slot and slot.value else gap + 1
        if layer == "Ethernet" and _may_have_gaps(tree, provider, [slot for slot in slots if slot and slot.value]):
            slots += [_gid(tree, folder, index) for index in _slots(tree, f"{folder}/gids") if index >= len(slots)]
    except ValueError:
        return None  # The damaged entry may be the one that matters.
    found = tuple(slot for slot in slots if slot and slot.value)
    return found if found or slots[0] else None


def _has_no_gid_table(tree: Tree, folder: str) -> bool:
    """With RoCE off, and on a representor, the table has no slot at all."""
    slots = tree.names(f"{folder}/gids")
    return slots == [] or (slots is None and tree.live)


def _pkeys(tree: Tree, folder: str, sought: Collection[int] | None) -> tuple[tuple[PKey, ...] | None, bool]:
    """Return the table's keys, and whether some of its entries were not read.

    Each entry costs a firmware command. With `sought`, reading ends once those keys and a full member's are found.
    """
    indexes = _slots(tree, f"{folder}/pkeys")
    values: dict[int, int] = {}
    for index in indexes:
        value = tree.number(f"{folder}/pkeys/{index}")
        if value is not None:
            values[index] = value
        held = values.values()
        if sought is not None and all(key in held for key in sought) and any(key > FULL_MEMBER for key in held):
            break
    if not values:
        return None, False
    keys = tuple(PKey(index, value) for index, value in values.items() if 0 < value <= 0xFFFF and value & 0x7FFF)
    return keys, len(values) <= max(indexes)


def read_counters(tree: Tree, device: str, port: int, names: tuple[str, ...] = tuple(COUNTERS)) -> dict[str, int]:
    """Read error counters. Each read is a firmware command, so the first refusal ends it."""
    found = {}
    for name in names:
        group = "counters" if name in COUNTERS or name in DATA_COUNTERS else "hw_counters"
        path = f"{CLASS}/{device}/ports/{port}/{group}/{name}"
        text = tree.text(path, 64)
        if text is None and tree.live and tree.exists(path):
            break
        if text and re.fullmatch(r"[0-9]{1,19}", text):
            found[name] = int(text)
    return found


def read_ethernet_counters(tree: Tree, device: str, netdev: str | None) -> dict[str, int]:
    """Read the physical errors of an Ethernet link. A bond adds up those of its slaves."""
    folder = f"/sys/class/net/{netdev}"
    if not tree.exists(f"{folder}/bonding"):
        folder = f"{CLASS}/{device}/device/net/{netdev}"  # In a pod, another interface may have the name.
    values = {name: tree.number(f"{folder}/statistics/{name}") for name in ETHERNET_COUNTERS}
    return {name: value for name, value in values.items() if value is not None and value >= 0}


def _netdev(tree: Tree, device: str, number: int, gids: tuple[Gid, ...]) -> str | None:
    named = tree.value(f"{CLASS}/{device}/parent") or next((gid.netdev for gid in gids if gid.netdev), None)
    if named:
        return named
    folder = f"{CLASS}/{device}/device/net"
    for name in sorted(tree.names(folder) or (), key=len):  # An IPoIB parent's name is shorter than its children's.
        if (tree.number(f"{folder}/{name}/dev_port") or tree.number(f"{folder}/{name}/dev_id") or 0) == number - 1:
            return name
    with suppress(OSError):  # A sandbox can forbid netlink sockets.
        return rtnetlink.interface_of(device, number) if tree.live else None  # siw names its interface only there.
    return None


def _port(tree: Tree, owner: Device, number: int, counters: bool, pkeys_sought: Collection[int] | None) -> Port:
    device, provider = owner.name, owner.provider or ""
    folder = f"{CLASS}/{device}/ports/{number}"
    state, layer = _label(tree.value(f"{folder}/state")), tree.value(f"{folder}/link_layer")
    rate = _RATE.match(tree.value(f"{folder}/rate") or "")
    gids = _gids(tree, folder, provider, layer)
    if gids is None and layer == "Ethernet" and _has_no_gid_table(tree, folder):
        gids = ()
    # An InfiniBand link that is up needs no past traffic to show that it is meant for RDMA.
    # On other ports it is read first, since a restricted function refuses only the error counters.
    traffic = () if (layer, state) == ("InfiniBand", "ACTIVE") else data_counters(provider)
    pkeys, pkeys_partial = _pkeys(tree, folder, pkeys_sought)
    netdev = _netdev(tree, device, number, gids or ())
    readings = {}
    if counters and not owner.management:
        readings = read_counters(tree, device, number, (*traffic, *COUNTERS, *TRANSPORT_COUNTERS))
        if layer == "Ethernet" and not owner.soft and not owner.virtual_function:  # These have no cable of their own.
            readings.update(read_ethernet_counters(tree, device, netdev))
    return Port(
        device=device,
        number=number,
        state=state if state in _STATES else None,
        phys_state=_label(tree.value(f"{folder}/phys_state")),
        link_layer=layer if layer in ("InfiniBand", "Ethernet", "Unknown") else None,
        rate=float(rate[1]) if rate else None,
        width=int(rate[2]) if rate and rate[2] else None,
        speed=rate[3] if rate else None,
        lid=tree.number(f"{folder}/lid"),
        sm_lid=tree.number(f"{folder}/sm_lid"),
        cap_mask=tree.number(f"{folder}/cap_mask"),
        gids=gids,
        pkeys=pkeys,
        pkeys_partial=pkeys_partial,
        netdev=netdev,
        counters=readings,
        umad=device_nodes.of_port(tree, "umad", device, number),
        issm=device_nodes.of_port(tree, "issm", device, number),
    )


def read(tree: Tree, name: str, *, counters: bool, pkeys_sought: Collection[int] | None = None) -> Iterator[Device]:
    """Yield a device again and again as more of it is known, so that a read that hangs costs only the rest."""
    folder = f"{CLASS}/{name}"
    pci = [part for part in tree.real(f"{folder}/device").split("/") if re.fullmatch(PCI_ADDRESS, part)]
    device = Device(name, provider_of(tree, name), pci="".join(pci[-1:]) or None)
    yield device
    virtual = tree.link(f"{folder}/device/physfn") is not None
    # Reading VPD is slow, so it is read only for the ConnectX-7, which is what NVSwitch bridges are.
    bridge = tree.value(f"{folder}/device/device") == "0x1021" and b"SW_MNG" in (
        tree.data(f"{folder}/device/vpd", 4096) or b""
    )
    uverbs = device_nodes.of_device(tree, name)
    # An SMI device is the one kind that the kernel gives MAD access but no verbs.
    smi = (
        device.provider == "mlx5"
        and not uverbs
        and tree.live
        and bool(device_nodes.of_port(tree, "issm", name, 1))
        and tree.exists("/sys/module/ib_uverbs")
    )
    firmware = tree.value(f"{folder}/fw_ver") or ""
    device = replace(
        device,
        node_type=_label(tree.value(f"{folder}/node_type")),
        node_guid=tree.value(f"{folder}/node_guid"),
        firmware=firmware if re.search("[0-9]", firmware) else None,
        board_id=tree.value(f"{folder}/board_id"),
        model=tree.value(f"{folder}/hca_type"),
        virtual_function=virtual,
        management=bridge or smi,
        uverbs=uverbs,
    )
    yield device
    for number in tree.names(f"{folder}/ports") or ():
        if _INDEX.fullmatch(number):
            port = _port(tree, device, int(number), counters, pkeys_sought)
            device = replace(device, ports=(*device.ports, port))
            yield device

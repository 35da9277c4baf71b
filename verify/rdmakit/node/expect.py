"""The expectation that a good node meets, without what is its own alone: GUIDs, LIDs and addresses."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection
from typing import Literal

from ..base.frozen import replace
from ..base.text import natural
from ..checks.case import Case
from ..checks.firmware import expected_from as firmware_settings_from
from ..checks.link import is_infiniband, netdev_of, rate_of
from ..checks.pci import slot_limit
from ..checks.qos import expected_from as qos_from
from ..checks.stack import gpudirect
from ..knowledge.drivers import CORE_MODULES, IPOIB_MODULE, STORAGE_MODULES
from ..model import firmware
from ..model.addressing import is_link_local, is_roce
from ..model.expectation import Expectation, ExpectedPort, Firmware
from ..model.facts import Device, Facts, Port

_YAML_WORDS = ("true", "false", "yes", "no", "on", "off", "null")


def _address(case: Case, device: Device, port: Port) -> bool | None:
    """Only a RoCE port needs to be told that it has none."""
    if is_roce(device, port) and port.gids:
        return not all(map(is_link_local, port.gids))
    netdev = netdev_of(case, port)
    addresses = netdev.addresses if netdev and not netdev.down else None
    return any(item.routable for item in addresses or ()) or None


def _link_layer(device: Device, port: Port) -> Literal["InfiniBand", "Ethernet"] | None:
    if is_infiniband(device, port):
        return "InfiniBand"
    return "Ethernet" if port.link_layer == "Ethernet" else None


def _network(device: Device, port: Port) -> str:
    """Return the kind of network that a port is on. Ports of different kinds share no rail."""
    if device.iwarp:
        return "iwarp"
    if port.link_layer == "InfiniBand":
        return "ib"
    return "roce" if port.link_layer == "Ethernet" else device.provider or "rail"


def rails(facts: Facts) -> dict[str, str]:
    """Return a label for each port, such as `ib-0`, that its like on a like node gets too.

    Names can differ between such nodes, and so can addresses and which ports are in use. So ports are numbered by
    their place on the bus, the most numerous kind of adapter first, and an adapter without a link keeps its number.
    """

    def kind(device: Device, port: Port) -> tuple[object, ...]:
        return _network(device, port), device.provider, device.model, device.virtual_function

    def socket(device: Device, port: Port) -> tuple[object, ...]:
        function = "" if device.soft or device.virtual_function else (device.pci or "").rpartition(".")[2]
        return *kind(device, port), function, port.number

    every = [(device, port) for device in facts.devices or () for port in device.ports]
    cabled = {socket(device, port) for device, port in every if port.active}  # Many cards leave one of two empty.
    placed = [(device, port) for device, port in every if socket(device, port) in cabled]
    sizes = Counter(kind(device, port) for device, port in placed)

    def place(pair: tuple[Device, Port]) -> tuple[bool, int, str, int]:
        device, port = pair
        where = natural(port.netdev or device.name) if device.soft else device.pci or natural(device.name)
        return device.virtual_function, -sizes[kind(device, port)], where, port.number

    labels: dict[str, str] = {}
    taken: Counter[str] = Counter()
    for device, port in sorted(placed, key=place):
        network = _network(device, port)
        labels[port.name] = f"{network}-{taken[network]}"
        taken[network] += 1
    return labels


def _port(case: Case, device: Device, port: Port, by_board: Collection[str], rail: str) -> ExpectedPort:
    infiniband, netdev = is_infiniband(device, port), netdev_of(case, port)
    if netdev and netdev.down:
        netdev = None
    # A RoCE address may be on a VLAN above the port's interface, and enx names hold the node's own MAC address.
    elsewhere = any(gid.netdev not in (None, port.netdev) and not is_link_local(gid) for gid in port.gids or ())
    named = netdev and not elsewhere and not netdev.name.startswith("enx")
    rate = None if device.soft else rate_of(case, device, port)
    if rate and (limit := slot_limit(case, device)):  # No more can be expected than gets through the slot.
        rate = min(rate, int(limit))
    fixed_place = not (device.soft or device.virtual_function or case.facts.system.virtual)
    return ExpectedPort(
        device=device.name,
        port=port.number,
        link_layer=_link_layer(device, port),
        min_rate=int(rate) if rate and rate == int(rate) else rate,
        min_width=port.width or None if infiniband and rate else None,
        mtu=netdev.mtu if netdev and netdev.mtu and netdev.mtu > 0 else None,
        firmware=None if device.soft or device.board_id in by_board else device.firmware,
        pci=device.pci if fixed_place else None,
        netdev=port.netdev if named else None,
        address=_address(case, device, port),
        pkeys=tuple(dict.fromkeys(f"{key.value:#06x}" for key in port.pkeys or () if infiniband)),
        rail=rail,
    )


def _firmware(devices: list[Device]) -> dict[str, Firmware]:
    """Return the firmware of each board on which all its adapters agree."""
    return {
        device.board_id: device.firmware
        for device in devices
        if device.board_id
        and device.firmware
        and all(other.firmware == device.firmware for other in devices if other.board_id == device.board_id)
    }


def derive(case: Case, spare: Collection[str] = ()) -> Expectation:
    """Return what a node's modules and its active ports show, but for those in `spare`."""
    active = [(device, port) for device, port in case.ports if port.active and port.name not in spare]
    by_board = _firmware([device for device, _ in active if not device.soft])
    labels = rails(case.facts)
    ports = tuple(_port(case, device, port, by_board, labels[port.name]) for device, port in active)
    ipoib = [IPOIB_MODULE] if any(port.link_layer == "InfiniBand" and port.mtu for port in ports) else []
    storage = [name for name in STORAGE_MODULES.values() if case.facts.module(name).at_boot]  # Not by a passing mount.
    modules = [name for name in (*CORE_MODULES, *ipoib, *storage) if case.facts.module(name).loaded]
    found = Expectation(ports=ports, modules=tuple(modules), firmware=by_board, gpudirect=True)
    has_gpu = any(function.gpu for function in case.facts.pci or ()) or bool(case.facts.system.gpu_driver)
    works = all(finding.status == "pass" for finding in gpudirect(replace(case, expectation=found)))
    settings = firmware_settings_from(case)
    return replace(found, gpudirect=has_gpu and works, qos=qos_from(case), firmware_settings=settings)


def _port_with_earlier(found: ExpectedPort, earlier: ExpectedPort) -> ExpectedPort:
    found = replace(found, rail=earlier.rail or found.rail, managed=earlier.managed, software=earlier.software)
    if earlier.firmware and not firmware.is_one_version(earlier.firmware):
        found = replace(found, firmware=earlier.firmware)
    if earlier.netdev and found.netdev is None:
        found = replace(found, netdev=earlier.netdev, mtu=earlier.mtu)
    if earlier.netdev and earlier.netdev.startswith(f"{found.netdev}."):  # A VLAN or a P_Key child.
        return replace(found, netdev=earlier.netdev, mtu=earlier.mtu, address=earlier.address)
    return replace(found, address=earlier.address) if earlier.address else found


def successor(found: Expectation, earlier: ExpectedPort) -> ExpectedPort | None:
    """Return what a port of an earlier expectation is now: the one of its name, or else the one in its place."""
    named = [port for port in found.ports if port.name == earlier.name]
    placed = [port for port in found.ports if earlier.pci and (port.pci, port.port) == (earlier.pci, earlier.port)]
    return next(iter(named or placed), None)


def with_earlier(found: Expectation, earlier: Expectation, case: Case) -> Expectation:
    """Return a derived expectation, completed with those keys of an earlier one that no node can show.

    Among those are patterns, which go on standing for their ports, and least versions and lists of firmware.
    """
    listed = replace(case, expectation=earlier).listed
    named = {port.name for port in earlier.ports}
    former = {port.name: old for old in listed.ports if (port := successor(found, old))}
    ranges = {board: stated for board, stated in earlier.firmware.items() if not firmware.is_one_version(stated)}
    in_range = {device.name for device in case.devices if device.board_id in ranges}
    ports = [port for port in earlier.ports if port.is_pattern]
    for derived in found.ports:
        port = replace(derived, firmware=None) if derived.device in in_range else derived
        if port.name not in former:
            ports.append(port)
        elif former[port.name].name in named:
            ports.append(_port_with_earlier(port, former[port.name]))
    return replace(
        earlier,
        ports=tuple(ports),
        modules=tuple(dict.fromkeys((*found.modules, *earlier.modules))),
        firmware={**earlier.firmware, **found.firmware, **ranges},
        gpudirect=found.gpudirect or earlier.gpudirect,
        qos=earlier.qos or found.qos,
        firmware_settings=earlier.firmware_settings or found.firmware_settings,
    )


def _flow(value: object) -> str:
    """Return a JSON value as one line of YAML. Ansible takes no text in it for a template."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_key(key)}: {_flow(one)}" for key, one in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(_flow, value)) + "]"
    is_template = isinstance(value, str) and ("{" in value or value.startswith("#jinja2:"))
    return ("!unsafe " if is_template else "") + json.dumps(value)


def _key(name: str) -> str:
    is_plain = name.isascii() and name.isidentifier() and name.lower() not in _YAML_WORDS
    return name if is_plain else _flow(name)


def as_variable(document: dict[str, object]) -> str:
    """Return an expectation's JSON as the inventory variable `rdmakit_expect`, with one port on each line."""
    lines = ["rdmakit_expect:"]
    for key, value in document.items():
        if key == "ports" and isinstance(value, (list, tuple)):
            lines += ["  ports:", *(f"    - {_flow(port)}" for port in value)]
        elif key != "schema":
            lines.append(f"  {key}: {_flow(value)}")
    return "\n".join(lines) + "\n"

"""What a node should have. The file is JSON, and any key may be left out."""

import os
import re
from fnmatch import fnmatchcase
from typing import Literal, Optional, Union

from ..base import files, records
from ..base.errors import InputError
from ..base.frozen import field, frozen
from ..knowledge.drivers import PCI_ADDRESS
from . import firmware_settings, patterns, qos
from .firmware_settings import WantedSettings
from .qos import ExpectedQos

DEFAULT_PATH = "/etc/rdmakit/expect.json"
SIZE_LIMIT = files.MIB
LONGEST_LIST = 1024  # Of ports, of interfaces, and of patterns to ignore.

_DEVICE_NAME = r"[^\s:/]{1,63}"
_INTERFACE_NAME = r"[^\s:/]{1,15}"
USER_NAME = r"[\w.@][\w.@\\$-]{0,254}"
UNIT_NAME = r"\w[\w:.@\\-]{0,254}"
MODULE_NAME = r"\w[\w-]{0,63}"

Firmware = Union[str, tuple[str, ...]]


@frozen
class ExpectedPort:
    """A port that must work, or with a pattern several."""

    device: str  # The RDMA device's name, such as mlx5_0, or a pattern such as `mlx5_[0-7]`.
    port: int = 1  # The port's number; 1 if left out.
    link_layer: Optional[Literal["InfiniBand", "Ethernet"]] = None  # The link layer that it must have.
    min_rate: Optional[float] = None  # The lowest rate that passes, in Gb/s.
    min_width: Optional[int] = None  # The fewest lanes that pass, on InfiniBand.
    mtu: Optional[int] = None  # The exact MTU of the Ethernet or IPoIB interface.
    firmware: Optional[Firmware] = None  # As in `firmware` of the file, which it overrides.
    pci: Optional[str] = None  # The PCI address that its adapter must have, such as 0000:0c:00.0.
    netdev: Optional[str] = None  # The interface that holds the port's address and MTU.
    address: Union[bool, str, None] = None  # true for any routable IP address, a certain one, or false for none.
    pkeys: tuple[str, ...] = ()  # With the membership as written: "0x8001" is full, "0x0001" limited.
    rail: Optional[str] = None  # Names one of the cluster's parallel networks. The mesh pairs equal names.
    fabric: Optional[str] = None  # Names the ports that should reach each other. By default its link layer does.
    managed: bool = False  # The network role sets up its interface.
    software: Optional[Literal["rxe", "siw"]] = None  # It is a software device of this type.
    count: Optional[int] = None  # How many ports the pattern must match. With it, `link_layer` narrows the pattern.

    @property
    def name(self) -> str:
        return f"{self.device}:{self.port}"

    @property
    def is_pattern(self) -> bool:
        return patterns.has_wildcard(self.device)


@frozen
class Route:
    """A way from an interface to other subnets."""

    to: str  # The destination, as a prefix such as 10.0.0.0/8.
    via: Optional[str] = None  # The next hop, if it is not the interface's `gateway`.


@frozen
class ExpectedInterface:
    """An interface that the network role sets up. The port beneath it must work."""

    name: str  # The interface's name, such as ib0.
    address: Optional[str] = None  # The IP address that it must have, with its prefix.
    mtu: Optional[int] = None  # The exact MTU that it must have.
    mode: Optional[Literal["datagram", "connected"]] = None  # The IPoIB mode that it must have.
    gateway: Optional[str] = None  # The next hop for packets from its address, unless a route names another.
    routes: tuple[Route, ...] = ()  # Destinations that must be reached through it.

    @property
    def all_routes(self) -> list[Route]:
        """The routes and the default one, each with its next hop, and spelt as the kernel does."""
        if not (self.gateway or self.routes):
            return []
        import ipaddress

        default = [Route("::/0" if ":" in self.gateway else "0.0.0.0/0")] if self.gateway else []
        found = {
            str(ipaddress.ip_network(route.to)): str(ipaddress.ip_address(route.via or self.gateway or ""))
            for route in (*default, *self.routes)
        }
        return [Route(to, via) for to, via in found.items()]


@frozen
class Waiver:
    """Turns one failure into a visible warning, up to and including a day."""

    check: str  # The name of the check that fails, such as port.state.
    subject: str  # The finding's subject, such as mlx5_3:1. It may have wildcards.
    reason: str  # Why the failure is accepted.
    expires: str  # The last day on which it applies, such as 2027-01-31.


@frozen
class Expectation:
    """The whole file."""

    schema: int = 1  # The format's version.
    comment: tuple[str, ...] = ()  # Lines for the reader, since JSON has no comments. They change no verdict.
    ports: tuple[ExpectedPort, ...] = ()  # Once there is one that is not `software`, no other can fail the node.
    interfaces: tuple[ExpectedInterface, ...] = ()  # The interfaces that must be up, with their settings.
    ignore: tuple[str, ...] = ()  # Patterns of devices or ports to leave out, such as `mlx5_[4-7]` or `mlx4_0:2`.
    modules: tuple[str, ...] = ()  # Kernel modules that must be loaded.
    firmware: dict[str, Firmware] = field(default_factory=dict)  # By board_id: a version, `>=` and one, or a list.
    library_folder: Optional[str] = None  # Where the loader must find the libraries, as for a source build.
    gpudirect: bool = False  # Adapters must reach GPU memory.
    multicast: bool = False  # Applications join multicast groups without binding an address.
    subnet_manager: bool = False  # The node runs one.
    users: tuple[str, ...] = ()  # The users who need RDMA.
    units: tuple[str, ...] = ()  # The systemd units that need RDMA.
    min_memlock_kib: Union[int, Literal["unlimited"], None] = None  # The least memlock for logins, `users` and `units`.
    traffic_class: int = 0  # The traffic class that probes use, from 0 to 255.
    service_level: int = 0  # The service level that probes use, from 0 to 15.
    qos: Optional[ExpectedQos] = None  # PFC, ECN and their like, on RoCE.
    firmware_settings: WantedSettings = field(default_factory=dict)  # By board_id, PCI address or device pattern.
    waivers: tuple[Waiver, ...] = ()  # Failures that count as warnings for a time.


def _is_address(text: str) -> bool:
    import ipaddress

    try:
        ipaddress.ip_interface(text)
    except ValueError:
        return False
    return True


def routing_problem(interface: ExpectedInterface) -> str:
    """Return what is wrong with the gateway and the routes of an interface whose address is valid, or nothing."""
    if interface.gateway is None and not interface.routes:
        return ""
    import ipaddress

    if "/" not in (interface.address or ""):
        return "a gateway or a route needs an address with its prefix"
    own = ipaddress.ip_interface(interface.address or "")
    default = [] if interface.gateway is None else [Route(str(own.network))]
    for route in (*default, *interface.routes):
        if (via := route.via or interface.gateway) is None:
            return f"the route to {route.to[:60]} needs `via`, or the interface a gateway"
        try:
            to, hop = ipaddress.ip_network(route.to), ipaddress.ip_address(via)
        except ValueError as error:
            return f"{str(error)[:120]}; write a gateway as 10.0.0.254, and a route's destination as 10.0.0.0/8"
        if not own.version == to.version == hop.version:
            return f"{own}, the next hop {hop} and the destination {to} are not all IPv4, or all IPv6"
        if "%" in via + route.to:
            return f"{via[:60]} and {route.to[:60]} must be written without %"
        if hop == own.ip or not (hop in own.network or (hop.version == 6 and hop.is_link_local)):
            return f"the next hop {hop} must be another address of the subnet {own.network}"
    return ""


def _is_day(text: str) -> bool:
    import datetime

    try:
        return datetime.date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False


def _is_pkey(text: str) -> bool:
    return bool(re.fullmatch(r"0x[0-9a-fA-F]{1,4}", text) and int(text, 16) & 0x7FFF)


def _rules(found: Expectation) -> list[tuple[bool, str]]:
    """Return what the types alone cannot say, as (holds, complaint)."""
    # One pattern may be counted once for each link layer.
    names = [(port.name, port.link_layer if port.count else None) for port in found.ports]
    rules = [
        (0 <= found.traffic_class <= 255, "traffic_class must be from 0 to 255"),
        (found.library_folder is None or found.library_folder.startswith("/"), "library_folder must start with /"),
        (0 <= found.service_level <= 15, "service_level must be from 0 to 15"),
        (not isinstance(found.min_memlock_kib, int) or found.min_memlock_kib > 0, "min_memlock_kib must be above 0"),
    ]
    rules += [
        (stated != (), f"firmware has an empty list for {board[:60]!r}") for board, stated in found.firmware.items()
    ]
    if found.qos and (problem := qos.problem_of(found.qos)):
        rules.append((False, f"qos: {problem}"))
    if found.firmware_settings and (problem := firmware_settings.problem_of(found.firmware_settings)):
        rules.append((False, f"firmware_settings: {problem}"))
    for key, pattern in (("modules", MODULE_NAME), ("users", USER_NAME), ("units", UNIT_NAME)):
        rules += [
            (bool(re.fullmatch(pattern, name)), f"{key} holds {name!r}, which is no such name")
            for name in getattr(found, key)
        ]
    for index, port in enumerate(found.ports):
        at = f"ports[{index}]"
        rules += [
            (
                bool(re.fullmatch(_DEVICE_NAME, port.device)),
                f"{at}.device must be a name such as mlx5_0, not {port.device!r}",
            ),
            (
                port.pci is None or bool(re.fullmatch(PCI_ADDRESS, port.pci)),
                f"{at}.pci must be a whole address in lower case, such as 0000:0c:00.0, not {port.pci!r}",
            ),
            (names.index(names[index]) == index, f"{at} lists {port.name} a second time"),
            (port.count is None or port.is_pattern, f"{at}.count needs a pattern such as mlx5_[0-7] as its device"),
            (port.firmware != (), f"{at}.firmware is an empty list"),
            (not is_entry_ignored(found, port), f"{at} expects {port.name}, which `ignore` also matches"),
            (
                not isinstance(port.address, str) or _is_address(port.address),
                f"{at}.address must be true, false or an IP address, not {port.address!r}",
            ),
            *(
                (value is None or value > 0, f"{at}.{key} must be above 0")
                for key in ("port", "min_rate", "min_width", "mtu", "count")
                for value in [getattr(port, key)]
            ),
            *((_is_pkey(key), f'{at}.pkeys must look like "0x8001", not {key!r}') for key in port.pkeys),
            (not (port.software and port.pci), f"{at} is a software device, which has no pci address"),
        ]
    interfaces = [interface.name for interface in found.interfaces]
    for index, interface in enumerate(found.interfaces):
        at = f"interfaces[{index}]"
        rules += [
            (
                bool(re.fullmatch(_INTERFACE_NAME, interface.name)),
                f"{at}.name must be a name such as ib0, not {interface.name[:60]!r}",
            ),
            (interfaces.index(interface.name) == index, f"{at} lists {interface.name[:60]} a second time"),
            (
                interface.address is None or _is_address(interface.address),
                f"{at}.address must be an IP address such as 10.0.0.1/24, not {interface.address!r}",
            ),
            (interface.mtu is None or interface.mtu > 0, f"{at}.mtu must be above 0"),
        ]
        if interface.address is None or _is_address(interface.address):
            problem = routing_problem(interface)
            rules.append((not problem, f"{at}: {problem}"))
    for index, waiver in enumerate(found.waivers):
        rules += [
            (
                _is_day(waiver.expires),
                f"waivers[{index}].expires must be a day such as 2027-01-31, not {waiver.expires!r}",
            ),
            (bool(waiver.reason.strip()), f"waivers[{index}].reason is empty"),
        ]
    return rules


def is_ignored(expectation: Expectation, device: str, port: Optional[int] = None) -> bool:
    """Tell whether a pattern in `ignore` matches a device or one of its ports."""
    return any(fnmatchcase(name, pattern) for pattern in expectation.ignore for name in (device, f"{device}:{port}"))


def is_entry_ignored(expectation: Expectation, entry: ExpectedPort) -> bool:
    """Tell whether `ignore` leaves nothing of an entry in `ports`. Of a pattern, only the node can tell the rest."""
    if entry.is_pattern:
        return entry.device in expectation.ignore
    return is_ignored(expectation, entry.device, entry.port)


def without_schema_link(value: object) -> object:
    """Return JSON values without `$schema`, which tells an editor where the JSON Schema is."""
    if isinstance(value, dict) and isinstance(value.get("$schema"), str):
        return {key: item for key, item in value.items() if key != "$schema"}
    return value


def parse(value: object, where: str) -> Expectation:
    """Validate JSON values as an expectation."""
    if isinstance(value, dict) and isinstance(value.get("schema"), int) and value["schema"] != 1:
        raise InputError(f"{where} has format version {value['schema']!r}; this rdmakit reads version 1")
    if isinstance(value, dict) and isinstance(value.get("kind"), str):
        raise InputError(f"{where} is of the kind {value['kind']!r}, not an expectation: `rdmakit expect` writes one")
    found = records.load(Expectation, without_schema_link(value), where)
    if max(len(found.ports), len(found.interfaces), len(found.ignore)) > LONGEST_LIST:
        raise InputError(f"{where}: ports, interfaces and ignore may each have at most {LONGEST_LIST} entries")
    for pattern in found.ignore:
        if len(pattern) > 255 or not patterns.is_valid(pattern):
            raise InputError(f"{where}: ignore holds {pattern[:60]!r}, which is no pattern such as mlx5_[4-7]")
    for holds, complaint in _rules(found):
        if not holds:
            raise InputError(f"{where}: {complaint}")
    return found


def read(path: Optional[str]) -> Expectation:
    """Read the expectation at a path or, without one, this node's own if it has any."""
    if path is None and not os.path.lexists(DEFAULT_PATH):
        return Expectation()
    path = DEFAULT_PATH if path is None else path
    where = f"the expectation {path}"
    return parse(files.parse_json(files.read_text(path, "expectation", SIZE_LIMIT), where), where)

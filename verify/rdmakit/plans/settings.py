"""The inventory's `rdmakit_*` variables, without the prefix. The roles' argument specs hold the defaults."""

import ipaddress
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, Optional, Union

from ..base import records
from ..base.errors import InputError
from ..base.frozen import frozen, replace
from ..knowledge.drivers import PCI_ADDRESS
from ..model import expectation, firmware_settings, qos
from ..model.expectation import (
    MODULE_NAME,
    UNIT_NAME,
    USER_NAME,
    Expectation,
    ExpectedInterface,
    Route,
    routing_problem,
)
from ..model.facts import UNLIMITED
from ..model.firmware_settings import WantedSettings
from ..model.qos import ExpectedQos
from . import qos_values

_GUID = "0x[0-9a-fA-F]{16}"
_PACKAGE = r"[A-Za-z0-9][\w.+-]*"
_INTERFACE = r"[A-Za-z0-9_][\w.-]{0,14}"
_DEVICE = r"[A-Za-z0-9_][\w.-]{0,62}"


@frozen
class SoftDevice:
    """A software RDMA device on a network interface."""

    name: str
    type: Literal["rxe", "siw"]
    netdev: str


@frozen
class Interface:
    """An IPoIB or RoCE interface to set up."""

    name: str
    address: Optional[str] = None
    mtu: Optional[int] = None
    mode: Optional[Literal["datagram", "connected"]] = None
    gateway: Optional[str] = None
    routes: tuple[Union[str, Route], ...] = ()

    @property
    def expected(self) -> ExpectedInterface:
        routes = tuple(Route(route) if isinstance(route, str) else route for route in self.routes)
        return ExpectedInterface(self.name, self.address, self.mtu, self.mode, self.gateway, routes)

    @property
    def partition(self) -> Optional[tuple[str, int]]:
        """The parent and P_Key of a child such as ib0.8001. No VLAN has such a number."""
        match = re.fullmatch(r"(.+)\.([89a-f][0-9a-f]{3})", self.name)
        return (match[1], int(match[2], 16)) if match else None


@frozen
class Partition:
    """An InfiniBand partition."""

    name: str
    pkey: str
    ipoib: bool
    full: tuple[str, ...]
    limited: tuple[str, ...]
    mtu: Optional[int] = None


@frozen
class Settings:
    """What the node's side needs to know of the inventory."""

    stack: Optional[str]
    doca_url: Optional[str]
    doca_key: Optional[str]
    doca_key_digest: str  # No variable: the start of the key's SHA-256.
    doca_packages: tuple[str, ...]
    doca_firmware_updater: bool
    source_tarball: Optional[str]
    source_sha256: Optional[str]
    image_kernel: Optional[str]
    headers: bool
    extra_packages: tuple[str, ...]
    package_versions: dict[str, str]
    soft_devices: tuple[SoftDevice, ...]
    device_names: Optional[str]
    fixed_device_names: dict[str, str]
    allow_reboot: bool
    modules: tuple[str, ...]
    ipoib: bool
    storage_protocols: tuple[str, ...]
    memlock: str
    memlock_units: tuple[str, ...]
    memlock_exempt: tuple[str, ...]
    device_group: Optional[str]
    interfaces: tuple[Interface, ...]
    network_backend: Optional[str]
    disruptible_interfaces: tuple[str, ...]
    roce_tos: Optional[int]
    open_firewall: bool
    qos: ExpectedQos
    firmware_settings: WantedSettings
    manages_subnet: bool  # The host is in the group rdmakit_subnet_managers.
    sm_priority: Optional[int]
    sm_guid: Optional[str]
    sm_take_over: bool
    sm_environment: dict[str, str]
    default_partition_mtu: Optional[int]
    partitions: tuple[Partition, ...]
    expect: Expectation
    expect_keys: tuple[str, ...]  # No variable: the keys that rdmakit_expect states.
    gates: tuple[str, ...]
    gate_enforce: bool
    gate_most_drained: str
    gated_units: tuple[str, ...]
    link_wait: int
    metrics_folder: str
    history: bool

    @property
    def memlock_kib(self) -> int:
        return UNLIMITED if self.memlock == "unlimited" else int(self.memlock)


def without_login(text: str) -> str:
    """Return text without the user and password of any URL in it."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def _check_numbers(found: Settings) -> None:
    for what, value, least, most in (
        ("rdmakit_roce_tos", found.roce_tos, 0, 255),
        ("rdmakit_link_wait", found.link_wait, 1, 3600),
        ("rdmakit_sm_priority", found.sm_priority, 0, 15),
        *((f"the mtu of {item.name} in rdmakit_interfaces", item.mtu, 576, 65520) for item in found.interfaces),
        # 0x7fff is the default partition, which is always kept.
        *(
            (f"the low 15 bits of {item.pkey} in rdmakit_partitions", int(item.pkey, 16) & 0x7FFF, 1, 0x7FFE)
            for item in found.partitions
        ),
    ):
        if value is not None and not least <= value <= most:
            raise InputError(f"{what} must be from {least} to {most}, not {value}")


def _checked_address(item: Interface) -> Optional[str]:
    """Return an interface's address as the kernel spells it."""
    with suppress(ValueError):
        if item.address is None:
            return None
        address = ipaddress.ip_interface(item.address)
        is_ipv6 = address.version == 6 and "/" in item.address and "%" not in item.address
        if is_ipv6 or (address.version == 4 and str(address) == item.address):
            return str(address)
    raise InputError(
        f"rdmakit_interfaces gives {item.name} the address {item.address!r}; write it as 10.0.0.1/24 or fd00::1/64"
    )


def _checked_interfaces(interfaces: tuple[Interface, ...]) -> Iterator[Interface]:
    for item in interfaces:
        if item.partition and all(other.name != item.partition[0] for other in interfaces):
            raise InputError(f"rdmakit_interfaces has {item.name}, so it must list its parent {item.partition[0]} too")
        checked = replace(item, address=_checked_address(item))
        if problem := routing_problem(checked.expected):
            raise InputError(f"rdmakit_interfaces, for {item.name}: {problem}")
        yield checked


def _check_adapters(found: Settings) -> None:
    if problem := qos.problem_of(found.qos):
        raise InputError(f"rdmakit_qos: {problem}")
    if found.qos != ExpectedQos() and not found.qos.interfaces:
        raise InputError("rdmakit_qos needs `interfaces`: the names of those to set")
    if found.qos.interfaces and not qos_values.wanted(found.qos):
        raise InputError("rdmakit_qos sets nothing: give it `trust`, `dscp`, `pfc`, `ecn` or `global_pause`")
    if found.firmware_settings and (problem := firmware_settings.problem_of(found.firmware_settings)):
        raise InputError(f"rdmakit_firmware_settings: {problem}")


def _check_stack(found: Settings) -> None:
    needs = {"doca": ("doca_url", "doca_key", "doca_packages"), "source": ("source_tarball", "source_sha256")}
    for name in needs.get(found.stack or "", ()):
        if not getattr(found, name):
            raise InputError(f"rdmakit_stack is {found.stack}, so rdmakit_{name} must be set")
    if found.stack == "doca" and any(item.mode == "connected" for item in found.interfaces):
        raise InputError("rdmakit_interfaces asks for connected mode, which DOCA's IPoIB does not have")
    if "mlnx-fw-updater" in (*found.doca_packages, *found.extra_packages) and not found.doca_firmware_updater:
        raise InputError("mlnx-fw-updater may flash firmware: it is installed only with rdmakit_doca_firmware_updater")
    if found.image_kernel and found.manages_subnet:
        raise InputError("an image cannot be in rdmakit_subnet_managers: opensm is set up for a running node's port")


def parse(values: dict[str, Any]) -> Settings:
    """Validate the variables. Names end up in commands and configuration files, so each must look like one."""
    expectation.parse(values["expect"], "rdmakit_expect")
    expect: Any = expectation.without_schema_link(values["expect"])
    found = records.load(Settings, {**values, "expect": expect, "expect_keys": list(expect)}, "the rdmakit_ variables")
    soft = found.soft_devices
    for variable, pattern, wanted, texts in (
        ("extra_packages", _PACKAGE, "a package name", found.extra_packages),
        ("doca_packages", _PACKAGE, "a package name", found.doca_packages),
        ("doca_url", r"(https?|file):[\w/.:@%~+=,-]+", "a URL", filter(None, [found.doca_url])),
        ("source_sha256", "[0-9a-f]{64}", "a SHA-256 in lower case", filter(None, [found.source_sha256])),
        ("image_kernel", r"[0-9][\w.+~-]*", "a release as `uname -r` prints it", filter(None, [found.image_kernel])),
        ("package_versions", _PACKAGE, "a package name", found.package_versions),
        ("package_versions", r"[0-9][\w.+:~*-]*", "a version", found.package_versions.values()),
        ("soft_devices", _DEVICE, "a device name", [device.name for device in soft]),
        ("soft_devices", _INTERFACE, "an interface name", [device.netdev for device in soft]),
        ("fixed_device_names", PCI_ADDRESS, "a PCI address such as 0000:3b:00.0", found.fixed_device_names),
        ("fixed_device_names", _DEVICE, "a device name", found.fixed_device_names.values()),
        ("interfaces", _INTERFACE, "an interface name", [item.name for item in found.interfaces]),
        ("qos", _INTERFACE, "an interface name", found.qos.interfaces),
        ("sm_guid", _GUID, 'a port GUID in quotes, such as "0x0002c90300001234"', filter(None, [found.sm_guid])),
        ("sm_environment", r"[A-Za-z_]\w*", "a variable's name", found.sm_environment),
        ("sm_environment", r"[\w/.:,+@=-]*", "a plain value", found.sm_environment.values()),
        ("partitions", r"[A-Za-z][\w-]{0,30}", "a name", [item.name for item in found.partitions]),
        (
            "partitions",
            "0x[0-9a-fA-F]{1,4}",
            'a P_Key in quotes, such as "0x8001"',
            [item.pkey for item in found.partitions],
        ),
        (
            "partitions",
            f"ALL|ALL_CAS|ALL_SWITCHES|SELF|{_GUID}",
            "a member",
            [name for item in found.partitions for name in item.full + item.limited],
        ),
        ("modules", MODULE_NAME, "a module name", found.modules),
        ("memlock", "unlimited|[1-9][0-9]{0,14}", "`unlimited` or a number of KiB", [found.memlock]),
        ("memlock_units", UNIT_NAME, "a unit name", found.memlock_units),
        ("gated_units", UNIT_NAME, "a unit name", found.gated_units),
        (
            "gate_most_drained",
            "[0-9]{1,6}|[0-9]{1,2}%",
            "a number or a percentage below 100",
            [found.gate_most_drained],
        ),
        ("metrics_folder", r"/[\w/.+-]+", "a plain absolute path", [found.metrics_folder]),
        ("device_group", USER_NAME, "a group name", [found.device_group] if found.device_group else []),
    ):
        for text in texts:
            if not re.fullmatch(pattern, text, re.ASCII):
                raise InputError(f"rdmakit_{variable} holds {without_login(text)!r}, which is not {wanted}")
    for variable, what, keys in (
        ("soft_devices", "name", [device.name for device in soft]),
        ("soft_devices", "netdev", [device.netdev for device in soft]),
        ("interfaces", "name", [item.name for item in found.interfaces]),
        ("partitions", "P_Key", [f"{int(item.pkey, 16) & 0x7FFF:#06x}" for item in found.partitions]),
    ):
        if repeated := next((key for key in keys if keys.count(key) > 1), None):
            raise InputError(f"rdmakit_{variable} has the {what} {repeated!r} twice")
    if name := next((item.name for item in found.partitions if item.mtu and not item.ipoib), None):
        raise InputError(f"rdmakit_partitions gives {name} an mtu, which is that of IPoIB's group, and no ipoib")
    if found.gated_units and "boot" not in found.gates:
        raise InputError("rdmakit_gated_units needs `boot` in rdmakit_gates")
    _check_numbers(found)
    _check_stack(found)
    _check_adapters(found)
    return replace(found, interfaces=tuple(_checked_interfaces(found.interfaces)))

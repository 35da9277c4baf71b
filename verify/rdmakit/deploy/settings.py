"""The inventory's `rdmakit_*` variables, without the prefix. The roles' argument specs hold the defaults."""

import re
from dataclasses import dataclass
from typing import Optional

from .. import expectation, records
from ..errors import InputError
from ..expectation import MODULE_NAME, UNIT_NAME, USER_NAME, Expectation
from ..facts.model import UNLIMITED

_INTERFACE = r"[A-Za-z0-9_][\w.-]{0,14}"
_DEVICE = r"[A-Za-z0-9_][\w.-]{0,62}"


@dataclass(frozen=True)
class SoftDevice:
    """A software RDMA device on a network interface."""

    name: str
    type: str
    netdev: str


@dataclass(frozen=True)
class Settings:
    """What the node's side needs to know of the inventory."""

    stack: Optional[str]
    headers: bool
    extra_packages: tuple[str, ...]
    soft_devices: tuple[SoftDevice, ...]
    device_names: Optional[str]
    modules: tuple[str, ...]
    ipoib: bool
    storage_protocols: tuple[str, ...]
    memlock: str
    memlock_units: tuple[str, ...]
    memlock_exempt: tuple[str, ...]
    device_group: Optional[str]
    expect: Expectation

    @property
    def memlock_kib(self) -> int:
        return UNLIMITED if self.memlock == "unlimited" else int(self.memlock)


def parse(values: dict[str, object]) -> Settings:
    """Validate the variables. Names end up in commands and configuration files, so each must look like one."""
    expectation.parse(values["expect"], "rdmakit_expect")
    found = records.load(Settings, values, "the rdmakit_ variables")
    soft = found.soft_devices
    for variable, pattern, wanted, texts in (
        ("extra_packages", r"[A-Za-z0-9][\w.+:~=-]*", "a package name", found.extra_packages),
        ("soft_devices", _DEVICE, "a device name", [device.name for device in soft]),
        ("soft_devices", _INTERFACE, "an interface name", [device.netdev for device in soft]),
        ("modules", MODULE_NAME, "a module name", found.modules),
        ("memlock", "unlimited|[1-9][0-9]{0,14}", "`unlimited` or a number of KiB", [found.memlock]),
        ("memlock_units", UNIT_NAME, "a unit name", found.memlock_units),
        ("device_group", USER_NAME, "a group name", [found.device_group] if found.device_group else []),
    ):
        for text in texts:
            if not re.fullmatch(pattern, text, re.ASCII):
                raise InputError(f"rdmakit_{variable} holds {text!r}, which is not {wanted}")
    for what, keys in (("name", [device.name for device in soft]), ("netdev", [device.netdev for device in soft])):
        if repeated := next((key for key in keys if keys.count(key) > 1), None):
            raise InputError(f"rdmakit_soft_devices has the {what} {repeated!r} twice")
    return found

"""The expectation that follows from the inventory."""

from __future__ import annotations

from collections.abc import Sequence

from ..expectation import Expectation, ExpectedPort, is_ignored
from ..facts.model import UNLIMITED
from ..frozen import replace
from .kernel import wanted_modules
from .settings import Settings


def with_soft_devices(found: Expectation, settings: Settings) -> Expectation:
    """Expect the inventory's software devices, unless the expectation lists its ports itself."""
    soft = [device for device in settings.soft_devices if not is_ignored(found, device.name, 1)]
    ports = tuple(ExpectedPort(device.name, netdev=device.netdev, address=True) for device in soft)
    return replace(found, ports=found.ports or ports)


def _with_interface(port: ExpectedPort, settings: Settings) -> ExpectedPort:
    wanted = next((item for item in settings.interfaces if item.name == port.netdev), None)
    if wanted is None:
        return port
    return replace(port, address=wanted.address or port.address, mtu=port.mtu or wanted.mtu, managed=True)


def after_install(settings: Settings, units: Sequence[str], library_folder: str | None = None) -> Expectation:
    """Return rdmakit_expect, completed with what the roles were asked to set up."""
    stated = with_soft_devices(settings.expect, settings)
    modules = [name for names in wanted_modules(settings).values() for name in names]
    return replace(
        stated,
        ports=tuple(_with_interface(port, settings) for port in stated.ports),
        library_folder=stated.library_folder or library_folder,
        traffic_class=stated.traffic_class or settings.roce_tos or 0,
        subnet_manager=stated.subnet_manager or settings.manages_subnet,
        modules=tuple(dict.fromkeys([*modules, *stated.modules])),
        units=tuple(dict.fromkeys([*units, *stated.units])),
        min_memlock_kib=stated.min_memlock_kib
        or ("unlimited" if settings.memlock_kib == UNLIMITED else settings.memlock_kib),
    )

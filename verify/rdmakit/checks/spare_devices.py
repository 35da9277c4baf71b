"""Which devices carry no data at all? They are left out, unless the expectation or --device names them."""

from __future__ import annotations

from ..knowledge.verbs import NO_QP0
from ..model.facts import Device, Facts, Port

_BRIDGE_MODEL, _BRIDGE_FUNCTIONS, _BRIDGE_RATE = "MT4129", 4, 100


def _lacks_qp0(device: Device) -> bool:
    return any((port.cap_mask or 0) & NO_QP0 for port in device.ports)


def _is_of_planes(devices: tuple[Device, ...], device: Device) -> bool:
    """Tell whether a device shows the planes of another's port, each as a narrow port. A capture has no mark."""
    twins = [other for other in devices if device.pci and other.pci == device.pci]
    return not _lacks_qp0(device) and len(device.ports) > 1 and any(map(_lacks_qp0, twins))


def _is_bridge(devices: tuple[Device, ...], device: Device) -> bool:
    """Tell whether a device is a function of the ConnectX-7 that leads to the NVSwitches.

    Only some of its functions are marked, and only root can read the mark. No adapter for a fabric looks like it.
    """
    card = [other for other in devices if other.card == device.card and not other.virtual_function]
    functions = [other.pci for other in card]
    # A device for the planes of a port is marked too, but shares its function with the port's own device.
    if any(other.management and functions.count(other.pci) == 1 for other in card):
        return True
    return len(set(functions)) == _BRIDGE_FUNCTIONS and all(
        other.model == _BRIDGE_MODEL and port.link_layer == "InfiniBand" and (port.rate or 0) <= _BRIDGE_RATE
        for other in card
        for port in other.ports or (Port(other.name, 1),)
    )


def _is_spare_function(devices: tuple[Device, ...], device: Device) -> bool:
    """Only their host has spare ones. A pod that was given some does not see the physical functions."""
    on_host = any(not other.virtual_function and not other.soft for other in devices)
    return device.virtual_function and on_host and not any(port.active for port in device.ports)


def why_no_data_path(facts: Facts, device: Device) -> str:
    """Return why a device is of no use to a job, or nothing if it may be."""
    devices = facts.devices or ()
    if device.management or _is_of_planes(devices, device) or _is_bridge(devices, device):
        return "it is a management device without a data path"
    return "it is a spare virtual function" if _is_spare_function(devices, device) else ""

"""Which of the node's devices has a container been given? The node's own expectation knows only the host's."""

from __future__ import annotations

from ..base.frozen import replace
from ..checks.case import Case
from ..model.expectation import ExpectedPort
from ..model.facts import DeviceNode, Facts


def with_hidden_devices(seen: Facts, host: Facts) -> Facts:
    """Enroot, and a network namespace in exclusive mode, hide the other devices. They are not lost, only withheld."""
    names = {device.name for device in seen.devices or ()}
    hidden = [
        replace(device, uverbs=DeviceNode(device.uverbs.path, device.uverbs.number, "missing"))
        for device in host.devices or ()
        if device.name not in names and device.uverbs
    ]
    if not (seen.devices and hidden):
        return seen
    return replace(seen, devices=(*seen.devices, *hidden), system=replace(seen.system, private_dev=True))


def expecting_its_functions(case: Case, host: Facts) -> Case:
    """A container that has only virtual functions of the host's adapters needs each, though no file lists them."""
    confined = case.facts.system.private_dev or case.facts.system.other_netns
    has_adapters = any(not (device.virtual_function or device.soft) for device in host.devices or ())
    if not (confined and has_adapters and case.own_expectation) or case.expected:
        return case
    functions = [device for device in case.facts.devices or () if device.virtual_function]
    ports = tuple(ExpectedPort(device.name, port.number) for device in functions for port in device.ports)
    expecting = replace(case, expectation=replace(case.expectation, ports=ports))
    return expecting if expecting.devices and all(one.virtual_function for one in expecting.devices) else case

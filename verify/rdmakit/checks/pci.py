"""Is each adapter on the bus, with a driver, a full PCIe link, and a short way to its GPU?"""

from __future__ import annotations

from collections.abc import Iterator
from shlex import quote

from ..base.frozen import replace
from ..knowledge.drivers import BY_PCI_DRIVER
from ..model.facts import Device, PciFunction, Port
from ..model.findings import Finding
from . import labels, remedies
from .case import Case
from .module import loading, obstacle, starved
from .registry import check
from .stack import absent_ports, mismatch, soft_module

# Without an adapter its device is absent, and the kernel gives the names after it to other adapters.
_LOST = (labels.ADAPTERS, labels.NUMBERING)
_EIGHT_IN_TEN = ("SDR", "DDR", "QDR")  # These rates count two coding bits for each byte.


def _adapters(case: Case) -> list[PciFunction]:
    return [function for function in case.facts.pci or () if not function.gpu]


def _is_a_rail(case: Case, function: PciFunction) -> bool:
    """Tell whether a function should have a device, as most cards like it do. A RoCE bond has one for two."""
    if function.infiniband:
        return True
    like = [one for one in _adapters(case) if one.device == function.device and not one.physical_function]
    cards = {one.address.rpartition(".")[0] for one in like if not one.infiniband}
    rails = cards & {device.card for device in case.devices if case.counts(device.name)}
    served = any(device.card == function.address.rpartition(".")[0] for device in case.facts.devices or ())
    return not served and 2 * len(rails) > len(cards)


def _is_needed(case: Case, function: PciFunction) -> bool:
    """Tell whether a port that the node must have may be on a function that has no device."""
    if any(port.pci == function.address for port in case.expected.values()):
        return True
    if (case.closed or case.selection) and case.facts.devices is not None:
        return any(not port.pci and not soft_module(case, port) for port in absent_ports(case))
    if function.driver == "" or _is_a_rail(case, function):
        return True
    # An Ethernet card that works without its RDMA module may be kept so on purpose, if the fabric is on others.
    return not any(case.purposes[port.name].proven for device, port in case.ports if not device.soft)


def _shows_all_devices(case: Case) -> bool:
    devices = case.facts.devices
    hidden = case.facts.system.exclusive_netns or devices is None or (case.captured and not devices)
    return not hidden and all(device.pci or device.soft for device in devices or ())


def _driver_fault(case: Case, function: PciFunction) -> Finding | None:
    facts, address, name = case.facts, function.address, function.wanted_driver or ""
    driver = BY_PCI_DRIVER.get(name)
    expected = any(port.pci == address for port in case.expected.values())
    if expected and function.driver and driver is None:
        cause = f"The adapter is held by {function.driver}, as for a virtual machine, so this node cannot use it."
        fix = "if no virtual machine needs it, give it back to its own driver with driverctl unset-override"
        look = (f"lspci -k -s {quote(address)}",)
        return Finding("fail", address, observed=f"bound to {function.driver}", cause=cause, fix=fix, look=look)
    if driver is None or not (expected or (driver.always_rdma and not function.physical_function)):
        return None
    for module in (name, driver.module) if function.driver == "" else (driver.module,):
        if facts.module(module).loaded is False:
            cause = f"{module} is not loaded, so the adapter at {address} has no RDMA device."
            unloaded = Finding("fail", module, observed="not loaded", cause=cause, fix="load it")
            return obstacle(facts, module) or mismatch(facts, module) or loading(facts, unloaded, module)
        if function.driver == "":
            break
    if function.driver == "":
        cause = f"{name} did not take the adapter: its probe failed, or it was unbound."
        return Finding(
            "fail",
            address,
            observed="no driver is bound",
            cause=cause,
            fix="read why it failed, and let the driver try again",
            look=(f"dmesg | grep -F {quote(address)}",),
            commands=(f"echo {quote(address)} > /sys/bus/pci/drivers_probe",),
        )
    if function.driver and _is_a_rail(case, function) and _shows_all_devices(case):
        cause = f"{driver.module} did not take the adapter: its probe failed."
        fix, look = "read why it failed", (f"dmesg | grep -F {quote(address)}",)
        return Finding("fail", address, observed="it has no RDMA device", cause=cause, fix=fix, look=look)
    return None


def _without_device(case: Case) -> Iterator[Finding]:
    """Judge the functions that have no device. One module that holds back many of them is one finding."""
    served = {device.pci for device in case.facts.devices or ()}
    faults: dict[str, Finding] = {}
    for function in _adapters(case):
        fault = None if function.address in served else _driver_fault(case, function)
        if fault and _is_needed(case, function):
            faults[fault.subject] = replace(fault, breaks=_LOST)
        elif fault and not case.selection:
            observed = f"{fault.observed} (no needed port depends on it)"
            faults.setdefault(fault.subject, replace(fault, status="warn", observed=observed))
    yield from faults.values()


def _software(case: Case) -> Iterator[Finding]:
    for name in dict.fromkeys(filter(None, (soft_module(case, port) for port in absent_ports(case)))):
        if case.facts.module(name).loaded is False:
            fault = obstacle(case.facts, name) or mismatch(case.facts, name)
            if fault and fault.commands:  # The findings about its devices are blocked by this one.
                lost = [port for port in absent_ports(case) if soft_module(case, port) == name]
                adding = [line for port in lost for line in remedies.add_software_device(port)]
                fault = replace(fault, commands=(*fault.commands, *adding), until_reboot=True)
            if fault:
                yield replace(fault, breaks=(labels.ADAPTERS,))
        elif fault := starved(case.facts, name):
            yield replace(fault, breaks=(labels.ADAPTERS,))


def _places(case: Case) -> Iterator[Finding]:
    """Compare the expected PCI addresses with what is there, the adapters that are gone first."""
    devices = {device.name: device for device in case.facts.devices or ()}
    holders = {device.pci: device.name for device in devices.values()}
    on_bus = {function.address for function in case.facts.pci or ()} | set(holders)
    expected_names = {port.device for port in case.listed.ports}
    places = {port.device: port.pci for port in case.expected.values() if port.pci}
    for name, address in sorted(places.items(), key=lambda place: place[1] in on_bus):
        device, holder = devices.get(name), holders.get(address)
        if device and device.pci == address:
            continue
        if case.facts.pci is None or case.facts.devices is None or (device and device.pci is None):
            yield Finding("unknown", name, "its PCI address cannot be read")
        elif address not in on_bus and (device or None not in holders or not case.captured):
            observed = f"there is no adapter at {address}" + (f"; {name} is at {device.pci}" if device else "")
            cause = f"The adapter of {name} has dropped off the PCI bus, or sits in another slot."
            yield Finding(
                "fail",
                name,
                observed=observed,
                cause=cause,
                fix="power-cycle the node, and reseat the card",
                look=(f"lspci -s {quote(address)}", f"dmesg | grep -F {quote(address)}"),
                breaks=(*_LOST, labels.device_name(name)),
            )
        elif device or holder in expected_names:  # A plain new name is left to device.present.
            observed = f"{address} is {holder or 'without a device'}" + (f"; {name} is {device.pci}" if device else "")
            cause = f"The name {name} has moved, so programs that use it get another adapter, or none."
            fix = "name devices by PCI address (rdma_rename NAME_PCI), or: rdma dev set DEVICE name NAME"
            breaks = (labels.device_name(name),) if device else (labels.ADAPTERS,)
            yield Finding(
                "fail", name, observed=observed, cause=cause, fix=fix, needs=(labels.NUMBERING,), breaks=breaks
            )


@check("pci.driver", awaited=True)
def driver(case: Case) -> Iterator[Finding]:
    """Each adapter is where it is expected and has its driver and RDMA module. If one cannot load, says why."""
    yield from _without_device(case)
    yield from _software(case)
    yield from _places(case)


def _in_use(case: Case) -> dict[str, list[Device]]:
    """Return the physical functions to judge, each with its devices."""
    physical = {function.address: function.physical_function for function in _adapters(case)}
    found: dict[str, list[Device]] = {}
    for device in case.devices:
        if device.pci and not device.soft:
            found.setdefault(physical.get(device.pci) or device.pci, []).append(device)
    if case.captured and not case.selection and not any(device.pci for device in case.facts.devices or ()):
        known = [item for item in _adapters(case) if item.wanted_driver and not item.physical_function]
        return {item.address: [] for item in known if _always_rdma(item)}  # lspci does not name the devices.
    return found


def _always_rdma(function: PciFunction) -> bool:
    known = BY_PCI_DRIVER.get(function.wanted_driver or "")
    return known is not None and known.always_rdma


def data_rate(port: Port, nominal: float) -> float:
    """Return what is left of a port's nominal Gb/s after its line code."""
    return nominal * (0.8 if port.link_layer == "InfiniBand" and port.speed in _EIGHT_IN_TEN else 1)


def capacity(speed: float, width: int) -> float:
    """Return the Gb/s of a PCIe link."""
    return speed * width * (0.8 if speed <= 5 else 128 / 130)


def slot_limit(case: Case, device: Device) -> float | None:
    """Return the Gb/s of a device's PCIe link, if it is below what the adapter can do."""
    function = case.facts.function(device)
    function = next(
        (one for one in _adapters(case) if function and one.address == function.physical_function), function
    )
    if function is None or not function.speed or not function.width or case.facts.system.virtual:
        return None
    carried = capacity(function.speed, function.width)
    return carried if carried < capacity(function.max_speed or 0, function.max_width or 0) else None


def _needed_rate(case: Case, devices: list[Device]) -> float:
    """Return the highest data rate, in Gb/s, that is expected of one port of the devices."""
    return max((data_rate(port, case.wanted(port).min_rate or 0) for one in devices for port in one.ports), default=0)


def _link(function: PciFunction, speed: float, width: int, needed: float) -> Finding:
    address, carried = function.address, capacity(speed, width)
    observed = f"{speed:g} GT/s x{width}, about {carried:.0f} Gb/s"
    if function.link_at:
        observed += f", at the switch {function.link_at} above it"
    lower_end = "that switch" if function.link_at else "the adapter"
    too_slow = carried < needed * 0.95  # Nominal rates are rounded up.
    look = (f"lspci -vv -s {quote(function.link_at or address)} | grep -E 'LnkCap:|LnkSta:'",)
    best_speed, best_width = function.max_speed or speed, function.max_width or width
    if speed >= best_speed and width >= best_width:
        if function.max_speed and function.max_width:
            return Finding("pass", address, observed)
        if too_slow:
            cause = f"The PCIe link seems too slow for the expected {needed:g} Gb/s; what it could do is not known."
            fix = "compare the link's state with its capability"
            return Finding("warn", address, observed=observed, cause=cause, fix=fix, look=look)
        return Finding("unknown", address, f"{observed}; its capability cannot be read", advisory=True)
    observed += f"; {lower_end} can do {best_speed:g} GT/s x{best_width}"
    ending = f", and cannot carry the expected {needed:g} Gb/s." if too_slow else "."
    fix = "reseat the card and its riser, and look at the slot's settings in the BIOS"
    if speed < min(best_speed, function.slot_speed or 0) or width < min(best_width, function.slot_width or 0):
        cause = f"The PCIe link trained below what both {lower_end} and the slot can do{ending}"
        return Finding("fail", address, observed=observed, cause=cause, fix=fix, look=look)
    if (speed < best_speed and not function.slot_speed) or (width < best_width and not function.slot_width):
        cause = f"The PCIe link runs below what {lower_end} can do{ending} What the slot can do is not known."
        return Finding("fail" if too_slow else "warn", address, observed=observed, cause=cause, fix=fix, look=look)
    if too_slow:
        cause = f"The slot is the limit{ending}"
        return Finding("fail", address, observed=observed, cause=cause, fix="move the card to a faster or wider slot")
    return Finding("pass", address, f"{observed}, but the slot is the limit")


@check("pci.link")
def link(case: Case) -> Iterator[Finding]:
    """Each adapter's PCIe link has the speed and width that both it and its slot can do, and carries `min_rate`.

    Behind a PCIe switch, the narrowest link on the way to the CPU is judged.
    """
    functions, in_use = {function.address: function for function in _adapters(case)}, _in_use(case)
    for address, devices in in_use.items():
        function = functions.get(address)
        if case.facts.system.virtual:
            finding = Finding("unknown", address, "a virtual machine does not see the real link", advisory=True)
        elif function is None or not function.speed or not function.width:
            finding = Finding("unknown", address, "its PCIe link cannot be read", advisory=True)
        else:
            finding = _link(function, function.speed, function.width, _needed_rate(case, devices))
        names = sorted((device.name for device in devices), key=lambda name: not case.counts(name))
        if names and finding.status != "unknown":
            finding = replace(finding, observed=f"{names[0]}: {finding.observed}")
        yield replace(finding, owner="".join(names[:1]))
    if case.captured and not in_use and not all(device.soft for device in case.devices):
        yield Finding("unknown", "adapters", "the capture has no PCI data", advisory=True)


def _between(adapter: PciFunction, gpu: PciFunction) -> set[str]:
    """Return the bridges on the way between two functions, if they share a switch and not just a root port."""
    shared = set(adapter.bridges) & set(gpu.bridges)
    return set(adapter.bridges) ^ set(gpu.bridges) if len(shared) >= 2 else set()


@check("pci.acs")
def acs(case: Case) -> Iterator[Finding]:
    """Warns of ACS on the bridges between an adapter and a GPU that share a switch. Some layouts need it on."""
    in_use, gpus = _in_use(case), [function for function in case.facts.pci or () if function.gpu]
    for adapter in _adapters(case):
        near = [gpu for gpu in gpus if _between(adapter, gpu)]
        devices = in_use.get(adapter.address, [])
        if devices and not any(case.counts(device.name) for device in devices):
            continue
        if adapter.address not in in_use or not near or case.facts.system.virtual:
            continue
        ways = [_between(adapter, gpu) & {*(adapter.redirecting or ()), *(gpu.redirecting or ())} for gpu in near]
        if redirecting := sorted({bridge for way in ways for bridge in way}):
            yield Finding(
                "warn",
                adapter.address,
                observed=f"ACS redirects requests on {', '.join(redirecting)}",
                cause="Traffic between the adapter and its GPU goes by way of the CPU, "
                "which slows or breaks GPUDirect.",
                fix="unless ATS, virtual machines or the adapter's layout need ACS, switch it off in the BIOS",
            )
        elif any(function.redirecting is None for function in (adapter, *near)):
            yield Finding("unknown", adapter.address, "only root can read the bridges' ACS settings", advisory=True)
        else:
            yield Finding("pass", adapter.address, f"no redirection on the way to GPU {near[0].address}")

"""Does each RDMA device exist, under its expected name and in this namespace?"""

from __future__ import annotations

from collections.abc import Iterator
from shlex import quote

from ..base.frozen import replace
from ..model.expectation import ExpectedPort
from ..model.facts import Device
from ..model.findings import Finding, Status
from . import labels, namespaces, remedies
from .case import Case
from .registry import check


def _renamed(case: Case, wanted: ExpectedPort) -> Device | None:
    """Return the device that an expected one most likely became."""
    names = {port.device for port in case.listed.ports}
    others = [
        device for device in case.facts.devices or () if device.name not in names and device.name not in case.left_out
    ]
    if wanted.pci or wanted.netdev:
        same = [
            found
            for found in others
            if (wanted.pci and found.pci == wanted.pci)
            or any(wanted.netdev and port.netdev == wanted.netdev for port in found.ports)
        ]
        return next(iter(same), None)
    return others[0] if len(others) == 1 and wanted.device in names else None


def _absent(case: Case, wanted: ExpectedPort) -> Finding:
    name = wanted.device
    present = ", ".join(device.name for device in case.facts.devices or ()) or "none"
    observed = f"there is no device {name}; this node has: {present}"
    if other := _renamed(case, wanted):
        cause = f"{name} seems to have been renamed to {other.name}, so programs that name {name} cannot find it."
        rename = f"rdma dev set {quote(other.name)} name {quote(name)}"
        finding = Finding("fail", name, observed=observed, cause=cause, fix=f"if it is the same device: {rename}")
        if not (wanted.pci or wanted.netdev):
            return finding
        once = f"[ -e /sys/class/infiniband/{quote(name)} ] || {rename}"
        return replace(finding, fix="give it its name back", commands=(once,), until_reboot=True)
    cause = (
        f"The device {name} does not exist: its driver is not loaded, its adapter is gone, "
        "or its software link was not made."
    )
    commands = remedies.add_software_device(wanted)
    listing = ("rdma link",) if case.facts.devices else ()  # On a node without any, it may load the RDMA core.
    return Finding(
        "fail",
        name,
        observed=observed,
        cause=cause,
        fix="make the software device" if commands else "look for the device, and for its driver's errors",
        look=() if commands else (*listing, "dmesg | rdmakit explain -"),
        commands=commands,
        until_reboot=bool(commands),
        repair_tag="drivers" if commands else "",
        needs=(labels.ADAPTERS, labels.NAMESPACE),
    )


def _software(case: Case, wanted: ExpectedPort, device: Device) -> Finding | None:
    """Return what is wrong with a device that should be a certain software one."""
    netdev = next((namespaces.as_read(case.facts, port).netdev for port in device.ports), None)
    if device.provider is None:
        return Finding("unknown", device.name, "its type cannot be read")
    if device.provider != wanted.software:
        observed, cause = f"it is of type {device.provider}", f"{device.name} should be of type {wanted.software}."
    elif device.provider == "rxe" and wanted.netdev and netdev and netdev != wanted.netdev:
        observed, cause = f"it is on {netdev}", f"{device.name} should be on {wanted.netdev}."
    else:
        return None
    fix = f"rdma link add {quote(device.name)} type {wanted.software} netdev {quote(wanted.netdev or 'INTERFACE')}"
    fix = f"rdma link delete {quote(device.name)} && {fix}" if device.soft else "give the software device another name"
    return Finding(
        "fail",
        device.name,
        observed=observed,
        cause=cause,
        fix=fix,
        breaks=(labels.device_name(device.name), labels.link_layer(wanted.name)),
    )


@check("device.facts")
def facts_read(case: Case) -> Iterator[Finding]:
    """Every part of the node could be read. The checks on a part that could not are silent, so this one is not."""
    for section, problem in case.facts.problems.items():
        cause = "A driver, a file system or a name service does not answer, or the time was too short."
        yield Finding(
            "unknown",
            section,
            observed=f"reading {section} {problem}",
            cause=cause,
            fix="read the driver's messages, or raise --timeout",
            look=("dmesg | tail -50",),
        )


@check("device.namespace", per_workload=True)
def namespace(case: Case) -> Iterator[Finding]:
    """The network namespace does not hide the devices, or the interfaces that RoCE needs."""
    facts = case.facts
    if not facts.system.other_netns:
        return
    fix = "run in the host's network namespace, or move the device there: rdma dev set DEVICE netns NAME"
    if settings := case.unit_settings("PrivateNetwork", "NetworkNamespacePath"):
        fix = f"systemctl edit {quote(case.unit)}, and take out {settings}"
    unlisted = any(outcome.result == "unlisted" for outcome in case.probed.outcomes)
    if facts.system.exclusive_netns and (not facts.devices or unlisted):
        cause = "RDMA is in exclusive namespace mode, and no device belongs to this network namespace."
        yield Finding(
            "fail",
            "netns",
            observed="netns mode is exclusive",
            cause=cause,
            fix=f"rdma system set netns shared; or {fix}",
            breaks=(labels.NAMESPACE,),
        )
        return
    hidden = [port for _, port in case.ports if namespaces.is_elsewhere(facts, port)]
    observed = f"its interfaces are: {', '.join(netdev.name for netdev in facts.network.netdevs)}"
    if hidden and len(hidden) == len(case.ports):
        cause = "This network namespace lacks the interfaces of the RoCE ports, so their addresses cannot be used."
        yield Finding(
            "fail", "netns", observed=observed, cause=cause, fix=fix, breaks=(labels.NAMESPACE, labels.ADDRESSES)
        )
        return
    for port in hidden:
        cause = f"This network namespace has no interface on {port.name}, so the port has no address here."
        yield Finding(
            "fail", port.name, observed=observed, cause=cause, fix=fix, breaks=(labels.gid(port.name),), owner=port.name
        )


@check("device.present", awaited=True)
def present(case: Case) -> Iterator[Finding]:
    """The node has an RDMA device, and every expected device and port exists under its expected name and type."""
    if case.facts.devices is None:
        yield Finding("unknown", "devices", "/sys/class/infiniband cannot be read")
        return
    for name, reason in case.left_out.items():
        yield Finding("skip", name, reason)
    for device in case.devices:
        if not device.problem:
            yield Finding(
                "pass", device.name, ", ".join(filter(None, (device.provider, device.model, device.pci))) or "present"
            )
        elif device.late:
            yield Finding(
                "unknown", device.name, "the time was up before it was read", fix="raise --timeout", owner=device.name
            )
        else:
            cause = f"The driver of {device.name} does not answer."
            observed = f"reading its sysfs files {device.problem}"
            yield Finding(
                "fail",
                device.name,
                observed=observed,
                cause=cause,
                fix="read the driver's messages",
                look=("dmesg | tail -50",),
                breaks=(labels.device(device.name),),
                owner=device.name,
            )
    by_name = {device.name: device for device in case.devices}
    for wanted in {port.device: port for port in case.expected.values() if port.device not in by_name}.values():
        yield replace(_absent(case, wanted), breaks=(labels.DEVICES,))
    for wanted in case.expected.values():
        found = by_name.get(wanted.device)
        if found and wanted.software and (fault := _software(case, wanted, found)):
            yield fault
        if found and not found.problem and all(port.number != wanted.port for port in found.ports):
            observed = f"{found.name} has {len(found.ports)} port(s)"
            cause = f"{found.name} has no port {wanted.port}."
            status: Status = "fail" if found.ports or not case.captured else "unknown"
            yield Finding(
                status,
                wanted.name,
                observed=observed,
                cause=cause,
                fix="correct the port's number",
                breaks=(labels.DEVICES,),
            )
    if not case.devices and not case.expected:
        cause = "This node has no RDMA device: no adapter's driver is loaded, and no soft-RoCE link was made."
        fix = "load the adapter's driver, or: rdma link add rxe0 type rxe netdev INTERFACE"
        observed = "every device is left out" if case.left_out else "/sys/class/infiniband is empty"
        yield Finding(
            "fail",
            "devices",
            observed=observed,
            cause=cause,
            fix=fix,
            needs=(labels.ADAPTERS, labels.NAMESPACE),
            breaks=(labels.DEVICES,),
        )

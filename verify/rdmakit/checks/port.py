"""Is each port up, and as expected?"""

from __future__ import annotations

from collections.abc import Iterator
from shlex import quote

from ..base.frozen import replace
from ..model.facts import Device, Port
from ..model.findings import Finding
from . import labels, remedies
from .case import Case
from .registry import check
from .signs import has_link, past_is_readable

_RESEAT = "reseat the cable and look at the switch port"


def _down(case: Case, device: Device, port: Port) -> Finding:
    observed = f"{port.state}, physical state {port.phys_state or 'unknown'}"
    netdev = case.facts.network.netdev(port.netdev)
    if port.link_layer == "Ethernet" and netdev:
        if netdev.up is False:
            cause = f"The interface {netdev.name} is set down, and the RDMA port follows it."
            tag = "network" if case.is_managed(netdev.name) else ""
            finding = Finding(
                "fail",
                port.name,
                observed=f"{observed}; {netdev.name} is down",
                cause=cause,
                fix=f"set {netdev.name} up",
                repair_tag=tag,
            )
            return remedies.for_interface(case, finding, netdev.name)
        cause = "The interface has no carrier: look at the cable, the transceiver and the switch port."
        observed = f"{observed}; {netdev.name} is {netdev.state}"
        return remedies.for_link(case, port, Finding("fail", port.name, observed=observed, cause=cause, fix=_RESEAT))
    diagnose = f"-C {quote(device.name)} -P {port.number}"
    if port.state in ("INIT", "ARMED"):
        manager = "its fabric manager" if device.lacks("subnet_manager") else "a subnet manager"
        cause = f"The link is up, but has not been configured by {manager}: none runs, or none reaches this port."
        fix = f"start {manager} on one host or switch of the fabric"
        look = () if device.lacks("subnet_manager") else (f"sminfo {diagnose}",)
        return Finding("fail", port.name, observed=observed, cause=cause, fix=fix, look=look, scope="fabric")
    if port.phys_state == "Disabled" and port.link_layer == "InfiniBand":
        return Finding(
            "fail",
            port.name,
            observed=observed,
            cause="The port is disabled, or has no cable.",
            fix="plug in its cable; if it has one, and nobody disabled it on purpose, enable it",
            look=remedies.link_queries(case.facts, device, port),
            commands=(f"ibportstate {diagnose} -D 0 {port.number} enable",),
        )
    cause = "The port has no link: the cable is out or bad, the far port is off, or the link is still training."
    return remedies.for_link(case, port, Finding("fail", port.name, observed=observed, cause=cause, fix=_RESEAT))


def _inactive(case: Case, device: Device, port: Port) -> Finding:
    finding, purpose = _down(case, device, port), case.purposes[port.name]
    if purpose.role == "fabric" and purpose.reason and not has_link(port):
        return replace(finding, observed=f"{finding.observed}; {purpose.reason}")
    if purpose.role != "unused":
        return finding
    if past_is_readable(port):
        return Finding("skip", port.name, f"{finding.observed}; {purpose.reason}")
    return replace(finding, status="warn", observed=f"{finding.observed}; whether it was ever in use cannot be read")


@check("port.state", awaited=True)
def state(case: Case) -> Iterator[Finding]:
    """Each port that is meant for RDMA is ACTIVE. One that was never cabled is skipped."""
    for device, port in case.ports:
        if port.state is None:
            finding = Finding("unknown", port.name, "its state cannot be read")
        elif port.active:
            details = (
                port.link_layer,
                f"{port.rate:g} Gb/s" if port.rate and port.link_layer == "InfiniBand" else port.netdev,
            )
            finding = Finding("pass", port.name, ", ".join(["ACTIVE", *filter(None, details)]))
        else:
            finding = _inactive(case, device, port)
        yield replace(
            finding,
            needs=(labels.NAMESPACE, labels.device(device.name)),
            breaks=(labels.link(port.name),),
            owner=port.name,
        )
    for device in case.devices:
        if not device.ports:
            yield Finding(
                "unknown",
                device.name,
                "its ports cannot be read",
                needs=(labels.device(device.name),),
                owner=device.name,
            )


def _set_link_type(case: Case, device: Device, port: Port, wanted: str) -> tuple[str, ...]:
    """The firmware numbers a card's ports. mlx5 makes each a PCI function of its own, whose port is always 1."""
    function = (device.pci or "").rpartition(".")[2]
    if function not in ("0", "1") or device.virtual_function or case.facts.system.virtual:
        return ()
    number = int(function) + 1 if device.provider == "mlx5" else port.number
    setting = f"LINK_TYPE_P{number}={'IB' if wanted == 'InfiniBand' else 'ETH'}"
    return (f"{remedies.nvidia_tool(case.facts, 'config')} -d {quote(device.pci or '')} -y set {setting}",)


@check("port.link_layer")
def link_layer(case: Case) -> Iterator[Finding]:
    """A port is InfiniBand or Ethernet, as expected."""
    for device, port in case.ports:
        wanted = case.wanted(port).link_layer
        if wanted and port.link_layer is None:
            yield Finding("unknown", port.name, "its link layer cannot be read")
        elif wanted and port.link_layer != wanted:
            cause = f"The port is set to {port.link_layer}, not {wanted}."
            known = device.provider in ("mlx4", "mlx5")
            yield Finding(
                "fail",
                port.name,
                observed=port.link_layer or "",
                cause=cause,
                fix="set the port's link type in the firmware, and reboot" if known else "correct the expectation",
                commands=_set_link_type(case, device, port, wanted) if known else (),
                breaks=(labels.link_layer(port.name),),
            )

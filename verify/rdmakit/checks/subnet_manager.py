"""Is a subnet manager alive, and could one on this node bind to its port?"""

from __future__ import annotations

from collections.abc import Iterator
from shlex import quote

from ..knowledge.verbs import NO_QP0
from ..model.facts import Device, Port
from ..model.findings import Finding, Status
from . import labels
from .case import Case
from .registry import check


def has_manager(device: Device, port: Port) -> bool:
    """Tell whether a port is one that opensm can manage, and from which it can be asked."""
    reachable = not device.virtual_function and not (port.cap_mask or 0) & NO_QP0
    return port.link_layer == "InfiniBand" and not device.lacks("subnet_manager") and reachable


@check("port.subnet_manager")
def alive(case: Case) -> Iterator[Finding]:
    """At level `full`, the subnet manager answers. A port stays ACTIVE after its manager has died."""
    for device, port in case.ports:
        if case.level != "full" or not port.active or port.link_layer != "InfiniBand" or device.iwarp:
            continue
        if not has_manager(device, port):
            yield Finding("unknown", port.name, "it cannot be asked from such a port", advisory=True, owner=port.name)
            continue
        outcome = case.probed.outcome("sminfo", port.name)
        if outcome and outcome.result == "ok":
            yield Finding("pass", port.name, outcome.detail)
        elif outcome and outcome.result == "failed":
            cause = (
                "The subnet manager is dead or cut off. Running jobs go on, "
                "but new connections through rdma_cm and link changes fail."
            )
            observed = f"no answer from LID {port.sm_lid}: {outcome.detail}"
            yield Finding(
                "fail",
                port.name,
                observed=observed,
                cause=cause,
                fix="start opensm on its host or switch",
                look=(f"sminfo -C {quote(device.name)} -P {port.number}",),
                scope="fabric",
                breaks=(labels.subnet_manager(port.name),),
                owner=port.name,
            )
        else:
            observed = outcome.detail if outcome else "asking it needs root and ib_umad"
            yield Finding("unknown", port.name, observed, advisory=not case.expectation.subnet_manager, owner=port.name)


@check("port.manager_binding", spares_jobs=True)
def binding(case: Case) -> Iterator[Finding]:
    """opensm runs, and its settings name a local InfiniBand port. Only a node that should manage the subnet fails."""
    status: Status = "fail" if case.expectation.subnet_manager else "warn"
    ports = [port for device in case.facts.devices or () for port in device.ports]
    if not ports or any(port.link_layer is None or port.gids is None for port in ports):
        if ports and case.expectation.subnet_manager:
            yield Finding("unknown", "opensm", "the ports' link layers or GUIDs cannot be read")
        return
    infiniband = [port for port in ports if port.link_layer == "InfiniBand"]
    if not infiniband and case.expectation.subnet_manager:
        cause = "This node has only Ethernet ports. RoCE has no subnet manager, and opensm cannot bind to such a port."
        yield Finding(
            "fail",
            "opensm",
            observed=", ".join(f"{port.name} is {port.link_layer}" for port in ports),
            cause=cause,
            fix="systemctl disable --now opensm",
        )
        return
    choices = ", ".join(f"{port.guid} ({port.name})" for port in infiniband) or "none"
    wrong = [line for line in case.facts.manager_guids if all(port.guid != line.text for port in infiniband)]
    for line in wrong:
        observed = f"{line.file}, line {line.number}, names {line.text}; the local InfiniBand ports are: {choices}"
        cause = "opensm is told to use a GUID that is not a local InfiniBand port's, so it cannot bind."
        yield Finding(
            status, "opensm", observed=observed, cause=cause, fix=f"put a local port's GUID into {quote(line.file)}"
        )
    system, managers = case.facts.system, case.facts.managers
    sees_all = managers is not None and system.uid == 0 and not system.private_dev
    runs = any(manager.name != "nvlsm" for manager in managers or ())
    if case.expectation.subnet_manager and sees_all and not runs and not wrong:
        cause = "This node should run a subnet manager. The fabric has no standby on it, and perhaps no manager at all."
        yield Finding(
            "fail",
            "opensm",
            observed="it does not run",
            cause=cause,
            fix="start opensm, and read its log",
            look=("systemctl status '*opensm*'",),
        )

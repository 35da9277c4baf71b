"""Does each RDMA device exist, and are its nodes in /dev/infiniband right and open to users?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from shlex import quote

from ..expectation import ExpectedPort
from ..facts.model import Device, DeviceNode, Unit
from ..findings import Finding, Status
from .case import Case
from .registry import check

_DEVICE_SETTINGS = ("DevicePolicy", "DeviceAllow", "InaccessiblePaths", "TemporaryFileSystem", "RootDirectory")
_SHARED_MODE, _ROOT_MODE = "666", "600"


def _renamed(case: Case, wanted: ExpectedPort) -> Device | None:
    """Return the device that an expected one most likely became."""
    names = {port.device for port in case.expectation.ports}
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
        return Finding("fail", name, observed, cause, f"rdma dev set {quote(other.name)} name {quote(name)}")
    cause = (
        f"The device {name} does not exist: its driver is not loaded, its adapter is gone, "
        "or its software link was not made."
    )
    return Finding(
        "fail", name, observed, cause, "rdma link; dmesg | tail -50", "drivers", needs=("adapter", "namespace")
    )


@check("device.facts")
def facts_read(case: Case) -> Iterator[Finding]:
    """Every part of the node could be read. The checks on a part that could not are silent, so this one is not."""
    for section, problem in case.facts.problems.items():
        cause = "A driver, a file system or a name service does not answer, or the time was too short."
        yield Finding("unknown", section, f"reading {section} {problem}", cause, "dmesg | tail -50; or raise --timeout")


@check("device.namespace")
def namespace(case: Case) -> Iterator[Finding]:
    """The network namespace does not hide the devices, or the interfaces that RoCE needs."""
    facts = case.facts
    if not facts.system.other_netns:
        return
    fix = "run in the host's network namespace, or move the device there: rdma dev set DEVICE netns NAME"
    if settings := _unit_settings(case, "PrivateNetwork", "NetworkNamespacePath"):
        fix = f"systemctl edit {quote(case.workload[5:])}, and take out {settings}"
    unlisted = any(outcome.result == "unlisted" for outcome in case.probed.outcomes)
    if facts.system.exclusive_netns and (not facts.devices or unlisted):
        cause = "RDMA is in exclusive namespace mode, and no device belongs to this network namespace."
        yield Finding(
            "fail",
            "netns",
            "netns mode is exclusive",
            cause,
            f"rdma system set netns shared; or {fix}",
            breaks=("namespace",),
        )
    elif case.ports and all(
        port.link_layer == "Ethernet" and not facts.network.netdev(port.netdev) for _, port in case.ports
    ):
        cause = "This network namespace lacks the interfaces of the RoCE ports, so their GIDs cannot be used."
        interfaces = ", ".join(netdev.name for netdev in facts.network.netdevs)
        yield Finding("fail", "netns", f"its interfaces are: {interfaces}", cause, fix, breaks=("namespace",))


@check("device.present")
def present(case: Case) -> Iterator[Finding]:
    """The node has an RDMA device, and every expected device and port exists under its expected name."""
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
        elif device.problem == "ran out of time":
            yield Finding(
                "unknown", device.name, "the time was up before it was read", fix="raise --timeout", owner=device.name
            )
        else:
            cause = f"The driver of {device.name} does not answer."
            observed = f"reading its sysfs files {device.problem}"
            yield Finding(
                "fail",
                device.name,
                observed,
                cause,
                "dmesg | tail -50",
                breaks=(f"device:{device.name}",),
                owner=device.name,
            )
    by_name = {device.name: device for device in case.devices}
    for wanted in {port.device: port for port in case.expected.values() if port.device not in by_name}.values():
        yield replace(_absent(case, wanted), breaks=("devices",))
    for wanted in case.expected.values():
        found = by_name.get(wanted.device)
        if found and not found.problem and all(port.number != wanted.port for port in found.ports):
            observed = f"{found.name} has {len(found.ports)} port(s)"
            cause = f"{found.name} has no port {wanted.port}."
            status: Status = "fail" if found.ports or not case.captured else "unknown"
            yield Finding(status, wanted.name, observed, cause, "correct the port's number", breaks=("devices",))
    if not case.devices and not case.expected:
        cause = "This node has no RDMA device: no adapter's driver is loaded, and no soft-RoCE link was made."
        fix = "load the adapter's driver, or: rdma link add rxe0 type rxe netdev INTERFACE"
        observed = "every device is left out" if case.left_out else "/sys/class/infiniband is empty"
        yield Finding(
            "fail", "devices", observed, cause, fix, "drivers", needs=("adapter", "namespace"), breaks=("devices",)
        )


def _unit_settings(case: Case, *keys: str) -> str:
    """Return those of the workload's settings that are in force, as a unit file has them."""
    unit = next((unit for unit in case.facts.units if case.workload == f"unit {unit.name}"), Unit(""))
    return ", ".join(
        f"{key}={value}" for key in keys for value in unit.properties.get(key, ()) if value not in ("", "no", "auto")
    )


def _sandboxed(case: Case, subject: str, node: DeviceNode) -> Finding:
    settings = _unit_settings(case, "PrivateDevices") or _unit_settings(case, *_DEVICE_SETTINGS)
    seen = f"inside it, {node.path} is {'missing' if node.found == 'missing' else 'forbidden'}"
    allow = "DeviceAllow=char-infiniband_verbs rw, DeviceAllow=/dev/infiniband/rdma_cm rw"
    fix = (
        f"systemctl edit {quote(case.workload[5:])}, and set {'PrivateDevices=no' if 'Private' in settings else allow}"
    )
    return Finding(
        "fail", subject, seen, f"The unit's sandbox ({settings or 'its slice'}) keeps it from the RDMA devices.", fix
    )


def _node_fault(case: Case, subject: str, node: DeviceNode, mode: str) -> Finding | None:
    """Return what keeps this process from opening a node, if anything does."""
    path, number = quote(node.path), (node.number or "").replace(":", " ")
    make = f"mkdir -p /dev/infiniband && mknod -m {mode} {path} c {number}"
    if case.workload.startswith("unit ") and (node.found == "missing" or node.error == "EPERM"):
        return _sandboxed(case, subject, node)
    if case.facts.system.private_dev and (node.found == "missing" or node.error == "EPERM"):
        cause = "This container or sandbox was not given the RDMA device nodes."
        return Finding(
            "fail",
            subject,
            f"{node.path} is {'missing' if node.found == 'missing' else 'forbidden'}",
            cause,
            f"hand it {node.path}, as with --device {path}",
        )
    if node.found == "missing":
        cause = f"The device node {node.path} is gone, and udev does not make it again."
        return Finding("fail", subject, f"{node.path} does not exist", cause, make, "limits")
    if node.found != node.number:
        cause = f"{node.path} is a stale device node, with no driver or the wrong one behind it."
        return Finding(
            "fail",
            subject,
            f"{node.path} is {node.found}; the kernel's number is {node.number}",
            cause,
            f"rm {path} && {make}",
            "limits",
        )
    if node.error == "EACCES" and mode == _SHARED_MODE:
        return _closed(subject, node, "this user")
    if node.error and node.error != "EACCES":
        policy = node.error == "EPERM"
        cause = f"{'A device policy (cgroup)' if policy else 'The driver'} refuses to open {node.path}."
        return Finding(
            "fail",
            subject,
            f"opening {node.path} gives {node.error}",
            cause,
            "allow char-infiniband_verbs and rdma_cm for this cgroup" if policy else "dmesg | tail -50",
        )
    return None


def _closed(subject: str, node: DeviceNode, whom: str) -> Finding:
    observed = f"{node.path} has mode {node.mode:04o} and group {node.group}; {whom} gets EACCES"
    return Finding(
        "fail",
        subject,
        observed,
        f"File permissions close {node.path} to {whom}.",
        f"chmod 755 /dev/infiniband && chmod 666 {quote(node.path)}",
        "limits",
    )


def _node(case: Case, subject: str, node: DeviceNode | None, mode: str = _SHARED_MODE) -> Finding:
    if node is None or node.number is None or node.found is None:
        return Finding(
            "unknown",
            subject,
            "the capture has no device nodes" if case.captured else "the kernel offers no node for it",
        )
    return _node_fault(case, subject, node, mode) or Finding("pass", subject, node.path)


@check("device.node")
def uverbs_node(case: Case) -> Iterator[Finding]:
    """Each device's uverbs node exists, has the kernel's number, and opens."""
    for device in case.devices:
        needs = ("module:ib_uverbs", "namespace", f"device:{device.name}")
        yield replace(
            _node(case, device.name, device.uverbs), needs=needs, breaks=(f"node:{device.name}",), owner=device.name
        )


def _fate(node: DeviceNode) -> tuple[bool, str | None]:
    return node.found == "missing", node.error


def _folder_exists(case: Case) -> bool:
    nodes = [
        case.facts.cm_node,
        *(
            node
            for device in case.facts.devices or ()
            for node in (device.uverbs, *(port.umad for port in device.ports))
        ),
    ]
    return any(node and node.found != "missing" for node in nodes)


@check("device.cm")
def cm_node(case: Case) -> Iterator[Finding]:
    """The connection manager's node, /dev/infiniband/rdma_cm, exists, has the kernel's number, and opens."""
    node = case.facts.cm_node
    if all(device.lacks("rdma_cm") for device in case.devices):
        return
    if not case.captured and node and node.number is None:
        return  # The node comes with the module, and module.loadable speaks for that.
    finding = _node(case, "rdma_cm", node)
    # One sandbox, or one lost folder, keeps out all nodes at once.
    alike = [device for device in case.devices if node and device.uverbs and _fate(device.uverbs) == _fate(node)]
    confined = case.facts.system.private_dev or bool(case.workload) or not _folder_exists(case)
    if (
        finding.status == "fail"
        and case.facts.system.private_dev
        and not case.workload
        and len(alike) < len(case.devices)
    ):
        finding = replace(finding, status="warn")  # Many containers get verbs alone on purpose.
    yield replace(finding, needs=tuple(f"node:{device.name}" for device in alike if confined), breaks=("node:rdma_cm",))


@check("device.umad")
def umad_node(case: Case) -> Iterator[Finding]:
    """The nodes that opensm and the diagnostics open exist and are right. They fail a node that expects ib_umad."""
    expected = case.expectation.subnet_manager or "ib_umad" in case.expectation.modules
    if case.captured or case.facts.system.private_dev:
        return
    for _, port in case.ports:
        for node in filter(None, (port.umad, port.issm)):
            finding = _node(case, port.name, node, _ROOT_MODE)
            if finding.status == "fail":
                cause = f"{finding.cause} opensm and the diagnostics cannot open {port.name}."
                finding = replace(finding, status="fail" if expected else "warn", cause=cause)
                needs = () if _folder_exists(case) else (f"node:{port.device}",)
                yield replace(finding, needs=needs, owner=port.name)
                break


@check("device.access")
def access(case: Case) -> Iterator[Finding]:
    """An unprivileged user can open the nodes that root can. Access kept to a group is a warning."""
    if case.focused:
        return
    nodes = [(device.name, device.name, device.uverbs) for device in case.devices] + [
        ("rdma_cm", "", case.facts.cm_node)
    ]
    for subject, owner, node in nodes:
        if node is None or node.user_error is None:
            continue
        finding = (
            _closed(subject, node, "an ordinary user") if node.user_error else Finding("pass", subject, "open to users")
        )
        if node.user_error and node.group and node.mode & 0o060 == 0o060:
            cause = f"Only members of group {node.group} can open {node.path}."
            finding = Finding("warn", subject, finding.observed, cause, "rdmakit check --user NAME tests one user")
        yield replace(finding, owner=owner, breaks=(f"access:{subject}",) if finding.status == "fail" else ())

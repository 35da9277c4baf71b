"""Are the nodes in /dev/infiniband right, and open to users?"""

from __future__ import annotations

from collections.abc import Iterator
from shlex import quote

from ..base.frozen import replace
from ..model.facts import Device, DeviceNode
from ..model.findings import UNCONFIRMED, Finding
from . import labels, remedies
from .case import Case
from .module import where
from .registry import check

_DEVICE_SETTINGS = ("DevicePolicy", "DeviceAllow", "InaccessiblePaths", "TemporaryFileSystem", "RootDirectory")
_SHARED_MODE, _ROOT_MODE = "666", "600"
_FOLDER = "/dev/infiniband"


def _sandboxed(case: Case, subject: str, node: DeviceNode) -> Finding:
    private = case.unit_settings("PrivateDevices")
    settings = private or case.unit_settings(*_DEVICE_SETTINGS)
    seen = f"inside it, {node.path} is {'missing' if node.found == 'missing' else 'forbidden'}"
    allow = "DeviceAllow=char-infiniband_verbs rw, DeviceAllow=/dev/infiniband/rdma_cm rw"
    fix = f"systemctl edit {quote(case.unit)}, and set {'PrivateDevices=no' if private else allow}"
    return Finding(
        "fail",
        subject,
        observed=seen,
        cause=f"The unit's sandbox ({settings or 'its slice'}) keeps it from the RDMA devices.",
        fix=fix,
    )


def _numbers(node: DeviceNode) -> str:
    return " ".join(map(quote, (node.number or "").split(":")))


def mknod_command(node: DeviceNode) -> str:
    return f"mkdir -p /dev/infiniband && mknod -m {_ROOT_MODE} {quote(node.path)} c {_numbers(node)}"


def _chmod(mode: str, path: str) -> str:
    """What has an owner or a group was closed on purpose, and a user who is shut out cannot see that."""
    return f"find {quote(path)} -maxdepth 0 -uid 0 -gid 0 -exec chmod {mode} {{}} +"


def _shared_nodes(case: Case) -> list[DeviceNode]:
    nodes = (case.facts.cm_node, *(device.uverbs for device in case.facts.devices or ()))
    return [node for node in nodes if node and node.number]


def _private_nodes(case: Case) -> list[DeviceNode]:
    ports = [port for device in case.facts.devices or () for port in device.ports]
    return [node for port in ports for node in (port.umad, port.issm) if node and node.number]


def _remaking(case: Case, node: DeviceNode, mode: str) -> tuple[str, ...]:
    """Make a node with the access that the site means it to have: by udev's rules, or else as its siblings have it."""
    path, commands = quote(node.path), [remedies.make_folder(_FOLDER)]
    if node.found == "not a device":
        mkdir, move = remedies.set_aside(node.path)
        commands += [mkdir, f"[ -c {path} ] || {{ {move}; }}"]
    elif node.found != "missing":
        commands.append(f"rm -f {path}")
    else:
        commands.append(f"[ -e {path} ] || rm -f {path}")  # A link that leads nowhere.
    siblings = _shared_nodes(case) if mode == _SHARED_MODE else _private_nodes(case)
    like = next((one for one in siblings if one.found == one.number and (one.owner or one.group)), None)
    access = [f"udevadm trigger --action=add --name-match={path}", "udevadm settle"]
    if node.rule:
        mode = _ROOT_MODE
    elif like:
        mode, access = f"{like.mode:o}", [f"chown {like.owner}:{like.group} {path}"]
    return (*commands, f"[ -e {path} ] || mknod -m {mode} {path} c {_numbers(node)}", *access)


def _node_fault(case: Case, subject: str, node: DeviceNode, mode: str) -> Finding | None:
    """Return what keeps this process from opening a node, if anything does."""
    if case.unit and (node.found == "missing" or node.error == "EPERM"):
        return _sandboxed(case, subject, node)
    if case.facts.system.private_dev and (node.found == "missing" or node.error == "EPERM"):
        cause = "This container or sandbox was not given the RDMA device nodes."
        return Finding(
            "fail",
            subject,
            observed=f"{node.path} is {'missing' if node.found == 'missing' else 'forbidden'}",
            cause=cause,
            fix=f"hand it {node.path}: with --device {quote(node.path)}, "
            "or in a pod by an RDMA device plugin's resource",
        )
    if node.found == "missing":
        cause = f"The device node {node.path} is gone, and udev does not make it again."
        return Finding(
            "fail",
            subject,
            observed=f"{node.path} does not exist",
            cause=cause,
            fix="make it again",
            commands=_remaking(case, node, mode),
            repair_tag="limits",
        )
    if node.found != node.number:
        cause = f"{node.path} is a stale device node, with no driver or the wrong one behind it."
        return Finding(
            "fail",
            subject,
            observed=f"{node.path} is {node.found}; the kernel's number is {node.number}",
            cause=cause,
            fix="replace it",
            commands=_remaking(case, node, mode),
            repair_tag="limits",
        )
    if node.error == "EACCES" and mode == _SHARED_MODE:
        return _closed(subject, node, "this user")
    if node.error and node.error != "EACCES":
        policy = node.error == "EPERM"
        cause = f"{'A device policy (cgroup)' if policy else 'The driver'} refuses to open {node.path}."
        return Finding(
            "fail",
            subject,
            observed=f"opening {node.path} gives {node.error}",
            cause=cause,
            fix="allow char-infiniband_verbs and rdma_cm for this cgroup" if policy else "read the driver's messages",
            look=() if policy else ("dmesg | tail -50",),
        )
    return None


def _policy(node: DeviceNode) -> str:
    """Return how the site has closed a node on purpose, or nothing. A bare chmod would not outlast a boot."""
    if node.rule:
        return f"the udev rule {where(node.rule)}"
    return f"its owner {node.owner} and group {node.group}" if node.owner or node.group else ""


def _closed(subject: str, node: DeviceNode, whom: str) -> Finding:
    observed = f"{node.path} has mode {node.mode:04o} and group {node.group}; {whom} gets EACCES"
    is_open = node.mode & 0o666 == 0o666
    if node.folder_mode is not None:
        observed = f"{_FOLDER} has mode {node.folder_mode:04o}; {whom} gets EACCES for {node.path}"
        is_open = node.folder_mode & 0o111 == 0o111
    if is_open:
        return Finding("fail", subject, observed=observed, cause=f"Its mode lets everyone in. {UNCONFIRMED}")
    if policy := _policy(node):
        cause = f"The site keeps {node.path} to some users, by {policy}."
        return Finding(
            "fail",
            subject,
            observed=observed,
            cause=cause,
            fix="let the user in, as by adding them to the node's group",
        )
    return Finding(
        "fail",
        subject,
        observed=observed,
        cause=f"File permissions close {node.path} to {whom}.",
        fix="open it to all users, as the kernel makes it",
        commands=(_chmod("755", _FOLDER), _chmod(_SHARED_MODE, node.path)),
        repair_tag="limits",
    )


def _node(case: Case, subject: str, node: DeviceNode | None, mode: str = _SHARED_MODE) -> Finding:
    if node is None or node.number is None or node.found is None:
        return Finding(
            "unknown",
            subject,
            "the capture has no device nodes" if case.captured else "the kernel offers no node for it",
        )
    return _node_fault(case, subject, node, mode) or Finding("pass", subject, node.path)


def _for_those_it_hides(case: Case, device: Device) -> Iterator[str]:
    """Yield the commands for the nodes whose findings are blocked by that of a device's uverbs node."""
    hidden = []
    if case.workload or not _folder_exists(case):
        hidden.append((case.facts.cm_node, _SHARED_MODE))
    if not _folder_exists(case):
        hidden += [(node, _ROOT_MODE) for port in device.ports for node in (port.umad, port.issm)]
    for node, mode in hidden:
        yield from _node(case, "", node, mode).commands[1:]  # The first is for the folder.


@check("device.node", per_workload=True, awaited=True)
def uverbs_node(case: Case) -> Iterator[Finding]:
    """Each device's uverbs node exists, has the kernel's number, and opens."""
    for device in case.devices:
        needs = (labels.module("ib_uverbs"), labels.NAMESPACE, labels.device(device.name))
        finding = _node(case, device.name, device.uverbs)
        if finding.commands:
            finding = replace(finding, commands=(*finding.commands, *_for_those_it_hides(case, device)))
        yield replace(
            finding,
            needs=needs,
            breaks=(labels.device_node(device.name),),
            owner=device.name,
        )


def _fate(node: DeviceNode) -> tuple[bool, str | None]:
    return node.found == "missing", node.error


def _folder_exists(case: Case) -> bool:
    return any(node.found != "missing" for node in (*_shared_nodes(case), *_private_nodes(case)))


@check("device.cm", per_workload=True, awaited=True)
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
    yield replace(
        finding,
        needs=tuple(labels.device_node(device.name) for device in alike if confined),
        breaks=(labels.device_node("rdma_cm"),),
    )


@check("device.umad", spares_jobs=True)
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
                finding = replace(finding, status="fail" if expected else "warn", cause=cause, effect="spares-jobs")
                needs = () if _folder_exists(case) else (labels.device_node(port.device),)
                yield replace(finding, needs=needs, owner=port.name)
                break


@check("device.access")
def access(case: Case) -> Iterator[Finding]:
    """An unprivileged user can open the nodes that root can. Access that the site has narrowed is a warning."""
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
        if node.user_error and _policy(node) and node.mode & 0o006 != 0o006:
            finding = replace(finding, status="warn", fix="rdmakit check --user NAME tests one user")
        elif node.user_error and node.mode & 0o006 == 0o006:
            observed, cause = (
                f"an ordinary user gets {node.user_error} for {node.path}",
                "The folder /dev/infiniband is closed to ordinary users.",
            )
            finding = Finding(
                "fail",
                subject,
                observed=observed,
                cause=cause,
                fix="open the folder to all users",
                commands=(_chmod("755", _FOLDER),),
                repair_tag="limits",
                needs=(labels.DEVICE_FOLDER,),
                breaks=(labels.DEVICE_FOLDER,),
            )
        yield replace(
            finding,
            owner=owner,
            breaks=(labels.user_access(subject), *finding.breaks) if finding.status == "fail" else (),
        )

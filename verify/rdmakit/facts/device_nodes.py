"""The device nodes in /dev/infiniband."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterable, Iterator

from ..model.facts import DeviceNode, Line
from .tree import Tree

FOLDER = "/dev/infiniband"
_NOBODY = 65534


def open_error(path: str) -> str:
    """Open a node and close it again. Return the errno's name, or nothing if it opened."""
    try:
        os.close(os.open(path, os.O_RDWR | os.O_NONBLOCK))
    except OSError as error:
        return errno.errorcode.get(error.errno or 0, str(error.errno))
    return ""


def _rule(tree: Tree, name: str) -> Line | None:
    """Return the site's udev rule that closes a node to some users. Only a node that is not as usual needs the look."""
    from . import udev

    rule = udev.access(tree, name)
    return rule.line if rule and rule.mode and not rule.mode.endswith(("6", "7")) else None


def _read(tree: Tree, name: str, number: str | None) -> DeviceNode:
    path = f"{FOLDER}/{name}"
    if not tree.live:  # Archives rarely keep device nodes, so their absence proves nothing.
        return DeviceNode(path, number)
    try:
        status = os.stat(path)
    except PermissionError:
        folder = tree.status(FOLDER)
        return DeviceNode(
            path, number, number, error="EACCES", folder_mode=stat.S_IMODE(folder.st_mode) if folder else 0
        )
    except OSError:
        return DeviceNode(path, number, "missing", rule=_rule(tree, name))
    is_device = stat.S_ISCHR(status.st_mode)
    found = f"{os.major(status.st_rdev)}:{os.minor(status.st_rdev)}" if is_device else "not a device"
    # Opening issm announces a subnet manager to the fabric, and a wrong number may be any other device.
    safe = found == number and not name.startswith("issm")
    as_the_kernel_makes_it = found == number and (status.st_mode & stat.S_IWOTH or name.startswith(("umad", "issm")))
    return DeviceNode(
        path,
        number,
        found,
        mode=stat.S_IMODE(status.st_mode),
        group=status.st_gid,
        error=open_error(path) if safe else None,
        owner=status.st_uid,
        rule=None if as_the_kernel_makes_it else _rule(tree, name),
    )


def _find(tree: Tree, folder: str, prefix: str, **attributes: str) -> DeviceNode | None:
    for name in tree.names(folder) or ():
        if name.startswith(prefix) and all(
            tree.value(f"{folder}/{name}/{key}") == value for key, value in attributes.items()
        ):
            return _read(tree, name, tree.value(f"{folder}/{name}/dev"))
    return None


def of_device(tree: Tree, device: str) -> DeviceNode | None:
    """Return a device's uverbs node, or None if the kernel offers none."""
    return _find(tree, "/sys/class/infiniband_verbs", "uverbs", ibdev=device)


def of_port(tree: Tree, kind: str, device: str, port: int) -> DeviceNode | None:
    """Return a port's umad or issm node, or None if the kernel offers none."""
    return _find(tree, "/sys/class/infiniband_mad", kind, ibdev=device, port=str(port))


def of_connection_manager(tree: Tree) -> DeviceNode:
    """Return the rdma_cm node. It has no number while rdma_ucm is not loaded."""
    return _read(tree, "rdma_cm", tree.value("/sys/class/misc/rdma_cm/dev"))


def open_unprivileged(paths: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Give up root for good, then try each node. Root ignores file modes, so its own success proves little."""
    os.setgroups([])
    os.setgid(_NOBODY)
    os.setuid(_NOBODY)
    for path in paths:
        yield path, open_error(path)

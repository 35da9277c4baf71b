"""What uses RDMA on a node, and would be cut off by a reboot or by unloading its modules."""

from __future__ import annotations

import re

from ..facts.tree import Tree

_STACKS_OWN = ("ibacm", "iwpmd", "srp_daemon", "opensm")


def processes(tree: Tree, but: tuple[str, ...] = ()) -> list[str]:
    """Return the processes that have an RDMA device open for verbs."""
    found = []
    for pid in filter(str.isdecimal, tree.unsorted("/proc")):
        links = (tree.link(f"/proc/{pid}/fd/{fd}") or "" for fd in tree.unsorted(f"/proc/{pid}/fd"))
        if any(link.startswith("uverbs") for link in links) and (name := tree.value(f"/proc/{pid}/comm")) not in but:
            found.append(f"{name} ({pid})")
    return found


def find(tree: Tree) -> list[str]:
    """Return the mounts, disks and processes, in words."""
    found = []
    for source, point, kind, options in tree.mounts():
        by_rdma = "@o2ib" in source or (kind != "cgroup" and re.search("(^|,)(proto=)?rdma6?(,|$)", options))
        if by_rdma or (kind == "beegfs" and "beegfs" in (tree.names("/sys/module/ib_core/holders") or ())):
            found.append(f"the {kind} mount {point}")
    for name in tree.names("/sys/class/nvme") or ():
        if tree.value(f"/sys/class/nvme/{name}/transport") == "rdma":
            found.append(f"the NVMe controller {name}")
    return found + [f"the process {name}" for name in processes(tree, _STACKS_OWN)]

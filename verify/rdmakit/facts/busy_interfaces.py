"""The interfaces that a node must not lose: those that carry Ansible's connection or a mounted file system."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator, Mapping

from ..model.facts import Network
from .rtnetlink import route
from .tree import Tree

_IPV4 = r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}"


def _ssh_connection(tree: Tree) -> list[str]:
    """Return SSH_CONNECTION's words. sudo drops the variable, so it is looked for in this process's ancestors."""
    pid = "self"
    while pid != "0":
        if found := re.search(r"(?:^|\0)SSH_CONNECTION=([^\0]+)", tree.text(f"/proc/{pid}/environ") or ""):
            return found[1].split()
        parent = re.search(r"PPid:\s*([0-9]+)", tree.text(f"/proc/{pid}/status") or "")
        pid = parent[1] if parent else "0"
    return []


def _servers(tree: Tree) -> Iterator[tuple[str, str]]:
    for source, point, kind, options in tree.mounts():
        for address in re.findall(rf"(?:^|[,:/])({_IPV4})[@:/]", source) + re.findall(
            rf"(?:^|,)addr=({_IPV4})", options
        ):
            yield address, f"the {kind} mount {point}"
    for name in tree.names("/sys/class/nvme") or ():
        for address in re.findall(rf"(?:^|,)traddr=({_IPV4})", tree.value(f"/sys/class/nvme/{name}/address") or ""):
            yield address, f"the NVMe controller {name}"


def remote_ends(tree: Tree) -> list[tuple[str, str]]:
    """Return the addresses that the node must go on reaching, each with what needs it."""
    return [
        *((client.partition("%")[0], "Ansible's connection") for client in _ssh_connection(tree)[:1]),
        *_servers(tree),
    ]


def _direct(tree: Tree, network: Network) -> Iterator[tuple[str, str]]:
    client, _, server, _ = [*_ssh_connection(tree), "", "", "", ""][:4]
    for netdev in network.netdevs:
        if any(found.address == server.partition("%")[0] for found in netdev.addresses or ()):
            yield netdev.name, "Ansible's connection"
    if re.fullmatch(_IPV4, client):
        yield route(client, server), "Ansible's connection"
    yield from ((route(address), what) for address, what in _servers(tree))
    for _, point, kind, _ in tree.mounts():
        if kind in ("gpfs", "beegfs", "wekafs"):  # They do not say which servers they use.
            yield from (
                (netdev.name, f"perhaps the {kind} mount {point}") for netdev in network.netdevs if netdev.addresses
            )


def refusals(carried: Mapping[str, str], names: Iterable[str], allowed: Container[str], deed: str) -> list[str]:
    """Refuse to do something to the interfaces that carry what must not be cut off. `deed` has {} for the name."""
    return [
        f"{deed.format(name)}, but it carries {carried[name]}. If it may be cut off, list it in "
        "rdmakit_disruptible_interfaces."
        for name in dict.fromkeys(names)
        if name in carried and name not in allowed
    ]


def find(tree: Tree, network: Network) -> dict[str, str]:
    """Return what each such interface carries. A bond's slaves and a VLAN's parent carry it too."""
    found: dict[str, str] = {}
    pending = list(_direct(tree, network))
    while pending:
        name, what = pending.pop(0)
        if name and name not in found:
            found[name] = what
            below = [
                entry.removeprefix("lower_")
                for entry in tree.unsorted(f"/sys/class/net/{name}")
                if entry.startswith("lower_")
            ]
            pending += [(lower, what) for lower in (*below, name.rpartition(".")[0])]
    return found

"""Gathers the suspects and defects among the files that a failed program touched, and among the kernel's settings."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..base.errors import InputError
from ..checks.case import Case
from ..facts import elf, mounts, origins, rtnetlink
from ..facts.tree import Tree
from ..model.inquiry import Defect, Suspect
from ..model.probes import LARGE_REGION_BYTES, Outcome, Target
from ..packages.choose import manager_for

_PRELOAD = "/etc/ld.so.preload"
_FEW_MAPS = 1000  # The kernel's default is 65530.


def _stem(path: str) -> str:
    """Return what a library's file shares with the links to it: libmlx5 for libmlx5-rdmav34.so and libmlx5.so.1.22."""
    return re.split(r"\.so|-rdmav|-[0-9]+\.", os.path.basename(path))[0]


def sysfs_paths(case: Case) -> list[str]:
    classes = [f"/sys/class/{name}" for name in ("infiniband", "infiniband_verbs", "misc/rdma_cm")]
    return [*classes, *(f"/sys/class/infiniband/{device.name}" for device in case.devices)]


class Touched:
    """The files that RDMA programs touch on this node. `tried` are the paths in the loader's trace."""

    def __init__(self, tree: Tree, case: Case, tried: Sequence[str]) -> None:
        self._tree, self._case = tree, case
        nodes = (case.facts.cm_node, *(device.uverbs for device in case.devices))
        self.nodes = [node.path for node in nodes if node and node.number]
        self._build = next(iter(case.userspace.builds), None)
        providers = self._build.providers if self._build else ()
        picked = [copy.path for library in case.userspace.libraries[:2] for copy in library.copies[:1]]
        picked += [provider.plugin.path if provider.plugin else provider.wanted_path for provider in providers]
        # libibverbs loads every provider that is installed, and needs only its own devices'.
        wanted = {f"lib{device.provider}" for device in case.devices}
        found = [path for path in tried if os.path.lexists(path)]
        self._spare = [path for path in found if "-rdmav" in path and _stem(path) not in wanted]
        self.libraries = list(dict.fromkeys([*(path for path in found if path not in self._spare), *picked]))
        folder = self._build.config_folder if self._build else "/etc/libibverbs.d"
        self.settings = [folder, *(f"{folder}/{provider.name}.driver" for provider in providers)]

    @property
    def needed(self) -> list[str]:
        return [*self.nodes, *self.libraries, *self.settings]

    def mounts(self) -> Iterator[Suspect]:
        return mounts.suspects(self._tree, self.nodes, self.libraries, [*self.settings, *sysfs_paths(self._case)])

    def wrong(self, altered: Sequence[Defect]) -> set[str]:
        """Return the real paths of the needed files that are certainly not what they should be."""
        case, build = self._case, self._build
        nodes = filter(None, (case.facts.cm_node, *(device.uverbs for device in case.devices)))
        paths = [node.path for node in nodes if node.found != node.number]
        paths += [defect.name for defect in altered if self.is_needed(defect)]
        if build:
            paths += [f"{build.config_folder}/{one.name}.driver" for one in build.providers if not one.listed]
        return set(map(self._tree.real, paths))

    def shadows(self) -> Iterator[Suspect]:
        """Yield each library that the loader took in place of the system's."""
        tree, home = self._tree, self._case.userspace.system_folder
        for path in self.libraries:
            systems = f"{home}/{os.path.basename(path)}"
            if tree.exists(path) and tree.exists(systems) and tree.real(path) != tree.real(systems):
                yield Suspect("shadow", f"{tree.real(os.path.dirname(path))}/{os.path.basename(path)}", systems)

    def extras(self, altered: Sequence[Defect]) -> Iterator[Suspect]:
        """Yield what gets loaded though RDMA does not need it: preloads, and other devices' damaged providers."""
        tree = self._tree
        if lines := list(tree.lines([_PRELOAD])):
            yield Suspect("file", _PRELOAD, origin=lines[0])
        folder, packages = self.settings[0], {defect.name: defect.package for defect in altered}
        lines = list(
            tree.lines(path for name in tree.names(folder) or () if os.path.isfile(path := f"{folder}/{name}"))
        )
        for path in self._spare:
            name = re.escape(_stem(path).removeprefix("lib"))
            listing = next((line for line in lines if re.search(rf"(\s|/lib){name}\s*$", line.text)), None)
            yield Suspect("file", path, packages.get(path, ""), listing)

    def compare_with_packages(self) -> tuple[list[Defect], list[str]]:
        """Return the libraries that are not as their packages have them, and the paths of those that are."""
        tree, altered, intact = self._tree, [], []
        try:
            manager = manager_for(tree)
        except InputError:
            return [], []
        owners: dict[str, str] = {}
        for path in (*self.libraries, *self._spare):
            if (spelt := self._as_listed(path)) not in owners and (package := manager.owner(spelt)):
                owners.update(dict.fromkeys(map(self._as_listed, manager.paths(package)), package))
        changed = {self._as_listed(change.path) for change in manager.changes(set(owners.values()))}
        for path in (*self.libraries, *self._spare):
            package, real = owners.get(self._as_listed(path)), tree.real(path)
            if package is None:
                continue
            if not os.path.lexists(path):
                altered.append(Defect("altered", path, "is missing", package))
            elif _stem(real) != _stem(path):
                altered.append(Defect("altered", path, f"is a link to {real}", package))
            elif os.path.isdir(path):
                altered.append(Defect("folder", path, "is a folder", package))
            elif real in changed or not os.path.isfile(real):
                words = elf.damage(tree, path) or f"is not as the package {package} has it"
                altered.append(Defect("altered", path, words if real == path else f"(that is {real}) {words}", package))
            else:
                intact.append(path)
        return list({self._as_listed(defect.name): defect for defect in altered}.values()), intact

    def _as_listed(self, path: str) -> str:
        """Return a path with its folder resolved, since /lib is /usr/lib."""
        return f"{self._tree.real(os.path.dirname(path))}/{os.path.basename(path)}"

    def is_needed(self, defect: Defect) -> bool:
        return defect.name not in self._spare


def _sysctl(tree: Tree, name: str, words: str) -> Defect:
    value = tree.value(f"/proc/sys/{name.replace('.', '/')}") or ""
    return Defect("sysctl", name, f"is {value}, {words}", origin=origins.of_sysctl(tree, name, value))


def of_memory(tree: Tree, failed: Sequence[Outcome]) -> Iterator[Defect]:
    """Yield the sysctls by which the kernel must refuse memory."""
    if not any(outcome.errno == errno.ENOMEM for outcome in failed):
        return
    kib = {name: int(value) for name, value in re.findall(r"(\w+): +(\d+) kB", tree.text("/proc/meminfo") or "")}
    left = kib.get("CommitLimit", 0) - kib.get("Committed_AS", 0)
    if tree.number("/proc/sys/vm/overcommit_memory") == 2 and left << 10 < 2 * LARGE_REGION_BYTES:
        yield _sysctl(tree, "vm.overcommit_memory", f"and only {max(0, left) >> 10} MiB are left to commit")
    if (tree.number("/proc/sys/vm/max_map_count") or _FEW_MAPS) < _FEW_MAPS:
        yield _sysctl(tree, "vm.max_map_count", "too few mappings for a program's libraries and queues")


def of_routes(case: Case, targets: Sequence[Target], failed: Sequence[Outcome]) -> Iterator[Defect]:
    """Yield why the kernel finds no way from a RoCE port to its own address, as it must for loopback."""
    lo = case.facts.network.netdev("lo")
    for target in targets:
        address, name = target.ip or "", target.port.netdev or ""
        if target.port.link_layer != "Ethernet" or "." not in address or case.facts.network.vrf(name):
            continue
        if not any(outcome.port == target.port.name for outcome in failed):
            continue
        with suppress(OSError):
            if lo and lo.up is False:
                yield Defect("route", "lo", "is down, so the node cannot reach its own addresses")
            elif (leaves_by := rtnetlink.route(address, address)) != "lo":
                goes = f"leaves by {leaves_by}" if leaves_by else "is refused by a route or a rule"
                yield Defect("route", name, f"has {address}, but a packet for that {goes}: its local route is not used")

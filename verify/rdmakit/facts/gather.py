"""Collects all facts. On a live node every read happens in a child with a deadline."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from ..base.frozen import replace
from ..base.isolation import JobResult, run_job, run_short_jobs
from ..knowledge.drivers import KNOWN_MODULES
from ..model import patterns
from ..model.expectation import Expectation, is_ignored
from ..model.facts import OUT_OF_TIME, Device, DeviceNode, Facts, System
from . import (
    device_nodes,
    devices,
    firewall,
    kernel_log,
    limits,
    modules,
    network,
    pci,
    starters,
    subnet_manager,
    system,
    units,
    userspace,
)
from .tree import READ_SECONDS, Tree

Section = tuple[str, Any]


def _host(tree: Tree, expectation: Expectation, brief: bool) -> Iterator[Section]:
    found = system.read(tree)
    yield "system", found
    yield (
        "modules",
        modules.read(tree, found.kernel, {*KNOWN_MODULES, *expectation.modules}, signatures=bool(found.secure_boot)),
    )
    yield "modules_locked", tree.value("/proc/sys/kernel/modules_disabled") == "1"
    yield "limits", limits.read(tree, brief=brief)
    yield "cm_node", device_nodes.of_connection_manager(tree)


def _services(tree: Tree, expectation: Expectation, providers: Sequence[str]) -> Iterator[Section]:
    yield "managers", subnet_manager.running(tree)
    yield "manager_guids", subnet_manager.configured_guids(tree)
    yield "kernel_log", kernel_log.read(tree)
    yield "starters", starters.read(tree)
    if tree.live:
        yield "accounts", tuple(map(limits.account, expectation.users))
        yield "units", tuple(map(units.read, dict.fromkeys(map(units.full_name, expectation.units))))
    if tree.live and os.geteuid() == 0 and ("rxe" in providers or tree.exists("/sys/module/rdma_rxe")):
        yield "firewall", firewall.read(tree)


def _buses(tree: Tree, expectation: Expectation) -> Iterator[Section]:
    yield "network", network.read(tree, expectation.interfaces)
    yield "pci", pci.read(tree, system.kernel_release(tree))


def _userspace(tree: Tree, names: list[str], extra: Iterable[str]) -> Iterator[Section]:
    needed = {*extra, *filter(None, (devices.provider_of(tree, name) for name in names))}
    yield "userspace", userspace.read(tree, needed)


def _device(tree: Tree, name: str, expectation: Expectation, brief: bool) -> Iterator[Section]:
    entries = [port for port in expectation.ports if patterns.matches(name, port.device)]
    expected = {int(key, 16) for port in entries for key in port.pkeys}
    counters = not is_ignored(expectation, name)
    for found in devices.read(tree, name, counters=counters, pkeys_sought=expected if brief else None):
        yield "device", found


def _with_user_access(facts: Facts, deadline: float) -> Facts:
    opened = [
        node.path
        for node in (facts.cm_node, *(device.uverbs for device in facts.devices or ()))
        if node and node.error == ""
    ]
    errors = (
        dict(run_job(partial(device_nodes.open_unprivileged, opened), deadline, READ_SECONDS).items) if opened else {}
    )

    def tried(node: DeviceNode | None) -> DeviceNode | None:
        return node and replace(node, user_error=errors.get(node.path))

    found = tuple(replace(device, uverbs=tried(device.uverbs)) for device in facts.devices or ())
    return replace(facts, cm_node=tried(facts.cm_node), devices=found)


def gather(
    tree: Tree, expectation: Expectation, deadline: float, providers: Sequence[str] = (), *, brief: bool = False
) -> Facts:
    """Read a node. `providers` are looked for even if no device needs them yet.

    With `brief`, each P_Key table is read only as far as a `quick` check needs it.
    """
    names = tree.names(devices.CLASS)
    if names is None and tree.live and tree.exists("/sys/class"):
        names = []
    jobs: dict[str, Callable[[], Iterable[Section]]] = {
        "the system": partial(_host, tree, expectation, brief),
        "the network and the PCI bus": partial(_buses, tree, expectation),
        "the services": partial(_services, tree, expectation, providers),
        "the libraries": partial(_userspace, tree, names or [], providers),
        **{f"/{name}": partial(_device, tree, name, expectation, brief) for name in names or ()},
    }
    job_results: Mapping[str, JobResult[Section]] = (
        run_short_jobs(jobs, deadline, READ_SECONDS)
        if tree.live
        else {name: JobResult(list(job())) for name, job in jobs.items()}
    )
    sections: dict[str, Any] = {"system": System(host=os.uname().nodename)}
    found, problems = [], {}
    for name, job_result in job_results.items():
        if name.startswith("/"):
            device = job_result.items[-1][1] if job_result.items else Device(name[1:])
            found.append(replace(device, problem=OUT_OF_TIME if job_result.late else job_result.problem))
        else:
            sections.update(job_result.items)
            if job_result.problem:
                problems[name] = job_result.problem
    facts = Facts(**sections, devices=None if names is None else tuple(found), problems=problems)
    return _with_user_access(facts, deadline) if facts.system.uid == 0 and names is not None else facts

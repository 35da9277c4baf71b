"""A close look at modules that did not load, and at the next boot. A healthy `check` does not import this."""

from __future__ import annotations

from collections.abc import Iterator

from ..base.frozen import replace
from ..base.isolation import run_job
from ..checks.case import Case
from ..checks.module import used_directly
from ..facts import failed_loads
from ..facts.tree import READ_SECONDS, Tree
from ..model.facts import Module, NextBoot


def with_load_flaws(case: Case, names: list[str], deadline: float) -> Case:
    """Return the case with what keeps the named modules from loading."""
    facts = case.facts

    def read() -> Iterator[tuple[Module, ...]]:
        kernel, enforced = facts.system.kernel or "", bool(facts.system.secure_boot)
        yield failed_loads.read(Tree(), kernel, facts.modules, names, enforced=enforced)

    found = run_job(read, deadline, READ_SECONDS).items
    return replace(case, facts=replace(facts, modules=found[0])) if found else case


def with_boot_flaws(case: Case, tree: Tree, coming: NextBoot) -> NextBoot:
    """Return the next boot with its flaws, for the devices and ports that count."""
    from ..facts import whole_boot
    from ..facts.boot_devices import Target

    targets = []
    for device in case.devices:
        ports = [port for owner, port in case.ports if owner is device and case.counts(port.name)]
        expected = [case.expected[port.name] for port in ports if port.name in case.expected]
        names = [port.netdev for port in ports if port.link_layer == "Ethernet" or port.name in case.expected]
        netdevs = map(case.facts.network.netdev, dict.fromkeys((*names, *(port.netdev for port in expected))))
        if ports:
            targets.append(Target(device, tuple(filter(None, netdevs)), bool(expected)))
    return whole_boot.read(tree, case.facts, coming, used_directly(case), targets)

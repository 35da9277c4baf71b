"""Why modules did not load in the running kernel."""

from __future__ import annotations

from collections.abc import Sequence

from ..base.frozen import replace
from ..model.facts import Flaw, Line, Module
from . import boot_requests, modprobe, module_flaws, modules
from .tree import Tree

_ROOTS = ("/etc", "/run", *modprobe.LASTING_ROOTS[1:])


def _stopping(module: Module) -> tuple[Flaw, ...]:
    return tuple(flaw for flaw in module.flaws if flaw.effect == "stops")


def read(
    tree: Tree, kernel: str, listed: Sequence[Module], names: Sequence[str], *, enforced: bool
) -> tuple[Module, ...]:
    """Return `listed`, with what keeps the named modules from loading.

    A software driver that is loaded gets the flaws of the module that it needs for its checksums.
    """
    settings = modprobe.settings(tree, _ROOTS, Line("/proc/cmdline", 0, tree.value("/proc/cmdline") or ""))
    drivers = [module for module in listed if module.name in names and module.loaded]
    helpers = {driver.name: boot_requests.checksum_modules(tree, [driver]) for driver in drivers}
    extra = {name: alias for of_driver in helpers.values() for name, alias in of_driver.items()}
    whole = (*modules.read(tree, kernel, extra), *listed) if extra else listed
    examined = module_flaws.examine(tree, kernel, whole, [*names, *extra], settings, enforced=enforced)
    if examined is None:
        return tuple(listed)
    found = {module.name: replace(module, flaws=()) if module.loaded else module for module in examined}
    for name, alias in {**boot_requests.ON_DEMAND, **extra}.items():
        module = found.get(name, Module(name))
        # checks/module.py has commands for a blacklist line of a module that it knows.
        known = _stopping(module) or module.overrides or (module.blacklists and name not in extra)
        if name in (*names, *extra) and module.path and not (module.loaded or known):
            flaws = boot_requests.of_alias(tree, kernel, _ROOTS, name, alias, settings)
            found[name] = replace(module, flaws=(*module.flaws, *flaws))
    for driver, of_driver in helpers.items():
        each = [_stopping(found[name]) for name in of_driver]
        if each and all(each):
            found[driver] = replace(found[driver], flaws=each[0])
    return tuple(found.values())

"""Will the node still have its RDMA modules after a reboot? These run with --before-reboot only."""

from __future__ import annotations

from collections.abc import Iterator
from shlex import quote

from ..base.frozen import replace
from ..knowledge.drivers import DEPENDENT_MODULES, LEGACY_CM_MODULE
from ..model.findings import Finding
from .case import Case
from .module import needed_modules, obstacle
from .registry import check
from .stack import removed_vendor_modules


def _in_use(case: Case) -> list[str]:
    beneath = [name for driver in case.drivers for name in driver.pci_drivers if case.facts.module(name).loaded]
    holders = case.facts.next_boot.holders if case.facts.next_boot else ()
    names = ("ib_core", *beneath, *(driver.module for driver in case.drivers), *needed_modules(case), *holders)
    return [name for name in dict.fromkeys(names) if name != LEGACY_CM_MODULE]


@check("module.next_kernel", spares_jobs=True)
def next_kernel(case: Case) -> Iterator[Finding]:
    """With `--before-reboot`: the kernel that boots next has the modules that are in use, from the same stack."""
    facts, coming = case.facts, case.facts.next_boot
    if not case.before_reboot:
        return
    if coming is None or coming.kernel is None:
        why = "/boot holds no kernel, as on a diskless node" if coming else "it was not recorded, or could not be read"
        yield Finding("unknown", "next kernel", why)
        return
    kernel = coming.kernel
    then = replace(facts, modules=coming.modules, modules_locked=False, system=replace(facts.system, kernel=kernel))
    rebuild = (
        f"dkms autoinstall -k {quote(kernel)}, or install that kernel's package of modules; or keep the running kernel"
    )
    in_use = _in_use(case)
    missing = [name for name in in_use if not (then.module(name).path or then.module(name).builtin)]
    inbox = [name for name in in_use if facts.module(name).out_of_tree and not then.module(name).out_of_tree]
    if missing:
        cause = f"Kernel {kernel} boots next, and lacks {', '.join(missing)}, which this node uses."
        yield Finding(
            "fail",
            kernel,
            observed=f"not in /lib/modules/{kernel}/modules.dep: {', '.join(missing)}",
            cause=cause,
            fix=rebuild,
        )
    elif inbox and not removed_vendor_modules(case):
        cause = f"The vendor's modules were not built for kernel {kernel}, so the node would boot the distribution's."
        yield Finding("fail", kernel, observed=f"only the distribution's {', '.join(inbox)}", cause=cause, fix=rebuild)
    else:
        # A line of configuration that is in the way is named by module.boot.
        faults = (
            obstacle(then, name) for name in in_use if not (then.module(name).overrides or then.module(name).blacklists)
        )
        fault = next(filter(None, faults), None)
        yield replace(fault, subject=kernel) if fault else Finding("pass", kernel, f"it has {', '.join(in_use)}")
    if removed := removed_vendor_modules(case):
        yield Finding(
            "warn",
            "stack",
            observed=f"the vendor's {', '.join(removed)} run until the reboot",
            cause="The vendor's stack has been uninstalled, so the node will boot the distribution's.",
            fix="if that is meant, renew the initramfs and reboot; then give `rdmakit diff` --accept diff.stack",
        )
    for name in DEPENDENT_MODULES:
        if name not in in_use and facts.module(name).path and not then.module(name).path:
            yield Finding(
                "warn",
                name,
                observed=f"it is installed but not loaded now, and kernel {kernel} lacks it",
                cause="",
                fix=rebuild,
            )


@check("module.symbols", spares_jobs=True)
def symbols(case: Case) -> Iterator[Finding]:
    """With `--before-reboot`: modules such as ko2iblnd and nvidia_peermem were built against the next ib_core."""
    coming = case.facts.next_boot
    if not case.before_reboot or coming is None or coming.kernel is None:
        return
    matter = {*_in_use(case), *DEPENDENT_MODULES}
    found = [symbol for symbol in coming.symbols if symbol.module in matter]
    for symbol in found:
        if symbol.state == "unreadable":
            yield Finding("unknown", symbol.module, "modprobe cannot list its symbol versions, or those of ib_core")
            continue
        observed = f"it needs {symbol.name}, which kernel {coming.kernel}'s RDMA modules " + (
            "lack" if symbol.state == "missing" else "have in another version"
        )
        cause = f"{symbol.module} was built against another ib_core, and will not load after the reboot."
        yield Finding(
            "fail",
            symbol.module,
            observed=observed,
            cause=cause,
            fix=f"rebuild {symbol.module} against the installed RDMA stack",
        )
    if not found:
        yield Finding("pass", coming.kernel, "its modules agree on the RDMA symbols")

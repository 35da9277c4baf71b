"""Will the node still have RDMA after a reboot? These run with --before-reboot only."""

from __future__ import annotations

from collections.abc import Iterator
from shlex import quote

from ..base.frozen import replace
from ..knowledge.drivers import DEPENDENT_MODULES
from ..model.findings import Finding
from .case import Case
from .module import FILE_FLAWS, in_use, obstacle, vital
from .registry import check
from .stack import removed_vendor_modules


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
    used = in_use(case)
    present = [module.name for module in coming.modules if module.path or module.builtin or module.flaws]
    beneath = [part for name in used if name in present for part in then.module(name).depends]
    missing = [name for name in dict.fromkeys((*used, *beneath)) if name not in present]
    inbox = [name for name in used if facts.module(name).out_of_tree and not then.module(name).out_of_tree]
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
    elif coming.flaws is not None:
        from . import flaws

        found = [flaw for flaw in flaws.of_modules(coming, used, vital(case)) if flaw.kind in FILE_FLAWS]
        yield from flaws.after_reboot(found, kernel)
        if not found:
            yield Finding("pass", kernel, f"it has {', '.join(used)}")
    else:
        # A line of configuration that is in the way is named by module.boot.
        faults = (
            obstacle(then, name) for name in used if not (then.module(name).overrides or then.module(name).blacklists)
        )
        fault = next(filter(None, faults), None)
        yield replace(fault, subject=kernel) if fault else Finding("pass", kernel, f"it has {', '.join(used)}")
    if removed := removed_vendor_modules(case):
        yield Finding(
            "warn",
            "stack",
            observed=f"the vendor's {', '.join(removed)} run until the reboot",
            cause="The vendor's stack has been uninstalled, so the node will boot the distribution's.",
            fix="if that is meant, renew the initramfs and reboot; then give `rdmakit diff` --accept diff.stack",
        )
    for name in DEPENDENT_MODULES:
        if name not in used and facts.module(name).path and not then.module(name).path:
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
    matter = {*in_use(case), *DEPENDENT_MODULES}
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


def _of_boot(case: Case, subject: str, *, initramfs: bool) -> Iterator[Finding]:
    coming = case.facts.next_boot
    if not case.before_reboot or coming is None or coming.kernel is None:
        return
    if coming.flaws is None:
        yield Finding("skip", subject, "only a live host shows this")
        return
    from . import flaws

    found = [flaw for flaw in coming.flaws if (flaw.kind == "initramfs") == initramfs]
    yield from flaws.after_reboot(found, coming.kernel)
    if not found:
        yield Finding("pass", subject, "nothing in the way of the next boot")


@check("module.initramfs", spares_jobs=True)
def initramfs(case: Case) -> Iterator[Finding]:
    """With `--before-reboot`: the next initramfs is there, and has the same RDMA modules and options as the disk."""
    return _of_boot(case, "initramfs", initramfs=True)


@check("module.bring_up", spares_jobs=True)
def bring_up(case: Case) -> Iterator[Finding]:
    """With `--before-reboot`: udev's rules, units, mounts and network files will bring each device up as it is now."""
    return _of_boot(case, "rules and units", initramfs=False)

"""Do this node's kernel modules come from one stack, and fit its adapters and GPUs?"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..base.frozen import replace
from ..knowledge.distros import families
from ..knowledge.drivers import CORE_MODULES, DRIVERS, IPOIB_MODULE, PEER_MEMORY_MODULES, VENDOR_MARK
from ..model.expectation import ExpectedPort
from ..model.facts import Facts
from ..model.findings import Finding
from . import labels
from .case import Case
from .module import obstacle
from .registry import check

_STACK = ("ib_core", *CORE_MODULES, IPOIB_MODULE, "mlx5_core", "mlx5_ib")  # What NVIDIA's stack replaces.
_ONE_STACK = "build the vendor's modules for this kernel (dkms autoinstall) or remove them; renew the initramfs; reboot"
_VENDOR_PACKAGES = r"openibd|mlnx-ofed-kernel|mlnx-ofa_kernel"
_DMA_BUF_KERNEL = (5, 12)
_DMA_BUF_PROVIDERS = ("mlx5", "efa", "irdma", "bnxt_re")


def absent_ports(case: Case) -> list[ExpectedPort]:
    """Return the expected ports whose device is known not to exist, and the patterns that match too few."""
    if case.facts.devices is None:
        return []
    names = {device.name for device in case.facts.devices}
    absent = [port for port in case.expected.values() if port.device not in names]
    if not case.selection:
        absent += [entry for entry, matched in case.listed.matched if len(matched) < (entry.count or 1)]
    return absent


def soft_module(case: Case, wanted: ExpectedPort) -> str | None:
    """Return the module of an absent device if it was a software one. Only its name and the boot list can tell."""
    if wanted.software:
        return DRIVERS[wanted.software].module
    soft = [driver for driver in DRIVERS.values() if driver.soft and not wanted.pci]
    named = [driver for driver in soft if driver.provider in wanted.device]
    listed = [driver for driver in soft if wanted.netdev and case.facts.module(driver.module).at_boot]
    return next((driver.module for driver in (*named, *listed)), None)


def _has_vendor_stack(facts: Facts) -> bool:
    return bool(facts.module(VENDOR_MARK).loaded) or VENDOR_MARK in facts.module("ib_core").depends


def removed_vendor_modules(case: Case) -> list[str]:
    """With --before-reboot, return the vendor's modules that run only until then, since their stack was uninstalled.

    A build that has failed leaves no files either, but it leaves the stack's packages.
    """
    facts, coming = case.facts, case.facts.next_boot
    if coming is None or coming.vendor_packages is None:
        return []
    running = [facts.module(name) for name in dict.fromkeys((*_STACK, *(driver.module for driver in case.drivers)))]
    vendors = [module for module in running if module.loaded and module.out_of_tree]
    names = [module.name for module in vendors]
    if any(name in names or re.fullmatch(_VENDOR_PACKAGES, name) for name in coming.vendor_packages):
        return []
    return names if all("/kernel/" in (module.path or "") for module in vendors) else []


def mismatch(facts: Facts, name: str) -> Finding | None:
    """Return the failure for a module that is not loaded, and was built for another stack than the one that is."""
    module = facts.module(name)
    if not _has_vendor_stack(facts) or module.loaded is not False or not module.path:
        return None
    for base in map(facts.module, ("ib_core", "mlx5_core") if name == "mlx5_ib" else ("ib_core",)):
        if base.loaded and base.out_of_tree != module.out_of_tree and base.name in module.depends:
            observed = f"{module.path} is {module.origin}; the loaded {base.name} is {base.origin}"
            cause = f"Vendor and inbox modules are mixed, so {name} disagrees about symbol versions and cannot load."
            return Finding("fail", name, observed=observed, cause=cause, fix=_ONE_STACK)
    return None


def _dummies(case: Case) -> Iterator[Finding]:
    facts, absent = case.facts, absent_ports(case)
    for driver in DRIVERS.values():
        module = facts.module(driver.module)
        working = any(device.provider in (driver.provider, None) for device in facts.devices or ())
        if driver.provider == "mlx5" or working or not (module.out_of_tree and VENDOR_MARK in module.depends):
            continue
        cards = [item.address for item in facts.pci or () if item.wanted_driver in driver.pci_drivers]
        needed = any(soft_module(case, port) == module.name or port.pci in cards for port in absent) or (
            bool(cards) and facts.devices == () and not (case.closed or case.selection)
        )
        if needed or module.name in case.expectation.modules or (driver.soft and module.loaded):
            yield Finding(
                "fail" if needed else "warn",
                module.name,
                observed=f"{module.path} is from the vendor's stack",
                cause=f"The vendor's stack has only a dummy for {module.name}: it loads, and no device appears.",
                fix="remove the vendor's stack, and use the distribution's modules",
                breaks=(labels.ADAPTERS,) if needed else (),
            )


@check("module.stack")
def stack(case: Case) -> Iterator[Finding]:
    """Modules and libraries come from one stack, the vendor's or the distribution's, and none in use is a dummy."""
    facts = case.facts
    if not _has_vendor_stack(facts) or removed_vendor_modules(case):  # module.next_kernel speaks of that.
        return
    found = list(_dummies(case))
    for name in ("ib_uverbs", "rdma_ucm"):
        if failure := mismatch(facts, name):
            needs = (labels.module("ib_uverbs"),) if name == "rdma_ucm" else ()
            found.append(replace(failure, needs=needs, breaks=(labels.module(name),)))
    inbox = [module.name for module in map(facts.module, _STACK) if module.loaded and not module.out_of_tree]
    version = facts.system.verbs_package
    if inbox and (facts.module(VENDOR_MARK).out_of_tree or not facts.module(VENDOR_MARK).loaded):
        cause = "Vendor and inbox modules are mixed: the vendor's stack is installed, but is not all that runs."
        found.append(
            Finding(
                "warn",
                "stack",
                observed=f"loaded from the distribution: {', '.join(inbox)}",
                cause=cause,
                fix=_ONE_STACK,
            )
        )
    elif version and not re.search(r"mlnx|ofed|^[0-9]{4}", version, re.IGNORECASE):
        cause = "The vendor's kernel modules run under the distribution's libraries."
        fix = "install the vendor's libraries (doca-ofed-userspace), or remove its modules"
        found.append(Finding("warn", "stack", observed=f"libibverbs is version {version}", cause=cause, fix=fix))
    yield from found or [Finding("pass", "stack", observed="the vendor's modules")]


@check("module.signature")
def signature(case: Case) -> Iterator[Finding]:
    """Under Secure Boot, each needed module that is loaded now has a signed file, and so will load again."""
    facts = case.facts
    drivers = [driver.module for driver in case.drivers]
    peers = PEER_MEMORY_MODULES if case.expectation.gpudirect else ()
    names = [*CORE_MODULES, *drivers, *peers, *(name.replace("-", "_") for name in case.expectation.modules)]
    used = dict.fromkeys(
        part for name in names if facts.module(name).loaded for part in (name, *facts.module(name).depends)
    )
    unsigned = [name for name in used if facts.module(name).signed is False]
    if facts.system.secure_boot and unsigned:
        yield Finding(
            "warn",
            unsigned[0],
            observed=f"no signature on the files of {', '.join(unsigned)}",
            cause="They are loaded now, but Secure Boot makes the kernel refuse them after a reboot.",
            fix="sign the modules and enrol the key (mokutil --import), or use the distribution's modules",
        )


def _dma_buf(case: Case) -> dict[str, bool | None]:
    """Return what would keep dma-buf from working, each with whether it is so. None means that nobody can tell."""
    facts = case.facts
    release = re.match(r"([0-9]{1,4})\.([0-9]{1,4})", facts.system.kernel or "")
    old = (int(release[1]), int(release[2])) < _DMA_BUF_KERNEL if release else None
    backported = filter(None, (family.backported_kernel for family in families()))
    if old and any(re.search(pattern, facts.system.kernel or "") for pattern in backported):
        old = None
    banner = facts.system.gpu_driver
    closed: bool | None = None
    if banner:
        closed = "Open Kernel Module" not in banner
    elif facts.module("amdgpu").loaded or facts.module("nvidia").loaded is False:
        closed = not facts.module("amdgpu").loaded
    providers = {device.provider for device in case.devices if case.counts(device.name)}
    unable = sorted(name for name in providers if name and name not in _DMA_BUF_PROVIDERS)
    lacking: bool | None = bool(unable)
    if not unable and (None in providers or not providers):
        lacking = None
    return {
        f"kernel {facts.system.kernel} is older than 5.12": old,
        "neither NVIDIA's open kernel module nor amdgpu is loaded": closed,
        f"{', '.join(unable)} lacks it": lacking,
    }


@check("module.gpudirect")
def gpudirect(case: Case) -> Iterator[Finding]:
    """Where GPUDirect is expected, a peer memory module is loaded, or kernel, GPU driver and adapter allow dma-buf."""
    if not case.expectation.gpudirect:
        return
    peers = [case.facts.module(name) for name in PEER_MEMORY_MODULES]
    obstacles = _dma_buf(case)
    certain = [text for text, holds in obstacles.items() if holds]
    if loaded := [module.name for module in peers if module.loaded]:
        yield Finding("pass", "gpudirect", observed=f"{loaded[0]} is loaded")
    elif not certain and None not in obstacles.values():
        yield Finding("pass", "gpudirect", observed="dma-buf is possible")
    elif not certain or peers[0].loaded is None:
        yield Finding(
            "unknown", "gpudirect", observed="the modules, the kernel's version or the drivers cannot be read"
        )
    elif case.facts.system.gpu_driver and any(device.provider == "efa" for device in case.devices):
        yield Finding(
            "unknown", "gpudirect", observed=f"no dma-buf ({certain[0]}), and EFA's own peer memory is not examined"
        )
    else:
        # It needs ib_register_peer_memory_client, which the kernel's own ib_core lacks.
        loadable = _has_vendor_stack(case.facts) and case.facts.module("nvidia").loaded and peers[0].path
        commands = (f"modprobe {peers[0].name}",) if loadable and obstacle(case.facts, peers[0].name) is None else ()
        yield Finding(
            "fail",
            "gpudirect",
            observed=f"no peer memory module is loaded, and no dma-buf: {'; '.join(certain)}",
            cause="The adapters cannot reach GPU memory.",
            fix="modprobe nvidia_peermem; or use NVIDIA's open kernel module on kernel 5.12 or newer",
            commands=commands,
            until_reboot=bool(commands),
        )

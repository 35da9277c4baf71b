"""The operating system, and the sandbox that this process is in."""

from __future__ import annotations

import os
import re

from ..knowledge.distros import families
from ..knowledge.drivers import VENDOR_MARK
from ..model.facts import System
from .tree import Tree

_SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
_HYPERVISORS = "QEMU|KVM|OpenStack|KubeVirt|VMware|Xen|Parallels|Virtual Machine|Apple Virtualization"
_CLOUDS = "Amazon EC2|Compute Engine"  # Their bare-metal machines have these names too.
_BIOS_TRAITS, _VIRTUAL_MACHINE = 0x13, 0x10  # A byte and its bit, in the first entry of SMBIOS.


def file_system(tree: Tree, path: str) -> str | None:
    """Return the type of the file system that holds a path."""
    real, best, found = tree.real(path) + "/", "", None
    for line in (tree.text("/proc/self/mountinfo", 16 << 20) or "").splitlines():
        before, _, after = line.partition(" - ")
        point = "".join(before.split()[4:5]).replace("\\040", " ").rstrip("/") + "/"
        if after and real.startswith(point) and len(point) >= len(best):
            best, found = point, after.split()[0]
    return found


def _uname(tree: Tree, word: int) -> str | None:
    """Return a word of `uname -a`, as a sosreport keeps it."""
    words = [] if tree.live else (tree.value("/sos_commands/kernel/uname_-a") or "").split()
    return words[word] if len(words) > 2 and words[0] == "Linux" else None


def _verbs_package(tree: Tree) -> str | None:
    if tree.live and not tree.exists(f"/sys/module/{VENDOR_MARK}"):
        return None
    # Each family's way is tried, since a capture may lack os-release.
    for path, pattern in filter(None, (family.verbs_version for family in families())):
        if match := re.search(pattern, tree.text(path, 32 << 20) or ""):
            return match[1]
    return None


def kernel_release(tree: Tree) -> str | None:
    """Return what `uname -r` says."""
    banner = re.match(r"Linux version (\S+)", tree.value("/proc/version") or "")
    return tree.value("/proc/sys/kernel/osrelease") or (banner[1] if banner else _uname(tree, 2))


def _secure_boot(tree: Tree) -> bool | None:
    lockdown = tree.value("/sys/kernel/security/lockdown")
    enforced = tree.value("/sys/module/module/parameters/sig_enforce")
    if enforced == "Y" or (lockdown and "[none]" not in lockdown):
        return True
    if lockdown:  # Without lockdown the kernel takes unsigned modules, whatever the firmware says.
        return False
    if variable := tree.data(_SECURE_BOOT):
        return variable[-1] == 1
    return False if tree.live else None


def _is_virtual(tree: Tree) -> bool | None:
    processor = tree.text("/proc/cpuinfo", 8192)
    if processor is None:
        return None
    if "flags" in processor.split():
        return "hypervisor" in processor.split()
    # Only x86 has that flag. Elsewhere the firmware tells.
    machine = " ".join(tree.value(f"/sys/class/dmi/id/{name}") or "" for name in ("sys_vendor", "product_name"))
    if re.search(_HYPERVISORS, machine) or tree.exists("/sys/firmware/devicetree/base/hypervisor"):
        return True
    bios = tree.data("/sys/firmware/dmi/entries/0-0/raw", 64) or b""  # Only root can read it.
    if len(bios) > _BIOS_TRAITS and bios[1] > _BIOS_TRAITS:
        return bool(bios[_BIOS_TRAITS] & _VIRTUAL_MACHINE)
    return bool(re.search(_CLOUDS, machine)) and "metal" not in machine


def in_other_netns(tree: Tree) -> bool:
    """Tell whether this process is outside the first network namespace, which alone shows this setting."""
    return tree.live and tree.exists("/proc/sys/net") and not tree.exists("/proc/sys/net/core/netdev_max_backlog")


def os_release(tree: Tree) -> tuple[tuple[str, ...], str]:
    """Return the words of ID and ID_LIKE, and VERSION_ID."""
    release = tree.text("/etc/os-release") or tree.text("/usr/lib/os-release") or ""
    values = dict(re.findall(r"""(?m)^(\w+)=["']?([^"'\r\n]*)""", release))
    return tuple(f"{values.get('ID', '')} {values.get('ID_LIKE', '')}".split()), values.get("VERSION_ID", "")


def read(tree: Tree) -> System:
    """Read the system's identity."""
    os_ids, os_version = os_release(tree)
    return System(
        host=tree.value("/proc/sys/kernel/hostname") or tree.value("/etc/hostname") or _uname(tree, 1) or "unknown",
        kernel=kernel_release(tree),
        os_ids=os_ids,
        os_version=os_version,
        boot_id=tree.value("/proc/sys/kernel/random/boot_id"),
        secure_boot=_secure_boot(tree),
        virtual=_is_virtual(tree),
        gpu_driver=(tree.value("/proc/driver/nvidia/version") or "").partition("\n")[0] or None,
        uid=os.geteuid() if tree.live else None,
        private_dev=tree.live and file_system(tree, "/dev/infiniband") != "devtmpfs",
        other_netns=in_other_netns(tree),
        exclusive_netns=tree.value("/sys/module/ib_core/parameters/netns_mode") == "N",
        verbs_package=_verbs_package(tree),
    )

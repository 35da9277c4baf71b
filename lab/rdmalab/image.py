"""Builds and caches what guests boot from: a base system without RDMA, and a disk of packages."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from . import qemu
from .archive import Archive, find_mirror
from .host import Architecture, cache_folder, locked, run
from .initramfs import GUEST_FILES, write_boot_files
from .progress import step

# Suite -> what its base system needs beyond _BASE. `usr-is-merged` keeps usrmerge and Perl out.
SUITES = {"bullseye": (), "bookworm": ("usr-is-merged",), "trixie": ("login",), "sid": ("login", "passwd")}

_BASE = (
    *("?essential", "apt", "mawk", "systemd", "systemd-sysv", "udev", "dbus", "kmod", "busybox-static"),
    *("iproute2", "iputils-ping", "nftables", "procps", "sudo", "openssh-server", "python3", "python3-apt"),
)
_ON_OFFER = (
    *("rdma-core", "ibverbs-providers", "ibverbs-utils", "rdmacm-utils", "infiniband-diags", "perftest"),
    *("python3-pyverbs", "libibverbs-dev", "librdmacm-dev", "libibumad-dev", "opensm", "ibsim-utils", "srptools"),
    *("iptables", "network-manager", "netplan.io", "ethtool"),
)
# For building modules and rdma-core, a bootable image, the roles' dnf tasks, the gates' consumers, the faults and
# containers.
_ALSO_ON_OFFER = {
    "bookworm": (
        *("dkms", "linux-headers-{arch}", "gcc", "libc6-dev", "make", "cmake", "pkg-config", "cython3", "python3-dev"),
        *("libnl-3-dev", "libnl-route-3-dev", "libudev-dev", "libsystemd-dev"),
        *("cloud-init", "?and(?name(^grub-pc$),?architecture({arch}))", "dnf", "rpm", "gpg"),
        *("slurmctld", "slurmd", "slurm-client", "munge", "prometheus-node-exporter"),
        *("strace", "acl", "apparmor", "traceroute", "lldpad"),
        *("podman", "runc", "containerd", "containernetworking-plugins"),
    )
}
_CONFIGURE_SECONDS = 2400


@dataclass(frozen=True)
class Image:
    """The cached folders that a lab's disks are built on. For a cloud image, both are its file."""

    base: Path
    packages: Path


def _key(*inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]


def _cached(target: Path, build: Callable[[Path, Path], None]) -> Path:
    """Build a folder unless it is there. It appears whole or not at all."""
    if not target.exists():
        work = target.parent / "building"
        shutil.rmtree(work, ignore_errors=True)
        (work / "result").mkdir(parents=True)
        build(work, work / "result")
        (work / "result").rename(target)
        shutil.rmtree(work)
    return target


def _configure(arch: Architecture, folder: Path, logs: Path) -> None:
    console, log = logs / "console.log", logs / "qemu.log"
    options = qemu.guest_options(arch, arch.has_kvm, folder / "root.qcow2", console, cpus=min(2, os.cpu_count() or 1))
    options += qemu.kernel_options(arch, folder / "kernel", folder / "initramfs")
    with step("configuring the packages inside a guest (once; several minutes without KVM)") as progress:
        guest = qemu.start(arch, [*options, "-no-reboot"], log)
        try:
            while guest.alive and progress.seconds < _CONFIGURE_SECONDS:
                said = "".join(qemu.last_lines(console, 1))
                if "Kernel panic" in said:
                    break
                progress.note(said)
                time.sleep(1)
        finally:
            guest.end()
        if "rdmalab: image configured" not in qemu.last_lines(console, 10):
            raise qemu.failure("the guest did not finish configuring the image", console, log)


def _build_base(
    archive: Callable[[], Archive], arch: Architecture, wanted: Sequence[str], work: Path, result: Path
) -> None:
    with step("downloading the base system"):
        (work / "packages").write_text("\n".join(map(str, archive().download(wanted))))
    with step("unpacking it"):
        (work / "overlay").mkdir()
        shutil.copy(GUEST_FILES / "configure", work / "overlay")
        for kind in ("rsa", "ecdsa", "ed25519"):  # An emulated processor takes a minute over these.
            run("ssh-keygen", "-q", "-t", kind, "-N", "", "-C", "", "-f", work / f"overlay/ssh_host_{kind}_key")
        script = 'umask 022 && exec "$0" -m rdmalab.rootfs "$1"'
        run("fakeroot", "sh", "-c", script, sys.executable, work, env={"PYTHONPATH": str(Path(__file__).parents[1])})
        write_boot_files(work / "root", result)
        run("qemu-img", "convert", "-f", "raw", "-O", "qcow2", work / "root.raw", result / "root.qcow2")
    _configure(arch, result, work)


def _build_packages(archive: Callable[[], Archive], wanted: Sequence[str], work: Path, result: Path) -> None:
    with step("downloading the packages that guests can install"):
        pool = work / "pool"
        pool.mkdir()
        for package in archive().download(wanted):
            shutil.copyfile(package, pool / package.name.replace("%3a", "."))
        (pool / "Packages").write_bytes(run("apt-ftparchive", "packages", ".", cwd=pool))
        (pool / "Release").write_bytes(
            run(
                "apt-ftparchive",
                "-o",
                "APT::FTPArchive::Release::Date=Sat, 01 Jan 2000 00:00:00 UTC",
                "release",
                ".",
                cwd=pool,
            )
        )
        for file in pool.iterdir():
            file.chmod(0o644)
        megabytes = sum(file.stat().st_size for file in pool.iterdir()) // 900_000 + 32
        run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", pool, result / "packages.raw", f"{megabytes}M")


def prepare(suite: str, arch: Architecture, mirror: str | None, more: Sequence[str] = ()) -> Image:
    """Return the image for a suite, with `more` packages on offer, and build the parts that are not cached."""
    folder = cache_folder() / f"{suite}-{arch.debian}"
    folder.mkdir(exist_ok=True)

    @cache
    def archive() -> Archive:
        return Archive(folder / "apt", find_mirror(mirror), suite, arch)

    system = (*_BASE, *SUITES[suite])
    scripts = [path.read_bytes() for path in sorted(GUEST_FILES.iterdir())]
    base_key = _key(system, scripts)
    with locked(folder / "lock"):
        bootable = (*system, f"linux-image-{arch.debian}")
        base = _cached(folder / f"base-{base_key}", partial(_build_base, archive, arch, bootable))
        further = (*_ALSO_ON_OFFER.get(suite, ()), *more)
        offered = (*system, *_ON_OFFER, *(name.format(arch=arch.debian) for name in further))
        packages = _cached(folder / f"packages-{_key(base_key, offered)}", partial(_build_packages, archive, offered))
    return Image(base, packages)

"""Upgrades packages, and takes them back to what they were from files that were set aside before."""

from __future__ import annotations

import glob
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from typing import Protocol

from .. import programs
from ..errors import InputError
from ..facts.tree import Tree
from ..knowledge.systems import APT_GET, DNF
from .rollout import Package

STASH = "/var/cache/rdmakit/rollback"
_SECONDS = 7200
_STACK = re.compile(r"rdma|ibverbs|^libib(umad|mad|netdisc)|infiniband-diags|perftest|pyverbs|opensm|^mlnx|^doca-")
_FIRMWARE = "mlnx-fw-updater"
_EL_KERNEL = re.compile(r"kernel(-core|-modules.*|-devel|-uek.*|-64k.*|-debug.*)?")  # These go in beside the old ones.


def _run(*words: str) -> str:
    os.environ.update(DEBIAN_FRONTEND="noninteractive", NEEDRESTART_SUSPEND="1")
    code, output, errors = programs.run(words, _SECONDS)
    if code != 0:
        raise InputError(f"{words[0]} failed: {' '.join(output.splitlines()[-8:])} {errors[-1000:]}".strip())
    return output


def _listed(text: str) -> list[Package]:
    return [Package(*pair) for pair in re.findall(r"(?m)^(\S+) (\S+)$", text)]


class Manager(Protocol):
    """What an upgrade needs of a package manager."""

    ending: str

    def installed(self) -> list[Package]: ...

    def refresh(self) -> None: ...

    def changes(self, wanted: Sequence[str]) -> tuple[list[Package], list[Package]]:
        """Return the packages that installing these would take away, and those that it would bring."""

    def identify(self, path: str) -> Package: ...

    def fetch(self, package: Package) -> None:
        """Put an installed package's file into the stash."""

    def install(self, wanted: Sequence[str]) -> None: ...

    def restore(self, files: Sequence[str], added: Sequence[Package]) -> None: ...

    def boot(self, kernel: str) -> None:
        """Make a kernel the default, where removing a newer one does not see to that."""


class Apt:
    ending = ".deb"

    def installed(self) -> list[Package]:
        listing = _run("dpkg-query", "--show", r"--showformat=${db:Status-Status} ${Package} ${Version}\n")
        rows = [line.split() for line in listing.splitlines()]
        # One that is half installed is neither the old version nor absent.
        return [
            Package(row[1], row[-1] + "!" * (row[0] != "installed"))
            for row in rows
            if row[0] not in ("config-files", "not-installed")
        ]

    def refresh(self) -> None:
        _run(*APT_GET, "update")

    def changes(self, wanted: Sequence[str]) -> tuple[list[Package], list[Package]]:
        plan = _run(*APT_GET, "install", "--simulate", "--allow-downgrades", *wanted)
        going = re.findall(r"(?m)^(?:Inst|Remv|Purg) (\S+) \[(\S+)\]", plan)
        coming = re.findall(r"(?m)^Inst (\S+) (?:\[\S+\] )?\((\S+)", plan)
        return [Package(*pair) for pair in going], [Package(*pair) for pair in coming]

    def identify(self, path: str) -> Package:
        return _listed(_run("dpkg-deb", "--show", "--showformat=${Package} ${Version}", path))[0]

    def fetch(self, package: Package) -> None:
        cached = glob.glob(f"/var/cache/apt/archives/{glob.escape(package.name)}_*.deb")
        if same := next((path for path in cached if self.identify(path) == package), None):
            shutil.copy(same, STASH)
        else:
            _run("sh", "-c", 'cd "$0" && exec apt-get download "$1"', STASH, f"{package.name}={package.version}")

    def _finish(self) -> None:
        programs.run(
            ["dpkg", "--configure", "--pending", "--force-confold"], _SECONDS
        )  # apt says if that is not enough.

    def install(self, wanted: Sequence[str]) -> None:
        self._finish()
        _run(*APT_GET, "install", "--allow-downgrades", *wanted)

    def restore(self, files: Sequence[str], added: Sequence[Package]) -> None:
        self._finish()
        _run(
            *APT_GET,
            "install",
            "--purge",
            "--reinstall",
            "--allow-downgrades",
            *files,
            *(f"{one.name}-" for one in added),
        )

    def boot(self, kernel: str) -> None:
        _run("update-grub")


class Dnf:
    ending = ".rpm"
    _FORM = ("--queryformat", r"%{NAME} %{VERSION}-%{RELEASE}\n")

    def installed(self) -> list[Package]:
        return [one for one in _listed(_run("rpm", "--query", "--all", *self._FORM)) if one.name != "gpg-pubkey"]

    def refresh(self) -> None:
        _run(*DNF, "makecache", "--refresh")

    def changes(self, wanted: Sequence[str]) -> tuple[list[Package], list[Package]]:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # dnf has no plan that a program can read.
            _run(*DNF, "install", "--best", "--downloadonly", f"--destdir={folder}", *wanted)
            coming = [self.identify(path) for path in glob.glob(f"{folder}/*.rpm")]
        installed = self.installed()
        coming = [one for one in coming if one not in installed]
        names = {one.name for one in coming if not _EL_KERNEL.fullmatch(one.name)}
        return [one for one in installed if one.name in names], coming

    def identify(self, path: str) -> Package:
        return _listed(_run("rpm", "--query", "--package", *self._FORM, path))[0]

    def fetch(self, package: Package) -> None:
        _run(*DNF, "reinstall", "--downloadonly", f"--destdir={STASH}", f"{package.name}-{package.version}")

    def install(self, wanted: Sequence[str]) -> None:
        _run(*DNF, "install", "--best", *wanted)

    def restore(self, files: Sequence[str], added: Sequence[Package]) -> None:
        if files:
            _run("rpm", "--upgrade", "--oldpackage", "--replacepkgs", *files)
        if added:  # dnf would refuse to remove the running kernel.
            _run("rpm", "--erase", *(f"{one.name}-{one.version}" for one in added))

    def boot(self, kernel: str) -> None:
        _run("grubby", f"--set-default=/boot/vmlinuz-{kernel}")


def stack_of(installed: Sequence[Package]) -> list[str]:
    """Return the names of the RDMA stack's packages, without the one that flashes firmware."""
    return sorted({one.name for one in installed if _STACK.search(one.name) and one.name != _FIRMWARE})


def _stashed(manager: Manager) -> dict[Package, str]:
    names = [name for name in Tree().names(STASH) or () if name.endswith(manager.ending)]
    return {manager.identify(f"{STASH}/{name}"): f"{STASH}/{name}" for name in names}


def set_aside(manager: Manager, going: Sequence[Package]) -> None:
    """Have the file of each package at hand, or say which cannot be had."""
    os.makedirs(STASH, exist_ok=True)
    have, problem = _stashed(manager), ""
    lacking = [package for package in going if package not in have]
    for package in lacking:
        try:
            manager.fetch(package)
        except InputError as error:
            problem = f" ({error})"
    have = _stashed(manager) if lacking else have
    if lacking := [package for package in lacking if package not in have]:
        raise InputError(
            f"A rollback needs {', '.join(map(str, lacking))}, which cannot be downloaded{problem}. "
            f"Put the files into {STASH} on the node."
        )


def roll_back(manager: Manager, before: Sequence[Package], touched: Sequence[str]) -> None:
    """Give the packages that the upgrade touched the versions that they had."""
    now, have = [one for one in manager.installed() if one.name in touched], _stashed(manager)
    lost = [one for one in before if one.name in touched and one not in now and not _EL_KERNEL.fullmatch(one.name)]
    if lacking := [one for one in lost if one not in have]:
        raise InputError(f"{', '.join(map(str, lacking))} is no longer in {STASH}")
    added = [one for one in now if one not in before and all(one.name != other.name for other in lost)]
    if lost or added:
        manager.restore([have[one] for one in lost], added)

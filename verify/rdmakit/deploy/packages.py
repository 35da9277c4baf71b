"""What the package manager knows: what is installed, who owns a file, and which files have changed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol

from ..frozen import frozen


@frozen
class Change:
    """A file that is not as its package delivered it."""

    package: str
    path: str
    missing: bool


def matters(path: str) -> bool:
    """Tell whether a packaged file is one that RDMA programs use."""
    return path.startswith(("/usr/lib", "/usr/bin/", "/usr/sbin/", "/usr/include/", "/lib/", "/etc/libibverbs.d/"))


class Database(Protocol):
    """One package manager's records."""

    versions: dict[str, str]
    interrupted: bool
    unfinished: list[str]  # Packages that are on the node, and not fully installed.
    remove: tuple[str, ...]  # Unlike apt and dnf, this command refuses to take along a package that depends on one.

    def owner(self, path: str) -> str | None:
        """Return the package that owns a path."""

    def changes(self, packages: Iterable[str]) -> list[Change]:
        """Return the programs, libraries and .driver files of installed packages that are missing or differ."""

    def needs(self) -> dict[str, set[str]]:
        """Return the installed packages that each installed package depends on."""

    def offered(self, names: Sequence[str]) -> dict[str, list[str]]:
        """Return the versions that the repositories have, held off or not, the newest first."""

    def pinned(self, name: str, version: str) -> str:
        """Return how the package manager is asked for one version."""

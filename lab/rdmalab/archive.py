"""Downloads Debian packages with a private apt state, which leaves the host's own untouched."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from .errors import LabError
from .host import Architecture, run

_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def find_mirror(chosen: str | None) -> str:
    """Return the mirror given by option or environment, or else the one in the host's apt sources."""
    mirror = chosen or os.environ.get("RDMALAB_MIRROR")
    if mirror:
        if not re.fullmatch(r"[a-z+]+:\S+", mirror):
            raise LabError(f"the mirror must be a URL, not {mirror!r}")
        return mirror
    listed = run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)").decode().split()
    for uri in listed:
        if uri.rstrip("/").endswith(("/debian", "/debian.list")):
            return uri
    raise LabError("this host's apt sources name no Debian mirror: give one with --mirror or RDMALAB_MIRROR")


class Archive:
    """One Debian suite, as seen by a system on which nothing is installed."""

    def __init__(self, folder: Path, mirror: str, suite: str, arch: Architecture) -> None:
        if not _KEYRING.exists():
            raise LabError(f"{_KEYRING} is missing: apt-get install debian-archive-keyring")
        self._folder = folder
        for name in ("lists/partial", "archives/partial", "empty/partial", "no-parts"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / "status").write_text("")
        (folder / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {mirror} {suite} main\n")
        settings = {
            "APT::Architecture": arch.debian,
            "APT::Architectures": arch.debian,
            "APT::Install-Recommends": "false",
            "APT::Sandbox::User": "root",
            "Acquire::Languages": "none",
            "Acquire::Retries": "3",
            "Dir::Cache": folder,
            "Dir::Etc::Main": folder / "status",
            "Dir::Etc::Parts": folder / "no-parts",
            "Dir::Etc::Preferences": folder / "status",
            "Dir::Etc::PreferencesParts": folder / "no-parts",
            "Dir::Etc::SourceList": folder / "sources.list",
            "Dir::Etc::SourceParts": folder / "no-parts",
            "Dir::State": folder,
            "Dir::State::status": folder / "status",
        }
        # The host's proxy and TLS settings carry over. Its hooks, which act on the host, do not.
        inherited = re.findall(r"(?im)^Acquire::(?:https?::|Check-).*;$", run("apt-config", "dump").decode())
        lines = [*inherited, *(f'{key} "{value}";' for key, value in settings.items())]
        (folder / "apt.conf").write_text("\n".join(lines) + "\n")
        self._apt("update", "--error-on=any")

    def _apt(self, *arguments: str) -> str:
        return run("apt-get", "-qq", *arguments, env={"APT_CONFIG": str(self._folder / "apt.conf")}).decode()

    def download(self, packages: Sequence[str]) -> list[Path]:
        """Download packages with all that they depend on, and return the files."""
        self._apt("install", "--download-only", *packages)
        # apt prints only what it has yet to fetch, so ask it with an empty cache.
        uris = self._apt("install", "--print-uris", "-o", f"Dir::Cache::archives={self._folder / 'empty'}", *packages)
        return sorted(self._folder / "archives" / line.split()[1] for line in uris.splitlines())

"""Debian's packages, unpacked into a scratch folder. None is installed, and none of their scripts runs."""

from rdmalab.archive import Archive, find_mirror
from rdmalab.host import architecture

from .lab import succeed


def unpack(folder, suite, *packages):
    """Return a folder that holds the packages' files, without those of what they depend on."""
    Archive(folder / "apt", find_mirror(None), suite, architecture())
    succeed("apt-get", "download", *packages, env={"APT_CONFIG": str(folder / "apt/apt.conf")}, cwd=folder)
    for package in folder.glob("*.deb"):
        succeed("dpkg-deb", "-x", package, folder / "root")
        package.unlink()
    return folder / "root"

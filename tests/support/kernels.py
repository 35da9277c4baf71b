"""Debian's kernel packages, for upgrading a lab node."""

import re
import subprocess

from rdmalab.archive import Archive, find_mirror
from rdmalab.host import architecture

from .lab import succeed


def send(lab, nodes, lab_folder, suite, metapackage):
    """Put the kernel that a metapackage stands for onto the nodes, and return its path there in a list."""
    folder = lab_folder / f"apt-{suite}"
    Archive(folder, find_mirror(None), suite, architecture())
    env = {"APT_CONFIG": str(folder / "apt.conf")}
    name = re.search(r"Depends: (linux-image-[^\s,]+)", succeed("apt-cache", "show", metapackage, env=env))[1]
    succeed("apt-get", "download", name, env=env, cwd=folder)
    for node in nodes:
        with max(folder.glob(f"{name}_*.deb")).open("rb") as package:
            command = ["ssh", "-F", lab.home / "ssh_config", node, "cat >/srv/kernel.deb"]
            subprocess.run(command, stdin=package, check=True)
    return ["/srv/kernel.deb"]

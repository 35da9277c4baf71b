"""The built artefacts, each installed as a user would: into a clean venv outside the checkout."""

import shutil
import sys

from .lab import ROOT, succeed

WAYS = ("wheel", "git", "galaxy")


def install(way, dist, folder, ansible="ansible-core"):
    """Return the folder of the installed commands, and the environment to run them in."""
    succeed(sys.executable, "-m", "venv", folder / "venv")
    commands = folder / "venv/bin"
    env = {"ANSIBLE_COLLECTIONS_PATH": str(folder / "collections")}
    if way == "galaxy":
        succeed(commands / "pip", "install", "-q", ansible)
        succeed(commands / "ansible-galaxy", "collection", "install", *dist.glob("*.tar.gz"), env=env)
    elif way == "wheel":
        succeed(commands / "pip", "install", "-q", *dist.glob("*.whl"))
    else:  # A repository of the working tree, so that uncommitted changes are tested too.
        source = folder / "source"
        shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "dist", "__pycache__"))
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
        for arguments in (("init", "-q"), ("add", "."), (*identity, "commit", "-qm", "Test")):
            succeed("git", *arguments, cwd=source)
        succeed(commands / "pip", "install", "-q", f"git+file://{source}")
    return commands, env

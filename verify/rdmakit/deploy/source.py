"""The plan for rdma-core from source. A build lies in /usr/local, ahead of whatever the distribution has installed."""

import hashlib
import os
import site
import sys
import sysconfig
from dataclasses import dataclass, field
from typing import Optional

from .. import files, records
from ..facts.model import Facts
from ..facts.tree import Tree
from ..frozen import frozen
from ..knowledge.systems import DEBIAN, Family, package_names, system_key
from . import MARK
from .packages import Database
from .settings import Settings
from .stacks import SOURCE_MANIFEST, Choice

_PYVERBS = "/usr/local/lib/rdma-core-python"  # As in the build script.


@frozen
class Manifest:
    """What the `overlay` module wrote down when it unpacked a build."""

    schema: int
    build: str  # Empty until all of it is in place.
    files: dict[str, str]  # Path -> its SHA-256, or `-> TARGET` for a link.
    folders: tuple[str, ...]


@dataclass
class Plan:
    """What the role's tasks act on."""

    manifest: str = SOURCE_MANIFEST
    build: str = ""  # The build to install. Nodes that can share one get the same name.
    python: str = ""
    tools: list[str] = field(default_factory=list)
    search_paths: dict[str, str] = field(default_factory=dict)
    remove: bool = False
    notes: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)


def library_folder(family: Family) -> str:
    return "/usr/local/lib" if family is DEBIAN else "/usr/local/lib64"


def manifest(tree: Tree) -> Optional[Manifest]:
    text = tree.text(SOURCE_MANIFEST, 16 << 20)
    return None if text is None else records.load(Manifest, files.parse_json(text, SOURCE_MANIFEST), SOURCE_MANIFEST)


def _is_intact(path: str, mark: str) -> bool:
    try:
        if os.path.islink(path):
            return mark == f"-> {os.readlink(path)}"
        with open(path, "rb") as file:
            return mark == hashlib.sha256(file.read()).hexdigest()
    except OSError:
        return False


def _search_paths(family: Family) -> dict[str, str]:
    """Return the files that put the build first. Not every system looks in /usr/local, or looks there first."""
    return {
        "/etc/ld.so.conf.d/000-rdmakit.conf": f"{MARK}{library_folder(family)}\n",
        f"{site.getsitepackages()[0]}/rdmakit-pyverbs.pth": f"{MARK}import sys; sys.path.insert(1, '{_PYVERBS}')\n",
    }


def plan(tree: Tree, facts: Facts, settings: Settings, family: Family, database: Database, stack: Choice) -> Plan:
    result, installed = Plan(remove=(stack.present, stack.wanted) == ("source", "distro")), manifest(tree)
    if stack.wanted != "source":
        return result
    damaged = [path for path, mark in installed.files.items() if not _is_intact(path, mark)] if installed else []
    if settings.stack is None:
        if damaged:
            result.notes.append(f"{damaged[0]} differs from the source build. `rdmakit_stack: source` mends that.")
        return result
    system = facts.system
    machine = sysconfig.get_config_var("HOST_GNU_TYPE").partition("-")[0]  # In a chroot, uname is the builder's.
    name = "".join(system_key(system.os_ids, system.os_version))
    build = f"rdma-core-{(settings.source_sha256 or '')[:12]}-{name}-{machine}.tar.gz"
    if installed is None or installed.build != build or damaged:
        result.build, result.search_paths = build, _search_paths(family)
        result.python = sys.executable if package_names(system.os_ids, system.os_version)["pyverbs"] else "none"
        tools = family.build_tools + (() if result.python == "none" else family.pyverbs_build_tools)
        result.tools = [tool for tool in tools if tool not in database.versions]
    ours = installed.files if installed else {}
    for folder in ("/usr/local/lib", "/usr/local/lib64", f"/usr/local/lib/{machine}-linux-gnu"):
        paths = [f"{folder}/{name}" for name in tree.names(folder) or () if name.startswith("libibverbs.so")]
        for path in [path for path in paths if path not in ours][:1]:
            result.refusals.append(f"rdmakit_stack is source, but {path} is from another build. Remove that one first.")
    return result

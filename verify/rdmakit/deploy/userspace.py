"""The plan for the `userspace` role: packages to install, and files to mend."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from ..checks.case import Case
from ..checks.library import folder_of, harmful_shadow
from ..facts.model import Userspace
from ..facts.system import file_system
from ..facts.tree import Tree
from ..findings import Finding
from ..knowledge.systems import BESIDE_A_SOURCE_BUILD, DEBIAN, HEADER_PARTS, family_of, package_names
from . import MARK, source
from .packages import Change, Database
from .settings import Settings
from .stacks import Choice

_SHARED_FILE_SYSTEMS = (
    "nfs",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "cifs",
    "smb",
    "wekafs",
    "panfs",
    "fuse",
    "9p",
    "virtiofs",
)
PIN_FILE = "/etc/apt/preferences.d/rdmakit.pref"


@dataclass
class Plan:
    """What the role's tasks act on. An empty list skips its task."""

    install: list[str] = field(default_factory=list)
    pins: dict[str, str] = field(default_factory=dict)
    pin_files: dict[str, str] = field(default_factory=dict)
    finish_dpkg: bool = False
    moves: list[dict[str, object]] = field(default_factory=list)
    reinstall: list[str] = field(default_factory=list)
    open_up: list[str] = field(default_factory=list)
    ldconfig: bool = False
    notes: list[str] = field(default_factory=list)


def wanted_packages(case: Case, settings: Settings, stack: Choice) -> list[str]:
    """Return the distribution's packages that belong to a stack."""
    names = package_names(case.facts.system.os_ids, case.facts.system.os_version)
    parts = [part for part in names if part != "libpython" and (settings.headers or part not in HEADER_PARTS)]
    chosen = () if stack.from_vendor else BESIDE_A_SOURCE_BUILD if stack.wanted == "source" else parts
    return list(dict.fromkeys(names[part] for part in chosen if names.get(part)))


def _to_install(names: list[str], pins: dict[str, str], database: Database) -> list[str]:
    """Return the packages that are missing, or not at their pinned version."""
    found = []
    for name in dict.fromkeys([*names, *pins]):
        if name in pins and not fnmatchcase(database.versions.get(name, ""), pins[name]):
            found.append(database.pinned(name, pins[name]))
        elif name not in database.versions:
            found.append(name)
    return found


class _Mender:
    def __init__(self, tree: Tree, database: Database, plan: Plan) -> None:
        self._tree, self._database, self._plan = tree, database, plan
        build = source.manifest(tree)
        self._built = build.files if build else {}

    def _shared(self, path: str) -> bool:
        return (file_system(self._tree, folder_of(path)) or "").startswith(_SHARED_FILE_SYSTEMS)

    def move(self, path: str, home: str | None, why: str, *, packaged: bool = False) -> None:
        """Plan to move a file to its home, or with none to the quarantine, if it is ours to move."""
        if path in self._built or any(move["src"] == path for move in self._plan.moves):
            return
        owner = None if packaged else self._database.owner(path)
        if owner or self._shared(path) or not path.startswith(("/usr/", "/lib/", "/etc/libibverbs.d/")):
            place = f"it belongs to the package {owner}" if owner else "it is on a shared file system or outside /usr"
            self._plan.notes.append(f"{path} {why}, but was left alone: {place}.")
        else:
            free = home and not os.path.lexists(home) and all(move["dest"] != home for move in self._plan.moves)
            self._plan.moves.append(
                {
                    "src": path,
                    "dest": home if free else "",
                    "why": why,
                    "packaged": bool(home and self._database.owner(home)),
                }
            )

    def shadows(self, userspace: Userspace) -> None:
        for library in userspace.libraries:
            if harmful_shadow(userspace, library) and not library.forced_by:
                folder = folder_of(library.copies[0].path)
                for name in self._tree.names(folder) or ():
                    if name.startswith(f"{library.name}.so"):
                        self.move(f"{folder}/{name}", None, "shadows the system's library and does not work")

    def strays(self, userspace: Userspace, missing: list[Change]) -> None:
        packaged = {os.path.basename(change.path): change.path for change in missing}
        for stray in userspace.strays:
            if not stray.duplicate:
                self.move(stray.path, packaged.get(os.path.basename(stray.path), stray.home), "is in the wrong folder")
        for build in userspace.builds[:1]:
            for provider in build.providers:
                for path in () if provider.plugin else provider.other_versions:
                    self.move(path, None, "has the wrong ABI suffix")


def _needed(change: Change, userspace: Userspace) -> bool:
    """Tell whether a changed file is of use here. An admin may well remove an unneeded .driver file."""
    names = [f"/{provider.name}.driver" for build in userspace.builds[:1] for provider in build.providers]
    return not change.path.endswith(".driver") or change.path.endswith(tuple(names))


def plan(
    case: Case, findings: list[Finding], settings: Settings, database: Database, changes: list[Change], stack: Choice
) -> Plan:
    """Work out the role's changes. Moves come first: reinstalling is planned once nothing is left to move home."""
    tree, result = Tree(), Plan()
    userspace = case.userspace
    wanted = wanted_packages(case, settings, stack)
    if settings.stack is None and stack.present != "distro":
        result.notes.append(f"This node has {stack.title}, and keeps it.")
    result.install = _to_install([*wanted, *settings.extra_packages], settings.package_versions, database)
    result.pins = dict(settings.package_versions)
    if family_of(case.facts.system.os_ids) is DEBIAN and (result.pins or tree.exists(PIN_FILE)):
        stanzas = [
            f"{MARK}Package: {name}\nPin: version {version}\nPin-Priority: 1001\n"
            for name, version in result.pins.items()
        ]
        result.pin_files = {PIN_FILE: "\n".join(stanzas)}
    result.finish_dpkg = database.interrupted

    mendable = [finding for finding in findings if finding.repair_tag == "userspace"]
    broken = [finding for finding in mendable if finding.status == "fail" or finding.check == "library.pyverbs"]
    changes = [change for change in changes if _needed(change, userspace)]
    mender = _Mender(tree, database, result)
    mender.shadows(userspace)
    mender.strays(userspace, [change for change in changes if change.missing])
    result.open_up = [finding.subject for finding in broken if finding.check == "library.readable"]
    # A packaged file that was replaced and works is somebody's doing.
    # It is touched only if nothing else explains a failure.
    replaced_is_broken = bool(broken) and not result.moves and not result.open_up
    arriving = {move["dest"] for move in result.moves}
    for change in changes:
        if not change.missing and not replaced_is_broken:
            result.notes.append(f"{change.path} differs from its package {change.package}, and was left alone.")
        elif change.path not in arriving:
            result.reinstall.append(change.package)
            if not change.missing:
                mender.move(change.path, None, f"differs from its package {change.package}", packaged=True)
    if replaced_is_broken and not result.install:  # Links, which have no checksum, can be wrong too.
        result.reinstall += [
            name for name in wanted for finding in broken if name in finding.fix.split() and name in database.versions
        ]
    result.reinstall = sorted(set(result.reinstall))
    result.ldconfig = bool(result.moves) or (replaced_is_broken and not result.install)
    return result

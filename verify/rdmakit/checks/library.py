"""Which libraries does the loader really pick, and do they load?"""

from __future__ import annotations

from collections.abc import Iterator
from shlex import quote

from ..base.frozen import replace
from ..model.facts import Library, MisplacedFile, SharedObject, Userspace, VerbsBuild
from ..model.findings import Finding
from . import labels, remedies
from .case import Case
from .registry import check

_KIND_WORDS = {"library": "library", "provider": "provider plugin", "driver": ".driver file", "header": "header"}


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def _serves_all(build: VerbsBuild | None) -> bool:
    return build is not None and all(
        found.listed and found.plugin and not found.plugin.damage and not found.plugin.load_error
        for found in build.providers
    )


def _fault(file: SharedObject) -> str:
    return f"{file.path} {file.damage}" if file.damage else file.load_error or ""


def harmful_shadow(userspace: Userspace, library: Library) -> str:
    """Return how the loader's pick fails where the system's own copy, which it hides, would not. Else nothing."""
    if len(library.copies) < 2 or folder_of(library.copies[0].path) == userspace.system_folder:
        return ""
    picked = library.copies[0]
    if _fault(picked) or library.name != "libibverbs":
        return _fault(picked)
    builds = {build.library: build for build in userspace.builds}
    own = builds.get(picked.path)
    if _serves_all(own) or not any(_serves_all(builds.get(copy.path)) for copy in library.copies[1:]):
        return next(
            (
                found.load_error
                for other in userspace.libraries
                for found in other.copies[:1]
                if found.load_error and picked.path in found.load_error
            ),
            "",
        )
    return (
        f"it looks for lib*{own.suffix} by way of {own.config_folder}, and finds no provider"
        if own
        else "it cannot load providers"
    )


def _shadowed(library: Library, harm: str) -> Finding:
    picked, hidden = library.copies[0].path, library.copies[-1].path
    cause = f"{picked} shadows the system's {hidden}, and does not work."
    if library.forced_by:
        return Finding(
            "fail",
            library.name,
            observed=f"{library.forced_by} picks {picked}: {harm}",
            cause=cause,
            fix=f"take it out of {library.forced_by}",
        )
    finding = Finding("fail", library.name, observed=f"the loader picks {picked}: {harm}", cause=cause, obstacle=picked)
    if not picked.startswith("/usr/"):  # It may be an application's own.
        return replace(finding, fix=f"take {folder_of(picked)} out of the loader's path, and run ldconfig")
    return replace(
        finding,
        fix="move that copy aside",
        commands=(*remedies.set_aside(f"{folder_of(picked)}/{library.name}.so", endings="*"), "ldconfig"),
        repair_tag="userspace",
    )


def _misplaced_copies(userspace: Userspace, name: str) -> list[MisplacedFile]:
    return [stray for stray in userspace.strays if stray.path.rpartition("/")[2].startswith(f"{name}.so.")]


def is_misplaced(case: Case, name: str) -> bool:
    """Tell whether the loader's pick of a library, or the copy that it fails to find, lies in a wrong folder."""
    copies, strays = case.userspace.library(name).copies, _misplaced_copies(case.userspace, name)
    if copies:
        return any(stray.path == copies[0].path for stray in strays)
    return bool(strays) and not case.captured


def _missing(case: Case, userspace: Userspace, name: str) -> Finding:
    strays = _misplaced_copies(userspace, name)
    if not strays:
        finding = Finding(
            "fail",
            name,
            observed=f"the loader finds no {name}",
            cause=f"The library {name} is not installed, or its link is gone.",
            repair_tag="userspace",
            parts=(name,),
        )
        return remedies.from_package(case, finding, name, maybe_absent=True)
    folder = folder_of(strays[0].path)
    cause = f"The library {name} was put into {folder}, a plugin folder or other place where the loader does not look."
    moves = [
        line
        for stray in strays
        if folder_of(stray.path) == folder
        for line in remedies.move_home(stray.path, userspace.system_folder + stray.path.removeprefix(folder))
    ]
    return Finding(
        "fail",
        name,
        observed=f"the loader finds no {name}; it is at {strays[0].path}",
        cause=cause,
        fix=f"move it to {userspace.system_folder}",
        commands=(*dict.fromkeys(moves), "ldconfig"),
        repair_tag="userspace",
    )


def _library(case: Case, userspace: Userspace, library: Library) -> Finding:
    name = library.name
    if not library.copies:
        return (
            _missing(case, userspace, name)
            if not case.captured
            else Finding("unknown", name, "the capture does not hold it")
        )
    picked = library.copies[0]
    home = (case.expectation.library_folder or "").rstrip("/")
    if not home and (harm := harmful_shadow(userspace, library)):
        return _shadowed(library, harm)
    needed, _, complaint = (picked.load_error or "").partition(": ")
    if complaint and not any(own in needed for own in ("libibverbs", name)):
        cause = f"{name} needs the library {needed}, which is missing or damaged."
        return Finding(
            "fail",
            name,
            observed=_fault(picked),
            cause=cause,
            fix=f"reinstall the package of {quote(needed)}",
            needs=(labels.library(needed),),
            breaks=(labels.library(needed),),
        )
    if _fault(picked):
        finding = Finding(
            "fail",
            name,
            observed=_fault(picked),
            cause=f"The library {name} cannot be loaded.",
            commands=remedies.make_room(picked.path),
            repair_tag="userspace",
            files=(picked.path,),
            parts=(name,),
            sure=bool(picked.damage),
        )
        return remedies.from_package(case, finding, name)
    if len(library.copies) > 1 and folder_of(picked.path) not in (userspace.system_folder, home):
        cause = f"Programs use this copy of {name}, and updates of the system's package do not reach them."
        return Finding(
            "warn",
            name,
            observed=f"{picked.path} shadows {library.copies[-1].path}",
            cause=cause,
            fix="remove the copy, unless it is meant",
        )
    return Finding("pass", name, picked.path)


def _expects_umad(case: Case) -> bool:
    """The diagnostics and opensm run on the host, so a container or a job can do without their library."""
    on_the_host = not (case.pid or case.facts.system.private_dev)
    return on_the_host and (case.expectation.subnet_manager or "ib_umad" in case.expectation.modules)


@check("library.loadable", per_workload=True)
def loadable(case: Case) -> Iterator[Finding]:
    """The loader finds libibverbs, librdmacm and libibumad, its pick loads, and no broken copy shadows a good one."""
    userspace = case.facts.userspace
    if userspace is None:
        yield Finding(
            "unknown", "libraries", "the capture holds no libraries" if case.captured else "they could not be read"
        )
        return
    for library in userspace.libraries:
        finding = _library(case, userspace, library)
        breaks = (labels.library(library.name), *finding.breaks) if finding.status != "warn" else ()
        if library.name == "libibumad" and not _expects_umad(case):
            if not library.copies and not is_misplaced(case, library.name):
                finding = Finding("skip", library.name, "not installed, and not expected")
            elif finding.status == "fail":
                finding = replace(finding, status="warn")
        if library.name == "libibumad":  # Only opensm and the diagnostics use it.
            finding = replace(finding, effect="spares-jobs")
        follows = (
            library.name == "librdmacm" and library.copies and "libibverbs" in (library.copies[0].load_error or "")
        )
        yield replace(finding, needs=(labels.library("libibverbs"),) if follows else finding.needs, breaks=breaks)


@check("library.origin", spares_jobs=True)
def origin(case: Case) -> Iterator[Finding]:
    """Where the expectation has a `library_folder`, the loader picks the libraries in it, even if others work."""
    home = (case.expectation.library_folder or "").rstrip("/")
    libraries = [found for found in case.userspace.libraries if home and found.copies]
    others = [found for found in libraries if folder_of(found.copies[0].path) != home]
    if others:
        forced = others[0].forced_by
        fix = f"install the build of rdma-core in {home} again, and run ldconfig"
        yield Finding(
            "fail",
            home,
            observed=f"the loader picks {', '.join(found.copies[0].path for found in others)}",
            cause=f"Programs do not get the stack that is expected in {home}.",
            fix=f"take it out of {forced}" if forced else fix,
            repair_tag="" if forced else "userspace",
            effect="spares-jobs",  # library.loadable says whether the others work.
        )
    elif libraries:
        yield Finding("pass", home, "the libraries come from there")


def _belongs_to_the_stack(case: Case, path: str) -> bool:
    """Tell whether a path is in the folders of the system's stack or of the expected one, unlike a private home."""
    folders = [case.userspace.system_folder, "/etc/libibverbs.d"]
    if home := case.expectation.library_folder:
        folders += [home.rstrip("/"), *(build.config_folder for build in case.userspace.builds[:1])]
    return any(folder and f"{path}/".startswith(f"{folder}/") for folder in folders)


@check("library.readable")
def readable(case: Case) -> Iterator[Finding]:
    """Ordinary users can read the libraries, the needed providers and their configuration. Root can in any case."""
    userspace = case.userspace
    files = [copy for library in userspace.libraries for copy in library.copies[:1]]
    private = []
    for build in userspace.builds[:1]:
        files += [provider.plugin for provider in build.providers if provider.plugin]
        private = [
            path
            for path in build.private
            if not path.endswith(".driver")
            or any(path.endswith(f"/{provider.name}.driver") for provider in build.providers)
        ]
    for path in dict.fromkeys(filter(None, [*(file.private for file in files), *private])):
        cause = f"Only root can read {path}, so RDMA works for root alone."
        finding = Finding(
            "fail",
            path,
            observed="its mode shuts out other users",
            cause=cause,
            files=(path,),
            breaks=(labels.READABLE,),
        )
        if _belongs_to_the_stack(case, path):
            commands = (f"chmod o+rX {quote(path)}",)
            yield replace(finding, fix="let all users read it", commands=commands, repair_tag="userspace")
        else:
            yield replace(finding, fix=f"take what lies in {quote(path)} out of the loader's path, and run ldconfig")


@check("library.placement", spares_jobs=True)
def placement(case: Case) -> Iterator[Finding]:
    """No library, provider, .driver file or header lies in the wrong folder under /usr or /usr/local."""
    userspace = case.userspace
    lost = tuple(f"{library.name}.so." for library in userspace.libraries if not library.copies)
    for stray in userspace.strays:
        if stray.path.rpartition("/")[2].startswith(lost):
            continue  # library.loadable names it as the cause.
        observed = f"this {_KIND_WORDS[stray.kind]} belongs in {folder_of(stray.home)}"
        if stray.duplicate:
            yield Finding(
                "warn",
                stray.path,
                observed=observed,
                cause="It is a second copy, in the wrong folder.",
                fix="remove it, unless it is meant",
            )
        else:
            commands = remedies.move_home(stray.path, stray.home)
            if stray.kind in ("library", "provider"):
                commands += ("ldconfig",)
            yield Finding(
                "warn",
                stray.path,
                observed=observed,
                cause="It was installed into the wrong folder.",
                fix="move it there",
                commands=commands,
                repair_tag="userspace",
            )


@check("library.pyverbs", per_workload=True)
def pyverbs(case: Case) -> Iterator[Finding]:
    """The distribution's pyverbs imports. Without it, the same probes call the node's libraries through ctypes."""
    state = case.probed.pyverbs
    if state is None:
        return
    instead = " The probes ran through ctypes." if case.probed.verbs == "ctypes" else ""
    if state.state == "ok":
        yield Finding("pass", "pyverbs", state.detail)
    elif state.state == "absent":
        yield Finding("skip", "pyverbs", f"{state.detail}.{instead}")
    elif state.state == "late":
        yield Finding(
            "unknown",
            "pyverbs",
            observed=state.detail,
            cause="The time was up before any probe ran.",
            fix="raise --timeout",
        )
    elif state.state == "bundled":
        yield Finding(
            "warn",
            "pyverbs",
            observed=f"it loads {state.detail}",
            cause=f"This pyverbs brings its own libibverbs, and would test that.{instead}",
            fix="uninstall it with pip; the distribution's own package can be used",
        )
    elif (state.blames_the_stack or state.state == "crashed") and any(
        not found.copies or _fault(found.copies[0]) or harmful_shadow(case.userspace, found)
        for found in case.userspace.libraries[:2]
    ):
        libraries = (labels.library("libibverbs"), labels.library("librdmacm"))
        yield Finding("unknown", "pyverbs", state.detail, needs=libraries, advisory=True)
    else:
        cause = f"pyverbs does not import.{instead}"
        broken = Finding("warn", "pyverbs", state.detail, cause=cause, repair_tag="userspace", parts=("pyverbs",))
        yield remedies.from_package(case, broken, "pyverbs")

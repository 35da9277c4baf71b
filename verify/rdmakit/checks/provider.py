"""Does each device's driver have a `.driver` entry, and a plugin that loads?"""

from __future__ import annotations

from collections.abc import Iterator
from shlex import quote

from ..base.frozen import replace
from ..model.facts import Device, Provider, VerbsBuild
from ..model.findings import Finding
from . import labels, remedies
from .case import Case
from .library import folder_of
from .module import where
from .registry import check


def _needed(case: Case) -> Iterator[tuple[Device, VerbsBuild | None, Provider | None]]:
    """Yield each device with its provider. Devices that share a provider share its faults."""
    userspace = case.userspace
    picked = [copy.path for copy in userspace.library("libibverbs").copies[:1]]
    build = next((build for build in userspace.builds if build.library in picked), None)
    for device in sorted(case.devices, key=lambda device: not case.counts(device.name)):
        providers = build.providers if build else ()
        yield device, build, next((provider for provider in providers if provider.name == device.provider), None)


def _unlisted(case: Case, device: Device, build: VerbsBuild, provider: Provider) -> Finding:
    path, name = f"{build.config_folder}/{provider.name}.driver", provider.name
    observed = f"no file in {build.config_folder} has the line `driver {name}`"
    for line in (*build.bad_lines, *build.stale_lines):
        if line.file == path:
            observed += f"; {path} says {line.text!r} in line {line.number}"
    commands: tuple[str, ...] = ()
    for stray in case.userspace.strays:
        if stray.home == path:
            observed += f"; {name}.driver is in {folder_of(stray.path)}"
            commands += remedies.move_home(stray.path, path)
    cause = (
        f"{name}.driver is missing or wrong, "
        f"so libibverbs never loads the {name} provider and cannot see {device.name}."
    )
    write = f"echo {quote(f'driver {name}')} | install -D -m 644 /dev/stdin {quote(path)}"
    commands = (remedies.make_folder(build.config_folder), *commands, *remedies.make_room(path), write)
    return Finding(
        "fail",
        device.name,
        observed=observed,
        cause=cause,
        fix=f"write {path} anew",
        commands=commands,
        repair_tag="userspace",
        files=(path,),
    )


@check("provider.listed", per_workload=True)
def listed(case: Case) -> Iterator[Finding]:
    """A `.driver` file, in the folder that this libibverbs reads, names each device's provider."""
    for device, build, provider in _needed(case):
        if build is None or provider is None or (case.captured and not provider.listed):
            continue  # provider.loadable says that it cannot tell.
        finding = (
            Finding("pass", device.name, provider.name) if provider.listed else _unlisted(case, device, build, provider)
        )
        label = labels.driver_file(provider.name)
        # Without the providers' package both the entry and the plugin are gone, and that is one fault.
        if provider.listed or provider.plugin or provider.other_versions:
            yield replace(
                finding,
                needs=(labels.library("libibverbs"), labels.READABLE, label),
                breaks=(label,),
                owner=device.name,
            )


def _plugin(case: Case, device: Device, build: VerbsBuild, provider: Provider) -> Finding:
    plugin, name = provider.plugin, provider.name
    file = provider.wanted_path.rpartition("/")[2]
    so = f"so libibverbs cannot see {device.name}."

    def failure(observed: str, cause: str) -> Finding:
        in_the_way = [line for path in provider.other_versions for line in remedies.set_aside(path)]
        finding = Finding(
            "fail",
            device.name,
            observed=observed,
            cause=f"The provider plugin for {name} {cause}, {so}",
            commands=remedies.make_room(plugin.path) if plugin else tuple(in_the_way),
            repair_tag="userspace",
            files=(plugin.path if plugin else build.library,),  # It is libibverbs that looks where none is.
            parts=("providers",),
            sure=plugin is None or bool(plugin.damage),
        )
        return remedies.from_package(case, finding, "providers", maybe_absent=plugin is None)

    if plugin is None:
        observed = f"{file} is not in {folder_of(provider.wanted_path)}"
        if case.captured:
            return Finding("unknown", device.name, f"the capture does not hold {file}")
        if provider.other_versions:
            return failure(
                f"{observed}, but {provider.other_versions[0]} is",
                f"has the wrong ABI suffix: this libibverbs wants {build.suffix}",
            )
        elsewhere = [stray.path for stray in case.userspace.strays if stray.home == provider.wanted_path]
        if not elsewhere:
            return failure(observed, "is missing")
        finding = failure(f"{observed}; it is at {elsewhere[0]}", "is in the wrong folder")
        if not provider.listed:  # Its package brings the .driver file too.
            return finding
        commands = remedies.move_home(elsewhere[0], provider.wanted_path)
        return replace(finding, fix=f"move it to {folder_of(provider.wanted_path)}", commands=commands)
    if plugin.damage:
        return failure(f"{plugin.path} {plugin.damage}", "is damaged")
    if plugin.load_error:
        return failure(plugin.load_error, "is there but does not load")
    if provider.listed and any(
        found.result == "unlisted" and found.port.startswith(f"{device.name}:") for found in case.probed.outcomes
    ):
        finding = failure(
            f"{plugin.path} loads, but libibverbs does not list {device.name}", "is not the one for this kernel driver"
        )
        return replace(finding, needs=(labels.NAMESPACE, labels.module("ib_uverbs"), labels.device_node(device.name)))
    return Finding("pass", device.name, plugin.path)


@check("provider.loadable", per_workload=True)
def loadable(case: Case) -> Iterator[Finding]:
    """Each device's provider plugin is there with this libibverbs' ABI suffix, is whole, and loads."""
    if case.facts.userspace is None:
        return
    for device, build, provider in _needed(case):
        if build and provider:
            finding = _plugin(case, device, build, provider)
        else:
            finding = Finding(
                "unknown", device.name, "its driver is not known" if build else "where libibverbs looks is not known"
            )
        label = labels.provider(device.provider or device.name)
        yield replace(
            finding,
            needs=(labels.library("libibverbs"), labels.READABLE, label, *finding.needs),
            breaks=(label,),
            owner=device.name,
        )


@check("provider.config")
def config(case: Case) -> Iterator[Finding]:
    """No `.driver` file makes libibverbs print a warning that looks fatal and is not."""
    for build in case.userspace.builds[:1]:
        needed = tuple(
            f"/{provider.name}.driver" for provider in build.providers if not (provider.listed and provider.plugin)
        )
        lines = [line for line in (*build.bad_lines, *build.stale_lines) if not line.file.endswith(needed)]
        if not case.captured and len(lines) < 8:  # With more, the library is at fault and not the files.
            for file, line in {line.file: line for line in lines}.items():
                what = "is not a directive" if line in build.bad_lines else "names a provider that is not installed"
                cause = "Every RDMA program prints a warning about it. No device of this node is affected."
                yield Finding("warn", file, observed=f"{where(line)} {what}", cause=cause, fix="remove the line")

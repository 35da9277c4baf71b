"""Which modules the next boot will ask for, by a list or on demand, and what keeps it from asking for the others."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from ..base.frozen import frozen
from ..model.facts import Flaw, Line, Module
from . import modprobe
from .modprobe import LASTING_ROOTS, Setting
from .modules import canonical
from .tree import Tree

# What the kernel asks modprobe for when a program first needs the module.
ON_DEMAND = {
    "ib_uverbs": "rdma-client-uverbs",
    "rdma_ucm": "rdma-client-rdma_cm",
    "rdma_rxe": "rdma-link-rxe",
    "siw": "rdma-link-siw",
}
_CHECKSUMS = {"rdma_rxe": "crc32", "siw": "crc32c"}


@frozen
class Requests:
    """What a boot asks for."""

    wanted: tuple[str, ...]  # The modules in use.
    aliases: dict[str, str]  # For a module that loads on demand, the alias by which it does.
    lists_flaw: Flaw | None = None  # Why systemd-modules-load will not run.
    by_name: bool = False  # openibd loads the stack by name, which no blacklist stops.


def checksum_modules(tree: Tree, drivers: Sequence[Module]) -> dict[str, str]:
    """Return the modules of which a software driver needs one for its checksums, each with its alias."""
    found = {}
    for driver in drivers:
        if driver.name in _CHECKSUMS and "crypto_alloc_shash" in modprobe.needed_symbols(tree, driver.path or ""):
            name = _CHECKSUMS[driver.name]
            rows = re.findall(rf"(?m)^name +: {name}\ndriver.*\nmodule +: (\w+)", tree.text("/proc/crypto") or "")
            if "kernel" not in rows:
                found.update(dict.fromkeys((f"{name}_generic", *rows), f"crypto-{name}"))
    return found


def _sysctl(tree: Tree, key: str) -> tuple[str, Line] | None:
    """Return the value that the boot gives a sysctl, and its line."""
    found = None
    for line in tree.lines(tree.drop_ins(f"{root}/sysctl.d" for root in LASTING_ROOTS)):
        name, _, value = line.text.partition("=")
        if name.strip().lstrip("-/").replace("/", ".") == key:
            found = value.strip(), Line(tree.real(line.file), line.number, line.text)
    return found


def _listed(tree: Tree, paths: Sequence[str]) -> set[str]:
    return {line.text.strip() for line in tree.lines(paths) if re.fullmatch(r"\w[\w:-]*", line.text.strip())}


def _why_not(name: str, kernel: str, requests: Requests, settings: Sequence[Setting], bar: Flaw | None) -> Flaw:
    names = (name, requests.aliases.get(name, name).replace("-", "_"))
    for setting in settings:
        if setting.verb == "blacklist" and setting.name == name:
            return Flaw(name, "blacklist", setting.line.file, "", line=setting.line)
    for setting in settings:
        if setting.verb in ("alias", "install") and any(fnmatchcase(one, setting.name) for one in names):
            return Flaw(name, "forbidden", setting.line.file, "", line=setting.line)
    if bar:
        return Flaw(name, "unrequested", bar.file, bar.seen, line=bar.line)
    if name in requests.aliases:
        seen = f"does not lead from {requests.aliases[name]} to {name}"
        return Flaw(name, "index", f"/lib/modules/{kernel}/modules.alias.bin", seen)
    if requests.lists_flaw:
        return Flaw(
            name, "unrequested", requests.lists_flaw.file, requests.lists_flaw.seen, line=requests.lists_flaw.line
        )
    return Flaw(name, "unrequested", "/etc/modules-load.d", f"does not list {name}", "none")


def of_alias(
    tree: Tree, kernel: str, roots: Sequence[str], name: str, alias: str, settings: Sequence[Setting]
) -> Iterator[Flaw]:
    """Yield why the kernel does not get a module when it asks for it by an alias."""
    loads = modprobe.plan(tree, kernel, roots, [alias])
    if loads is not None and name not in loads:
        yield _why_not(name, kernel, Requests((name,), {name: alias}), settings, None)


def _bar(tree: Tree) -> Flaw | None:
    """Return what ends loading on demand. systemd applies sysctls once it has loaded the listed modules."""
    lock, helper = _sysctl(tree, "kernel.modules_disabled"), _sysctl(tree, "kernel.modprobe")
    if lock and lock[0] == "1":
        return Flaw("modules", "unrequested", lock[1].file, "only listed modules load before it", "none", lock[1])
    if helper and (not tree.exists(helper[0]) or helper[0].endswith(("/true", "/false"))):
        return Flaw("modules", "unrequested", helper[1].file, "no module loads on demand", "none", helper[1])
    return None


def read(tree: Tree, kernel: str, requests: Requests, settings: Sequence[Setting]) -> Iterator[Flaw]:
    """Yield why each wanted module will not be asked for. A blacklisted one still loads as a dependency."""
    bar = _bar(tree)
    names = set()
    if requests.lists_flaw is None:
        names |= _listed(tree, tree.drop_ins(f"{root}/modules-load.d" for root in LASTING_ROOTS))
    if bar is None:
        names |= {*requests.aliases.values(), *_listed(tree, tree.drop_ins(["/etc/rdma/modules"]))}
    else:
        yield bar
    # modprobe knows only the command line of this boot.
    for setting in settings:
        if setting.verb == "blacklist" and "/modprobe.d/" not in setting.line.file:
            names = {name for name in names if canonical(name) != setting.name}
            names.discard(requests.aliases.get(setting.name, ""))
    loads = modprobe.plan(tree, kernel, LASTING_ROOTS, names)
    if loads is None:
        yield Flaw("modules", "unrequested", "modprobe", "does not answer", "may-stop")
        return
    if requests.by_name:
        loads |= modprobe.plan(tree, kernel, LASTING_ROOTS, requests.wanted, blacklists=False) or set()
    installed = {setting.name for setting in settings if setting.verb == "install"}  # module_flaws.py judges these.
    banned = {setting.name for setting in settings if setting.verb == "blacklist"}
    for name in requests.wanted:
        if name not in loads and (name in banned or name not in installed):
            yield _why_not(name, kernel, requests, settings, bar)

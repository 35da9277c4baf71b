"""All that would make a kernel refuse a module: its file, its signature, the index, its options, an `install` line."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from ..base.frozen import replace
from ..model.facts import Flaw, Module
from . import checksums, modprobe, module_options, modules
from .modprobe import Description, Setting
from .tree import Tree


def _with_dependencies(
    tree: Tree, kernel: str, known: dict[str, Module], names: Iterable[str]
) -> tuple[dict[str, Description], dict[str, list[str]]] | None:
    """Describe modules and all beneath them. Return the descriptions, and what each module needs directly."""
    described: dict[str, Description] = {}
    needs: dict[str, list[str]] = {}
    builtin = set(map(modules.canonical, (tree.text(f"/lib/modules/{kernel}/modules.builtin") or "").split()))
    pending = {part for name in names for part in (name, *known.get(name, Module(name)).depends)}
    while pending:
        answer = modprobe.describe(tree, kernel, sorted(name for name in pending if name.isprintable()))
        if answer is None:
            return None
        described.update(answer)
        for name in pending:
            fields = answer[name].fields if name in answer else {}
            needs[name] = list(known.get(name, Module(name)).depends)
            if fields.get("name") == name:
                # The field tells of the kernel that it was built for. This one may have some of those built in.
                parts = map(modules.canonical, fields.get("depends", "").split(","))
                needs[name] = [part for part in parts if part and part not in builtin]
        pending = {part for parts in needs.values() for part in parts} - set(needs)
    return described, needs


def _beneath(name: str, needs: dict[str, list[str]]) -> tuple[str, ...]:
    found = [name]
    for one in found:
        found += [part for part in needs[one] if part not in found]
    return tuple(found[1:])


def _of_another_kernel(
    tree: Tree, kernel: str, name: str, own: Description, intact: Sequence[Description]
) -> Iterator[Flaw]:
    """With symbol versions the kernel passes over the release, which is how weak-updates work."""
    release, *traits = own.fields["vermagic"].split()
    seen = f"was built for kernel {release}"
    offered: dict[str, str] = {}
    for other in intact[:2]:
        offered.update(modprobe.needed_symbols(tree, other.path))
    needed = modprobe.needed_symbols(tree, own.path)
    clash = any(offered.get(symbol, version) != version for symbol, version in needed.items())
    if clash or "modversions" not in traits or any(other.fields["vermagic"].split()[1:] != traits for other in intact):
        yield Flaw(name, "file", own.path, seen)
    elif f"/{kernel}/kernel/" in own.path:
        yield Flaw(name, "file", own.path, seen, "may-stop")


def _of_file(
    tree: Tree, kernel: str, name: str, own: Description, changed: bool, intact: Sequence[Description], enforced: bool
) -> Iterator[Flaw]:
    path, fields = own.path, own.fields
    marked = path.endswith(".ko") and modules.is_signed(tree, path)
    if not tree.exists(path):
        yield Flaw(name, "file", path, "is missing")
    elif tree.data(path, 1) is None and tree.names(path) is None:
        yield Flaw(name, "file", path, "cannot be read", "may-stop")
    elif damage := modules.damage(tree, path):
        yield Flaw(name, "file", path, damage)
    elif not fields.get("vermagic"):
        yield Flaw(name, "file", path, "is no module that modinfo can read")
    elif fields.get("name", name) != name:
        yield Flaw(name, "file", path, f"holds the module {fields['name']}")
    elif enforced and not (marked or fields.get("sig_id")):
        yield Flaw(name, "signature", path, "has no signature")
    elif fields["vermagic"].split()[0] != kernel:
        yield from _of_another_kernel(tree, kernel, name, own, intact)
    elif changed:
        # A signature by a key that the kernel knows must hold, and any must be readable, even without enforcement.
        keys = {other.fields.get("sig_key") for other in intact}
        if marked and (not fields.get("sig_key") or fields["sig_key"] in keys or not intact):
            yield Flaw(name, "file", path, "differs from its package's checksum, so its signature does not hold")
        else:
            yield Flaw(name, "file", path, "differs from its package's checksum", "may-stop" if enforced else "none")


def _of_absent(tree: Tree, kernel: str, module: Module, digests: dict[str, str]) -> Iterator[Flaw]:
    """modprobe reads modules.dep.bin. modules.dep is only its copy for people."""
    packaged = (path for path in digests if ".ko" in path and modules.canonical(path) == module.name)
    path = module.path or next(packaged, "")
    if not path:
        return
    if not tree.exists(path):
        yield Flaw(module.name, "file", path, "is missing")
    elif damage := modules.damage(tree, path):
        yield Flaw(module.name, "file", path, damage)
    else:
        yield Flaw(module.name, "index", f"/lib/modules/{kernel}/modules.dep.bin", f"does not lead to {path}")


def _of_settings(tree: Tree, kernel: str, name: str, own: Description, settings: Sequence[Setting]) -> Iterator[Flaw]:
    mine = [setting for setting in settings if setting.name == name]
    for setting in mine:
        if setting.verb == "options" and own.fields.get("name", name) == name and own.fields:
            yield from module_options.of_options(name, setting.rest, setting.line, own.parameters)
        elif setting.verb == "forbid":
            yield Flaw(name, "forbidden", setting.line.file, "", line=setting.line)
    install = next((setting for setting in mine if setting.verb == "install" and setting.rest), None)
    if install is None:
        return
    # A soft dependency that exists makes modprobe pass over the line.
    folder = install.line.file.rpartition("/modprobe.d/")[0]
    roots = dict.fromkeys((*modprobe.LASTING_ROOTS, folder))
    if name not in (modprobe.plan(tree, kernel, roots, [name], blacklists=False) or ()):
        yield from module_options.of_install(tree, kernel, install, own.parameters)


def examine(
    tree: Tree,
    kernel: str,
    listed: Sequence[Module],
    names: Iterable[str],
    settings: Sequence[Setting],
    *,
    enforced: bool,
) -> tuple[Module, ...] | None:
    """Return `listed`, with the flaws of the named modules and of all that they need. None if modinfo is mute."""
    known = {module.name: module for module in listed}
    answer = _with_dependencies(tree, kernel, known, names)
    if answer is None:
        return None
    described, needs = answer
    digests = checksums.shipped(tree, kernel, [own.path for own in described.values()])
    changed = {name: checksums.differs(tree, own.path, digests) for name, own in described.items()}
    intact = [own for name, own in described.items() if changed[name] is False and own.fields.get("vermagic")]
    intact = [own for own in intact if f"/{kernel}/kernel/" in own.path]
    for name in needs:
        module = known.get(name, Module(name, path=""))
        own = described.get(name)
        if module.builtin:
            continue
        if own is None:
            known[name] = replace(module, damage="", flaws=tuple(_of_absent(tree, kernel, module, digests)))
            continue
        flaws = (
            *_of_file(tree, kernel, name, own, bool(changed[name]), intact, enforced),
            *_of_settings(tree, kernel, name, own, settings),
        )
        known[name] = replace(module, path=own.path, damage="", depends=_beneath(name, needs), flaws=flaws)
    return tuple(known[name] for name in sorted(known))

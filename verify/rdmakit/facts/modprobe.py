"""What kmod's programs say of a kernel's modules, and the lines that configure them. Nothing here loads a module."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ..base.frozen import frozen, replace
from ..model.facts import Line
from .modules import canonical
from .tree import Tree

LASTING_ROOTS = ("/etc", "/usr/local/lib", "/usr/lib", "/lib")  # What is in /run does not outlive a reboot.
_SECONDS = 10


@frozen
class Setting:
    """A line of modprobe.d, or a word of the kernel's command line that means the same."""

    verb: str  # As in modprobe.d, or `forbid` for the kernel's own module_blacklist.
    name: str  # The module or alias, with underscores.
    rest: str
    line: Line


@frozen
class Description:
    """What modinfo says of a module's file. Both tables are empty if it cannot read the file."""

    path: str
    fields: dict[str, str]
    parameters: dict[str, str]  # Each one's type, where it has a standard one.


def joined(tree: Tree, paths: Iterable[str], glue: str = "") -> list[Line]:
    """Return the lines of files, each with the lines that a backslash joins to it."""
    found: list[Line] = []
    for path in paths:
        begun: Line | None = None
        for number, whole in enumerate((tree.data(path) or b"").decode(errors="replace").split("\n"), 1):
            for text in whole.split("\0"):  # To systemd that ends a line too.
                if text.lstrip().startswith("#") or not (text.strip() or begun):
                    continue
                line = replace(begun, text=begun.text[:-1] + glue + text) if begun else Line(path, number, text)
                begun = line if text.endswith("\\") else None
                if begun is None:
                    found.append(line)
    return found


def settings(tree: Tree, roots: Iterable[str], command_line: Line | None = None) -> list[Setting]:
    """Return the configuration, in the order in which modprobe reads it."""
    found = []
    for line in joined(tree, tree.drop_ins(f"{root}/modprobe.d" for root in roots)):
        verb, name, rest = [*line.text.split(None, 2), "", "", ""][:3]
        found.append(Setting(verb, name.replace("-", "_"), rest.strip(), line))
    if command_line is None:
        return found
    for word in re.findall(r'(?:[^\s"]|"[^"]*")+', command_line.text):
        line = replace(command_line, text=word)
        key, _, value = word.partition("=")
        if key in ("modprobe.blacklist", "module_blacklist"):
            verb = "blacklist" if key == "modprobe.blacklist" else "forbid"
            found += [Setting(verb, canonical(name), "", line) for name in value.split(",")]
        elif "." in key:
            name, _, option = word.partition(".")
            found.append(Setting("options", canonical(name), option, line))
    return found


def _top(tree: Tree) -> str:
    return tree.outside("/").rstrip("/")


def plan(
    tree: Tree, kernel: str, roots: Iterable[str], requests: Iterable[str], *, blacklists: bool = True
) -> set[str] | None:
    """Return the modules that modprobe would insert for these names and aliases. None if it gives no answer."""
    names = sorted(requests)
    if not names:
        return set()
    command = ["modprobe", "-d", _top(tree) or "/", "-S", kernel, "--show-depends", "--all"]
    for root in roots:
        command += ["-C", tree.outside(f"{root}/modprobe.d")]
    if blacklists:
        command.append("--use-blacklist")
    code, output, _ = tree.run([*command, "--", *names], _SECONDS)
    if code is None:
        return None
    return set(map(canonical, re.findall(r"(?m)^(?:insmod|builtin) (\S+)", output)))


def describe(tree: Tree, kernel: str, names: Sequence[str]) -> dict[str, Description] | None:
    """Ask modinfo about modules, by name or by file. One that the index lacks is left out."""
    code, output, _ = tree.run(["modinfo", "-b", _top(tree) or "/", "-k", kernel, "-0", "--", *names], _SECONDS)
    if code is None:
        return None
    found: dict[str, Description] = {}
    current = Description("", {}, {})
    for key, value in re.findall(r"(?:^|(?<=\0))(\w+)[:=] *([^\0]*)", output):
        if key == "filename":
            current = Description("/" + value.removeprefix(_top(tree)).lstrip("/"), {}, {})
            if ".ko" in value:
                found[canonical(value)] = current
        elif key == "parm":
            name, _, words = value.partition(":")
            kind = re.search(r"(?:^| \()((?:array of )?\w+)\)?$", words)
            current.parameters[name.replace("-", "_")] = kind[1] if kind else ""
        else:
            current.fields.setdefault(key, value.strip())  # A built-in module's name comes before its `filename`.
    return found


def needed_symbols(tree: Tree, path: str) -> dict[str, str]:
    """Return the version of each symbol that a module's file needs."""
    output = tree.run(["modprobe", "--dump-modversions", tree.outside(path)], _SECONDS)[1]
    return {symbol: version for version, symbol in re.findall(r"(?m)^(0x[0-9a-f]+)\s+(\S+)", output)}

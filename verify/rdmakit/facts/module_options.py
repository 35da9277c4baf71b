"""Options and `install` lines that keep a module from loading. The types are those of the kernel's params.c."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..model.facts import Flaw, Line
from . import modprobe
from .modules import canonical
from .tree import Tree

_SIGNED_BITS = {"short": 16, "int": 32, "long": 64}
_UNSIGNED_BITS = {"byte": 8, "ushort": 16, "uint": 32, "hexint": 32, "ulong": 64, "ullong": 64}
_EVERY_MODULE_TAKES = ("dyndbg", "async_probe")
_LONGEST_STRING = 1024
_FAILS = re.compile(r"(\S*/)?false\b|exit [1-9]")


def _is_integer(value: str, lowest: int, highest: int) -> bool:
    number = re.fullmatch(r"([-+]?)(?:0[xX]([0-9a-fA-F]+)|(0[0-7]*)|([1-9][0-9]{0,30}))", value)
    if not number or (number[1] == "-" and lowest == 0):
        return False
    base = {2: 16, 3: 8, 4: 10}[number.lastindex or 4]
    return lowest <= int(number[1] + number[number.lastindex or 4], base) <= highest


def refuses(kind: str, value: str | None) -> bool:
    """Tell whether a parameter's type refuses a value. A type of the module's own cannot be judged."""
    if kind.startswith("array of "):
        return value is None or any(refuses(kind.removeprefix("array of "), one) for one in value.split(","))
    if kind in ("bool", "invbool", "bint", "bool_enable_only"):
        return value is not None and not re.match(r"(?i)[ytnf01]|o[nf]", value)
    if kind in _SIGNED_BITS:
        half = 1 << (_SIGNED_BITS[kind] - 1)
        return not _is_integer(value or "", -half, half - 1)
    if kind in _UNSIGNED_BITS:
        return not _is_integer(value or "", 0, (1 << _UNSIGNED_BITS[kind]) - 1)
    return kind in ("charp", "string") and (value is None or len(value) > _LONGEST_STRING)


def of_options(name: str, options: str, line: Line, parameters: dict[str, str]) -> Iterator[Flaw]:
    """Yield what is wrong with a module's options. One bad value stops the load, even if a good one follows."""
    commented = False  # To the kernel, a comment behind the options is more options.
    for word in re.findall(r'(?:[^\s"]|"[^"]*"?)+', options):
        if word == "--":
            break
        commented = commented or word.startswith("#")
        key, equals, value = word.removeprefix('"').partition("=")
        key = key.replace("-", "_")
        if word.startswith('"') or value.startswith('"'):
            value = value.removeprefix('"').removesuffix('"')
        if key in parameters and refuses(parameters[key], value if equals else None):
            yield Flaw(name, "option", line.file, f"{key} is of the type {parameters[key]}", line=line)
        elif key not in (*parameters, *_EVERY_MODULE_TAKES) and not commented:
            yield Flaw(name, "option", line.file, f"{name} has no parameter {key}, and ignores it", "none", line)


def _loads(step: str, name: str) -> bool:
    """Without --ignore-install, modprobe would only run the same line again."""
    words = [word.strip("'\"") for word in step.split()]
    if name not in map(canonical, words):
        return False
    ignores = any(re.fullmatch(r"--ignore-install|-[a-z]*i[a-z]*", word) for word in words)
    return "insmod" in step or ("modprobe" in step and ignores)


def _will_fail(tree: Tree, kernel: str, step: str) -> bool:
    program, *arguments = step.split() or [""]
    if _FAILS.match(step) or (program.startswith("/") and not tree.exists(program)):
        return True
    others = [word for word in arguments if not word.startswith(("-", "$"))]
    if program.endswith("modprobe") and others and "-r" not in arguments:
        return modprobe.plan(tree, kernel, modprobe.LASTING_ROOTS, others[:1], blacklists=False) == set()
    return False


def of_install(tree: Tree, kernel: str, setting: modprobe.Setting, parameters: dict[str, str]) -> Iterator[Flaw]:
    """Yield what is wrong with the command that modprobe runs in place of loading a module. It is never run here."""
    name, line = setting.name, setting.line
    parts = [part.strip(" \t{}()") for part in re.split(r"(&&|\|\||;)", setting.rest)]
    steps, joints = parts[::2], parts[1::2]
    own = next((index for index, step in enumerate(steps) if _loads(step, name)), None)
    if own is None:
        files = [tree.text(word) or "" for word in setting.rest.split() if word.startswith("/")]
        if any("\0" not in text and re.search("modprobe|insmod", text) for text in files):
            yield Flaw(name, "install", line.file, "only its script can tell whether it loads the module", "none", line)
        else:
            yield Flaw(name, "install", line.file, f"that command does not load {name}", line=line)
        return
    program = steps[own].split()[0]
    barred = own > 0 and joints[own - 1] == "&&" and _will_fail(tree, kernel, steps[own - 1])
    left = any(step.startswith("exit") and joint == ";" for step, joint in zip(steps[:own], [";", *joints]))
    if barred or left or (program.startswith("/") and not tree.exists(program)):
        yield Flaw(name, "install", line.file, f"that command ends before it loads {name}", line=line)
    options = " ".join(
        word.rstrip("'") for word in steps[own].split()[1:] if "=" in word and not re.search(r"^-|\$", word)
    )
    yield from of_options(name, options, line, parameters)

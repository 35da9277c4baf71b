"""Which kernel boots next, and with what."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator

from ..base.frozen import frozen, replace
from ..base.text import natural
from ..model.facts import Line
from .tree import Tree

_GRUB_FOLDERS = ("/boot/grub", "/boot/grub2")
_ENTRIES = "/boot/loader/entries"


@frozen
class Entry:
    """An entry of the boot loader."""

    kernel: str
    command_line: Line | None = None
    initrds: tuple[str, ...] = ()


Choice = tuple[list[set[str]], Entry]  # The names of each menu level that leads to an entry, and the entry.


def _paths(text: str) -> tuple[str, ...]:
    return tuple(word for word in text.split() if word.startswith("/") and "$" not in word)


def _release(image: str) -> str:
    return image.rpartition("vmlinuz-")[2]


def _menu(path: str, text: str) -> list[Choice]:
    """Return grub.cfg's entries. A level goes by its position, its title or its id."""
    levels: list[set[str]] = []
    counts = [0]
    found: list[Choice] = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line.startswith(("menuentry ", "submenu ")):
            try:
                words = shlex.split(line)
            except ValueError:
                words = line.split()
            ids = [after for word, after in zip(words, words[1:]) if word in ("--id", "$menuentry_id_option")]
            levels.append({str(counts[-1]), words[1], *ids})
            counts[-1] += 1
            counts.append(0)
        elif line == "}" and levels:
            levels.pop()
            counts.pop()
        elif levels and (image := re.match(r"linux(?:16|efi)?\s+(\S*vmlinuz-\S+)", line)):
            found.append((list(levels), Entry(_release(image[1]), Line(path, number, line[image.end() :]))))
        elif found and found[-1][0] == levels and re.match(r"initrd(?:16|efi)?\s", line):
            found[-1] = found[-1][0], replace(found[-1][1], initrds=_paths(line))
    return found


def _loader_entries(tree: Tree) -> Iterator[Choice]:
    """Yield the Boot Loader Specification's entries, as Enterprise Linux has them, the newest first."""
    for position, path in enumerate(sorted(tree.drop_ins([_ENTRIES]), key=natural, reverse=True)):
        values = dict(re.findall(r"(?m)^(\w+)\s+(.+)$", tree.text(path) or ""))
        names = {str(position), values.get("title", ""), path.rpartition("/")[2].removesuffix(".conf")}
        options = next((line for line in tree.lines([path]) if line.text.startswith("options")), None)
        kernel = values.get("version") or _release(values.get("linux", ""))
        yield [names], Entry(kernel, options, _paths(values.get("initrd", "")))


def _from_grub(tree: Tree, folder: str) -> Entry | None:
    text = tree.text(f"{folder}/grub.cfg")
    if text is None:
        return None
    saved = dict(re.findall(r"(?m)^(\w+)=(.*)$", tree.text(f"{folder}/grubenv") or ""))
    default = "".join(re.findall(r"""(?m)^\s*set default=["']?(.*?)["']?$""", text)[-1:])
    chosen = saved.get("next_entry") or (saved.get("saved_entry", "") if "saved_entry" in default else default)
    entries = [
        *(_loader_entries(tree) if re.search(r"(?m)^\s*blscfg", text) else ()),
        *_menu(f"{folder}/grub.cfg", text),
    ]
    path = chosen.split(">")
    for levels, entry in entries:
        if len(path) <= len(levels) and all(name in level for name, level in zip(path, levels)):
            return entry
    return entries[0][1] if entries else None


def installed_kernels(tree: Tree) -> list[str]:
    """Return the releases that have an image in /boot, the newest last."""
    names = [name for name in tree.unsorted("/boot") if name.startswith("vmlinuz-") and "rescue" not in name]
    return sorted(map(_release, names), key=natural)


def next_entry(tree: Tree) -> Entry | None:
    """Return the entry that GRUB picks or, under another boot loader, the newest kernel. A diskless node has none."""
    chosen = next(filter(None, (_from_grub(tree, folder) for folder in _GRUB_FOLDERS)), None)
    if chosen and chosen.kernel:
        return chosen
    return next(map(Entry, reversed(installed_kernels(tree))), None)


def next_kernel(tree: Tree) -> str | None:
    """Return the release that boots next."""
    entry = next_entry(tree)
    return entry.kernel if entry else None

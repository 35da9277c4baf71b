"""Whether files are as their packages shipped them. `dpkg --verify` and `rpm -V` would read every file of a kernel."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence

from ..knowledge.distros import families
from .tree import Tree

_ALGORITHMS = {32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}
_LARGEST = 256 << 20
_SIGNATURE = b"~Module signature appended~\n"


def _plain(path: str) -> str:
    """With a merged /usr, a package may name a file either way."""
    return "/" + path.lstrip("/").removeprefix("usr/")


def shipped(tree: Tree, package: str, paths: Sequence[str]) -> dict[str, str]:
    """Return digests by path: of the packages with `package` in their names, or else of those that own `paths`."""
    lists = [
        f"{family.digest_folder}/{name}"
        for family in families()
        for name in (tree.unsorted(family.digest_folder) if family.digest_folder else ())
        if package in name and name.endswith(".md5sums") and "headers" not in name
    ]
    text = "\n".join(tree.text(path, 32 << 20) or "" for path in lists)
    for query in (family.digest_query for family in families()):
        if query and paths and not text and tree.has_program(query[0]):
            text = tree.run([*query, *paths], 10)[1]
    return {_plain(path): digest for digest, path in re.findall(r"(?m)^([0-9a-f]{32,})  (.+)$", text)}


def differs(tree: Tree, path: str, digests: dict[str, str]) -> bool | None:
    """Tell whether a file has changed. None if no package has it, or it cannot be read."""
    digest = digests.get(_plain(path), "")
    data = tree.data(path, _LARGEST) if len(digest) in _ALGORITHMS else None
    if data is None:
        return None
    forms = [data]
    if data.endswith(_SIGNATURE):  # A site may have signed the module. The mark follows 12 bytes that end in a length.
        end = len(data) - len(_SIGNATURE)
        forms.append(data[: max(0, end - 12 - int.from_bytes(data[end - 4 : end], "big"))])
    return all(hashlib.new(_ALGORITHMS[len(digest)], one, usedforsecurity=False).hexdigest() != digest for one in forms)

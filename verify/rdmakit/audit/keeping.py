"""Writes an audit into its folder. Nothing that lies there already is lost."""

from __future__ import annotations

import itertools
import os
from collections.abc import Collection, Sequence

from ..base import files
from ..cluster.summary import Summary
from ..model.findings import Result
from ..output import formats
from ..output.folder import ENDINGS, Folder, set_aside
from . import proposal
from .proposal import Proposal


def results(path: str, found: Collection[Result]) -> Folder:
    """Write the hosts' results. Earlier ones move to earlier/1, so that `report` gives this audit's verdict."""
    for name in sorted(os.listdir(path)):
        if name.endswith(ENDINGS):
            set_aside(path, name)
    folder = Folder(path)
    for result in found:
        folder.put(result)
    return folder


def _write(folder: str, name: str, text: str, *, form: str | None = None) -> str:
    """Return the path that was written. A file that differs keeps its name, unless it is a report in that form."""
    stem, ending = os.path.splitext(name)
    for number in itertools.count(1):
        path = os.path.join(folder, f"{stem}-{number}{ending}" if number > 1 else name)
        if not os.path.lexists(path):
            break
        old = None if os.path.islink(path) else files.to_be_replaced(path, formats.SIZE_LIMIT)
        if old == text.encode():
            return path
        if old and form and formats.FORMATS[form].recognises(old):
            set_aside(folder, os.path.basename(path))
            break
    files.write(path, text)
    return path


def reports(folder: str, summary: Summary) -> list[str]:
    paths = []
    for name, form in (("report.txt", "text"), ("report.html", "html")):
        text = formats.cluster_rendered(summary, form, os.path.join(folder, name), verbose=True)
        paths.append(_write(folder, name, text, form=form))
    return paths


def proposals(folder: str, found: Sequence[Proposal], silent: Collection[str]) -> list[str]:
    stated = [one for one in found if one.keys]
    paths = [
        _write(folder, f"expect-{one.name}.json" if len(found) > 1 else "expect.json", proposal.as_expectation(one))
        for one in stated
    ]
    return [*paths, _write(folder, "inventory.yml", proposal.as_inventory(found, silent))]

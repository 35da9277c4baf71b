"""Judges the snapshots, sosreports and bundles in a folder, as `audit` judges the nodes that it asks."""

from __future__ import annotations

import calendar
import os
import re
import time
from collections.abc import Collection, Iterator

from ..audit import majority
from ..audit.majority import Node
from ..base import files, hostlist
from ..base.errors import InputError
from ..base.frozen import replace
from ..checks.case import Case
from ..cluster import ages
from ..cluster.summary import no_result
from ..facts.tree import Tree
from ..knowledge.paths import BUNDLE_MANIFEST
from ..model import snapshot_file
from ..model.findings import Result, timestamp
from ..model.result_file import seconds_of
from ..node import bundle_case
from ..node.examine import examine
from ..output.folder import ENDINGS, SCAN_ENDING
from .load_case import GATHER_SECONDS, opened_case
from .overwrite_guard import is_same_file, lies_in

_TARBALL = re.compile(r"\.(?:tar(?:\.(?:gz|xz|bz2|zst))?|tgz|txz|tbz2?)\Z")
_SAYS_SNAPSHOT = re.compile(r'"kind"\s*:\s*"snapshot"')
_SOS_DATE = "/sos_commands/date/date_--utc"
_NAMELESS = ("", "unknown", "localhost", "localhost.localdomain")


def _is_snapshot(path: str, *, if_in_doubt: bool) -> bool:
    """A file that cannot be read, or that a shell left empty, may be the snapshot of the very node that is sick."""
    try:
        text = files.read_text(path, "snapshot", snapshot_file.SIZE_LIMIT)
    except InputError:
        return if_in_doubt
    return bool(_SAYS_SNAPSHOT.search(text)) or (if_in_doubt and not text.strip())


def _is_capture(path: str, *, beside_results: bool) -> bool:
    """Other files are left alone, and beside results so is any tarball that is not named like a capture."""
    if os.path.isdir(path):
        return any(os.path.exists(f"{path}/{top}") for top in ("sys", "proc", "sos_commands", BUNDLE_MANIFEST))
    if _TARBALL.search(path):
        is_named = os.path.basename(path).startswith(("sosreport-", "rdmakit-"))
        return (is_named or not beside_results) and not os.path.isdir(_TARBALL.sub("", path))
    is_json = path.endswith(".json") and not path.endswith((*ENDINGS, SCAN_ENDING))
    return is_json and os.path.isfile(path) and _is_snapshot(path, if_in_doubt=not beside_results)


def holds(folder: str, output: str) -> bool:
    """Tell whether a file that exists is one of a folder's captures, or lies in one."""
    if not os.path.isfile(output) or not os.path.getsize(output) or not os.access(folder, os.R_OK):
        return False
    paths = [os.path.join(folder, name) for name in os.listdir(folder)] if os.path.isdir(folder) else []
    near = (path for path in paths if is_same_file(path, output) or (os.path.isdir(path) and lies_in(output, path)))
    return any(_is_capture(path, beside_results=False) for path in near)


def _time_of_sosreport(tree: Tree) -> str | None:
    try:
        return timestamp(calendar.timegm(time.strptime(tree.value(_SOS_DATE) or "", "%a %b %d %H:%M:%S UTC %Y")))
    except ValueError:  # Its `date` plugin was left out.
        return None


def _read(path: str) -> tuple[Node, str | None]:
    """Return a node, and when its facts were read if the capture says so."""
    deadline = time.monotonic() + GATHER_SECONDS
    if os.path.isdir(path) or not path.endswith(".json"):
        with opened_case(path, deadline) as (tree, case):
            taken = bundle_case.time_made(tree) if tree.is_bundle else _time_of_sosreport(tree)
            return Node(case, examine(case, deadline)), taken
    document = files.parse_json(files.read_text(path, "snapshot", snapshot_file.SIZE_LIMIT), f"the snapshot {path}")
    facts, origin, wanted = snapshot_file.from_document(document, path)
    assert isinstance(document, dict)
    try:
        seconds_of(taken := str(document.get("time")))
    except ValueError as error:
        raise InputError(f"the snapshot {path}: {error}") from error
    case = Case(facts, wanted, source="snapshot", captured=origin == "root", own_expectation=True)
    return Node(case, examine(case, deadline)), taken


def results(folder: str, have_results: Collection[str], max_age: float | None) -> Iterator[Result]:
    """Yield a result for each captured host that has none. A capture that cannot be read stands for an unknown host."""
    nodes: dict[str, Node] = {}
    sources: dict[str, str] = {}
    times: dict[str, str] = {}
    for name in sorted(os.listdir(folder)):
        path, stem = os.path.join(folder, name), _TARBALL.sub("", name).removesuffix(".json")
        is_our_output = is_same_file(1, path)  # The shell has just made it, empty.
        if is_our_output or not _is_capture(path, beside_results=bool(have_results)):
            continue
        try:
            node, taken = _read(path)
        except InputError as error:
            yield no_result("check", name, str(error))
            continue
        host = stem if node.result.host in _NAMELESS else node.result.host
        if hostlist.spelt_as([host], have_results)[0] in have_results:
            continue
        if host in nodes:
            raise InputError(f"{folder} has two captures of {host[:100]}: {sources[host]} and {name}. Move one away")
        nodes[host], sources[host] = node, name
        if taken or max_age is not None:
            times[host] = taken or timestamp(os.path.getmtime(path))
    newest = max(times.values(), key=seconds_of, default=None)  # A capture without a time outdates no other.
    for host, node in nodes.items():
        dated = replace(node.result, host=host, time=times.get(host) or newest or node.result.time)
        nodes[host] = replace(node, result=dated)
    for host, _ in ages.outdated([node.result for node in nodes.values()], max_age):
        yield nodes.pop(host).result  # It has no vote.
    for group in majority.like_nodes(nodes):
        yield from majority.judged(group)

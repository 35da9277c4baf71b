"""Judges a bundle. It holds the facts that the node was judged by, so the same checks give the same findings."""

from __future__ import annotations

import re
from typing import Any

from ..base import files, records
from ..base.errors import InputError
from ..base.frozen import replace
from ..checks.case import Case
from ..facts.tree import Tree
from ..knowledge.paths import BUNDLE_MANIFEST
from ..model import bundle, result_file, snapshot_file
from ..model.expectation import Expectation
from ..model.facts import Facts
from ..model.findings import Result
from ..model.history_listing import ListedPort
from ..model.inquiry import Inquiry


def as_case(facts: Facts, wanted: Expectation, manifest: bundle.Manifest) -> Case:
    inquiry = Inquiry(memlock_origin=manifest.memlock_origin) if manifest.memlock_origin else None
    return Case(facts, wanted, source="snapshot", own_expectation=True, today=manifest.day, inquiry=inquiry)


def _path(tree: Tree, name: str) -> str:
    if not tree.exists(f"/{name}"):
        raise InputError(f"the bundle lacks {tree.outside('/')}{name}")
    return tree.outside(f"/{name}")


def _document(tree: Tree, name: str, kind: str) -> tuple[dict[str, Any], str]:
    path = _path(tree, name)
    document = files.parse_json(files.read_text(path, "bundle's file", snapshot_file.SIZE_LIMIT), path)
    if not isinstance(document, dict) or document.get("kind") != kind:
        raise InputError(f"{path} is not as `rdmakit bundle` writes it")
    if (version := document.get("schema")) != result_file.SCHEMA:
        raise InputError(f"{path} has format version {version!r:.20}; this rdmakit reads version {result_file.SCHEMA}")
    return document, path


def read(tree: Tree) -> Case:
    """Return the case as it was on the node."""
    document, path = _document(tree, BUNDLE_MANIFEST, "bundle")
    manifest = records.load(bundle.Manifest, document.get("manifest"), path)
    if not re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", manifest.day):
        raise InputError(f"{path}: {manifest.day!r:.60} is no day")
    facts, _, wanted = snapshot_file.read(_path(tree, bundle.SNAPSHOT))
    return as_case(facts, wanted, manifest)


def time_made(tree: Tree) -> str:
    document, path = _document(tree, bundle.SNAPSHOT, "snapshot")
    try:
        result_file.seconds_of(made := str(document.get("time")))
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    return made


def _since(port: ListedPort, seconds: float, made: float) -> ListedPort:
    flaps = tuple(flap for flap in port.flaps if flap.age <= seconds)
    errors = tuple(spell for spell in port.errors if made - result_file.seconds_of(spell.end) <= seconds)
    return replace(port, flaps=flaps, errors=errors, drops=sum(flap.drops for flap in flaps if flap.counts))


def history(tree: Tree, seconds: float) -> tuple[Result, list[ListedPort]]:
    """Return the node's listing of its history, for the last `seconds` before the bundle was made."""
    document, path = _document(tree, bundle.HISTORY, "history")
    listed = records.load(tuple[ListedPort, ...], document.get("ports"), path)
    try:
        result = replace(result_file.sound_result(document), source="snapshot")
        ports = [_since(port, seconds, result_file.seconds_of(result.time)) for port in listed]
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    return result, [port for port in ports if port.present or port.flaps or port.errors]

"""Gathers what a support bundle holds, and redacts it."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator

from ..base.errors import InputError
from ..base.frozen import frozen, replace
from ..base.isolation import run_job
from ..checks.case import Case
from ..checks.causes import is_about_software
from ..checks.module import failed_to_load
from ..facts import raw_commands, raw_output
from ..facts.tree import READ_SECONDS, Tree
from ..model.bundle import Entry, Manifest
from ..model.expectation import Expectation
from ..model.facts import Facts, Line
from ..model.findings import Result
from ..model.history_listing import ListedPort
from . import bundle_case, inquiry
from .examine import examine
from .history_listing import listing
from .module_causes import with_load_flaws
from .redaction import names, rewrite
from .this_process import ThisProcess

HISTORY_SECONDS = 400 * 86400  # All that a node keeps.
_STEP_SECONDS = 30
_TOOLS_SECONDS = 120
_REDACTION_SECONDS = 180


@frozen
class Content:
    """All that goes into a bundle."""

    facts: Facts
    expectation: Expectation
    result: Result
    history: Result
    ports: tuple[ListedPort, ...]
    manifest: Manifest
    texts: dict[str, str]  # The raw output, by the name of its member.


def _soon() -> float:
    return time.monotonic() + _STEP_SECONDS


def _memlock_origin(case: Case, result: Result) -> Line | None:
    """This is all that an inquiry adds at the level `passive`. `follow_up` holds one after the same failures."""
    failures = [found for found in result.findings if found.status == "fail"]
    pinched = not case.facts.limits.exempt and any(found.check == "limits.memlock" for found in failures)
    if not pinched and not any(map(is_about_software, failures)):
        return None
    found = inquiry.inquire(case, ThisProcess, [], _soon())
    return found.memlock_origin if found else None


def _history(tree: Tree, case: Case) -> tuple[Result, list[ListedPort], Entry]:
    done = run_job(lambda: [listing(tree, case.expectation, None, HISTORY_SECONDS)], _soon())
    if done.items:
        return (*done.items[0], Entry("the history", "history.txt"))
    nothing = Result("history", case.facts.system.host, "passive", "live", (), (f"reading it {done.problem}",))
    return nothing, [], Entry("the history", ending="failed", problem=done.problem)


def _cables(facts: Facts) -> Iterator[str]:
    for cable in (cable for link in facts.links or () for cable in link.cables):
        if cable.transceiver:
            yield f"Cable {cable.name} part number: {cable.transceiver.part}\n"
            yield f"Cable {cable.name} serial number: {cable.transceiver.serial}\n"


def gather(tree: Tree, case: Case) -> Content:
    """Judge a detailed passive case as `check` does, and add the history and the raw output."""
    result = examine(case, _soon())
    if case.source == "live" and not case.facts.system.private_dev and (unloaded := failed_to_load(case)):
        case = with_load_flaws(case, unloaded, _soon())
    history, ports, of_history = _history(tree, case)
    outputs = raw_output.of_files(tree, case.facts, _soon())
    if cables := "".join(_cables(case.facts)):
        outputs.append((Entry("the cables", "serials.txt"), cables))
    outputs += raw_output.of_commands(raw_commands.queues(case.facts), time.monotonic() + _TOOLS_SECONDS)
    texts: dict[str, str] = {}
    for entry, text in outputs:
        if entry.file:
            texts[entry.file] = texts.get(entry.file, "") + text
    entries = (of_history, *(entry for entry, _ in outputs))
    manifest = Manifest(case.today, memlock_origin=_memlock_origin(case, result), entries=entries)
    content = Content(case.facts, case.expectation, result, history, tuple(ports), manifest, texts)
    return rewrite.rewritten(content, rewrite.without_secrets)


def _without(known: list[names.Name], content: Content) -> Content:
    """An expectation's comment is dropped: it may name hosts as ranges, as that of an audit does."""
    content = replace(content, expectation=replace(content.expectation, comment=()))
    content = rewrite.rewritten(content, rewrite.redaction(content, content.facts, content.expectation, known))
    return replace(content, manifest=replace(content.manifest, redacted=True))


def redacted(tree: Tree, content: Content) -> Content:
    known = run_job(lambda: [list(names.of_node(tree, content.facts, content.expectation))], _soon(), READ_SECONDS)
    if not known.items:
        raise InputError(f"--redact: reading the node's names {known.problem}, so nothing was written")
    done = run_job(lambda: [_without(known.items[0], content)], time.monotonic() + _REDACTION_SECONDS)
    if not done.items:
        raise InputError(f"--redact: the redaction {done.problem}, so nothing was written")
    return done.items[0]


def judged_otherwise(content: Content) -> list[str]:
    """Return the checks whose statuses on the bundle are not the node's, as when a user is named like a module."""
    again = examine(bundle_case.as_case(content.facts, content.expectation, content.manifest), _soon())
    before, after = (Counter((one.check, one.status) for one in result.findings) for result in (content.result, again))
    return sorted({check for check, _ in (before - after) + (after - before)})

"""Lists a node's history, and judges its last day as `check` does."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from ..base.frozen import replace
from ..base.isolation import JobResult, run_short_jobs
from ..base.text import natural
from ..checks import engine, history, link_health  # noqa: F401  # Importing link_health registers its checks.
from ..checks.case import Case
from ..checks.registry import CHECKS
from ..facts import devices, history_view, network, system
from ..facts.history_rows import WindowRow
from ..facts.history_view import View
from ..facts.tree import READ_SECONDS, Tree
from ..knowledge.counters import COUNTERS, ERROR_KINDS, KEPT
from ..knowledge.paths import HISTORY_FOLDER
from ..model.expectation import Expectation
from ..model.facts import Device, Facts
from ..model.findings import Finding, Result
from ..model.history_listing import ListedPort, Spell

_SECONDS = 30
_LONGEST_PAUSE = 3600
_SHORTEST_SPELL = 60
# Drops are listed as flaps. What the table does not have is an adapter's own error counter.
_NO_ERRORS = {name for name, counter in KEPT.items() if counter.kind not in ERROR_KINDS or counter.kind == "link_down"}
_NOT_KEPT = Finding(
    "unknown",
    "history",
    observed=f"there is no {HISTORY_FOLDER}",
    cause="This node keeps no history. Recording is off by default.",
    fix="set `rdmakit_history: true` and run the site playbook",
)


def _device(tree: Tree, name: str) -> Iterator[Device]:
    *_, device = devices.read(tree, name, counters=True, pkeys_sought=())
    yield device


def _facts(tree: Tree, expectation: Expectation) -> Facts:
    """Read only what tells the ports apart, and which of them are meant for RDMA."""
    jobs: dict[str, Callable[[], Iterable[Any]]] = {
        "/system": lambda: [system.read(tree)],
        "/network": lambda: [network.read(tree, expectation.interfaces)],
        **{name: partial(_device, tree, name) for name in tree.names(devices.CLASS) or ()},
    }
    if tree.live:
        results = run_short_jobs(jobs, time.monotonic() + _SECONDS, READ_SECONDS)
    else:
        results = {name: JobResult(job()) for name, job in jobs.items()}
    parts = {name[1:]: item for name in ("/system", "/network") for item in results.pop(name).items}
    found = (
        result.items[0] if result.items else Device(name, problem=result.problem) for name, result in results.items()
    )
    return Facts(**parts, devices=tuple(found))


def _spells(view: View, windows: Sequence[WindowRow]) -> Iterator[Spell]:
    spans: dict[str, list[list[Any]]] = {}  # Each has its growth, its start and end, and their windows.
    for window in windows:
        for name in window.grown.keys() - _NO_ERRORS:
            growth, _, first, last = window.grown[name]
            own = spans.setdefault(name, [])
            if own and window.start + first - own[-1][2] <= _LONGEST_PAUSE:
                own[-1][0] += growth
                own[-1][2], own[-1][4] = window.start + last, window
            else:
                own.append([growth, window.start + first, window.start + last, window, window])

    def stamp(at: float, window: WindowRow) -> str:
        return view.stamp(at, window.wall - (window.at - at))

    for name in sorted(spans):
        for growth, start, end, opening, closing in spans[name]:
            per_hour = round(growth * 3600 / max(end - start, _SHORTEST_SPELL), 1)
            yield Spell(name, stamp(start, opening), stamp(end, closing), growth, per_hour)


def _listed(view: View, seconds: float) -> Iterator[ListedPort]:
    """A port that is gone is listed only if it has something to show."""
    for port in {*view.names, *view.rows.ports}:
        last, flaps = view.rows.ports.get(port), view.flaps(port, seconds)
        errors, totals = tuple(_spells(view, view.windows(port, seconds))), last.counters if last else {}
        if port in view.names or (last and (flaps or errors)):
            yield ListedPort(
                port=view.names.get(port) or view.rows.ports[port].name,
                present=port in view.names,
                readings=last.readings if last else 0,
                drops=sum(flap.drops for flap in flaps if flap.counts),
                flaps=flaps,
                errors=errors,
                saturated=tuple(name for name, bits in COUNTERS.items() if totals.get(name) == (1 << bits) - 1),
            )


def _findings(case: Case, *, is_kept: bool) -> Iterator[Finding]:
    """Without a sound history this command cannot tell, whereas `check` has other things to go by."""
    for entry in CHECKS.values():
        for found in entry.run(case) if entry.file in ("history", "link_health") else ():
            told = found
            if entry.run is history.recorder and found.status == "warn":
                told = replace(found, status="unknown") if is_kept else _NOT_KEPT
            yield engine.excused(case, replace(told, check=entry.name))
    if not case.devices:
        yield Finding("unknown", "history", "this node has no RDMA device", check="port.history")
    for device in case.devices:
        if device.problem:
            yield Finding("unknown", device.name, f"reading it {device.problem}", check="port.history")


def listing(tree: Tree, expectation: Expectation, state: str | None, seconds: float) -> tuple[Result, list[ListedPort]]:
    """Return the verdict on the last day, and the ports' last `seconds`."""
    facts = _facts(tree, expectation)
    view = history_view.look(tree, facts, state, seconds)
    source = "live" if tree.live else "root"
    facts = replace(facts, history=view.last_day())
    case = Case(facts, expectation, source=source, captured=not tree.live, own_expectation=tree.live)
    findings = _findings(case, is_kept=state is not None or bool(view.problem) or tree.exists(HISTORY_FOLDER))
    result = Result("history", facts.system.host, "passive", source, tuple(findings))
    return result, sorted(_listed(view, seconds), key=lambda found: (natural(found.port), not found.present))

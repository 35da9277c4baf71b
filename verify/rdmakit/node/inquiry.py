"""Starts from what failed, and tests causes before they are named.

The failed probes run again in a fresh process, under the loader's trace. Then they run without all suspects. If more
pass that way, further retries narrow the suspects down to the fewest that make the difference.
"""

from __future__ import annotations

import errno
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple, TypeVar

from ..base import records
from ..base.errors import InputError
from ..base.frozen import replace
from ..base.isolation import run_job
from ..checks.case import Case
from ..facts import access, denials, loader_trace, origins, surroundings
from ..facts.tree import Tree
from ..model.facts import UNLIMITED
from ..model.inquiry import Inquiry, Surroundings, Suspect
from ..model.probes import Outcome, Target
from ..probes.retry import Request
from . import evidence, launch
from .launch import Identity

Item = TypeVar("Item")

_RETRY_SECONDS = 12
_MOST_MESSAGES = 5
_REFUSALS = (None, errno.EACCES, errno.EPERM, errno.ENOENT, errno.ENODEV)  # How a closed file shows in a probe.


class _Retry(NamedTuple):
    pid: int  # 0 if the process did not get as far as its first probe.
    outcomes: tuple[Outcome, ...]
    trace: str

    @property
    def passed(self) -> set[tuple[str, str]]:
        return {(outcome.probe, outcome.port) for outcome in self.outcomes if outcome.result == "ok"}

    @property
    def failed(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.result in ("failed", "unlisted", "hung")]


def fewest(items: Sequence[Item], enough: Callable[[tuple[Item, ...]], bool]) -> tuple[Item, ...]:
    """Return items that are enough together, with none to spare. All are enough, and none at all are not.

    This is Junker's QuickXplain: it asks about 2 log n times for each item that it returns, and prefers the first.
    """

    def search(kept: tuple[Item, ...], among: tuple[Item, ...], *, grown: bool) -> tuple[Item, ...]:
        if grown and enough(kept):
            return ()
        if len(among) == 1:
            return among
        first, second = among[: len(among) // 2], among[len(among) // 2 :]
        of_second = search(kept + first, second, grown=True)
        return search(kept + of_second, first, grown=bool(of_second)) + of_second

    return search((), tuple(items), grown=False)


def _retry(
    identity: Identity, request: Request, deadline: float, lifted: Sequence[Suspect], variables: Mapping[str, str]
) -> _Retry:
    text, until = json.dumps(records.dump(request)), min(deadline, time.monotonic() + _RETRY_SECONDS)
    ended = launch.ask(identity.without(lifted, variables), "probes.retry", text, until)
    if time.monotonic() >= deadline:
        raise TimeoutError
    pid, outcomes = 0, []
    for line in ended.output.splitlines():
        with suppress(ValueError, InputError):
            if pid:
                outcomes.append(records.load(Outcome, json.loads(line), "its answer"))
            else:
                pid = int(line)
    planned = [(probe, target.port.name) for target in request.targets for probe in target.probes]
    how = "did not end" if ended.code is None else "was killed, or crashed"
    outcomes += [Outcome(*step, "hung", f"the process {how}") for step in planned[len(outcomes) :][:1]]
    return _Retry(pid, tuple(outcomes), ended.errors)


def _of_cgroups(tree: Tree, seen: Surroundings, failed: Sequence[Outcome]) -> Iterator[Suspect]:
    """A child leaves all of a cgroup's limits at once, so only those are suspects that fail a call in this way."""
    errors = {outcome.errno for outcome in failed}
    if errno.EAGAIN in errors:
        ports = {outcome.port.partition(":")[0] for outcome in failed if outcome.errno == errno.EAGAIN}
        yield from (
            one for one in surroundings.cgroup_limits(tree, seen.cgroups, "rdma") if one.value.split()[0] in ports
        )
    if errno.ENOMEM in errors or any(outcome.result == "hung" for outcome in failed):
        yield from surroundings.cgroup_limits(tree, seen.cgroups, "memory")
    if (
        errno.EPERM in errors
        and (folder := surroundings.cgroup_folder(seen.cgroups, "devices")) != surroundings.CGROUPS
    ):
        yield Suspect("cgroup", folder)


def _is_convicted(suspect: Suspect, failed: Sequence[Outcome], wrong_files: set[str]) -> bool:
    """Tell whether the kernel's own rules leave no doubt that a suspect is in the way."""
    if suspect.kind == "mount":  # It supplies the wrong file, and nothing can replace that while it is there.
        return suspect.name in wrong_files
    if suspect.kind == "cgroup":
        return suspect.name.endswith("/rdma.max")
    if suspect.kind == "limit":
        return suspect.name == "nofile" and any(outcome.errno == errno.EMFILE for outcome in failed)
    return suspect.kind == "mount-option"


def _with_origins(identity: Identity, suspects: Sequence[Suspect]) -> tuple[Suspect, ...]:
    return tuple(replace(suspect, origin=suspect.origin or identity.origin(suspect)) for suspect in suspects)


def _of_memlock(identity: Identity, seen: Surroundings) -> Inquiry:
    limit = seen.limits["memlock"][0]
    if limit == UNLIMITED:
        return Inquiry(memlock=UNLIMITED)
    origin = identity.origin(Suspect("limit", "memlock", str(limit)))
    by_profile = origin is not None and origins.of_ulimit([origin], "memlock", limit) is not None
    return Inquiry(memlock=limit >> 10, memlock_origin=origin, memlock_by_profile=by_profile)


def _steps(case: Case, identity: Identity, targets: Sequence[Target], deadline: float) -> Iterator[Inquiry]:
    """Yield all that is known after each step, since the time may be up at any of them."""
    tree, seen = Tree(), identity.surroundings(deadline)
    if seen is None or "memlock" not in seen.limits:
        return
    yield (found := _of_memlock(identity, seen))
    if not targets:
        return
    cm_node = case.facts.cm_node
    request = Request(tuple(targets), cm_node.path if cm_node and cm_node.number else "", loader_trace.MARK)
    retry = partial(_retry, identity, request, deadline)
    listener = denials.Listener(tree)
    again = retry((), loader_trace.VARIABLES)
    messages, failed = listener.heard(), again.failed
    yield (
        found := replace(
            found, again=again.outcomes, started=bool(again.pid), messages=tuple(messages[-_MOST_MESSAGES:])
        )
    )
    if not failed:
        return

    touched = evidence.Touched(tree, case, loader_trace.tried(again.trace))
    suspects = [*touched.mounts(), *identity.settings(), *surroundings.suspects(seen), *_of_cgroups(tree, seen, failed)]
    defects = [*denials.of_process(messages, again.pid), *evidence.of_memory(tree, failed)]
    defects += evidence.of_routes(case, targets, failed)
    if seen.uid and any(outcome.status is None and outcome.errno in _REFUSALS for outcome in failed):
        defects += run_job(partial(access.denials, touched.needed, seen), deadline).items
    intact: list[str] = []
    wrong: set[str] = set()
    if case.workload:  # The node's own mounts and files are root's to ask about. A user's child gets no other view.
        suspects = [suspect for suspect in suspects if suspect.kind not in ("mount", "mount-option")]
    else:
        altered, intact = touched.compare_with_packages()
        defects += filter(touched.is_needed, altered)
        wrong = touched.wrong(altered)
        # Without a crash, a spare provider has done no harm.
        crashed = any(outcome.result == "hung" or outcome.failure == "crash" for outcome in failed)
        extras = [one for one in touched.extras(altered) if crashed or "-rdmav" not in one.name]
        suspects += [*touched.shadows(), *sorted(extras, key=lambda one: not one.value)]
    untried = _with_origins(identity, [suspect for suspect in suspects if _is_convicted(suspect, failed, wrong)])
    yield (found := replace(found, defects=tuple(dict.fromkeys(defects)), intact=tuple(intact), untried=untried))
    if os.geteuid() != 0:
        suspects = [suspect for suspect in suspects if suspect.kind in ("limit", "variable")]
    if not suspects:
        return

    without = cache(lambda lifted: retry(lifted, {}))
    best = without(tuple(suspects))
    if hidden := [one for one in _of_cgroups(tree, seen, best.failed) if one not in suspects and os.geteuid() == 0]:
        suspects += hidden  # The retry got further, and met a second fault.
        best = without(tuple(suspects))
    if not best.passed > again.passed:
        yield replace(found, cleared=tuple(suspects) if best.pid else ())
        return
    causes = fewest(suspects, lambda lifted: without(lifted).passed >= best.passed)
    if retry((), {}).passed >= best.passed:  # The fault went away by itself, and any suspect would look guilty.
        yield replace(found, again=best.outcomes, untried=(), defects=())
        return
    yield replace(found, without=best.outcomes, causes=_with_origins(identity, causes), untried=())


def inquire(case: Case, identity: Callable[[], Identity], targets: Sequence[Target], deadline: float) -> Inquiry | None:
    """Find out why the targets fail for an identity. With no targets, only who set its memlock limit."""
    found = run_job(lambda: _steps(case, identity(), targets, deadline), deadline).items
    return found[-1] if found else None

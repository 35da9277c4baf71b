"""Runs probes out of harm's way: a worker loads the verbs interface once, then forks a child for each port."""

from __future__ import annotations

import errno
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from ..base.frozen import replace
from ..base.isolation import JobResult, run_job, run_jobs, run_short_jobs
from ..model.probes import (
    Failure,
    Outcome,
    Probed,
    ProbeError,
    Pyverbs,
    Target,
    UnlistedError,
    UnsupportedError,
    UntestedError,
)
from . import binding
from .endpoint import OpenPort
from .loopback import PROBES
from .verbs.interface import errno_of

PROBE_SECONDS = 15
IMPORT_SECONDS = 20
_EXHAUSTED = (errno.EAGAIN, errno.EMFILE, errno.ENOMEM)


def attempt(probe: str, port: str, action: Callable[[], str]) -> Outcome:
    """Run one probe, and put however it ended into words."""
    try:
        return Outcome(probe, port, "ok", action())
    except UnsupportedError as error:
        return Outcome(probe, port, "unsupported", str(error))
    except UntestedError as error:
        return Outcome(probe, port, "untested", str(error))
    except UnlistedError as error:
        return Outcome(probe, port, "unlisted", str(error))
    except ProbeError as error:
        return Outcome(probe, port, "failed", str(error), status=error.status, failure=error.failure)
    except Exception as error:  # pyverbs raises its own kinds, and the built-in ones too.
        code = errno_of(error)
        said = getattr(error, "strerror", None) or str(error)
        words = re.sub(r"\.? Errno: .*", "", said) or type(error).__name__
        decoded = f": {errno.errorcode.get(code, code)} ({os.strerror(code)})" if code else ""
        return Outcome(probe, port, "failed", words + decoded, errno=code)


def _in_turn(target: Target) -> Iterator[Outcome]:
    opened = cache(partial(OpenPort, target))

    def run_probe(probe: str) -> str:
        return PROBES[probe](opened())

    for probe in target.probes:
        outcome = attempt(probe, target.port.name, partial(run_probe, probe))
        yield outcome
        if probe == target.probes[0] and outcome.result in ("failed", "unlisted"):
            return  # The rest would only wait out their deadlines to say the same.


def _outcomes(target: Target, job_result: JobResult[Outcome]) -> list[Outcome]:
    """Return a child's outcomes, and charge its early end to the probe that it was running."""
    unfinished = target.probes[len(job_result.items) :] if job_result.problem else ()
    if job_result.late:
        return [*job_result.items, *(Outcome(probe, target.port.name, "late") for probe in unfinished)]
    failure: Failure = "hang" if job_result.silent else "crash"
    return [
        *job_result.items,
        *(
            Outcome(probe, target.port.name, "hung", f"the probe {job_result.problem}", failure=failure)
            for probe in unfinished[:1]
        ),
    ]


def _alone(target: Target, outcome: Outcome, deadline: float) -> Outcome:
    """Run a probe again in a child of its own, if it may have failed for what the probes before it still held."""
    if outcome.probe == target.probes[0] or outcome.errno not in _EXHAUSTED:
        return outcome
    again = run_job(partial(_in_turn, replace(target, probes=(outcome.probe,))), deadline, PROBE_SECONDS)
    return again.items[0] if again.items else outcome


def _probe_all(targets: Sequence[Target], deadline: float) -> list[Outcome]:
    run = run_short_jobs if all(target.exchanges == 1 for target in targets) else run_jobs
    job_results = run({target.port.name: partial(_in_turn, target) for target in targets}, deadline, PROBE_SECONDS)
    return [
        _alone(target, outcome, deadline)
        for target in targets
        for outcome in _outcomes(target, job_results[target.port.name])
    ]


def _through_ctypes(targets: Sequence[Target], deadline: float) -> Iterator[tuple[Outcome, ...]]:
    binding.choose("ctypes")
    binding.verbs()  # Once, before the children are forked.
    yield tuple(_probe_all(targets, deadline))


def _through_pyverbs(targets: Sequence[Target], deadline: float) -> Iterator[Probed]:
    state = binding.load_pyverbs()
    yield Probed(state)
    if state.state == "ok":
        yield Probed(state, tuple(_probe_all(targets, deadline)), "pyverbs")


def _untested(targets: Sequence[Target], why: str) -> tuple[Outcome, ...]:
    return tuple(Outcome(target.probes[0], target.port.name, "untested", why) for target in targets)


def run(targets: Sequence[Target], deadline: float) -> Probed:
    """Probe ports side by side: through pyverbs where it can be used, and else through our own binding.

    Each gets a worker of its own, since a pyverbs that cannot be used may have crashed, or loaded a wrong libibverbs.
    """
    ending = deadline - min(1.5, (deadline - time.monotonic()) / 10)  # For the worker to report what its children did.
    forced, state = binding.forced(), None
    if forced != "ctypes":
        first = run_job(partial(_through_pyverbs, targets, ending), deadline, first_within=IMPORT_SECONDS)
        failed = Probed(Pyverbs("late" if first.late else "crashed", f"importing pyverbs {first.problem}"))
        probed = first.items[-1] if first.items else failed
        state = probed.pyverbs
        assert state is not None
        if state.state in ("ok", "late"):
            return probed
        if forced:
            return Probed(state, _untested(targets, f"{binding.VARIABLE} demands pyverbs, which cannot be used"))
    second = run_job(partial(_through_ctypes, targets, ending), deadline)
    if not second.items:
        return Probed(state, _untested(targets, f"the probes' worker {second.problem}"))
    return Probed(state, second.items[0], "ctypes")


def usable_verbs() -> str:
    """Return the implementation that probes on this node go through, or nothing if there is none."""
    return run((), time.monotonic() + 2 * IMPORT_SECONDS).verbs

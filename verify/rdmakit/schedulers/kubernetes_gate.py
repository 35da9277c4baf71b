"""What `rdmakit gate kubernetes` does with a result: the taint, the conditions and the labels."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..base import files
from ..base.errors import InputError
from ..base.frozen import frozen
from ..model.findings import Result
from . import conditions, drain_policy, feature_labels, memory
from .kubernetes import Kubernetes

_CONDITIONS_SECONDS = 5  # Waiting for room in the cap must leave time for them.


@frozen
class Outcome:
    """What was done, and what could not be."""

    holds: bool = False  # The node is tainted on our account.
    words: str = ""
    problems: tuple[str, ...] = ()


def act(cluster: Kubernetes, result: Result, *, most: str | None, state: str, features: str | None = None) -> Outcome:
    """Without `most`, the cap, only report. `state` and `features` are folders. No step's failure stops the next."""
    problems: list[str] = []

    @contextmanager
    def step(undone: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            problems.append(f"{undone}: {error}")

    kept, words = memory.Memory(), "" if result.verdict == "ready" else "not tainting without --enforce"
    if most is not None:
        before = memory.read(f"{state}/gate.json")
        kept, words = drain_policy.noting(result, before), ""
        cluster.deadline -= _CONDITIONS_SECONDS
        with step("the taint may be out of date"):
            cluster.enrol()
            decision = drain_policy.enforce(cluster, result, before, "kubernetes", most)
            kept, words = decision.memory, decision.words
        cluster.deadline += _CONDITIONS_SECONDS
        if kept != before:
            with step("this check will be forgotten"):
                memory.write(kept, f"{state}/gate.json")
    if features:
        with step("the labels were not renewed"):
            files.write(f"{features}/{feature_labels.FILE}", feature_labels.as_file(result, kept.damage, time.time()))
    with step("the conditions were not set"):
        cluster.publish(conditions.of(result, kept.damage))
    return Outcome(kept.holds, words, tuple(problems))

"""Which results are too old, by themselves or beside the others."""

from __future__ import annotations

import time
from collections.abc import Iterable
from statistics import median_low

from ..model.findings import Result
from ..model.result_file import seconds_of

_DAY = 86400


def in_words(seconds: float) -> str:
    """Return a span of time in the largest unit of which it has two."""
    for unit, length in (("days", _DAY), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{seconds:.0f} s"


def outdated(results: Iterable[Result], max_age: float | None = None) -> dict[tuple[str, str], str]:
    """Return why a result does not count, by its host and kind.

    One clock that runs ahead must not outdate everybody else, so the newest is never later than now, or than most.
    """
    times = {(result.host, result.kind): seconds_of(result.time) for result in results}
    if not times:
        return {}
    now = time.time()
    newest = min(max(times.values()), max(now, median_low(times.values())))
    reasons = {}
    for (host, kind), seconds in times.items():
        if max_age is not None and now - seconds > max_age:
            reasons[host, kind] = f"its {kind} result is older than --max-age"
        elif max_age is not None and seconds - now > max_age:
            reasons[host, kind] = f"its {kind} result is dated ahead by more than --max-age: a clock is wrong"
        elif newest - seconds > _DAY:
            reasons[host, kind] = f"its {kind} result is over a day older than the newest"
        elif seconds - newest > _DAY:
            reasons[host, kind] = f"its {kind} result is dated over a day ahead: its clock is wrong"
    return reasons

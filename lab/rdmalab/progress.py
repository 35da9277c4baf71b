"""Progress on standard error: one line for each step, and a sign of life during slow ones."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 20


class Step:
    """A running step."""

    def __init__(self) -> None:
        self._started = self._spoke = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def note(self, text: str) -> None:
        """Say where the step stands, unless it spoke a moment ago."""
        if time.monotonic() - self._spoke >= _QUIET_SECONDS:
            self._spoke = time.monotonic()
            print(f"  {self.seconds:4.0f} s  {text[:100]}", file=sys.stderr, flush=True)


@contextmanager
def step(title: str) -> Iterator[Step]:
    """Announce a step, and its duration once it has succeeded."""
    print(f"rdmalab: {title}", file=sys.stderr, flush=True)
    running = Step()
    yield running
    print(f"  {running.seconds:4.0f} s  done", file=sys.stderr, flush=True)

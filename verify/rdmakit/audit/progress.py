"""Tells on standard error how many hosts are done."""

from __future__ import annotations

import time
from collections.abc import Iterable

from ..base.host_ranges import fold
from ..output.text import complain

_SECONDS_BETWEEN_LINES = 2
_FEW = 8


class Progress:
    """Prints whole lines, which suit a log as well as a terminal."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._total, self._shown = seconds, 0, time.monotonic()
        self._waiting: set[str] = set()

    def start(self, hosts: Iterable[str]) -> None:
        self._waiting = set(hosts)
        self._total = len(self._waiting)
        complain(f"auditing {self._total} host(s); each has {self._seconds:g} s to answer")

    def done(self, host: str) -> None:
        self._waiting.discard(host)
        if len(self._waiting) > 1 and time.monotonic() - self._shown < _SECONDS_BETWEEN_LINES:
            return
        self._shown = time.monotonic()
        rest = f"; waiting for {fold(self._waiting)}" if 0 < len(self._waiting) <= _FEW else ""
        complain(f"{self._total - len(self._waiting)} of {self._total} done{rest}")

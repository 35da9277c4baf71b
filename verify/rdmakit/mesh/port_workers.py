"""The children that run the sweep, one for each port, so that a port which hangs or crashes takes no other along."""

from __future__ import annotations

import pickle
import select
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from ..base.isolation import in_background, run_jobs
from ..model.probes import UntestedError
from ..probes import binding
from ..probes.worker import attempt
from .port_sweep import PortSweep

_LISTEN_MILLISECONDS = 10


def _serve(sweep: PortSweep, line: socket.socket) -> Iterator[None]:
    """Call what the parent asks for, and take in datagrams meanwhile. After an error, say what it was and end."""
    stream, poller = line.makefile("rwb"), select.poll()
    poller.register(line, select.POLLIN)

    def answer(value: object, problem: str = "") -> None:
        pickle.dump((value, problem), stream)
        stream.flush()

    def serve() -> str:
        while True:
            while not poller.poll(_LISTEN_MILLISECONDS):
                sweep.listen()
            method, arguments = pickle.load(stream)
            answer(getattr(sweep, method)(*arguments))

    answer(None, attempt("datagrams", "", serve).detail)
    yield


def _start(sweeps: Mapping[str, PortSweep], lines: Mapping[str, socket.socket], deadline: float) -> Iterator[None]:
    with suppress(UntestedError):  # Each port will say so.
        binding.verbs()
    jobs = {port: partial(_serve, sweep, lines[port]) for port, sweep in sweeps.items()}
    run_jobs(jobs, deadline, at_once=len(jobs), hand_over={port: [line] for port, line in lines.items()})
    yield


class Workers:
    def __init__(self, lines: Mapping[str, socket.socket]) -> None:
        self._lines = lines
        self._streams = {port: line.makefile("rb") for port, line in lines.items()}
        self.problems: dict[str, str] = {}  # Why each port has given up.

    def close(self) -> None:
        for port, line in self._lines.items():
            self._streams[port].close()
            line.close()

    def call(self, method: str, arguments: Mapping[str, tuple[object, ...]], deadline: float) -> dict[str, Any]:
        """Call a method of PortSweep on these ports side by side, and return the answers of those that gave one."""
        ports, answers = [port for port in arguments if port not in self.problems], {}
        for port in ports:
            self._lines[port].settimeout(max(0.1, deadline - time.monotonic()))
            with suppress(OSError):  # A child that has ended may have left its reason.
                self._lines[port].sendall(pickle.dumps((method, arguments[port])))
        for port in ports:
            self._lines[port].settimeout(max(0.1, deadline - time.monotonic()))
            try:
                value, problem = pickle.load(self._streams[port])
            except socket.timeout:
                value, problem = None, "its process hung, or time ran out"
            except (OSError, EOFError, pickle.UnpicklingError):
                value, problem = None, "its process crashed"
            if problem:
                self.problems[port] = problem
            else:
                answers[port] = value
        return answers


@contextmanager
def started(sweeps: Mapping[str, PortSweep], deadline: float) -> Iterator[Workers]:
    pairs = {port: socket.socketpair() for port in sweeps}
    workers, theirs = (
        Workers({port: pair[0] for port, pair in pairs.items()}),
        {port: pair[1] for port, pair in pairs.items()},
    )
    with ExitStack() as stack:
        stack.callback(workers.close)
        if sweeps:
            stack.enter_context(
                in_background(partial(_start, sweeps, theirs, deadline), deadline, list(theirs.values()))
            )
        yield workers

"""Collects raw output for a support bundle, in children, within limits of time and size."""

from __future__ import annotations

import os
import re
import select
import shlex
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial

from ..base import programs
from ..base.files import MIB
from ..base.frozen import replace
from ..base.isolation import JobResult, as_they_end, run_jobs
from ..model.bundle import Ending, Entry
from ..model.facts import Facts
from . import firmware, raw_files
from .raw_commands import Command
from .tree import READ_SECONDS, Tree

COMMAND_SECONDS = 20
CARD_SECONDS = 40
COMMAND_BYTES = 4 * MIB
ALL_BYTES = 48 * MIB
_GRACE_SECONDS = 2
_MOST_HANGS = 2  # After these, the rest of a queue would most likely hang too.
_LEAST_CARD_SECONDS = 5
_AT_ONCE = 12
_TIMED_OUT = 124  # The exit code of `timeout`.
_PASSED_ON = ("PATH", "LD_LIBRARY_PATH")

Output = tuple[Entry, str]


def _read(process: subprocess.Popen[bytes], until: float) -> tuple[bytes, Ending]:
    assert process.stdout
    data = bytearray()
    while len(data) <= COMMAND_BYTES:
        left = until - time.monotonic()
        if left <= 0 or not select.select([process.stdout], [], [], left)[0]:
            return bytes(data), "timed-out"
        more = os.read(process.stdout.fileno(), 1 << 16)
        if not more:
            with suppress(subprocess.TimeoutExpired):
                process.wait(left)
            return bytes(data), "timed-out" if process.returncode is None else "done"
        data += more
    return bytes(data[:COMMAND_BYTES]), "too-long"


def _run(command: Command, path: str, seconds: float) -> Output:
    """A program that asks a card runs under `timeout`, as in `mstconfig.run_without_kill`, and SIGPIPE spares it."""
    words = [path, *command.words[1:]]
    with_timeout = [programs.find("timeout") or "timeout", f"{seconds:.1f}", *words]
    process = subprocess.Popen(
        with_timeout if command.asks_card else words,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd="/",
        env={"LC_ALL": "C", **{name: os.environ[name] for name in _PASSED_ON if name in os.environ}},
        restore_signals=not command.asks_card,
    )
    data, ending = _read(process, time.monotonic() + seconds)
    if command.asks_card:
        process.terminate()
        ending = "timed-out" if process.returncode == _TIMED_OUT else ending
    else:
        process.kill()
    assert process.stdout
    process.stdout.close()
    return Entry(ending=ending, code=process.returncode if ending == "done" else None), data.decode(errors="replace")


def _outcome(command: Command, deadline: float, obstacle: str) -> Output:
    path, left = programs.find(command.words[0]), deadline - time.monotonic() - _GRACE_SECONDS
    if path is None:
        return Entry(ending="absent"), ""
    if command.asks_card and os.geteuid() != 0:
        return Entry(ending="needs-root"), ""
    if obstacle or left < (_LEAST_CARD_SECONDS if command.asks_card else 1):
        return Entry(ending="not-run", problem=obstacle or "no time was left"), ""
    try:
        return _run(command, path, min(left, CARD_SECONDS if command.asks_card else COMMAND_SECONDS))
    except OSError as error:
        return Entry(ending="failed", problem=f"it cannot be started: {error.strerror}"), ""


def _in_turn(queue: Sequence[Command], deadline: float) -> Iterator[Output]:
    hangs = size = 0
    for command in queue:
        obstacle = "the commands before it hung" if hangs >= _MOST_HANGS else ""
        obstacle = "the commands before it printed too much" if size >= 2 * COMMAND_BYTES else obstacle
        entry, text = _outcome(command, deadline, obstacle)
        hangs, size = hangs + (entry.ending == "timed-out"), size + len(text)
        yield entry, text


def _file_name(text: str) -> str:
    return re.sub(r"[^\w.:+-]+", "_", text, flags=re.ASCII)[:120]


def _named(queue: Sequence[Command], result: JobResult[Output]) -> Iterator[Output]:
    rest = Entry(ending="not-run", problem=f"its queue {result.problem}"), ""
    for index, command in enumerate(queue):
        entry, text = result.items[index] if index < len(result.items) else rest
        line = shlex.join(command.words)
        yield replace(entry, command=line, file=f"tools/{_file_name(line)}.txt" if text else ""), text


def of_commands(queues: Sequence[Sequence[Command]], deadline: float) -> list[Output]:
    """Run the queues side by side, and return an entry for each command."""
    jobs = {str(index): partial(_in_turn, queue, deadline) for index, queue in enumerate(queues)}
    results, size = {}, 0
    with closing(as_they_end(jobs, deadline, CARD_SECONDS + READ_SECONDS, at_once=_AT_ONCE)) as ending:
        for name, result in ending:
            size += sum(len(text) for _, text in result.items)
            if size > ALL_BYTES:
                break
            results[name] = result
    unheard: JobResult[Output] = JobResult(problem="was dropped, since the bundle was full")
    return [output for name, queue in zip(jobs, queues) for output in _named(queue, results.get(name, unheard))]


def _bounded(read: Callable[[], Iterable[str]]) -> Iterator[str | None]:
    """Yield a reader's texts until they are too many, or None if it lacks the right. Of a long log, the end is kept."""
    size = 0
    try:
        for text in read():
            yield text[-COMMAND_BYTES:]
            size += len(text)
            if size > COMMAND_BYTES:
                return
    except PermissionError:
        yield None


def _of_reading(what: str, file: str, result: JobResult[str | None]) -> Output:
    text = "".join(filter(None, result.items))
    entry = Entry(what, file if text else "", "too-long" if len(text) >= COMMAND_BYTES else "done")
    if None in result.items:
        return replace(entry, ending="needs-root"), text
    if result.silent or result.late:
        return replace(entry, ending="timed-out"), text
    return replace(entry, ending="failed", problem=result.problem) if result.problem else entry, text


def of_files(tree: Tree, facts: Facts, deadline: float) -> list[Output]:
    """Read the kernel's log, the serial numbers and the devices' sysfs. Several entries may share a file."""
    readers: dict[tuple[str, str], Callable[[], Iterable[str]]] = {
        ("the kernel's log", "dmesg.txt"): raw_files.kernel_messages,
        ("the machine's DMI data", "serials.txt"): partial(raw_files.machine, tree),
    }
    virtual = firmware.virtual_functions(facts)
    for function in facts.pci or ():
        if not function.gpu and function.address not in virtual:
            readers[f"the VPD of {function.address}", "serials.txt"] = partial(
                raw_files.adapter, tree, function.address
            )
    for device in facts.devices or ():
        file = f"sysfs/{_file_name(device.name)}.txt"
        readers[f"the sysfs files of {device.name}", file] = partial(raw_files.device, tree, device.name)
    jobs = {what: partial(_bounded, read) for (what, _), read in readers.items()}
    results = run_jobs(jobs, deadline, READ_SECONDS)
    return [_of_reading(what, file, results[what]) for what, file in readers]

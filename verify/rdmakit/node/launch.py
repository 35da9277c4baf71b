"""Starts a part of this package in a fresh process, in whichever identity is under test."""

from __future__ import annotations

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple, Protocol

from ..base import isolation
from ..model.facts import Line
from ..model.inquiry import Surroundings, Suspect

_NEEDS_THE_PACKAGE = 77
_MOST_OUTPUT_BYTES = 64 << 20
_FIRST_LINE = "import sys; exec(eval(sys.stdin.buffer.readline()))"  # Every shell passes this on as it is.
# The other identity may be unable to read our files. Then the package comes on standard input too.
_START = """\
import importlib, os, sys
archive = sys.stdin.buffer.read()
if archive:
    if hasattr(os, "memfd_create"):
        memory = os.memfd_create("rdmakit")
    else:  # As in conda's Python.
        memory = importlib.import_module("ctypes").CDLL(None).memfd_create(b"rdmakit", 1)
    os.write(memory, archive)
    folder = "/proc/%d/fd/%d" % (os.getpid(), memory)
elif not os.access(folder + "/rdmakit/node/launch.py", os.R_OK):
    sys.exit(needs_the_package)
sys.path.insert(0, folder)
importlib.import_module(module).answer(request)
"""


class Ended(NamedTuple):
    """How a program ended. The code is None if it had to be stopped."""

    code: int | None
    output: str
    errors: str


class Start(Protocol):
    """Runs a command, and gives it these bytes as its input."""

    def __call__(self, command: Sequence[str], stdin: bytes, deadline: float) -> Ended: ...


class Identity(Protocol):
    """This process, a user's login or a unit: whatever gives a program its surroundings."""

    def surroundings(self, deadline: float) -> Surroundings | None:
        """Return what a program is given, or None if none could be started."""

    def settings(self) -> list[Suspect]:
        """Return the suspects that its surroundings do not show."""

    def origin(self, suspect: Suspect) -> Line | None:
        """Return the line that set a limit, a variable or a setting."""

    def without(self, lifted: Sequence[Suspect], variables: Mapping[str, str]) -> Start:
        """Return how to run a retry: without some suspects, with further variables, and with no memlock limit."""


def _feed(sink: int, content: bytes) -> None:
    with suppress(BrokenPipeError), open(sink, "wb") as stream:
        stream.write(content)


def _read_until_exit(child: subprocess.Popen[bytes]) -> tuple[bytes, bytes]:
    """What a profile starts in the background keeps the pipes open."""
    while True:
        has_ended = child.poll() is not None
        try:
            return child.communicate(timeout=0.2)
        except subprocess.TimeoutExpired as late:
            if has_ended:
                return late.output or b"", late.stderr or b""
            if len(late.output or b"") + len(late.stderr or b"") > _MOST_OUTPUT_BYTES:
                child.kill()
                return b"", b"it wrote without end"


def run(
    command: Sequence[str],
    stdin: bytes,
    deadline: float,
    prepare: Callable[[], None] = lambda: None,
    executable: str | None = None,
) -> Ended:
    """Run a command. `prepare` is called in its process, just before it starts."""

    def prepared() -> None:
        try:
            prepare()
        except Exception as error:  # subprocess would drop its words.
            os.write(2, f"{type(error).__name__}: {error}\n".encode(errors="replace"))
            os._exit(126)

    def job() -> Iterator[Ended]:
        source, sink = os.pipe()
        pipe = subprocess.PIPE
        child = subprocess.Popen(
            command, stdin=source, stdout=pipe, stderr=pipe, cwd="/", preexec_fn=prepared, executable=executable
        )
        os.close(source)
        threading.Thread(target=_feed, args=(sink, stdin), daemon=True).start()  # The package is larger than a pipe.
        texts = _read_until_exit(child)
        yield Ended(child.returncode, *(text.decode(errors="surrogateescape") for text in texts))

    job_result = isolation.run_job(job, deadline)
    return job_result.items[0] if job_result.items else Ended(None, "", f"it {job_result.problem}")


@cache
def _archive() -> bytes:
    from ..base import pyz

    return pyz.zipapp()


def ask(start: Start, module: str, request: str, deadline: float) -> Ended:
    """Have a fresh Python call a module's `answer` with a request."""
    folder = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    names = {
        "folder": folder,
        "module": f"rdmakit.{module}",
        "request": request,
        "needs_the_package": _NEEDS_THE_PACKAGE,
    }
    program = "".join(f"{name} = {value!a}\n" for name, value in names.items()) + _START
    command = [os.path.realpath(sys.executable), "-I", "-B", "-c", _FIRST_LINE]
    ended = start(command, f"{program!a}\n".encode(), deadline)
    if ended.code != _NEEDS_THE_PACKAGE:  # That code also shows that it is Python which reads the input.
        return ended
    return start(command, f"{program!a}\n".encode() + _archive(), deadline)

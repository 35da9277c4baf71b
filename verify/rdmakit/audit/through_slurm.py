"""Runs the audit's command on each node of a Slurm allocation.

Each node gets a job step of its own: srun gives up a whole step when one of its nodes does not answer.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from ..base import hostlist
from ..base.errors import InputError
from . import errand
from .errand import Reply

_STEPS_AT_ONCE = 64
_TO_END_SECONDS = 5
_OPTIONS = (
    *("--nodes=1", "--ntasks=1", "--job-name=rdmakit-audit"),
    "--overlap",  # Else it waits for the job's other steps, such as the shell from which it was started.
    "--chdir=/",  # The node may lack the current folder.
    *("--mpi=none", "--cpu-bind=none"),
)
# srun takes these for options. They are about the job's own tasks, or would redirect the answer.
_NOT_INHERITED = (
    *("SLURM_NTASKS", "SLURM_NPROCS", "SLURM_DISTRIBUTION", "SLURM_CPU_BIND", "SLURM_MEM_BIND", "SLURM_GPUS"),
    *("SLURM_LABELIO", "SLURM_UNBUFFEREDIO", "SLURM_STDINMODE", "SLURM_STDOUTMODE", "SLURM_STDERRMODE"),
    *("SLURM_BCAST", "SLURM_EXCLUSIVE", "SLURM_HOSTFILE", "SRUN_CONTAINER"),
)


def allocation() -> list[str]:
    """Return the nodes of the allocation that this process is in. Outside of one, srun would queue a new job."""
    return hostlist.expand(os.environ.get("SLURM_JOB_NODELIST", "")) if os.environ.get("SLURM_JOB_ID") else []


class _Steps:
    """The running sruns, so that an interruption can end them."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._package = seconds, errand.package()
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        self._lock, self._is_over = threading.Lock(), False
        self._started: list[subprocess.Popen[bytes]] = []

    def run(self, host: str) -> Reply:
        command, pipe = ["srun", *_OPTIONS, f"--nodelist={host}", *errand.command(self._seconds)], subprocess.PIPE
        with self._lock:
            if self._is_over:
                return Reply()
            try:
                step = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=self._environment)
            except OSError as error:
                return Reply(problem=f"srun cannot be started: {error.strerror}")
            self._started.append(step)
        with step:
            try:
                output, errors = (
                    text.decode(errors="replace") for text in step.communicate(self._package, self._seconds)
                )
            except subprocess.TimeoutExpired:
                _end([step])
                return errand.too_slow(self._seconds)
        return Reply(output, errors, f"srun ended with code {step.returncode}" if step.returncode else "")

    def end(self) -> None:
        with self._lock:
            self._is_over = True
        _end(self._started)


def _end(steps: Sequence[subprocess.Popen[bytes]]) -> None:
    """On SIGTERM srun cancels its step. It then waits for the node, which may be the one that hangs."""
    for step in steps:
        step.terminate()
    for step in steps:
        try:
            step.wait(_TO_END_SECONDS)
        except subprocess.TimeoutExpired:
            step.kill()


def ask(hosts: Sequence[str], seconds: float) -> Iterator[tuple[str, Reply]]:
    """Yield a reply for each host."""
    if shutil.which("srun") is None:
        raise InputError("this is a Slurm allocation, but srun is not on the PATH")
    steps = _Steps(seconds)
    with ThreadPoolExecutor(_STEPS_AT_ONCE) as pool:
        try:
            asked = {pool.submit(steps.run, host): host for host in hosts}
            for done in as_completed(asked):
                yield asked[done], done.result()
        finally:
            steps.end()

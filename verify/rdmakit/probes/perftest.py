"""Bandwidth and latency between two ports, measured by perftest."""

import os
import re
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Optional

from ..base import programs
from ..base.frozen import frozen
from ..model.addressing import is_roce
from ..model.probes import ProbeError, Target, UntestedError

BANDWIDTH, LATENCY = "ib_write_bw", "ib_send_lat"
SECONDS = 30

# A run of 4 s counts only its middle two.
_LOAD = {BANDWIDTH: ("-s", "65536", "-D", "4", "-f", "1", "--report_gbits"), LATENCY: ("-s", "8", "-n", "200")}
# One queue pair may not fill a 400G link. Under that much in flight, a software device drops packets and stalls.
_IN_FLIGHT = {False: ("-q", "4", "-t", "128"), True: ("-t", "2")}
_COLUMN = {BANDWIDTH: 3, LATENCY: 4}  # "BW average", and "t_typical", the median.


@frozen
class Placement:
    """Where a port's traffic should run from."""

    cpus: str = ""  # Those of the adapter's NUMA node, as sysfs lists them.
    gpu_options: tuple[str, ...] = ()


@cache
def _help() -> str:
    return "".join(programs.run([BANDWIDTH, "--help"], SECONDS)[1:])


def gpu_options(placement: Placement, help_text: Optional[str] = None) -> tuple[str, ...]:
    """Return the options for GPU memory, if this build of perftest has them all."""
    if not placement.gpu_options:
        return ()
    known = _help() if help_text is None else help_text
    return placement.gpu_options if all(word.partition("=")[0] in known for word in placement.gpu_options) else ()


def pin(placement: Placement, allowed: set[int]) -> None:
    """Run on the adapter's NUMA node, as far as the caller's own CPUs allow. Memory is taken where it is first used."""
    spans = re.findall(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", placement.cpus)
    near = {cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1)}
    with suppress(OSError):
        os.sched_setaffinity(0, near & allowed or allowed)


def command(tool: str, target: Target, port: int, gpu: tuple[str, ...] = ()) -> list[str]:
    """Return what the commands of the server and the client share."""
    path = programs.find(tool)
    if path is None:
        raise UntestedError(f"{tool} is not installed; it is in the package perftest")
    words = [path, "-d", target.device.name, "-i", str(target.port.number), "-p", str(port), "-F", *_LOAD[tool]]
    words += _IN_FLIGHT[target.device.soft] if tool == BANDWIDTH else ()
    words += ["-S", str(target.service_level), f"--tclass={target.traffic_class}"]
    if target.gid and is_roce(target.device, target.port):
        words += ["-x", str(target.gid.index)]
    return words + list(gpu if tool == BANDWIDTH else ())


def _family(address: str) -> list[str]:
    return ["--ipv6-addr"] if ":" in address and "--ipv6-addr" in _help() else []


def listening(address: str) -> list[str]:
    """Return the options that keep the server to one address.

    Builds before 23.07 have none: their `--source_ip` is parsed as the option of that name for raw Ethernet.
    """
    return [*_family(address), f"--bind_source_ip={address}"] if "--bind_source_ip" in _help() else []


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def running(words: list[str]) -> Iterator[None]:
    """Run a server for as long as the block lasts."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(words, stdin=quiet, stdout=quiet, stderr=quiet) as server:
        try:
            yield
        finally:
            server.kill()


def calling(address: str) -> list[str]:
    """Return the end of the client's command."""
    return [*_family(address), address]


def figure(tool: str, output: str) -> Optional[float]:
    """Return the Gb/s or the microseconds in a client's output."""
    row = re.search(r"(?m)^ *#bytes .*\n(?:[^0-9 ].*\n)*((?:[ \t]+[0-9.]+){5,})", output)
    return float(row[1].split()[_COLUMN[tool]]) if row else None


def call(tool: str, words: list[str]) -> Optional[float]:
    """Run the client, again while the server is still starting. Return None if it does not finish."""
    deadline = time.monotonic() + SECONDS
    while True:
        code, output, errors = programs.run(words, deadline - time.monotonic())
        if code is None:
            return None
        if code == 0 and (found := figure(tool, output)) is not None:
            return found
        if "Couldn't connect" not in output + errors or time.monotonic() > deadline - SECONDS / 2:
            raise ProbeError(f"{tool} failed: {' '.join((errors or output).split())[-300:]}")
        time.sleep(0.2)

"""Bandwidth and latency between two ports, measured by perftest."""

import math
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
from ..model.addressing import Path
from ..model.probes import ProbeError, Target, UntestedError
from .gpus import Gpu, number_of

BANDWIDTH, LATENCY = "ib_write_bw", "ib_send_lat"
SECONDS = 30

_COUNTED_SECONDS = 2  # A run of 4 s counts only its middle two.
_LOAD = {BANDWIDTH: ("-s", "65536", "-D", "4", "-f", "1", "--report_gbits"), LATENCY: ("-s", "8", "-n", "200")}
# One queue pair may not fill a 400G link. Under that much in flight, a software device drops packets and stalls.
_IN_FLIGHT = {False: ("-q", "4", "-t", "128"), True: ("-t", "2")}
_FIGURE = r"(?:[0-9]+(?:\.[0-9]+)?|-?inf|-?nan)"


@frozen
class Placement:
    """Where a port's traffic should run from."""

    cpus: str = ""  # Those of the adapter's NUMA node, as sysfs lists them.
    gpu: Optional[Gpu] = None


@cache
def _help() -> str:
    return "".join(programs.run([BANDWIDTH, "--help"], SECONDS)[1:])


def _has_options(*names: str) -> bool:
    return set(names) <= set(re.findall(r"--[\w-]+", _help()))


def gpu_options(gpu: Gpu) -> tuple[str, ...]:
    """Return the options for a GPU's memory, if this build of perftest has them and this process may use that GPU."""
    if gpu.runtime == "rocm":
        number = number_of(gpu) if _has_options("--use_rocm") else None
        return () if number is None else (f"--use_rocm={number}",)
    dmabuf = ("--use_cuda_dmabuf",) if gpu.dmabuf else ()
    if _has_options("--use_cuda_bus_id", *dmabuf) and number_of(gpu) is not None:
        return (f"--use_cuda_bus_id={gpu.address}", *dmabuf)
    return ()


def pin(placement: Placement, allowed: set[int]) -> None:
    """Run on the adapter's NUMA node, as far as the caller's own CPUs allow. Memory is taken where it is first used."""
    spans = re.findall(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", placement.cpus)
    near = {cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1)}
    with suppress(OSError):
        os.sched_setaffinity(0, near & allowed or allowed)


def command(tool: str, target: Target, path: Path, port: int, gpu: tuple[str, ...] = ()) -> list[str]:
    """Return what the commands of the server and the client share."""
    program = programs.find(tool)
    if program is None:
        raise UntestedError(f"{tool} is not installed; it is in the package perftest")
    words = [program, "-d", target.device.name, "-i", str(path.port_num), "-p", str(port), "-F", *_LOAD[tool]]
    words += _IN_FLIGHT[target.device.soft] if tool == BANDWIDTH else ()
    words += ["-S", str(path.sl), f"--tclass={path.traffic_class}", f"--pkey_index={path.pkey_index}"]
    if path.is_global:  # On InfiniBand, perftest sends a GRH only if it is given a GID index.
        words += ["-x", str(path.sgid_index)]
    return words + list(gpu if tool == BANDWIDTH else ())


def _family(address: str) -> list[str]:
    return ["--ipv6-addr"] if ":" in address and "--ipv6-addr" in _help() else []


def listening(address: str) -> list[str]:
    """Return the options that keep the server to one address.

    Builds before 23.07 have none: their `--source_ip` is parsed as the option of that name for raw Ethernet.
    """
    return [*_family(address), f"--bind_source_ip={address}"] if "--bind_source_ip" in _help() else []


@contextmanager
def reserved_port(address: str, wanted: int) -> Iterator[int]:
    """Hold a TCP port for a server on an address: the wanted one or, if that is taken, any.

    The kernel picks a bound port for nobody else. perftest can still listen on it, since both set SO_REUSEADDR.
    """
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            holder.bind(("", wanted))  # Older builds listen on all addresses.
        except OSError:
            holder.bind(("", 0))
        yield int(holder.getsockname()[1])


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
    """Return the Gb/s or the microseconds in a client's output.

    On a busy node perftest calibrates its clock badly or not at all, and still ends well. So the bandwidth is taken
    from its count of messages, which needs no such clock. A latency of `inf` becomes 0, for not measured.
    """
    row = re.search(rf"(?m)^ *#bytes .*\n(?:[^0-9 ].*\n)*((?:[ \t]+[0-9]+){{2}}(?:[ \t]+{_FIGURE}){{3,}})", output)
    if not row:
        return None
    size, messages, _, _, typical, *_ = map(float, row[1].split())  # Of latencies, t_typical is the median.
    if tool == BANDWIDTH:
        return size * messages * 8 / _COUNTED_SECONDS / 1e9
    return typical if 0 < typical < math.inf else 0.0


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

"""A few probes in a process that does nothing else, so that it can be run again and again in other surroundings."""

import errno
import json
import os
import sys
from functools import cache, partial

from ..base import records
from ..base.frozen import frozen
from ..model.inquiry import CHANNEL
from ..model.probes import Target
from . import binding
from .endpoint import OpenPort
from .loopback import PROBES
from .worker import attempt


@frozen
class Request:
    """What to run."""

    targets: tuple[Target, ...]
    cm_node: str  # Empty while the kernel offers none.
    mark: str  # A line for standard error, which parts the loader's trace.


def _open(path: str) -> None:
    """The libraries wait up to 10 s on a node that they cannot open."""
    try:
        os.close(os.open(path, os.O_RDWR | os.O_NONBLOCK))
    except OSError as error:
        raise OSError(error.errno or errno.EIO, f"opening {path} failed") from error


def _channel(node: str) -> str:
    if node:
        _open(node)
    binding.verbs().event_channel()
    return "librdmacm opened its device"


def _port(target: Target) -> OpenPort:
    if target.device.uverbs:
        _open(target.device.uverbs.path)
    return OpenPort(target)


def answer(text: str) -> None:
    """Print this process's ID, and then each outcome as it comes: the process may crash."""
    request = records.load(Request, json.loads(text), "the request")
    binding.choose("ctypes")
    binding.verbs()
    if os.fork() == 0:  # Jobs start threads or processes, and so does the verifier.
        os._exit(0)
    print(os.getpid(), flush=True)
    print(request.mark, file=sys.stderr, flush=True)
    for target in request.targets:
        opened = cache(partial(_port, target))

        def run_probe(probe: str) -> str:
            port = opened()  # noqa: B023
            return _channel(request.cm_node) if probe == CHANNEL else PROBES[probe](port)

        for probe in target.probes:
            outcome = attempt(probe, target.port.name, partial(run_probe, probe))
            print(json.dumps(records.dump(outcome)), flush=True)
    os._exit(0)  # A damaged library's last words are no probe's outcome.

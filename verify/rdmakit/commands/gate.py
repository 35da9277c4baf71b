"""`rdmakit gate`: a quick check for Slurm or NHC, which drains a node only where that is safe."""

from __future__ import annotations

import os
import syslog
import time
from argparse import Namespace

from .. import expectation
from ..checks.case import Case
from ..errors import InputError
from ..examine import examine, untested
from ..facts.gather import gather
from ..facts.tree import Tree
from ..findings import Result
from ..frozen import replace
from ..gates import policy
from ..gates.slurm import Slurm
from ..report.text import printable

# Seconds for the check, and for all. Slurm kills a health check at 60 s, and NHC all of its checks at 30 s.
_SECONDS = {"health": (35, 52), "prolog": (20, 30), "nhc": (12, 22)}
_SLURMD = [f"{folder}/systemd/system/slurmd.service" for folder in ("/etc", "/usr/lib", "/lib", "/usr/local/lib")]


def _check(arguments: Namespace, deadline: float) -> Result:
    try:
        wanted = expectation.read(arguments.expect)
        if not wanted.ports:
            raise InputError("the expectation lists no ports, so a node with a dead rail would pass")
        if any(map(os.path.exists, _SLURMD)):  # Jobs inherit its limit, whatever logins have.
            wanted = replace(wanted, units=(*wanted.units, "slurmd"))
        return examine(Case(gather(Tree(), wanted, deadline), wanted, "quick"), deadline)
    except Exception as error:
        return untested("quick", error)


def run(arguments: Namespace) -> int:
    """Return 1 only for a node that is out of service on our account: any other code from a prolog drains it."""
    kind, start = arguments.kind, time.monotonic()
    result = _check(arguments, start + _SECONDS[kind][0])
    out, done = False, "" if result.verdict == "ready" else "not draining without --enforce"
    # A prolog runs before every job, so it leaves slurmctld alone unless the node is broken.
    if arguments.enforce and (
        kind == "health" or policy.own_fault(result) or (kind == "nhc" and result.verdict != "ready")
    ):
        slurm = Slurm(start + _SECONDS[kind][1])
        try:
            out, done = policy.enforce(
                slurm, result, arguments.most_drained, resume=kind == "health", prefix="NHC: " * (kind == "nhc")
            )
        except InputError as error:
            done = f"nothing was changed, since {error}"
    elif arguments.enforce and done:
        done = policy.NOT_THE_NODES
    if words := printable("; ".join(filter(None, (policy.alert(result), done)))):
        syslog.openlog("rdmakit", facility=syslog.LOG_DAEMON)
        syslog.syslog(syslog.LOG_NOTICE if result.verdict == "ready" else syslog.LOG_ERR, f"{kind}: {words}")
        print(words)
    return int(out)

"""`rdmakit gate`: a quick check that holds a node back from jobs, where it is broken and that is safe."""

from __future__ import annotations

import os
import syslog
import time
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from ..base import isolation
from ..base.errors import InputError
from ..base.frozen import frozen, replace
from ..base.text import printable
from ..checks.case import Case
from ..facts.details import gather_in_detail
from ..facts.tree import Tree
from ..knowledge.paths import STATE_FOLDER
from ..model import expectation
from ..model.findings import Result
from ..node.examine import examine, untested, wait_for_links
from ..schedulers import drain_policy, faults, memory
from ..schedulers.drain_policy import Decision
from ..schedulers.slurm import Slurm
from . import options


@frozen
class _Seconds:
    hang: float  # A driver that is silent for so long has hung. Twice that must fit into the check.
    check: float
    whole: float


# Slurm kills a health check at 60 s, and NHC all of its checks at 30 s.
_SECONDS = {
    "health": _Seconds(15, 38, 52),
    "prolog": _Seconds(8, 21, 30),
    "nhc": _Seconds(5, 14, 22),
    "boot": _Seconds(15, 60, 60),
    "kubernetes": _Seconds(15, 38, 75),
}
_PAUSE_SECONDS = 1
_KUBERNETES_STATE = f"{STATE_FOLDER}/kubernetes"
_FOR_KUBERNETES = ("node", "service_account", "state", "features")


def add_options(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Exit codes: 0 the node may take jobs, 1 it is held back on our account, 2 bad usage, "
        "3 the kubernetes gate could not do all of its work."
    )
    parser.add_argument("kind", choices=tuple(_SECONDS), help="who runs this")
    parser.add_argument(
        "--enforce", action="store_true", help="drain or taint the node, and resume it; without this, only report"
    )
    most = options.matching("[0-9]{1,6}|[0-9]{1,2}%", "a number of nodes, or a percentage below 100")
    parser.add_argument(
        "--most-drained", type=most, default="5%", metavar="N", help="stop at so many drained nodes (default 5%%)"
    )
    options.add_wait(parser)
    options.add_expect(parser)
    group = parser.add_argument_group("for kubernetes")
    name = options.matching(r"[a-z0-9][a-z0-9.-]{0,252}", "a node's name in Kubernetes, in lower case")
    group.add_argument("--node", type=name, metavar="NAME", help="this node's name (default: its host name)")
    group.add_argument("--service-account", metavar="DIR", help="holds `token` and `ca.crt` (default: the pod's)")
    group.add_argument("--state", metavar="DIR", help=f"where checks are counted (default {_KUBERNETES_STATE})")
    group.add_argument("--features", metavar="DIR", help="write labels into this features.d of node-feature-discovery")


def _read(arguments: Namespace, deadline: float) -> Case:
    wanted = expectation.read(arguments.expect)
    if not wanted.ports:
        raise InputError("the expectation lists no ports, so a rail that never came up would pass")
    facts = gather_in_detail(Tree(), wanted, deadline, quick=True)
    if arguments.kind == "boot":  # It has no cap, and one restart of the switches leaves a flap on every node.
        facts = replace(facts, history=None)
    return Case(facts, wanted, "quick")


def _check(arguments: Namespace, deadline: float) -> Result:
    try:
        return examine(_read(arguments, deadline), deadline)
    except Exception as error:
        return untested("quick", error)


def _confirmed(arguments: Namespace, deadline: float) -> Result:
    """Check, and check again after a failure that may pass, if there is time. Damaged data is never excused."""
    start = time.monotonic()
    first = _check(arguments, deadline)
    fault, again_by = faults.stopping(first), 2 * time.monotonic() - start + _PAUSE_SECONDS
    if fault is None or fault.effect == "damages-data" or again_by > deadline:
        return first
    time.sleep(_PAUSE_SECONDS)
    second = _check(arguments, deadline)
    return second if faults.stopping(second) or faults.is_fit(second) else first


def _enforce(arguments: Namespace, result: Result, deadline: float) -> Decision:
    before = memory.read()
    # A prolog runs before every job, so it leaves slurmctld alone unless the node is to be drained.
    if arguments.kind == "prolog" and not drain_policy.cause_to_drain_for(result, before):
        after = drain_policy.noting(result, before)
        decision = Decision(replace(after, holds=False), drain_policy.why_not_drained(result))
    else:
        try:
            decision = drain_policy.enforce(Slurm(deadline), result, before, arguments.kind, arguments.most_drained)
            after = decision.memory
        except InputError as error:
            after = drain_policy.noting(result, before)
            # NHC resumes a node whose checks all pass, and any other code than 0 from a prolog drains past the cap.
            holds = before.holds and arguments.kind == "nhc"
            decision = Decision(replace(after, holds=holds), f"nothing was changed, since {error}")
    if after != before:
        try:
            memory.write(after)
        except InputError as error:
            return replace(decision, words="; ".join(filter(None, (decision.words, str(error)))))
    return decision


def _checked(arguments: Namespace) -> tuple[Result, float]:
    """Return the result, and the deadline for acting on it."""
    seconds = _SECONDS[arguments.kind]
    isolation.limit_silence(seconds.hang)
    if arguments.wait:
        with suppress(InputError):  # The check says so.
            wait_for_links(_read(arguments, time.monotonic() + seconds.check), arguments.wait)
    start = time.monotonic()
    return _confirmed(arguments, start + seconds.check), start + seconds.whole


def _for_kubernetes(arguments: Namespace) -> int:
    from ..schedulers import kubernetes_api, kubernetes_gate  # No prolog should wait for the import of TLS.
    from ..schedulers.kubernetes import Kubernetes

    api = kubernetes_api.of_this_pod(arguments.service_account or kubernetes_api.SERVICE_ACCOUNT)
    result, deadline = _checked(arguments)
    outcome = kubernetes_gate.act(
        Kubernetes(api, arguments.node or os.uname().nodename.lower(), deadline),
        result,
        most=arguments.most_drained if arguments.enforce else None,
        state=arguments.state or _KUBERNETES_STATE,
        features=arguments.features,
    )
    if words := "; ".join(filter(None, (drain_policy.alert(result), outcome.words, *outcome.problems))):
        print(printable(words))
    return 3 if outcome.problems else int(outcome.holds)


def run(arguments: Namespace) -> int:
    """Return 1 only for a node that is held back on our account."""
    kind = arguments.kind
    if kind == "kubernetes":
        return _for_kubernetes(arguments)
    if given := [name for name in _FOR_KUBERNETES if getattr(arguments, name) is not None]:
        raise InputError(f"--{given[0].replace('_', '-')} applies to `rdmakit gate kubernetes` only")
    result, deadline = _checked(arguments)
    if kind == "boot":
        holds, done = not faults.is_fit(result), ""
    elif arguments.enforce:
        decision = _enforce(arguments, result, deadline)
        holds, done = decision.memory.holds, decision.words
    else:
        holds, done = False, "" if result.verdict == "ready" else "not draining without --enforce"
    if words := printable("; ".join(filter(None, (drain_policy.alert(result), done)))):
        syslog.openlog("rdmakit", facility=syslog.LOG_DAEMON)
        syslog.syslog(syslog.LOG_NOTICE if result.verdict == "ready" else syslog.LOG_ERR, f"{kind}: {words}")
        print(words)
    return int(holds)

"""`rdmakit mesh`: traffic between nodes."""

from __future__ import annotations

import os
import re
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING

from ..base import files, hostlist, records
from ..base.errors import InputError, OutputError
from ..base.frozen import replace
from ..checks.case import Case
from ..facts.details import gather_in_detail
from ..facts.tree import Tree
from ..mesh.exchange import Watcher
from ..mesh.rendezvous import MeshRun
from ..mesh.run import Limits, taking_part
from ..mesh.schedule import DEFAULT_PATHS, MOST_PATHS, Plan
from ..model import expectation
from ..model.middleware import LIBRARIES, Job
from ..output import formats
from . import options
from .load_case import GATHER_SECONDS
from .output import add_verbose, emit, emit_cluster

if TYPE_CHECKING:
    from ..cluster.summary import NodeResults
    from ..mesh.destination import Destination

_ADDRESSES_LIMIT = 8 * files.MIB
_TOKEN_LIMIT = 4096
_SHORTEST_TOKEN = 16  # Any caller gets a proof made from it, against which a short one could be guessed.
_PROGRESS_SECONDS = 5


def _tcp_port(text: str) -> int:
    if not re.fullmatch("[0-9]{1,5}", text) or not 0 < int(text) < 65536:
        raise ArgumentTypeError(f"must be a TCP port from 1 to 65535, not {text!r}")
    return int(text)


def _paths(text: str) -> int:
    if not re.fullmatch("[0-9]{1,4}", text) or not 0 < int(text) <= MOST_PATHS:
        raise ArgumentTypeError(f"must be a number of paths from 1 to {MOST_PATHS}, not {text!r}")
    return int(text)


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--hosts", metavar="HOSTLIST", help="all nodes, such as n1,n2 or gpu[001-128] (default: srun's)"
    )
    parser.add_argument(
        "--self", dest="own_name", metavar="NAME", help="this node's name in the list (default: its host name)"
    )
    parser.add_argument(
        "--addresses", metavar="FILE", help="JSON that maps names to management addresses (default: DNS)"
    )
    parser.add_argument(
        "--port", type=_tcp_port, default=18520, metavar="P", help="TCP port on which nodes meet (default 18520)"
    )
    parser.add_argument("--token-file", metavar="FILE", help="the run's shared secret (default: $RDMAKIT_TOKEN)")
    parser.add_argument(
        "--join-timeout",
        type=options.seconds,
        default=60,
        metavar="S",
        help="wait this long for the others (default 60)",
    )
    parser.add_argument(
        "--timeout",
        type=options.seconds,
        metavar="S",
        help="time for traffic after that (default: it grows with the work)",
    )
    levels = "quick runs one pingpong on each rail; full (the default) runs every probe"
    parser.add_argument("--level", choices=("quick", "full"), default="full", help=levels)
    peers = options.matching("[2-9]|[1-9][0-9]{1,4}", "a number of peers, 2 or more")
    parser.add_argument("--sample", type=lambda text: int(peers(text)), metavar="N", help="meet about N peers, not all")
    parser.add_argument(
        "--paths",
        type=_paths,
        default=DEFAULT_PATHS,
        metavar="N",
        help=f"on RoCE v2, cover this many equal-cost paths (default {DEFAULT_PATHS}); 1 turns that off",
    )
    parser.add_argument("--exhaustive", action="store_true", help="connect every pair, not only a sample")
    parser.add_argument("--bandwidth", action="store_true", help="measure with perftest too; this fills the links")
    share = options.matching(r"0?\.[0-9]+|[01](\.0*)?", "a share from 0 to 1, such as 0.8")
    parser.add_argument(
        "--min-share",
        type=lambda text: float(share(text)),
        default=0.8,
        metavar="SHARE",
        help="of the line rate that a port must reach (default 0.8)",
    )
    parser.add_argument(
        "--middleware",
        action="append",
        default=[],
        choices=LIBRARIES,
        help="prove that this library of the jobs moves data over RDMA; can be repeated",
    )
    parser.add_argument("--user", metavar="NAME", help="run those as this user (default: the expectation's first)")
    parser.add_argument("--nccl-test", default=Job().nccl_test, metavar="PROGRAM", help="the site's all_reduce_perf")
    figure = options.matching(r"[0-9]{1,5}(\.[0-9]{1,5})?", "a number of GB/s, such as 180")
    parser.add_argument(
        "--min-bus-bandwidth",
        type=lambda text: float(figure(text)),
        metavar="GB/S",
        help="that NCCL must exceed between two nodes (default: warn under half of one rail)",
    )
    parser.add_argument(
        "--merge",
        action=BooleanOptionalAction,
        help="one host prints the cluster's verdict (the default under srun, without --output)",
    )
    options.add_scope(parser)
    options.add_output(parser, formats.offered_by("mesh"))
    add_verbose(parser)


def _own_name(given: str | None) -> str:
    return given or os.environ.get("SLURMD_NODENAME") or os.uname().nodename


def _own_index(hosts: list[str], given: str | None) -> int:
    name = _own_name(given)
    short = [host for host in hosts if not given and host.partition(".")[0] == name.partition(".")[0]]
    if name not in hosts and len(short) != 1:
        raise InputError(f"this node, {name}, is not in the host list: name it with --self")
    return hosts.index(name if name in hosts else short[0])


def _token(path: str | None) -> bytes:
    token = (files.read_text(path, "token file", _TOKEN_LIMIT) if path else os.environ.get("RDMAKIT_TOKEN", "")).strip()
    if not token:
        problem = f"the token file {path} is empty" if path else "there is no token"
        raise InputError(f"{problem}: give every node the same secret, with --token-file or in RDMAKIT_TOKEN")
    if len(token) < _SHORTEST_TOKEN:
        raise InputError(
            f"the token must have {_SHORTEST_TOKEN} characters or more: make one with head -c 18 /dev/urandom | base64"
        )
    return os.fsencode(token)


def _addresses(path: str | None) -> dict[str, str]:
    if path is None:
        return {}
    where = f"the address file {path}"
    return records.load(
        dict[str, str], files.parse_json(files.read_text(path, "address file", _ADDRESSES_LIMIT), where), where
    )


class _Progress(Watcher):
    """Says how far the run is: in place on a terminal, and else in a line every few seconds."""

    def __init__(self, wanted: bool) -> None:
        self._terminal = sys.stderr.isatty()
        self._due = time.monotonic() + _PROGRESS_SECONDS if wanted else float("inf")

    def progress(self, words: str) -> None:
        if self._terminal:
            print(f"\r\x1b[K{words}", end="", file=sys.stderr, flush=True)
        elif words and time.monotonic() > self._due:
            self._due = time.monotonic() + _PROGRESS_SECONDS
            print(f"rdmakit: {words}", file=sys.stderr, flush=True)


def _hosts(arguments: Namespace) -> list[str]:
    listed = os.environ.get("SLURM_STEP_NODELIST") if arguments.hosts is None else arguments.hosts
    if listed is None:
        raise InputError("name all nodes with --hosts, or start this with srun")
    return hostlist.expand(listed)


def _mesh_run(arguments: Namespace) -> MeshRun:
    hosts = _hosts(arguments)
    if len(hosts) < 2:
        raise InputError("a mesh needs two hosts or more; `rdmakit check` tests one")
    under_srun = "SLURM_STEP_NODELIST" in os.environ
    if under_srun and os.environ.get("SLURM_LOCALID", "0") != "0":
        raise InputError("a mesh takes one task on each node: add --ntasks-per-node=1 to srun")
    merge = under_srun and not arguments.output if arguments.merge is None else arguments.merge
    plan = Plan(arguments.level, arguments.sample, arguments.bandwidth, merge, arguments.paths, arguments.exhaustive)
    plan = replace(plan, middleware=tuple(name for name in LIBRARIES if name in arguments.middleware))
    if arguments.user and not plan.middleware:
        raise InputError("--user applies to --middleware only; `rdmakit check --user` tests a user's access")
    index, token = _own_index(hosts, arguments.own_name), _token(arguments.token_file)
    return MeshRun(hosts, index, token, arguments.port, _addresses(arguments.addresses), plan)


def _destination(arguments: Namespace) -> Destination | None:
    """Return where the view goes, if to a file. This works also where the mesh itself cannot run."""
    if not arguments.output:
        return None
    from ..mesh.destination import Destination, is_file

    host, hosts = _own_name(arguments.own_name), []
    with suppress(InputError):
        hosts = _hosts(arguments)
        host = hosts[_own_index(hosts, arguments.own_name)]
    return Destination(arguments.output, host, hosts) if is_file(arguments.output) else None


def _leave_unknown(arguments: Namespace, destination: Destination, error: BaseException) -> None:
    from ..cluster.summary import no_result
    from .unfinished import leave_unknown

    with suppress(InputError):  # The first error is the one to report.
        result = destination.prepare(no_result("mesh", destination.host, str(error) or "interrupted"))
        if result.view and arguments.format == "json":  # Its failed pairs must not be forgotten.
            files.write(arguments.output, formats.rendered(result, "json", arguments.output))
            return
    leave_unknown(Namespace(**{**vars(arguments), "own_name": destination.host}), error)


def _take_part(arguments: Namespace, destination: Destination | None) -> int:
    mesh_run, wanted = _mesh_run(arguments), expectation.read(arguments.expect)
    if mesh_run.plan.merge and destination and os.path.exists(arguments.output):
        from .report import leave_unknown

        leave_unknown(arguments, "this node has not written the verdict of the latest run")
    if os.geteuid() == 0:
        from ..mesh import tcp_port

        tcp_port.openings(mesh_run, allowed=False)  # The command changes no node, so it can only refuse.
    facts = gather_in_detail(Tree(), wanted, time.monotonic() + GATHER_SECONDS)
    case = Case(facts, wanted, selection=tuple(arguments.device), own_expectation=not arguments.expect)
    job = Job(arguments.user, arguments.nccl_test, arguments.min_bus_bandwidth)
    limits = Limits(arguments.join_timeout, arguments.timeout, arguments.min_share, compare_ports=True, job=job)
    watcher = _Progress(mesh_run.index == 0)

    def judge(nodes: dict[str, NodeResults]) -> int:
        from ..cluster.summary import summarise

        watcher.progress("")
        code = emit_cluster(summarise(nodes, {}, strict=arguments.strict), arguments)
        sys.stdout.flush()  # srun may end all tasks as soon as another has exited.
        return code

    with taking_part(case, mesh_run, limits, watcher) as part:
        result = part.run()
        code = part.merge(result, judge) if mesh_run.plan.merge else None
    watcher.progress("")
    if code is not None:
        return code
    result = replace(result, strict=arguments.strict)
    try:
        result = destination.prepare(result, all_ports=not arguments.device) if destination else result
    except OutputError:
        sys.stdout.write(formats.rendered(result, arguments.format, arguments.output))
        raise
    return emit(result, arguments)


def run(arguments: Namespace) -> int:
    destination = _destination(arguments)
    with destination.announced() if destination else nullcontext():
        try:
            return _take_part(arguments, destination)
        except (Exception, KeyboardInterrupt) as error:
            if destination:
                _leave_unknown(arguments, destination, error)
            raise

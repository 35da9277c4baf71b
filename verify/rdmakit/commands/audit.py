"""`rdmakit audit`: what is wrong with a cluster, with nothing installed and nothing stated beforehand."""

from __future__ import annotations

import os
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Generator
from contextlib import closing, suppress

from ..audit import errand, gaps, keeping, majority, proposal, through_ansible, through_slurm
from ..audit.errand import Reply
from ..audit.majority import Node
from ..audit.progress import Progress
from ..base import hostlist
from ..base.errors import InputError, OutputError
from ..cluster.summary import no_result, summarise
from ..model.findings import Result
from ..output import formats
from ..output.text import complain
from . import options
from .output import add_verbose, emit_cluster

_HOST_SECONDS = 120


def add_options(parser: ArgumentParser) -> None:
    hosts = parser.add_mutually_exclusive_group()
    hosts.add_argument(
        "--hosts", metavar="HOSTLIST", help="such as 'gpu[001-256]' (default: the nodes of this Slurm allocation)"
    )
    hosts.add_argument(
        "-i", "--inventory", metavar="INVENTORY", help="an Ansible inventory: its group rdmakit_nodes, or else all"
    )
    parser.add_argument(
        "--output",
        dest="folder",
        metavar="DIR",
        help="for the results, the report, and an expectation and inventory to adopt (default rdmakit-audit-TIME)",
    )
    parser.add_argument("--format", choices=formats.offered_by("report"), default="text", help="of standard output")
    parser.add_argument(
        "--timeout",
        type=options.seconds,
        default=_HOST_SECONDS,
        metavar="S",
        help=f"a host that takes longer is unknown (default {_HOST_SECONDS})",
    )
    add_verbose(parser)


def _replies(arguments: Namespace, progress: Progress) -> Generator[tuple[str, Reply], None, None]:
    if arguments.inventory is not None:
        if not os.path.exists(arguments.inventory) and "," not in arguments.inventory:
            raise InputError(f"there is no inventory {arguments.inventory!r}; for a list of hosts, use --hosts")
        yield from through_ansible.ask((), arguments.inventory, arguments.timeout, progress.start)
    elif arguments.hosts is not None:
        if not (hosts := hostlist.expand(arguments.hosts)):
            raise InputError("--hosts names no host")
        yield from through_ansible.ask(hosts, None, arguments.timeout, progress.start)
    elif hosts := through_slurm.allocation():
        progress.start(hosts)
        yield from through_slurm.ask(hosts, arguments.timeout)
    else:
        raise InputError("name the nodes with --hosts or -i, or run this inside a Slurm allocation")


def _ask(arguments: Namespace) -> tuple[dict[str, Node], dict[str, Result]]:
    """Return the nodes that answered, and what stands in for the results of the others."""
    nodes, silent, progress = {}, {}, Progress(arguments.timeout)
    with closing(_replies(arguments, progress)) as replies:
        for host, reply in replies:
            try:
                nodes[host] = gaps.noted(errand.node_from(host, reply))
            except InputError as error:
                silent[host] = no_result("check", host, str(error))
            progress.done(host)
    return nodes, silent


def _make(folder: str) -> None:
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        why = "it is a file, and must be a folder" if os.path.isfile(folder) else error.strerror
        raise OutputError(f"cannot make the folder {folder} for --output: {why}") from error
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        raise OutputError(f"cannot write into {folder}: name another folder with --output")


def run(arguments: Namespace) -> int:
    if arguments.folder in ("", "-"):
        raise InputError("--output must name a folder; the report goes to standard output anyway")
    path = arguments.folder or time.strftime("rdmakit-audit-%Y%m%d-%H%M%S")
    is_new = not os.path.lexists(path)
    _make(path)  # Before the hosts are asked, so that their answers are not lost to a slip.
    try:
        nodes, silent = _ask(arguments)
    except BaseException:
        if is_new:
            with suppress(OSError):
                os.rmdir(path)
        raise
    groups = majority.like_nodes(nodes)
    results = [result for group in groups for result in majority.judged(group)]
    folder = keeping.results(path, [*results, *silent.values()])
    summary = summarise(folder.nodes, {}, scans=folder.scans)
    reports = keeping.reports(path, summary)
    proposed = keeping.proposals(path, proposal.of(groups), silent)
    code = emit_cluster(summary, Namespace(format=arguments.format, output=None, verbose=arguments.verbose))
    complain(f"the whole report: {', '.join(reports)}")
    complain(f"to review and adopt: {', '.join(proposed)}")
    return code

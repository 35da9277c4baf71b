"""`rdmakit fabric`: the InfiniBand subnet, live or from a saved scan."""

from __future__ import annotations

import os
import re
import time
from argparse import ArgumentParser, Namespace
from functools import partial

from ..base import programs
from ..base.errors import InputError
from ..base.frozen import replace
from ..base.isolation import run_job
from ..fabric import diags, judge, shape, topology
from ..fabric.scan import Subnet, subnets
from ..model import expectation
from ..model.findings import Finding, Result
from ..output import formats
from . import options
from .output import emit


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--topology", metavar="FILE", help="read this output of ibnetdiscover, not the live subnet")
    parser.add_argument("--expect", metavar="FILE", help="an earlier output of ibnetdiscover, as the cabling should be")
    parser.add_argument(
        "--manager", action="append", default=[], metavar="HOST|GUID", help="may run a subnet manager; may be repeated"
    )
    parser.add_argument(
        "--interval",
        type=options.seconds,
        default=10,
        metavar="S",
        help="watch error counters for this long (default 10)",
    )
    parser.add_argument(
        "--timeout", type=options.seconds, default=600, metavar="S", help="answer within this time (default 600)"
    )
    options.add_strict(parser)
    options.add_output(parser, formats.offered_by("fabric"))


def _live(arguments: Namespace) -> list[Subnet]:
    scan = partial(subnets, arguments.interval, expectation.read(None))
    job_result = run_job(scan, time.monotonic() + arguments.timeout)
    if job_result.problem:
        fix = "a large subnet may need a longer --timeout; `rdmakit check` names what else keeps a port from answering"
        return [*job_result.items, Subnet("subnet", None, f"the scan {job_result.problem}", fix)]
    if not programs.find("ibstat"):
        return [Subnet("subnet", None, "infiniband-diags is not installed", "install it, or run the site playbook")]
    fix = "run it on a node that has one; RoCE and iWARP have no subnet to scan"
    return job_result.items or [Subnet("subnet", None, "no InfiniBand port here has a link", fix)]


def run(arguments: Namespace) -> int:
    from_file = arguments.topology is not None
    if from_file and arguments.manager:
        raise InputError("--manager needs the live subnet: a topology file does not show subnet managers")
    saved = None if arguments.expect is None else topology.read(arguments.expect)
    subnets = [Subnet("subnet", topology.read(arguments.topology))] if from_file else _live(arguments)
    allowed = [diags.as_guid(name) if re.fullmatch("0x[0-9a-fA-F]+", name) else name for name in arguments.manager]
    findings: list[Finding] = []
    untested: list[str] = []
    matched = False
    for subnet in subnets:
        same = bool(saved and subnet.topology and not saved.nodes.keys().isdisjoint(subnet.topology.nodes))
        findings += judge.findings(subnet, saved if same else None, allowed)
        untested += judge.not_tested(subnet, saved if same else None)
        matched |= same
    if saved and not matched:
        observed = "none of its switches and adapters was found"
        findings.append(Finding("unknown", arguments.expect, observed=observed, check="fabric.cabling", scope="fabric"))
    level, source = ("passive", "snapshot") if from_file else ("full", "live")
    left_out = tuple(dict.fromkeys(untested))
    result = Result("fabric", os.uname().nodename, level, source, tuple(findings), left_out, arguments.strict)
    cables = (cable for subnet in subnets if subnet.topology for cable in shape.attachments(subnet.topology))
    return emit(replace(result, cables=tuple(cables)), arguments)

"""`rdmakit report`: one verdict from a folder of the nodes' results."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from urllib.parse import unquote

from ..base import files, hostlist
from ..base.errors import InputError, OutputError
from ..base.frozen import replace
from ..cluster.summary import NodeResults, no_result, summarise
from ..fabric import shape, topology
from ..model.matrix import Attachment
from ..output import formats
from ..output.folder import ENDINGS, SCAN_ENDING, Folder
from . import load_captures, options
from .output import add_verbose, emit_cluster
from .overwrite_guard import is_same_file

_RESULTS = (*ENDINGS, SCAN_ENDING)


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        metavar="DIR",
        help="holds HOST.check.json and HOST.mesh.json, and perhaps fabric.json; or snapshots, sosreports and bundles",
    )
    parser.add_argument("--hosts", metavar="HOSTLIST", help="hosts that are unknown if they left no result")
    parser.add_argument("--topology", metavar="FILE", help="the output of ibnetdiscover, for naming a switch")
    parser.add_argument(
        "--max-age",
        type=options.duration,
        metavar="DURATION",
        help="a host whose result is older, such as 30m, 12h or 7d, is unknown",
    )
    options.add_strict(parser)
    options.add_output(parser, formats.offered_by("report"))
    add_verbose(parser)


def _is_empty(path: str) -> bool:
    return os.path.isfile(path) and not os.path.getsize(path)


def _nodes(folder: Folder, listed: list[str]) -> dict[str, NodeResults]:
    path = folder.path
    views = [node.mesh.view for node in folder.nodes.values() if node.mesh and node.mesh.view]
    known = set(folder.nodes).union(*(view.peers for view in views))
    listed = hostlist.spelt_as(listed, known)
    for name, problem in folder.problems.items():
        host, kind = unquote(name).rsplit(".", 2)[:2]
        # A shell leaves an empty file where the command died. Only its name tells whose it is.
        if host not in (*known, *listed) or folder.result(host, kind) or not _is_empty(os.path.join(path, name)):
            raise InputError(problem)
        folder.hold(no_result(kind, host, f"its {kind} result is an empty file"))
    if not folder.nodes:
        raise InputError(
            f"{path} has no HOST.check.json or HOST.mesh.json, and no snapshot, sosreport or bundle; "
            "rdmakit_results_dir is where results go"
        )
    return {**dict.fromkeys(listed, NodeResults()), **folder.nodes}


def _cables(path: str | None) -> dict[str, Attachment]:
    if path is None:
        return {}
    return {cable.guid: cable for cable in shape.attachments(topology.read(path, several_subnets=True))}


def _is_a_result(output: str, folder: str) -> bool:
    """Tell whether a path is one of a folder's results, present or earlier, or would be read as one."""
    top = os.path.join(os.path.realpath(folder), "")
    named = os.path.join(os.path.realpath(os.path.dirname(output)), os.path.basename(output))
    if any(path.startswith(top) and path.endswith(_RESULTS) for path in (named, os.path.realpath(output))):
        return True
    try:
        names = [name for name in os.listdir(folder) if name.endswith(_RESULTS)]
    except OSError:
        return False
    return any(is_same_file(os.path.join(folder, name), output) for name in names)


def leave_unknown(arguments: Namespace, why: str) -> None:
    """Replace an earlier report in --output. Any other file is left alone, since its name may be a slip."""
    if arguments.output in (None, "-"):
        return
    with suppress(OutputError):  # The first error is the one to report.
        old = files.to_be_replaced(arguments.output, formats.SIZE_LIMIT)
        if old is None or not formats.is_report(old, arguments.format):
            return
        summary = summarise({}, {})
        result = replace(summary.result, findings=no_result("report", "cluster", why).findings)
        try:
            emit_cluster(replace(summary, result=result, not_tested={}), arguments)
        except OutputError:
            if formats.FORMATS[arguments.format].lists_hosts:  # An empty list would select every host.
                files.remove(arguments.output)
            else:
                files.empty(arguments.output)


def run(arguments: Namespace) -> int:
    if arguments.output not in (None, "-") and _is_a_result(arguments.output, arguments.folder):
        raise InputError(
            f"--output {arguments.output} is the place of a result in {arguments.folder}: name another file"
        )
    if arguments.output not in (None, "-") and load_captures.holds(arguments.folder, arguments.output):
        raise InputError(
            f"--output {arguments.output} is a capture in {arguments.folder}, or part of one: name another"
        )
    try:
        listed, folder = hostlist.expand(arguments.hosts or ""), Folder(arguments.folder)
        for result in load_captures.results(folder.path, set(folder.nodes), arguments.max_age):
            folder.hold(result)
        nodes, cables = _nodes(folder, listed), _cables(arguments.topology)
        summary = summarise(nodes, cables, scans=folder.scans, strict=arguments.strict, max_age=arguments.max_age)
        return emit_cluster(summary, arguments)
    except (Exception, KeyboardInterrupt) as error:
        if not (arguments.output or "").endswith(ENDINGS):  # It may be the folder's name that is the slip.
            leave_unknown(arguments, str(error) or "interrupted")
        raise

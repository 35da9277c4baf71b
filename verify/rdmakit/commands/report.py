"""`rdmakit report`: one verdict from a folder of the nodes' results."""

from __future__ import annotations

import os
from argparse import Namespace

from .. import files
from ..cluster import hostlist
from ..cluster.summary import NodeResults, Summary, summarise
from ..errors import InputError
from ..fabric import topology
from ..findings import EXIT_CODES
from ..frozen import replace
from ..report import cluster, page
from ..report.document import read_result
from ..report.text import wants_colour


def _nodes(folder: str, listed: list[str]) -> dict[str, NodeResults]:
    try:
        names = sorted(name for name in os.listdir(folder) if name.endswith((".check.json", ".mesh.json")))
    except OSError as error:
        raise InputError(f"cannot read the folder {folder}: {error.strerror}") from error
    if not names:
        raise InputError(f"{folder} has no HOST.check.json or HOST.mesh.json; rdmakit_results_dir is where they go")
    nodes = dict.fromkeys(listed, NodeResults())
    for name in names:
        result = read_result(os.path.join(folder, name))
        known = nodes.get(result.host, NodeResults())
        if getattr(known, result.kind):
            raise InputError(f"{folder} has two {result.kind} results of {result.host}; one is {name}")
        nodes[result.host] = replace(known, **{result.kind: result})
    return nodes


def _switches(path: str | None) -> dict[str, str]:
    if path is None:
        return {}
    found = topology.read(path)
    sides = (ends for one, other in found.cables for ends in ((one, other), (other, one)))
    return {found.port_guids[own]: found.name((far[0], 0)) for own, far in sides if own in found.port_guids}


def emit(summary: Summary, arguments: Namespace) -> int:
    """Write a summary as --format and --output ask, and return its exit code."""
    forms = {
        "text": lambda: cluster.as_text(summary, wants_colour() and not arguments.output),
        "json": lambda: cluster.as_json(summary),
        "junit": lambda: cluster.as_junit(summary),
        "html": lambda: page.as_html(summary),
        "good-hosts": lambda: cluster.host_list(summary, good=True),
        "bad-hosts": lambda: cluster.host_list(summary, good=False),
    }
    files.write(arguments.output, forms[arguments.format]())
    return EXIT_CODES[summary.result.verdict]


def run(arguments: Namespace) -> int:
    nodes = _nodes(arguments.folder, hostlist.expand(arguments.hosts or ""))
    return emit(summarise(nodes, _switches(arguments.topology), strict=arguments.strict), arguments)

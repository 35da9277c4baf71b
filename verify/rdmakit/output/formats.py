"""The table of output formats. A new format is one entry in `FORMATS`."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..base import files
from ..base.frozen import frozen
from ..model import result_file
from ..model.findings import EXIT_CODES, Result
from . import monitoring, text

if TYPE_CHECKING:
    from ..cluster.summary import Summary

SIZE_LIMIT = 64 * files.MIB  # Of an earlier output.
DEFAULT_TIMEOUT = 60
USAGE_CODE = 2


def _verdict_code(result: Result) -> int:
    return EXIT_CODES[result.verdict]


@frozen
class Format:
    """One value of --format. A renderer also gets the value of --output, which is None for standard output."""

    commands: tuple[str, ...]  # Those that offer it.
    recognises: Callable[[bytes], bool]  # Whether an earlier run wrote a file, which may then be replaced.
    render: Callable[[Result, str | None], str] | None = None  # A node's or a fabric's result.
    render_cluster: Callable[[Summary, str | None], str] | None = None
    render_verbose: Callable[[Summary, str | None], str] | None = None  # Where `render_cluster` leaves findings out.
    exit_code: Callable[[Result], int] = _verdict_code
    usage_code: int = USAGE_CODE  # The exit code for bad usage or input.
    level: str = "full"  # The default of `check --level` on a live node.
    timeout: float = DEFAULT_TIMEOUT  # The default of `check --timeout`.
    prints_errors: bool = True  # Its reader does not see standard error, so an error is printed as a result too.
    for_monitor: bool = False  # An agent runs the check, under limits that no job has.
    makes_folders: bool = False  # Missing folders of --output are made.
    lists_hosts: bool = False  # It is bare names, which any file could be, and an empty file selects every host.


def _document(content: bytes) -> dict[str, object]:
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def _has_verdict(content: bytes) -> bool:
    return _document(content).get("verdict") in tuple(EXIT_CODES)


def _starts_with(pattern: bytes) -> Callable[[bytes], bool]:
    return lambda content: re.match(pattern, content[:4096]) is not None


def _is_host_list(content: bytes) -> bool:
    return re.fullmatch(rb"(?:[^\s\0]+\n)*", content) is not None


def _text(result: Result, output: str | None) -> str:
    colour = not output and text.wants_colour()
    if result.kind == "diff":
        return text.changes_as_text(result, colour)
    return text.as_text(result, colour)


# The renderers below import their modules when called, so that `check` does not load what it does not print.
def _junit(result: Result, output: str | None) -> str:
    from . import junit

    return junit.as_junit(result)


def _cluster_text(summary: Summary, output: str | None) -> str:
    from . import cluster

    return cluster.as_text(summary, not output and text.wants_colour())


def _verbose_cluster_text(summary: Summary, output: str | None) -> str:
    from . import cluster

    return cluster.as_text(summary, not output and text.wants_colour(), verbose=True)


def _cluster_json(summary: Summary, output: str | None) -> str:
    from . import cluster

    return cluster.as_json(summary)


def _cluster_junit(summary: Summary, output: str | None) -> str:
    from . import cluster

    return cluster.as_junit(summary)


def _html(summary: Summary, output: str | None) -> str:
    from . import html

    return html.as_html(summary)


def _hosts(summary: Summary, output: str | None, *, good: bool) -> str:
    from ..base import hostlist
    from . import cluster

    hosts = cluster.hosts_of(summary, good=good)
    for host in hosts:
        if not hostlist.selects_itself(host):
            text.complain(f"the host {host[:60]!r} is left out, since that name could select other hosts")
    return cluster.host_list(hosts, for_file=output not in (None, "-"))


FORMATS = {
    "text": Format(
        commands=("check", "diff", "mesh", "fabric", "report"),
        recognises=_starts_with(rb"[^\n]*: (?:READY|NOT READY|COULD NOT TELL|NO REGRESSION|REGRESSED)  \("),
        render=_text,
        render_cluster=_cluster_text,
        render_verbose=_verbose_cluster_text,
        prints_errors=False,
    ),
    "json": Format(
        commands=("check", "diff", "mesh", "fabric", "report"),
        recognises=_has_verdict,
        render=lambda result, _: result_file.as_json(result),
        render_cluster=_cluster_json,
        prints_errors=False,
    ),
    "junit": Format(
        commands=("check", "diff", "report"),
        recognises=_starts_with(rb'<testsuites><testsuite [^>]*name="rdmakit"'),
        render=_junit,
        render_cluster=_cluster_junit,
    ),
    "nagios": Format(
        commands=("check",),
        recognises=_starts_with(rb"RDMA (?:OK|WARNING|CRITICAL|UNKNOWN): "),
        render=lambda result, _: monitoring.as_nagios(result),
        exit_code=monitoring.nagios_code,
        usage_code=3,  # To Nagios, 2 is CRITICAL.
        timeout=8,  # NRPE waits 10 s.
        for_monitor=True,
    ),
    "prometheus": Format(
        commands=("check",),
        recognises=_starts_with(rb"(?:# HELP )?rdmakit_ready "),
        render=lambda result, _: monitoring.as_prometheus(result),
        makes_folders=True,  # node_exporter's folder may not be there yet.
        for_monitor=True,
    ),
    "npd": Format(
        commands=("check",),
        recognises=_starts_with(rb"(?:RDMA is ready|nothing was tested|[a-z]+\.[a-z_]+ [^\n:=]+:[^\n]{0,70})\n\Z"),
        render=lambda result, _: monitoring.as_npd(result),
        level="quick",
        timeout=3,  # node-problem-detector waits 5 s.
        for_monitor=True,
    ),
    "html": Format(
        commands=("report",),
        recognises=_starts_with(
            rb'<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        ),
        render_cluster=_html,
    ),
    "good-hosts": Format(
        commands=("report",),
        recognises=_is_host_list,
        render_cluster=lambda summary, output: _hosts(summary, output, good=True),
        lists_hosts=True,
    ),
    "bad-hosts": Format(
        commands=("report",),
        recognises=_is_host_list,
        render_cluster=lambda summary, output: _hosts(summary, output, good=False),
        lists_hosts=True,
    ),
}


def offered_by(command: str) -> list[str]:
    return [name for name, form in FORMATS.items() if command in form.commands]


def rendered(result: Result, name: str, output: str | None) -> str:
    render = FORMATS[name].render
    assert render, f"the format {name} has no renderer for a result"
    return render(result, output)


def cluster_rendered(summary: Summary, name: str, output: str | None, *, verbose: bool = False) -> str:
    form = FORMATS[name]
    render = form.render_verbose if verbose and form.render_verbose else form.render_cluster
    assert render, f"the format {name} has no renderer for a cluster"
    return render(summary, output)


def format_of(content: bytes) -> str | None:
    """Return the format in which a file states a result's verdict, if it does."""
    if _has_verdict(content):  # A document on one line can look like a line of text.
        return "json"
    return next((name for name, form in FORMATS.items() if form.render and form.recognises(content)), None)


def is_report(content: bytes, name: str) -> bool:
    """Tell whether a file holds a verdict. A list of hosts counts only if that is what is to be written."""
    return FORMATS[name].recognises(content) or any(
        form.recognises(content) for form in FORMATS.values() if not form.lists_hosts
    )


def is_ours(content: bytes) -> bool:
    """Tell whether a file holds a result's verdict, or another document with rdmakit's header."""
    return format_of(content) is not None or {"schema", "kind", "version"} <= _document(content).keys()

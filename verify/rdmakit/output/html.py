"""A cluster's summary as one HTML page, which has no script and loads nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import groupby

from ..base.host_ranges import fold
from ..cluster import drain, names, speed, worst_links
from ..cluster.faults import Fault, faults_of, host_subjects, is_on_each_host, shared_place, subject_on, where
from ..cluster.summary import Summary
from ..model.findings import Finding
from ..model.job_settings import JobSettings, as_lines
from . import drain_line
from .cluster import gaps, headline, to_run_again, when_taken, worst_links_title
from .fault_text import heading, how_to_run_on
from .heat_map import heat_maps
from .markup import anchor, escaped, link
from .text import VERDICT_WORDS, how_to_run

_START = '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
_STYLE = """
body { font: 15px/1.4 system-ui, sans-serif; color: #222; max-width: 80em; margin: 1.2em auto; padding: 0 1em }
h1 { margin: 0 } h2 { font-size: 1.2em; margin: 1.1em 0 .3em } h3 { font-size: 1em; margin: 0 0 .6em }
p { margin: .4em 0 } a { color: #0b57a4 } summary { cursor: pointer } .aside { color: #666; font-size: 13px }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .3em .6em .3em 0; border-bottom: 1px solid #ddd }
td { overflow-wrap: anywhere } td:first-child { white-space: nowrap }
.faults td:nth-child(1) { width: 5em } .faults td:nth-child(2) { width: 10em } .faults td:nth-child(3) { width: 19em }
.faults summary { color: #0b57a4 }
pre { white-space: pre-wrap; overflow-wrap: anywhere; margin: .3em 0; padding: .4em; background: #f1f1f1 }
.fail, .not-ready { color: #b2182b } .warn { color: #8a5a00 } .unknown { color: #7b3294 } .ready { color: #1b6e37 }
.fabrics { display: flex; flex-wrap: wrap; gap: 1em } .fabrics section { flex: 1 1 0 }
.map { display: flex; gap: .3em; margin: .6em 0; font-size: 12px; line-height: 12px }
.map img { image-rendering: pixelated; flex: none } .map div { position: relative } .map b { visibility: hidden }
.map span { position: absolute; margin-top: -6px; white-space: nowrap }
.axis span { right: 0; color: #666 } .bad { width: 12em; flex: none } .bad span::before { content: "\\25C2\\A0" }
i { display: inline-block; width: .9em; height: .9em; margin: 0 .3em 0 .8em } i:first-of-type { margin-left: 0 }
.node { margin: .3em 0 1em 1.1em; scroll-margin-top: 3em }
.traits { columns: 22em } .node:target { outline: 2px solid #0b57a4; outline-offset: 4px }
"""
_MOST_LINKS_SHOWN = 3
_MOST_WORDINGS_SHOWN = 3


def _code(lines: Collection[str]) -> str:
    text = "\n".join(map(escaped, lines))
    return f"<pre><code>{text}</code></pre>"


def _folded(title: str, content: str) -> str:
    return f"<details><summary>{escaped(title)}</summary>{content}</details>"


def _linked(hosts: Collection[str], after: str) -> str:
    """Many hosts are shown as ranges, which open into a link to each."""
    links = ", ".join(map(link, hosts))
    if len(hosts) > _MOST_LINKS_SHOWN:
        return _folded(f"{fold(hosts)} {after}".strip(), links)
    return f"<div>{links} {escaped(after)}</div>"


def _places(fault: Fault, summary: Summary) -> Iterator[str]:
    for subjects, hosts in names.by_subjects(host_subjects(fault.findings)).items():
        yield _linked(hosts, subjects)
    for found in fault.findings:
        if not is_on_each_host(found):
            title = shared_place(found)
            yield _folded(title, ", ".join(map(link, found.hosts))) if found.hosts else f"<div>{escaped(title)}</div>"
    for found in fault.hits_others(strict=summary.result.strict):
        yield _linked(found.hosts, f"({found.status}: {found.observed})")


def _wordings(fault: Fault, wordings: list[tuple[str, list[Finding]]], tag: str) -> list[str]:
    """A wording that is not true of the whole fault says where it is."""
    lines = []
    for words, own in wordings:
        place = "" if len(own) == len(fault.findings) else f"{escaped(where(own))}: "
        lines.append(f"<div>{place}<{tag}>{escaped(words)}</{tag}></div>")
    return lines


def _fault(number: int, fault: Fault, summary: Summary) -> str:
    seen = _wordings(fault, fault.says("observed"), "span")
    parts = _wordings(fault, fault.says("cause"), "b")
    parts += seen if len(seen) <= _MOST_WORDINGS_SHOWN else [_folded("What was seen", "".join(seen))]
    parts += [f"<div>Fix: {escaped(words)}</div>" for words, _ in fault.says("fix")]
    runs = [f"Run {escaped(how_to_run_on(fault, hosts))}{_code(lines)}" for lines, hosts in fault.commands().items()]
    parts += runs if len(runs) <= _MOST_WORDINGS_SHOWN else [_folded("Commands", "".join(runs))]
    first = fault.first
    check = first.check + (f" as {first.workload}" if first.workload else "")
    return (
        f'<tr id="fault-{number}"><td class="{escaped(first.status)}">{escaped(first.status)}<td>{escaped(check)}'
        f"<td>{''.join(_places(fault, summary))}<td>{''.join(parts)}"
    )


def _faults(faults: list[Fault], summary: Summary) -> Iterator[str]:
    to_drain = drain.of(faults, len(summary.nodes))
    for kind, alike in groupby(enumerate(faults), key=lambda entry: entry[1].kind):
        yield f"<h2>{heading(kind, to_drain)}</h2>"
        if kind == "broken":
            yield from (f"<p>{escaped(words)}</p>" for words in drain_line.cautions(to_drain))
            if command := drain_line.command(to_drain.hosts):
                yield _code([command])
        yield f'<table class="faults">{"".join(_fault(number, fault, summary) for number, fault in alike)}</table>'


def _worst_links(summary: Summary) -> list[str]:
    ranked = worst_links.ranked(summary.nodes)
    rows = [
        f"<tr><td>{link(host)}"
        + "".join(f"<td>{escaped(cell)}" for cell in (trouble.port, worst_links.in_words(trouble), trouble.serial))
        for host, trouble in ranked[: worst_links.MOST_SHOWN]
    ]
    if not rows:
        return []
    head = "<tr><th>Host<th>Port<th>Seen<th>Cable's serial"
    return [f"<h2>{worst_links_title(len(rows), len(ranked))}</h2><table>{head}{''.join(rows)}</table>"]


def _finding(found: Finding, number: int | None) -> str:
    """Return a row of a node's own table. `number` is that of the fault which the finding belongs to."""
    check = escaped(found.check) if number is None else f'<a href="#fault-{number}">{escaped(found.check)}</a>'
    fix = f"<div>Fix: {escaped(found.fix)}</div>" if found.fix else ""
    look = f"To see more, run as root:{_code(found.look)}" if found.look else ""
    run = f"Run {how_to_run(found)}{_code(found.commands)}" if found.commands else ""
    return (
        f'<tr><td class="{escaped(found.status)}">{escaped(found.status)}<td>{check}<td>{escaped(found.subject)}'
        f"<td><b>{escaped(found.cause)}</b><div>{escaped(found.observed)}</div>{fix}{look}{run}"
    )


def _why(host: str, own: list[tuple[int, Finding]], faults: list[Fault]) -> Iterator[str]:
    """Yield a few words for each fault of a node, without the drift that repeats one."""
    for number, entries in groupby(own, key=lambda entry: entry[0]):
        findings, fault = [found for _, found in entries], faults[number]
        if roots := tuple(found for found in findings if not found.blocked_by):
            subjects = names.subjects(
                subject_on(host, found) if is_on_each_host(found) else found.subject for found in roots
            )
            reasons = " ".join(words for words, _ in Fault(roots).reasons())
            yield f"{subjects}: {reasons}" if subjects else reasons
        else:
            yield f"{findings[0].observed} ({fault.first.check})"


def _set_up(summary: Summary, host: str) -> str:
    check, profile = summary.nodes[host].check, summary.nodes[host].profile
    lines = [f"Checked at {check.time}" if check else "It has no current check."]
    lines += [f"{name}: {value}" for name, value in profile.traits.items()] if profile else []
    ports = summary.views[host].ports if host in summary.views else ()
    lines += [f"{port.name}: {speed.in_words(port.speed)}" for port in ports if port.speed]
    text = f'<p class="aside traits">{"<br>".join(map(escaped, lines))}</p>'
    if profile:
        text += "".join(f"<p>{escaped(remark)}</p>" for remark in profile.remarks)
    if profile and profile.settings:
        text += f"Settings for jobs:{_code(as_lines(JobSettings((), profile.settings, ()), shell=True))}"
    return text


def _node(summary: Summary, host: str, own: list[tuple[int, Finding]], faults: list[Fault]) -> str:
    check, verdict = summary.nodes[host].check, summary.verdicts[host]
    rows = [_finding(found, number) for number, found in own]
    advisory = (found for found in (check.findings if check else ()) if found.status == "unknown" and found.advisory)
    rows += [_finding(found, None) for found in advisory]
    table = f'<table class="faults">{"".join(rows)}</table>' if rows else ""
    # A link to something inside a closed row opens that row.
    return (
        f'<details><summary><b>{escaped(host)}</b> <span class="{verdict}">{verdict.replace("-", " ")}</span> '
        f"{escaped(' | '.join(_why(host, own, faults)))}</summary>"
        f'<div class="node" id="{anchor(host)}">{table}{_set_up(summary, host)}</div></details>'
    )


def _nodes(summary: Summary, faults: list[Fault]) -> Iterator[str]:
    """The nodes of which there is nothing to say are folded away."""
    own: dict[str, list[tuple[int, Finding]]] = defaultdict(list)
    for number, fault in enumerate(faults):
        for found in (*fault.findings, *fault.consequences):
            for host in found.hosts:
                own[host].append((number, found))
    clean = [host for host, verdict in summary.verdicts.items() if verdict == "ready" and host not in own]
    others = summary.verdicts.keys() - clean
    for host in sorted(filter(others.__contains__, summary.verdicts), key=lambda one: summary.verdicts[one] == "ready"):
        yield _node(summary, host, own[host], faults)
    if clean:
        rows = "\n".join(_node(summary, host, [], faults) for host in clean)
        yield _folded(
            f"{len(clean)} ready, with no warning: {names.some_hosts(clean)}", f'<div class="node">{rows}</div>'
        )


def as_html(summary: Summary) -> str:
    result, faults = summary.result, faults_of(summary)
    untested = "".join(f"<li>{escaped(gap)}" for gap in gaps(summary))
    return "\n".join(
        [
            _START,
            (
                '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; img-src data:; '
                "style-src 'unsafe-inline'\">"
            ),
            f"<title>RDMA: {VERDICT_WORDS[result.verdict]}</title><style>{_STYLE}</style>",
            f'<h1 class="{result.verdict}">Cluster: {VERDICT_WORDS[result.verdict]}</h1>',
            f"<p>{headline(summary)}; {escaped(when_taken(summary))}.</p>",
            *_faults(faults, summary),
            *_worst_links(summary),
            f"<h2>Pairs</h2>{''.join(heat_maps(summary)) if summary.views else '<p>Not tested.</p>'}",
            *(f"<p>{escaped(words)}</p>" for words in to_run_again(summary)),
            f"<h2>Not tested</h2><ul>{untested}</ul>" if untested else "",
            "<h2>Nodes</h2>",
            *_nodes(summary, faults),
            f'<p class="aside">Written at {result.time}.</p>',
            "",
        ]
    )

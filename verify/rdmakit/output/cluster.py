"""A cluster's summary as text, JSON, JUnit and lists of hosts."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

from ..base import hostlist, records
from ..base.text import printable
from ..cluster import ages, drain, worst_links
from ..cluster.drain import Drain
from ..cluster.faults import Fault, faults_of
from ..cluster.names import some_hosts
from ..cluster.summary import Summary
from ..model.findings import Finding
from ..model.result_file import as_document, seconds_of
from . import drain_line, fault_text
from .fault_text import heading
from .junit import TestCase, as_xml, to_run
from .text import VERDICT_WORDS, WIDTH, paint, wrapped

_SCREEN = 40  # Lines.
_ASIDE_LINES = 4  # Six asides, five headings and the rest leave room for some faults.
_MOST_TO_TYPE = 32
_GOOD_PARTNERS = 2


def when_taken(summary: Summary, *, dates: bool = True) -> str:
    """Return the times of the oldest and the newest result, and the age of the oldest."""
    if not summary.times:
        return "no results"
    oldest, newest = summary.times[0], summary.times[-1]
    age = seconds_of(summary.result.time) - seconds_of(oldest)
    span = oldest if oldest == newest else f"{oldest} to {newest}"
    how_old = "ahead of this clock" if age < 0 else f"up to {ages.in_words(age)} old"
    return printable(f"results from {span}, {how_old}" if dates else f"results {how_old}")


def headline(summary: Summary) -> str:
    counts = Counter(summary.verdicts.values())
    return f"{counts['ready']} ready, {counts['not-ready']} not ready, {counts['unknown']} unknown"


def to_run_again(summary: Summary) -> list[str]:
    """Return the sentence on failed pairs, if there are any. A few hosts are listed as Ansible's --limit takes them."""
    failing = [host for host in summary.verdicts if host in summary.failed_peers]
    which = ",".join(failing) if len(failing) <= _MOST_TO_TYPE else some_hosts(failing)
    return [f"A failed pair stays failed until it passes. Verify these together: {which}"] if failing else []


def gaps(summary: Summary) -> list[str]:
    """Return what was not tested. What is true of all hosts comes first, and of that the broadest, which is short."""
    ordered = sorted(summary.not_tested.items(), key=lambda gap: (bool(gap[1]), len(gap[0])))
    return [f"{words} (on {some_hosts(hosts)})" if hosts else words for words, hosts in ordered]


def worst_links_title(shown: int, all_links: int) -> str:
    return "Worst links" if shown == all_links else f"Worst links ({shown} of {all_links} that are not clean)"


def _worst_links(summary: Summary) -> list[str]:
    ranked = worst_links.ranked(summary.nodes)
    rows = [(printable(f"{host} {link.port}"), link) for host, link in ranked[: worst_links.MOST_SHOWN]]
    width = max((len(name) for name, _ in rows), default=0)
    lines = [worst_links_title(len(rows), len(ranked))] if rows else []
    for name, link in rows:
        serial = f"; cable {link.serial}" if link.serial else ""
        lines.append(f"  {name:<{width}}  {printable(worst_links.in_words(link) + serial)}")
    return lines


def _sections(
    faults: Sequence[Fault], texts: Sequence[list[str]], to_drain: Drain, most_lines: int | None = None
) -> list[str]:
    """Put the texts of the first faults under their headings. `most_lines` is for each caution."""
    lines = []
    for kind, alike in groupby(zip(faults, texts), key=lambda pair: pair[0].kind):
        lines.append(f"== {heading(kind, to_drain)} ==")
        if kind == "broken":
            lines += [line for words in drain_line.cautions(to_drain) for line in wrapped(words, most_lines=most_lines)]
            lines += filter(None, [drain_line.command(to_drain.hosts)])
        lines += [line for _, text in alike for line in text]
    return lines


def _fitted(summary: Summary, faults: Sequence[Fault], to_drain: Drain, room: int, colour: bool) -> list[str]:
    """Give each fault one line, as far as `room` lines go. What is left goes to the worst faults first."""

    def lines(texts: Sequence[list[str]]) -> list[str]:
        rest = faults[len(texts) :]
        more = f"And {len(rest)} more faults, on {len({host for fault in rest for host in fault.hosts})} host(s)."
        return [*_sections(faults, texts, to_drain, _ASIDE_LINES), *([more] if rest else [])]

    texts = [fault_text.one_line(fault, summary, colour) for fault in faults[:room]]
    while len(lines(texts)) > room:
        texts.pop()
    spare = room - len(lines(texts))
    for form in (fault_text.abridged, fault_text.tight):
        for number, text in enumerate(texts):
            longer = form(faults[number], summary, colour)
            if len(longer) - len(text) <= spare:
                spare -= len(longer) - len(text)
                texts[number] = longer
    return lines(texts)


def _first_line(summary: Summary, colour: bool, *, dates: bool) -> str:
    verdict = paint(VERDICT_WORDS[summary.result.verdict], summary.result.verdict, colour)
    return f"Cluster: {verdict}  ({headline(summary)})  {when_taken(summary, dates=dates)}"


def _gaps_in_one_line(summary: Summary) -> list[str]:
    every = gaps(summary)

    def line(shown: int) -> str:
        more = f"; and {len(every) - shown} more" if shown < len(every) else ""
        return f"Not tested: {'; '.join(every[:shown])}{more}."

    shown = 1
    while shown < len(every) and len(line(shown + 1)) <= WIDTH:
        shown += 1
    return wrapped(line(shown), most_lines=_ASIDE_LINES) if every else []


def as_text(summary: Summary, colour: bool = False, *, verbose: bool = False, option: str = "--verbose") -> str:
    """Say as much of each fault as fits a screen, or with `verbose` everything. `option` asks for that."""
    faults, links = faults_of(summary), _worst_links(summary)
    to_drain, form = drain.of(faults, len(summary.nodes)), fault_text.in_full if verbose else fault_text.roomy
    lines = [
        _first_line(summary, colour, dates=True),
        "",
        *_sections(faults, [form(fault, summary, colour) for fault in faults], to_drain),
        *([*links, ""] if links else []),
        *(line for words in to_run_again(summary) for line in wrapped(words)),
        *(line for gap in gaps(summary) for line in wrapped(f"Not tested: {gap}.")),
    ]
    if not verbose and len(lines) > _SCREEN:
        rest = ", the worst links" if links else ""
        end = [
            *(line for words in to_run_again(summary) for line in wrapped(words, most_lines=_ASIDE_LINES)),
            *_gaps_in_one_line(summary),
            f"{option} gives the full report: what was seen{rest}, and what follows from these faults.",
        ]
        middle = _fitted(summary, faults, to_drain, _SCREEN - 1 - len(end), colour)
        lines = [_first_line(summary, colour, dates=False), *middle, *end]
    return "\n".join(lines).rstrip("\n") + "\n"


def _node(summary: Summary, host: str) -> dict[str, object]:
    node = summary.nodes[host]
    fields: dict[str, object] = {"verdict": summary.verdicts[host]}
    if results := node.results:
        fields["time"] = results[-1].time
        fields["not_tested"] = [words for words, hosts in summary.not_tested.items() if not hosts or host in hosts]
    if profile := node.profile:
        fields.update(traits=profile.traits, settings=profile.settings, remarks=profile.remarks)
    return fields


def as_json(summary: Summary) -> str:
    nodes = {host: _node(summary, host) for host in summary.nodes}
    document = {**as_document(summary.result), "nodes": nodes}
    if ranked := worst_links.ranked(summary.nodes):
        document["worst_links"] = [{"host": host, **records.dump(link)} for host, link in ranked]
    return json.dumps(document, indent=1) + "\n"


def _junit_lines(findings: Iterable[Finding]) -> tuple[str, ...]:
    return tuple(
        line
        for found in findings
        for line in (f"{found.check} {found.subject}: {found.observed}", found.cause, found.fix, *to_run(found))
        if line
    )


def as_junit(summary: Summary) -> str:
    """Each node is one test case, and so is each finding that names no node, such as a spine switch's."""
    of_host, cases = defaultdict(list), []
    open_findings = [found for found in summary.result.findings if found.status != "pass"]
    for found in open_findings:
        for host in found.hosts:
            of_host[host].append(found)
    for host, verdict in summary.verdicts.items():
        outcome, own = {"ready": "", "not-ready": "failure", "unknown": "error"}[verdict], of_host[host]
        message = (own[0].cause or own[0].observed) if own else ""
        cases.append(TestCase("rdmakit", host, outcome, message, _junit_lines(own)))
    if not cases:
        why = "; ".join(found.observed for found in summary.result.findings)
        return as_xml([TestCase("rdmakit", "cluster", "error", why)])
    outcomes = {"fail": "failure", "unknown": "error", "warn": "failure" if summary.result.strict else ""}
    for found in open_findings:
        if not found.hosts:
            name, message = f"{found.check} {found.subject}", found.cause or found.observed
            cases.append(TestCase("rdmakit.fabric", name, outcomes[found.status], message, _junit_lines([found])))
    return as_xml(cases)


def hosts_of(summary: Summary, *, good: bool) -> list[str]:
    """A host that only suffers from a fault of the fabric is neither good nor bad."""
    return [
        host for host, verdict in summary.verdicts.items() if (verdict == "ready" if good else host in summary.at_fault)
    ]


def to_verify_again(summary: Summary) -> list[str]:
    """Return a run that can clear all that are not ready: they, the peers that they failed with, and good ones."""
    bad = [host for host, verdict in summary.verdicts.items() if verdict != "ready"]
    hosts = set(bad).union(*(summary.failed_peers.get(host, ()) for host in bad))
    groups = {hostlist.group_of(host) for host in bad}
    good = sorted(
        hosts_of(summary, good=True), key=lambda host: (hostlist.group_of(host) not in groups, host not in hosts)
    )
    hosts.update(good[:_GOOD_PARTNERS] if bad else ())
    return [host for host in summary.verdicts if host in hosts]


def host_list(hosts: Iterable[str], *, for_file: bool) -> str:
    """Return one host on a line, as Ansible's `--limit @FILE` takes them, and no name that would select others."""
    lines = "".join(f"{host}\n" for host in hosts if hostlist.selects_itself(host))
    return f"{hostlist.NO_HOST}\n" if for_file and not lines else lines

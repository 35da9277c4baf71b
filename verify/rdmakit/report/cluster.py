"""A cluster's summary as text, JSON, JUnit and lists of hosts."""

from __future__ import annotations

import json
from collections import Counter

from .. import records
from ..cluster.summary import Summary
from .document import as_document
from .junit import TestCase, as_xml
from .text import VERDICT_WORDS, labelled, paint, printable, some_names


def headline(summary: Summary) -> str:
    counts = Counter(summary.verdicts.values())
    return f"{counts['ready']} ready, {counts['not-ready']} not ready, {counts['unknown']} unknown"


def as_text(summary: Summary, colour: bool = False) -> str:
    verdict = summary.result.verdict
    lines = [f"Cluster: {paint(VERDICT_WORDS[verdict], verdict, colour)}  ({headline(summary)})"]
    for found in summary.result.findings:
        if found.status != "pass":
            lines += [
                "",
                f"{paint(found.status.upper(), found.status, colour)} {printable(f'{found.check}  {found.subject}')}",
            ]
            parts = (
                ("hosts", some_names(list(found.hosts))),
                ("seen", found.observed),
                ("cause", found.cause),
                ("fix", found.fix),
            )
            lines += [labelled(label, text, wrap=label != "fix") for label, text in parts if text]
    lines += [f"\nNot tested: {words}." for words in summary.result.not_tested]
    return "\n".join(lines) + "\n"


def as_json(summary: Summary) -> str:
    nodes = {
        host: {"verdict": summary.verdicts[host], **records.dump(node.profile or {})}
        for host, node in summary.nodes.items()
    }
    return json.dumps({**as_document(summary.result), "nodes": nodes}, indent=1) + "\n"


def as_junit(summary: Summary) -> str:
    """Each node is one test case."""
    cases = []
    for host, verdict in summary.verdicts.items():
        case = TestCase("rdmakit", host)
        if verdict != "ready":
            reasons = [found for found in summary.result.findings if found.status != "pass" and host in found.hosts]
            lines = tuple(f"{found.check} {found.subject}: {found.observed}" for found in reasons)
            outcome = "error" if verdict == "unknown" else "failure"
            case = TestCase("rdmakit", host, outcome, reasons[0].cause or reasons[0].observed, lines)
        cases.append(case)
    return as_xml(cases)


def host_list(summary: Summary, *, good: bool) -> str:
    """Return one host on a line, as Ansible's `--limit @FILE` takes them. A host that is unknown is not good."""
    return "".join(f"{printable(host)}\n" for host, verdict in summary.verdicts.items() if (verdict == "ready") == good)

"""JUnit XML, for a node's findings or a cluster's nodes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree

from ..base.frozen import frozen
from ..base.text import printable
from ..model.findings import Finding, Result
from .text import how_to_run


@frozen
class TestCase:
    """`outcome` is failure, error, skipped, or empty for a pass."""

    group: str
    name: str
    outcome: str = ""
    message: str = ""
    lines: tuple[str, ...] = ()  # Those of a pass are its warnings.


def as_xml(cases: Sequence[TestCase]) -> str:
    counts = Counter(case.outcome for case in cases)
    totals = {
        "tests": len(cases),
        "failures": counts["failure"],
        "errors": counts["error"],
        "skipped": counts["skipped"],
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", {key: str(value) for key, value in totals.items()}, name="rdmakit"
    )
    for case in cases:
        element = ElementTree.SubElement(suite, "testcase", classname=printable(case.group), name=printable(case.name))
        if case.outcome:
            problem = ElementTree.SubElement(element, case.outcome, message=printable(case.message))
            problem.text = "\n".join(map(printable, case.lines))
        elif case.lines:
            ElementTree.SubElement(element, "system-out").text = "\n".join(map(printable, case.lines))
    return ElementTree.tostring(root).decode() + "\n"


def to_run(found: Finding) -> tuple[str, ...]:
    """Return a finding's commands, after a line that says how to run them."""
    return (f"Run {how_to_run(found)}", *found.commands) if found.commands else ()


def _case(result: Result, found: Finding) -> TestCase:
    outcome = {
        "pass": "",
        "fail": "failure",
        "warn": "failure" if result.strict else "",
        "unknown": "skipped" if found.advisory else "error",
    }.get(found.status, "skipped")
    blocked = ", ".join(f"blocked by {check} {subject}" for check, subject in found.blocked_by)
    name = " ".join(filter(None, (found.check, found.subject, found.workload)))
    lines = tuple(filter(None, (found.observed, found.fix, *to_run(found))))
    if not outcome:
        lines = (f"warn: {found.cause or found.observed}", *lines) if found.status == "warn" else ()
    return TestCase(f"rdmakit.{result.host}", name, outcome, found.cause or found.observed or blocked, lines)


def as_junit(result: Result) -> str:
    """Each finding is one test case."""
    cases = [_case(result, found) for found in result.findings]
    if result.verdict == "unknown" and not any(case.outcome == "error" for case in cases):
        cases.append(TestCase(f"rdmakit.{result.host}", "verdict", "error", "nothing was tested"))
    return as_xml(cases)

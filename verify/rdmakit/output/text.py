"""A result as a short table, followed by what to do about it."""

from __future__ import annotations

import os
import sys
import textwrap
from collections import defaultdict

from ..base.frozen import replace
from ..base.text import printable
from ..model.findings import Finding, Result, decisive
from ..model.untested import in_findings

VERDICT_WORDS = {"ready": "READY", "not-ready": "NOT READY", "unknown": "COULD NOT TELL"}
_COLOURS = {"pass": "32", "ready": "1;32", "warn": "33", "fail": "1;31", "not-ready": "1;31", "unknown": "35"}
_WORST_FIRST = ("fail", "unknown", "blocked", "warn", "pass", "skip")
_HEADLINES = ("provider.loadable", "address.gid")  # They speak for their layer when all of it passes.
_GPUS = "pci.gpus"  # Its findings are a map of the node, so they are shown even when they pass.
WIDTH = 100
_MOST_SUBJECTS = 6


def complain(message: str) -> None:
    print(f"rdmakit: {printable(message)}", file=sys.stderr)


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def paint(text: str, status: str, colour: bool) -> str:
    return f"\x1b[{_COLOURS.get(status, '2')}m{text}\x1b[0m" if colour else text


def wrapped(text: str, indent: str = "  ", most_lines: int | None = None, *, start: str = "") -> list[str]:
    """Break a text into lines between its words. The first begins with `start`, and the others with `indent`."""
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=start,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
        max_lines=most_lines,
        placeholder=" ...",
    )


def labelled(label: str, text: str, *, wrap: bool = True) -> str:
    """Return an indented line with a label. A command is not wrapped, so that it can be pasted."""
    start = f"  {label:<7}"
    if not wrap:
        return start + printable(text)
    return "\n".join(wrapped(text, " " * len(start), start=start))


def how_to_run(finding: Finding) -> str:
    """Return the words that go before a finding's commands."""
    return "as root; this does not outlast a reboot:" if finding.until_reboot else "as root:"


def command_lines(finding: Finding) -> list[str]:
    """Return a finding's commands under a label, each alone on its line, so that they can be pasted."""
    if not finding.commands:
        return []
    return [labelled("run", how_to_run(finding)), *(labelled("", line, wrap=False) for line in finding.commands)]


def look_lines(finding: Finding, *, has_like: bool = False) -> list[str]:
    """Return the commands that tell more of a finding. With `has_like`, it stands for other subjects too."""
    if not finding.look:
        return []
    which = f"; for {finding.subject}, and likewise for the others" if has_like else ""
    return [labelled("look", f"as root{which}:"), *(labelled("", line, wrap=False) for line in finding.look)]


def some_names(names: list[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _MOST_SUBJECTS} more" if len(distinct) > _MOST_SUBJECTS else ""
    return ", ".join(distinct[:_MOST_SUBJECTS]) + more


def _row(findings: list[Finding]) -> tuple[str, str]:
    """Return a layer's worst status, and a few words on the findings that have it."""
    status = min((finding.status for finding in findings), key=_WORST_FIRST.index)
    worst = [finding for finding in findings if finding.status == status]
    subjects = some_names([finding.subject for finding in worst])
    if status == "blocked":
        return status, "by " + some_names([check for finding in worst for check, _ in finding.blocked_by])
    if worst[0].layer == "traffic":
        return status, f"{subjects}: {', '.join(dict.fromkeys(finding.check.partition('.')[2] for finding in worst))}"
    if status in ("pass", "skip") and len({finding.subject for finding in worst}) == 1:
        headline = next((finding for finding in worst if finding.check in _HEADLINES), worst[0])
        return status, f"{subjects}: {headline.observed}"
    return status, subjects


def _table(result: Result, colour: bool) -> list[str]:
    rows: dict[str, list[Finding]] = defaultdict(list)
    for finding in result.findings:
        if finding.check != _GPUS and not (finding.advisory and finding.status in ("unknown", "blocked")):
            rows[finding.check if finding.layer in ("mesh", "fabric") else finding.layer].append(finding)
    lines, width = [], max([8, *map(len, rows)]) + 2
    for name, findings in rows.items():
        status, words = _row(findings)
        lines.append(f"  {name:<{width}}{paint(f'{status:<9}', status, colour)}{printable(words)}")
    for number, gpu in enumerate(finding for finding in result.findings if finding.check == _GPUS):
        start = f"  {'' if number else 'gpus':<{width}}{paint(f'{gpu.status:<9}', gpu.status, colour)}"
        lines.append(start + printable(f"{gpu.subject}: {gpu.observed}"))
    return lines


def _with_all_commands(findings: list[Finding]) -> Finding:
    """Findings that are said once may each have commands of their own. A list that several have is run once."""
    lists = dict.fromkeys(finding.commands for finding in findings)
    return replace(
        findings[0],
        commands=tuple(line for commands in lists for line in commands),
        until_reboot=any(finding.until_reboot for finding in findings),
    )


def _is_gap(result: Result, finding: Finding) -> bool:
    """Tell whether a finding says only that a capture or a snapshot lacks something."""
    is_saved = result.kind == "check" and result.source != "live"
    return is_saved and finding.status == "unknown" and not (finding.cause or finding.fix)


def _alike(result: Result, findings: list[Finding]) -> list[list[Finding]]:
    """Group the findings that say the same of several subjects. On one node, their figures may differ."""
    groups: dict[tuple[str, ...], list[Finding]] = defaultdict(list)
    for found in findings:
        same = found.layer if found.status == "unknown" else found.check
        seen = "" if result.kind == "check" and found.cause else found.observed
        key = found.status, same, seen, found.cause, found.fix, found.workload, found.scope, found.repair_tag
        groups[key].append(found)
    return list(groups.values())


def _seen(findings: list[Finding]) -> list[str]:
    """Return what was seen, with its subjects where it is not the same for all."""
    subjects: dict[str, list[str]] = defaultdict(list)
    for found in findings:
        subjects[found.observed].append(found.subject)
    if len(subjects) == 1:
        return [labelled("seen", seen) for seen in subjects if seen]
    return [labelled("seen", f"{', '.join(names)}: {seen}") for seen, names in subjects.items() if seen]


def _block(result: Result, findings: list[Finding], colour: bool) -> list[str]:
    first, subjects = findings[0], list(dict.fromkeys(found.subject for found in findings))
    title = f"{some_names([found.check for found in findings])}  {some_names(subjects)}"
    if first.workload:
        title += f" (as {first.workload})"
    if first.scope == "fabric" and result.kind != "fabric":
        title += " (outside this node)"
    lines = ["", f"{paint(first.status.upper(), first.status, colour)} {printable(title)}"]
    if result.kind == "fabric":  # Somebody has to walk to each of them.
        lines += [labelled("also", subject) for subject in subjects[_MOST_SUBJECTS:]]
    elif result.kind == "check" and len(subjects) > _MOST_SUBJECTS:
        lines.append(labelled("also", ", ".join(subjects[_MOST_SUBJECTS:])))
    lines += _seen(findings)
    if first.cause:
        lines.append(labelled("cause", first.cause))
    if first.fix:
        lines.append(labelled("fix", first.fix, wrap=False))
    lines += look_lines(first, has_like=any(found.look != first.look for found in findings))
    lines += command_lines(_with_all_commands(findings))
    if first.repair_tag:
        playbook = f"ansible-playbook -i INVENTORY rdmakit.stack.site --tags {first.repair_tag}"
        lines.append(labelled("or", playbook, wrap=False))
    return lines


def _gaps(result: Result, gaps: list[Finding], colour: bool) -> list[str]:
    """Return one block for all that a capture lacks, which is no fault of the node."""
    if not gaps:
        return []
    lines = ["", f"{paint('UNKNOWN', 'unknown', colour)} what was saved does not tell these; check on the node itself"]
    for findings in _alike(result, gaps):
        checks = some_names([found.check for found in findings])
        lines.append(printable(f"  {checks}  {some_names([one.subject for one in findings])}: {findings[0].observed}"))
    return lines


def _details(result: Result, colour: bool) -> list[str]:
    """Return the faults, the worst first. Within a status, those that spare jobs come last."""
    findings = sorted(
        decisive(result), key=lambda found: (_WORST_FIRST.index(found.status), found.effect == "spares-jobs")
    )
    faults = [found for found in findings if not _is_gap(result, found)]
    blocks = [line for group in _alike(result, faults) for line in _block(result, group, colour)]
    return blocks + _gaps(result, [found for found in findings if _is_gap(result, found)], colour)


def as_text(result: Result, colour: bool = False) -> str:
    verdict = VERDICT_WORDS[result.verdict]
    how = f"{result.kind}, level {result.level}" + ("" if result.source == "live" else f", from a {result.source}")
    name = "The saved scan" if result.kind == "fabric" and result.source != "live" else printable(result.host)
    lines = [
        f"{name}: {paint(verdict, result.verdict, colour)}  ({how})",
        *_table(result, colour),
        *_details(result, colour),
    ]
    if untested := dict.fromkeys((*result.not_tested, *in_findings(result.findings))):
        lines += ["", textwrap.fill(printable(f"Not tested: {'; '.join(untested)}."), WIDTH)]
    return "\n".join(lines) + "\n"


def changes_as_text(result: Result, colour: bool = False) -> str:
    """Return a diff: one line for each change, under the headings of their kinds."""
    headings = {"fail": "Regressions", "warn": "Warnings", "unknown": "Could not tell", "pass": "Harmless changes"}
    verdict = {"ready": "NO REGRESSION", "not-ready": "REGRESSED"}.get(result.verdict, VERDICT_WORDS["unknown"])
    lines = [f"{printable(result.host)}: {paint(verdict, result.verdict, colour)}  ({result.findings[-1].observed})"]
    for status, heading in headings.items():
        changes = [found for found in result.findings[:-1] if found.status == status]
        if changes:
            lines += ["", paint(heading, status, colour)]
        for found in changes:
            lines.append(printable(f"  {found.check:<15} {found.subject}: {found.observed}"))
            if found.cause and status != "pass":
                lines.append(printable(f"{'':<18}{found.cause}"))
    lines += ["", textwrap.fill(printable(f"Not tested: {'; '.join(result.not_tested)}."), WIDTH)]
    return "\n".join(lines) + "\n"

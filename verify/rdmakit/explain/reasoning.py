"""Puts a log's messages in order, and settles the state of each cause."""

from __future__ import annotations

from shlex import quote

from ..base.frozen import frozen, replace
from ..base.hostlist import selects_itself
from ..checks import engine
from ..checks.case import Case
from ..model.findings import Finding
from ..output.text import some_names
from . import describe, names, ranking, subjects
from .catalog import Entry, Hint, load
from .context import STATES, Assessment, Context
from .document import Judged, Unexplained
from .evidence import weigh
from .reading import Overview
from .scan import Log
from .suspects import mesh_command
from .tally import MOST_NAMES, LogMatch

_MOST_MESH_HOSTS = 8


@frozen
class Match:
    """One kind of message, explained."""

    log_match: LogMatch
    consequence: bool
    remarks: tuple[str, ...]
    causes: tuple[Judged, ...]
    next: str
    signs: tuple[str, ...] = ()


@frozen
class Explanation:
    """All that `explain` says."""

    matches: tuple[Match, ...]
    hosts: tuple[str, ...]
    devices: tuple[str, ...]
    source: str  # Of the node's facts; empty if no node was consulted.
    note: str
    unexplained: tuple[Unexplained, ...]
    harmless: tuple[LogMatch, ...]
    overview: Overview

    @property
    def recognised(self) -> bool:
        job = self.overview.job
        return bool(self.matches or self.overview.suspects or (job and job.alarming))


def writers(log: Log, log_match: LogMatch) -> tuple[str, ...]:
    """Return the hosts that a message came from, as far as the log tells."""
    return log_match.hosts or log.clues["host"]


def is_foreign(log: Log, log_match: LogMatch, host: str) -> bool:
    """Tell whether a message came only from other hosts."""
    known = set(map(names.short, writers(log, log_match)))
    return bool(host and known) and names.short(host) not in known


def _hints(log: Log, entry: Entry) -> list[Hint]:
    return [hint for hint in entry.hints if any(hint.value in ("", value) for value in log.clues[hint.clue])]


def _one_of_chain(assessments: dict[str, Assessment], pointed: set[str]) -> dict[str, Assessment]:
    confirmed = [name for name, assessment in assessments.items() if assessment.state == "confirmed"]
    confirmed.sort(key=lambda name: name not in pointed)
    later = {
        name: replace(
            assessments[name], state="possible", evidence=f"{assessments[name].evidence}; {confirmed[0]} comes first"
        )
        for name in confirmed[1:]
    }
    return {**assessments, **later}


def _hosts_to_test(log_match: LogMatch, overview: Overview) -> list[str]:
    """The hosts that wrote a message are often only its victims."""
    suspects = [suspect.reached_at for suspect in overview.suspects if suspect.reached_at]
    hosts = list(filter(selects_itself, dict.fromkeys([*suspects, *log_match.hosts])))
    return hosts[:_MOST_MESH_HOSTS] if suspects else hosts


def _command(template: str, log_match: LogMatch, overview: Overview) -> str:
    """Return a command of the catalog with the names that the log gives."""
    hosts = _hosts_to_test(log_match, overview)
    device = quote(log_match.devices[0]) if len(log_match.devices) == 1 else ""
    values = {
        "{device}": device and f" --device {device}",
        "{name}": device or "DEVICE",
        "{peer}": quote(log_match.peers[0]) if log_match.peers else "PEER",
        "{mesh}": mesh_command(hosts if 2 <= len(hosts) <= _MOST_MESH_HOSTS else ("HOST", "PEER")),
    }
    for placeholder, value in values.items():
        template = template.replace(placeholder, value)
    return template


def _causes(
    entry: Entry, reasons: dict[str, str], hints: list[Hint], context: Context | None, *, rules_out: bool
) -> tuple[Judged, ...]:
    known = load().causes
    pointed = {name for hint in hints for name in hint.causes}
    assessments = {name: weigh(context, known[name]) if context else Assessment() for name in entry.causes}
    shown = {name for name, assessment in assessments.items() if assessment.state == "confirmed"}
    if entry.chain:
        assessments = _one_of_chain(assessments, pointed)
    judged = []
    for name in sorted(reasons, key=lambda name: not assessments[name].hinted):
        assessment = assessments[name]
        if not rules_out and assessment.state == "ruled-out":
            assessment = Assessment()
        if pointed and name not in pointed:
            if assessment.state == "confirmed":
                assessment = replace(
                    assessment, evidence=f"{assessment.evidence}; the logged run failed at another step"
                )
            elif assessment.state == "possible" and name not in shown:
                assessment = Assessment("ruled-out", "the log's error code does not fit it")
        fix = "" if assessment.state == "ruled-out" else assessment.fix or known[name].fix
        reason = reasons[name] if assessment.state == "possible" else ""
        evidence = "; ".join(filter(None, (reason, assessment.evidence)))
        judged.append(Judged(name, assessment.state, known[name].cause, evidence, fix, known[name].test))
    return tuple(sorted(judged, key=lambda cause: STATES.index(cause.state)))


def _stack_is_fine(context: Context | None) -> list[str]:
    answers = [found for found in (context.answers("traffic.inline") if context else ()) if found.status != "skip"]
    if not answers or any(found.status != "pass" for found in answers):
        return []
    return [
        f"A 40-byte inline RC send passes on {', '.join(found.subject for found in answers)}, so the stack is fine. "
        "Look at the application, or at ACS if the buffer is GPU memory."
    ]


def _context(log: Log, log_match: LogMatch, case: Case, findings: tuple[Finding, ...]) -> tuple[Context | None, str]:
    """Return what a message is weighed against, and why that cannot speak for all of it, if so."""
    about = subjects.find(case, log_match.adapters or log.clues["device"])
    foreign, doubt = is_foreign(log, log_match, case.facts.system.host), ""
    if foreign:
        doubt = "Only other hosts logged this"
    elif about.elsewhere:
        foreign = not writers(log, log_match)  # If this node signed the line, it has lost the device since.
        doubt = f"This node has no {some_names(list(about.unjudged))}"
    elif about.unjudged:
        doubt = f"Nothing is known here of {some_names(list(about.unjudged))}"
    if foreign and case.source == "live":
        return None, doubt
    return Context(case, findings, log.clues, log_match.example, (*about.judged, *about.unjudged)), doubt


def _match(
    log: Log, overview: Overview, log_match: LogMatch, case: Case | None, findings: tuple[Finding, ...]
) -> Match:
    entry = log_match.entry
    if any(other.entry.id in entry.follows for other in log.matches):
        return Match(log_match, True, (), (), "")
    hints, context = _hints(log, entry), None
    remarks = [*entry.remarks, *(hint.says for hint in hints if not hint.causes)]
    if entry.guess:
        remarks.append("rdmakit does not know this message. The causes are guessed from its words and its errno.")
    doubt = ""
    if case is not None:
        context, doubt = _context(log, log_match, case, findings)
    if doubt:
        remarks.append(f"{doubt}, so this node's facts rule nothing out.")
    elif entry.probe:
        remarks = _stack_is_fine(context) + remarks
    log_match = replace(log_match, decoded=(*log_match.decoded, *(hint.says for hint in hints if hint.causes)))
    signs = ranking.signs(log, log_match, None if doubt else case)
    if len(overview.suspects) == 1 and len(log_match.hosts) > 1:
        signs = signs | {"one-suspect"}
    reasons = ranking.order(entry, signs, ranking.pointed_at(log, log_match))
    causes = _causes(entry, reasons, hints, context, rules_out=not doubt)
    causes = tuple(replace(cause, test=_command(cause.test, log_match, overview)) for cause in causes)
    weighed = {sign for preference in entry.prefer for sign in preference.when} & signs
    next_command = _command(entry.next, log_match, overview)
    if overview.next and "{mesh}" in entry.next:
        next_command = overview.next
    return Match(log_match, entry.consequence, tuple(remarks), causes, next_command, tuple(sorted(weighed)))


def _from_pasted(finding: Finding) -> Match:
    """Return a fault that pasted output shows. A warning, as about a spare port, does not lead."""
    subject = " ".join((*finding.hosts, finding.subject))
    title = f"{subject}: {finding.check} {'fails' if finding.status == 'fail' else 'warns'}"
    entry = Entry(finding.check, title, (), minor=finding.status == "warn")
    command = describe.record(finding.check).command
    why = finding.cause or finding.observed
    cause = Judged(finding.check, "confirmed", why, finding.observed, finding.fix, command)
    return Match(LogMatch(entry, 1, 0, finding.observed, hosts=finding.hosts), False, (), (cause,), command)


def _lateness(match: Match) -> tuple[bool, ...]:
    """Return a sort key under which the line that matters leads."""
    confirmed = any(cause.state == "confirmed" for cause in match.causes)
    entry = match.log_match.entry
    return match.consequence, not match.causes, match.log_match.quiet, bool(entry.guess), entry.minor, not confirmed


def explain(log: Log, case: Case | None = None, note: str = "", overview: Overview | None = None) -> Explanation:
    """Explain a log, with a node's facts if there are any. Messages of equal weight keep the log's order."""
    findings = tuple(engine.judge(case)) if case else ()
    overview = overview or Overview()
    matches = [_match(log, overview, log_match, case, findings) for log_match in log.matches]
    if overview.pasted:
        matches += [_from_pasted(found) for found in overview.pasted.findings if found.status in ("fail", "warn")]
    matches.sort(key=_lateness)
    hosts = [host for log_match in log.matches for host in writers(log, log_match)]
    hosts += [peer for log_match in log.matches for peer in log_match.peers]
    devices = [device for log_match in log.matches for device in log_match.devices]
    devices += log.clues["device"] if matches else ()
    few_hosts, few_devices = (tuple(dict.fromkeys(found))[:MOST_NAMES] for found in (hosts, devices))
    source = case.source if case else ""
    return Explanation(tuple(matches), few_hosts, few_devices, source, note, log.unexplained, log.harmless, overview)

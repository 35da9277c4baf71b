"""What checks produce and reports show."""

from __future__ import annotations

import time
from typing import Literal, NamedTuple

from ..base.frozen import field, frozen
from ..base.text import printable
from .matrix import Attachment, Profile, View

Status = Literal["pass", "warn", "fail", "blocked", "skip", "unknown"]
Verdict = Literal["ready", "not-ready", "unknown"]
Effect = Literal["stops-jobs", "spares-jobs", "damages-data", "keeps-flapping"]

EXIT_CODES: dict[Verdict, int] = {"ready": 0, "not-ready": 1, "unknown": 3}
UNCONFIRMED = "No cause was confirmed."
OWN_LIMIT = ("limits.memlock", "this process")  # The check and the subject of a finding about the caller's limit.
THE_WIRE = "the wire, since loopback stays inside the adapter (rdmakit mesh tests it)"  # What no check tests.


def timestamp(seconds: float) -> str:
    """Return a time as results and Kubernetes write it."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def now() -> str:
    """Return the time as results and snapshots state it."""
    return timestamp(time.time())


class Label(NamedTuple):
    """Something that works unless a finding breaks it. checks/labels.py has them all."""

    kind: str
    of: str  # The device, port, module or other thing that it is about. Empty for the whole node.


@frozen
class Finding:
    """One check's answer about one subject. `fail` is kept for root causes; what follows from one is `blocked`."""

    status: Status  # `skip` does not apply here, and `unknown` could not be tested.
    subject: str  # What it is about.
    observed: str = ""  # What was seen.
    cause: str = ""  # Why that matters.
    fix: str = ""  # What to do about it, in words.
    repair_tag: str = ""  # The tag with which `site` mends it.
    check: str = ""  # Its first word is its layer.
    scope: Literal["node", "fabric"] = "node"  # `fabric` is a fault outside the node.
    blocked_by: tuple[tuple[str, str], ...] = ()  # The root causes, each with `check` and `subject`.
    hosts: tuple[str, ...] = ()  # In a cluster, the nodes to blame.
    workload: str = ""  # `user NAME`, `unit NAME` or `process PID`, if it was seen as one.
    advisory: bool = False  # The verdict does not wait for this one if it is `unknown`.
    commands: tuple[str, ...] = ()  # Shell lines that mend it. They run as they stand, as root on its node.
    needs_peer: bool = False  # It is `unknown` only because a port cannot send to itself, so a mesh can settle it.
    until_reboot: bool = False  # What `commands` do is lost at the next boot.
    effect: Effect = "stops-jobs"  # What it means for jobs. In JSON, only a `fail` has it.
    look: tuple[str, ...] = ()  # Shell lines that tell more about it, and change nothing. They run as `commands` do.

    # The rest steers checks/engine.py, the gates and the repairs, and is not reported.
    files: tuple[str, ...] = ()  # The files that are at fault.
    parts: tuple[str, ...] = ()  # The parts of the stack, as knowledge/distros/ names them, to install again.
    sure: bool = True  # The damage itself was seen. Else it was inferred, and an inquiry may take the advice back.
    obstacle: str = ""  # The file or line in the way. Failures that have the same one are one cause.
    needs: tuple[Label, ...] = ()  # What must work for this answer to mean anything.
    breaks: tuple[Label, ...] = ()  # What does not work if this answer is not `pass`.
    owner: str = ""  # The device or port that it is about, if any.

    @property
    def layer(self) -> str:
        return self.check.partition(".")[0]


@frozen
class Metric:
    """A figure for monitoring."""

    name: str  # Its name in Prometheus, without the prefix.
    labels: dict[str, str]  # What it is about.
    value: float  # The figure, in the unit that the name gives.


@frozen
class Result:
    """All findings of one command on one host."""

    kind: str  # check, diff, mesh, fabric or report.
    host: str  # The node that it is about, or `cluster` for a report.
    level: str  # How much was tested: passive, quick or full.
    source: str  # live, root or snapshot.
    findings: tuple[Finding, ...]  # The answers of all checks.
    not_tested: tuple[str, ...] = ()  # What could not be read or run, or lies beyond this command.
    strict: bool = False  # Warnings fail too.
    time: str = field(default_factory=now)  # When it was made, in UTC.
    verbs: str = ""  # What the probes ran through: pyverbs or ctypes. Absent if none ran.
    profile: Profile | None = None  # How the node is set up. Only check and mesh have it.
    view: View | None = None  # The node's traffic with each peer. Only mesh has it.
    cables: tuple[Attachment, ...] = ()  # Each adapter's switch and port. Only fabric has it.
    metrics: tuple[Metric, ...] = ()  # Never in the JSON: only `--format prometheus` prints them.

    @property
    def verdict(self) -> Verdict:
        statuses = {
            finding.status for finding in self.findings if not (finding.advisory and finding.status == "unknown")
        }
        if "fail" in statuses or (self.strict and "warn" in statuses):
            return "not-ready"
        return "unknown" if "unknown" in statuses or "pass" not in statuses else "ready"


def decisive(result: Result) -> list[Finding]:
    """Return the findings that keep a result from being clean, the worst first."""
    return [
        found
        for status in ("fail", "unknown", "warn")
        for found in result.findings
        if found.status == status and not (found.advisory and status == "unknown")
    ]


def is_workloads_doubt(found: Finding) -> bool:
    """Tell whether something could not be tested as a user or a unit, which may be the work of its surroundings."""
    return bool(found.workload) and found.status == "unknown" and not (found.advisory or found.needs_peer)


def reason(found: Finding) -> str:
    """Return a finding in one line, with the words that matter most at its start."""
    return printable(f"{found.check} {found.subject}: {found.cause or found.observed}")

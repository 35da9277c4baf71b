"""What evidence may look at, and what it answers."""

from __future__ import annotations

from typing import Literal, get_args

from ..base.frozen import frozen
from ..checks.case import Case
from ..model.findings import Finding

State = Literal["confirmed", "possible", "ruled-out"]
STATES = get_args(State)


@frozen
class Assessment:
    """What is known about one cause. Without a fix, the catalog's is shown."""

    state: State = "possible"
    evidence: str = ""
    fix: str = ""
    hinted: bool = False  # The node warns of it, which is short of proof.


@frozen
class Context:
    """A node, and what the log says about one message."""

    case: Case
    findings: tuple[Finding, ...]
    clues: dict[str, tuple[str, ...]]
    example: str = ""
    named: tuple[str, ...] = ()  # The devices and ports that the message is about, if it says.

    def concerns(self, owner: str) -> bool:
        """Tell whether the message may be about a device or a port."""
        device = owner.partition(":")[0]
        return not self.named or any(name in (owner, device) or name.partition(":")[0] == owner for name in self.named)

    def answers(self, *selectors: str) -> list[Finding]:
        """Return the findings of each CHECK or CHECK/SUBJECT, less those about devices that the message spares."""
        return [
            finding
            for finding in self.findings
            if (finding.check in selectors or f"{finding.check}/{finding.subject}" in selectors)
            and (not finding.owner or self.concerns(finding.owner))
        ]


def confirmed_by(finding: Finding) -> Assessment:
    """Return a finding as the proof of a cause."""
    mending = () if finding.check == "port.counters" else finding.commands  # To reset a counter mends no cable.
    fix = "; ".join(mending) or finding.fix
    return Assessment("confirmed", f"{finding.cause} Seen: {finding.observed}".strip(), fix)

"""The JSON form of a result."""

from __future__ import annotations

import json
from typing import Any

from .. import __version__
from ..findings import Finding, Result

SCHEMA = 1


def _finding(finding: Finding) -> dict[str, object]:
    optional = {
        "observed": finding.observed,
        "cause": finding.cause,
        "fix": finding.fix,
        "repair_tag": finding.repair_tag,
        "blocked_by": [{"check": check, "subject": subject} for check, subject in finding.blocked_by],
        "hosts": list(finding.hosts),
        "workload": finding.workload,
        "advisory": finding.advisory,
    }
    always = {"check": finding.check, "subject": finding.subject, "status": finding.status, "scope": finding.scope}
    return {**always, **{key: value for key, value in optional.items() if value}}


def header(kind: str, host: str, time: str) -> dict[str, object]:
    """Return the fields with which every document begins."""
    return {"schema": SCHEMA, "kind": kind, "version": __version__, "time": time, "host": host}


def as_document(result: Result) -> dict[str, object]:
    return {
        **header(result.kind, result.host, result.time),
        "level": result.level,
        "source": result.source,
        "strict": result.strict,
        "verdict": result.verdict,
        "findings": [_finding(finding) for finding in result.findings],
        "not_tested": list(result.not_tested),
    }


def as_json(result: Result) -> str:
    return json.dumps(as_document(result), indent=1) + "\n"


def from_document(document: dict[str, Any]) -> Result:
    """Return the result that `as_document` wrote, for showing it elsewhere."""
    findings = [
        Finding(
            **{
                **found,
                "blocked_by": tuple((root["check"], root["subject"]) for root in found.get("blocked_by", ())),
                "hosts": tuple(found.get("hosts", ())),
            }
        )
        for found in document["findings"]
    ]
    fields = {key: document[key] for key in ("kind", "host", "level", "source", "time", "strict")}
    return Result(**fields, findings=tuple(findings), not_tested=tuple(document["not_tested"]))

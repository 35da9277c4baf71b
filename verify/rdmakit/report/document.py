"""The JSON form of a result."""

from __future__ import annotations

import json
from typing import Any

from .. import __version__, files, records
from ..cluster import view
from ..errors import InputError
from ..findings import Finding, Result

SCHEMA = 1
_ALWAYS = ("check", "subject", "status", "scope")


def finding_fields(finding: Finding) -> dict[str, object]:
    return {
        **{key: getattr(finding, key) for key in (*_ALWAYS, "observed", "cause", "fix", "repair_tag")},
        "blocked_by": [{"check": check, "subject": subject} for check, subject in finding.blocked_by],
        "hosts": list(finding.hosts),
        "workload": finding.workload,
        "advisory": finding.advisory,
    }


def _finding(finding: Finding) -> dict[str, object]:
    return {key: value for key, value in finding_fields(finding).items() if value or key in _ALWAYS}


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
        **{key: records.dump(value) for key, value in (("profile", result.profile), ("view", result.view)) if value},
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
    for key, kind in (("profile", view.Profile), ("view", view.View)):
        fields[key] = records.load(kind, document[key], key) if key in document else None
    return Result(**fields, findings=tuple(findings), not_tested=tuple(document["not_tested"]))


def _is_sound(result: Result) -> bool:
    texts = [result.host, result.time, *result.not_tested]
    for found in result.findings:
        texts += [found.status, found.check, found.subject, found.observed, found.cause, found.fix, *found.hosts]
    seen = result.view or view.View((), ())
    return all(isinstance(text, str) for text in texts) and all(
        len(port.marks) == len(port.partners) == len(seen.peers) and view.MARKS.issuperset(port.marks)
        for port in seen.ports
    )


def sound_result(document: Any) -> Result:
    """Return the result in a document from elsewhere, or raise ValueError."""
    try:
        result = from_document(document)
    except (InputError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(str(error)) from error
    if not _is_sound(result):
        raise ValueError("a field has the wrong type or length")
    return result


def read_result(path: str) -> Result:
    """Read what `check` or `mesh` wrote with --format json."""
    document = files.parse_json(files.read_text(path, "result", 64 * files.MIB), path)
    if not isinstance(document, dict) or document.get("kind") not in ("check", "mesh"):
        raise InputError(f"{path} is not a result of `rdmakit check` or `rdmakit mesh`")
    if document.get("schema") != SCHEMA:
        raise InputError(f"{path} has format version {document.get('schema')!r}; this rdmakit reads version {SCHEMA}")
    try:
        return sound_result(document)
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error

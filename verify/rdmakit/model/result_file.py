"""The JSON form of a result."""

from __future__ import annotations

import json
from typing import Any, get_args

from .. import __version__
from ..base import files, records
from ..base.errors import InputError
from . import matrix
from .findings import Effect, Finding, Result, Status

SCHEMA = 1
LEVELS = ("passive", "quick", "full")
_ALWAYS = ("check", "subject", "status", "scope")
# Of a port in a view, and of a profile.
_ONLY_IF_SET = ("fabric", "rail", "bad_paths", "bad_flows", "remarks", "addresses", "lids", "links")


def finding_fields(finding: Finding) -> dict[str, object]:
    return {
        **{key: getattr(finding, key) for key in (*_ALWAYS, "observed", "cause", "fix", "repair_tag")},
        "blocked_by": [{"check": check, "subject": subject} for check, subject in finding.blocked_by],
        "hosts": list(finding.hosts),
        "workload": finding.workload,
        "advisory": finding.advisory,
        "commands": list(finding.commands),
        "look": list(finding.look),
        "needs_peer": finding.needs_peer,
        "until_reboot": finding.until_reboot,
        "effect": finding.effect if finding.status == "fail" else "",
    }


_REPORTED = frozenset(finding_fields(Finding("pass", "")))


def _finding(finding: Finding) -> dict[str, object]:
    return {key: value for key, value in finding_fields(finding).items() if value or key in _ALWAYS}


def header(kind: str, host: str, time: str) -> dict[str, object]:
    """Return the fields with which every document begins."""
    return {"schema": SCHEMA, "kind": kind, "version": __version__, "time": time, "host": host}


def _without_unset(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value or key not in _ONLY_IF_SET}


def _part(record: object) -> dict[str, object]:
    part = _without_unset({key: value for key, value in records.dump(record).items() if value is not None})
    if "ports" in part:
        part["ports"] = [_without_unset(port) for port in part["ports"]]
    return part


def as_document(result: Result) -> dict[str, object]:
    return {
        **header(result.kind, result.host, result.time),
        "level": result.level,
        "source": result.source,
        "strict": result.strict,
        "verdict": result.verdict,
        **({"verbs": result.verbs} if result.verbs else {}),
        "findings": [_finding(finding) for finding in result.findings],
        "not_tested": list(result.not_tested),
        **{key: _part(value) for key, value in (("profile", result.profile), ("view", result.view)) if value},
        **({"cables": records.dump(result.cables)} if result.cables else {}),
    }


def as_json(result: Result) -> str:
    return json.dumps(as_document(result), indent=1) + "\n"


def _lines(commands: object) -> tuple[str, ...]:
    if not isinstance(commands, list):
        raise TypeError("commands must be a list of lines")
    return tuple(commands)


def from_document(document: dict[str, Any]) -> Result:
    """Return the result that `as_document` wrote, for showing it elsewhere."""
    findings = [
        Finding(
            **{
                **{key: value for key, value in found.items() if key in _REPORTED},
                "blocked_by": tuple((root["check"], root["subject"]) for root in found.get("blocked_by", ())),
                "hosts": tuple(found.get("hosts", ())),
                "commands": _lines(found.get("commands", [])),
                "look": _lines(found.get("look", [])),
            }
        )
        for found in document["findings"]
    ]
    fields = {key: document[key] for key in ("kind", "host", "level", "source", "time", "strict")}
    fields["verbs"] = document.get("verbs", "")
    for key, kind in (("profile", matrix.Profile), ("view", matrix.View)):
        fields[key] = records.load(kind, document[key], key) if key in document else None
    fields["cables"] = records.load(tuple[matrix.Attachment, ...], document.get("cables", ()), "cables")
    return Result(**fields, findings=tuple(findings), not_tested=tuple(document["not_tested"]))


def _has_texts(result: Result) -> bool:
    texts = [result.host, result.time, result.verbs, *result.not_tested]
    for found in result.findings:
        texts += [found.check, found.subject, found.observed, found.cause, found.fix, found.repair_tag, found.workload]
        texts += [*found.hosts, *found.commands, *found.look]
        texts += [word for root in found.blocked_by for word in root]
    return all(isinstance(text, str) for text in texts)


def _is_matrix(seen: matrix.View | matrix.Earlier) -> bool:
    return len(set(seen.peers)) == len(seen.peers) and all(
        len(port.marks) == len(port.partners) == len(seen.peers)
        and matrix.MARKS.issuperset(port.marks)
        and port.bad_paths.replace(matrix.BAD_PATH, matrix.LOSS) in ("", port.marks)
        and min(port.partners, default="0") >= "0"
        for port in seen.ports
    )


def _require_sound(result: Result) -> None:
    if not _has_texts(result):
        raise ValueError("a field that must be text is not")
    choices: list[tuple[str, object, tuple[object, ...]]] = [
        ("level", result.level, LEVELS),
        ("source", result.source, ("live", "root", "snapshot")),
        ("strict", result.strict, (True, False)),
    ]
    for found in result.findings:
        choices += [("status", found.status, get_args(Status)), ("scope", found.scope, ("node", "fabric"))]
        choices.append(("effect", found.effect, get_args(Effect)))
        choices += [(name, getattr(found, name), (True, False)) for name in ("advisory", "needs_peer", "until_reboot")]
    for name, value, allowed in choices:
        if value not in allowed:
            raise ValueError(f"{name} cannot be {value!r:.60}")
    seconds_of(result.time)
    if result.view and not all(_is_matrix(seen) for seen in (result.view, result.view.earlier) if seen):
        raise ValueError("the view does not have one mark for each port and peer")


def seconds_of(time: str) -> float:
    """Return a result's time in seconds since 1970, or raise ValueError."""
    from datetime import datetime, timezone

    try:
        moment = datetime.fromisoformat(time.replace("Z", "+00:00"))
    except ValueError:
        raise ValueError(f"{time!r:.60} is no time") from None
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()


def sound_result(document: Any) -> Result:
    """Return the result in a document from elsewhere, or raise ValueError."""
    try:
        result = from_document(document)
        _require_sound(result)
    except KeyError as error:
        raise ValueError(f"the key {error} is missing") from error
    except (InputError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(str(error)) from error
    return result


def read_result(path: str, kinds: tuple[str, ...] = ("check", "mesh")) -> Result:
    """Read what one of these commands wrote with --format json."""
    document = files.parse_json(files.read_text(path, "result", 64 * files.MIB), path)
    if not isinstance(document, dict) or document.get("kind") not in kinds:
        raise InputError(f"{path} is not a result of {' or '.join(f'`rdmakit {kind}`' for kind in kinds)}")
    if document.get("schema") != SCHEMA:
        raise InputError(f"{path} has format version {document.get('schema')!r}; this rdmakit reads version {SCHEMA}")
    try:
        return sound_result(document)
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error

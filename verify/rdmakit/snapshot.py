"""A node's facts as a file. Every released version of this format must stay readable."""

from __future__ import annotations

import json

from . import files, records
from .errors import InputError
from .facts.model import Facts
from .findings import now
from .report.document import SCHEMA, header

SIZE_LIMIT = 32 * files.MIB


def as_json(facts: Facts, source: str) -> str:
    document = {**header("snapshot", facts.system.host, now()), "source": source, "facts": records.dump(facts)}
    return json.dumps(document, indent=1) + "\n"


def read(path: str) -> tuple[Facts, str]:
    """Return a snapshot's facts, and whether they were read `live` or from a `root`."""
    where = f"the snapshot {path}"
    document = files.parse_json(files.read_text(path, "snapshot", SIZE_LIMIT), where)
    if not isinstance(document, dict) or document.get("kind") != "snapshot" or "facts" not in document:
        raise InputError(f"{path} is not a snapshot: `rdmakit snapshot` writes one")
    if document.get("schema") != SCHEMA:
        raise InputError(f"{where} has format version {document.get('schema')!r}; this rdmakit reads version {SCHEMA}")
    return records.load(Facts, document["facts"], where), "root" if document.get("source") == "root" else "live"

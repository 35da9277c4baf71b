"""A node's facts as a file. Every released version of this format must stay readable."""

from __future__ import annotations

import _socket  # `socket` and `ipaddress` are slow to import.
import json
from collections.abc import Iterator

from ..base import files, records
from ..base.errors import InputError
from . import expectation
from .addressing import GID
from .expectation import Expectation
from .facts import Facts
from .findings import now
from .result_file import SCHEMA, header

SIZE_LIMIT = 32 * files.MIB


def as_json(facts: Facts, source: str, wanted: Expectation | None = None) -> str:
    """Return a snapshot. With the node's expectation in it, it gets the node's verdict on any machine."""
    document = {**header("snapshot", facts.system.host, now()), "source": source, "facts": records.dump(facts)}
    if wanted is not None and wanted != Expectation():
        document["expectation"] = records.dump(wanted, sparse=True)
    return json.dumps(document, indent=1) + "\n"


def _is_ip_address(address: str, prefix: int) -> bool:
    try:
        packed = _socket.inet_pton(_socket.AF_INET6 if ":" in address else _socket.AF_INET, address)
    except (OSError, ValueError):
        return False
    return 0 <= prefix <= 8 * len(packed)


def _impossible(facts: Facts) -> Iterator[str]:
    """Yield the values that have the right type, but that no node can have."""
    for device in facts.devices or ():
        for port in device.ports:
            if port.device != device.name:
                yield f"the device {device.name!r} holds a port of {port.device!r}"
            for gid in port.gids or ():
                if not GID.fullmatch(gid.value):
                    yield f"{port.name} has {gid.value[:60]!r}, which is not a GID"
    for netdev in facts.network.netdevs:
        for item in netdev.addresses or ():
            if not _is_ip_address(item.address, item.prefix):
                yield f"{netdev.name} has {item.address[:60]!r} with prefix {item.prefix}, which is not an IP address"


def read(path: str) -> tuple[Facts, str, Expectation]:
    """Return a snapshot's facts, whether they were read `live` or from a `root`, and the node's expectation."""
    where = f"the snapshot {path}"
    text = files.read_text(path, "snapshot", SIZE_LIMIT)
    try:
        document = files.parse_json(text, where)
    except InputError as error:
        if text.lstrip()[:1] in ("", "{"):
            raise
        raise InputError(
            f"{error}. `rdmakit explain FILE` reads logs, and the output of ibstat and its like"
        ) from error
    return from_document(document, path)


def from_document(document: object, path: str) -> tuple[Facts, str, Expectation]:
    """The same for a snapshot that has been parsed. `path` names it in errors."""
    where = f"the snapshot {path}"
    if not isinstance(document, dict) or document.get("kind") != "snapshot" or "facts" not in document:
        raise InputError(f"{path} is not a snapshot: `rdmakit snapshot` writes one")
    if document.get("schema") != SCHEMA:
        raise InputError(f"{where} has format version {document.get('schema')!r}; this rdmakit reads version {SCHEMA}")
    facts = records.load(Facts, document["facts"], where)
    for complaint in _impossible(facts):
        raise InputError(f"{where}: {complaint}")
    wanted = expectation.parse(document.get("expectation", {}), f"the expectation in {where}")
    return facts, "root" if document.get("source") == "root" else "live", wanted

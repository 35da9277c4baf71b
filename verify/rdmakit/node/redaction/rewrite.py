"""Rewrites the texts in records: without secrets for every bundle, and without what identifies for a redacted one."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from ...base.files import TERMINAL_CODES
from ...base.frozen import is_record
from ...model.expectation import Expectation
from ...model.facts import Facts
from .addresses import Addresses
from .names import Name, Names

Value = TypeVar("Value")
Change = Callable[[str, str], str]  # From a field's name and its text to the new text.

_SECRETS = re.compile(
    r"(?i)(?<=://)[^\s/]{1,512}(?=@)|(?<=iscsi:)[^\s@]{1,512}(?=@)"
    r"""|(?P<name>(?:passw(?:or)?d|passphrase|token|secret|credential|(?:api|access|auth)[_.-]?key)[\w.-]{0,20}=)"""
    r"""(?:"[^"\n]{0,512}"|'[^'\n]{0,512}'|[^\s"']+)"""
)
_HEX_DUMP = re.compile(r"(?<![0-9A-Za-z:])[0-9a-fA-F]{2}(?:[ \t]{1,2}[0-9a-fA-F]{2}(?![0-9A-Za-z:.])){7,}")
# These fields hold the project's or the kernel's own words. A node may be called `debian`, and a user `info`.
_VOCABULARY = {
    *("os_ids", "os_version", "kernel", "firmware", "board_id", "verbs_package", "provider", "driver", "wanted_driver"),
    *("state", "phys_state", "link_layer", "node_type", "type", "kind", "mode", "software", "min_memlock_kib", "tool"),
    *("check", "status", "scope", "level", "source", "effect", "repair_tag", "ending", "verdict", "hook", "policy"),
    *("counters", "counters_later", "counter", "growth", "rises", "saturated", "excuse", "evidence", "quantity", "key"),
    *("day", "time", "start", "end", "expires"),
}


def rewritten(value: Value, change: Change, field: str = "") -> Value:
    """Return records, tuples and mappings with each text changed. The keys of a mapping are texts too."""
    kind: Any = type(value)
    new: Any = value
    if isinstance(value, str):
        new = change(field, value)
    elif is_record(kind):
        new = kind(**{name: rewritten(getattr(value, name), change, name) for name in kind.__annotations__})
    elif isinstance(value, dict):
        new = {change(field, key): rewritten(item, change, field) for key, item in value.items()}
    elif kind in (tuple, list):
        new = kind(rewritten(item, change, field) for item in new)
    result: Value = new
    return result


def without_secrets(_field: str, text: str) -> str:
    """A kernel's command line, for one, may hold the login of a repository or of an iSCSI target."""
    return _SECRETS.sub(lambda match: f"{match['name'] or ''}(secret)", text)


def _fields(value: object) -> set[tuple[str, str]]:
    found: set[tuple[str, str]] = set()

    def note(field: str, text: str) -> str:
        found.add((field, text))
        return text

    rewritten(value, note)
    return found


def redaction(content: object, facts: Facts, wanted: Expectation, names: Iterable[Name]) -> Change:
    """Return the change that redacts all of `content`. Its key is random, and is kept nowhere."""
    key, fields = os.urandom(32), _fields(content)
    texts = [TERMINAL_CODES.sub("", text) for _, text in fields]
    own = [f"{one.address}/{one.prefix}" for netdev in facts.network.netdevs for one in netdev.addresses or ()]
    own += [text for field, text in _fields((facts, wanted)) if field in ("address", "gateway", "via", "to") and text]
    versions = {text.lstrip(">= ") for field, text in fields if field == "firmware"}
    words = Names(key, texts, names, (text for field, text in fields if field == "serial"))
    addresses = Addresses(key, texts, own, versions)

    def change(field: str, text: str) -> str:
        if field in _VOCABULARY:
            return text
        if field == "serial":
            return words.serial(text)
        text = words.without_serials(_HEX_DUMP.sub("(bytes left out)", TERMINAL_CODES.sub("", text)))
        return addresses.redact(words.redact(text))

    return change

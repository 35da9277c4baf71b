"""JSON Schemas of the expectation and the results, made from the records. `make docs` writes them."""

import inspect
import re
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from rdmakit.base.frozen import defaults_of, is_record
from rdmakit.model.expectation import LONGEST_LIST, Expectation
from rdmakit.model.findings import Finding, Result, Verdict
from rdmakit.model.matrix import LinkTrouble, Profile
from rdmakit.model.result_file import LEVELS, SCHEMA, as_document, finding_fields

Schema = dict[str, Any]

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_TEXT = {"type": "string"}
# The parts of a result that only some commands write.
_PARTS = {"profile": ("check", "mesh"), "view": ("mesh",), "cables": ("fabric",)}
KINDS = ("check", "mesh", "fabric", "diff", "report")


def meanings(kind: Any) -> dict[str, str]:
    """Return the comment on each of a record's fields."""
    return dict(re.findall(r"(?m)^    (\w+): .*  # (.*)$", inspect.getsource(kind)))


class _Definitions:
    """The records that one schema refers to. A closed record refuses a key that it does not have."""

    def __init__(self, *, closed: bool) -> None:
        self._closed = closed
        self.found: dict[str, Schema] = {}

    def of(self, kind: Any) -> Schema:
        origin, inner = get_origin(kind), get_args(kind)
        if origin is Literal:
            return {"enum": list(inner)}
        if origin is tuple:
            return {"type": "array", "items": self.of(inner[0])}
        if origin is dict:
            return {"type": "object", "additionalProperties": self.of(inner[1])}
        if origin in (Union, UnionType):
            return {"anyOf": [self.of(option) for option in inner]}
        if not is_record(kind):
            return {"type": _TYPES[kind]}
        if kind.__name__ not in self.found:
            self.found[kind.__name__] = self._finding() if kind is Finding else self.record(kind)
        return {"$ref": f"#/$defs/{kind.__name__}"}

    def record(self, kind: Any, written: list[str] | None = None) -> Schema:
        hints, comments = get_type_hints(kind), meanings(kind)
        names = [name for name in hints if written is None or name in written]
        return {
            "description": " ".join(str(kind.__doc__).split()),
            "type": "object",
            "properties": {name: {"description": comments.get(name, ""), **self.of(hints[name])} for name in names},
            "required": [name for name in names if name not in defaults_of(kind)],
            **({"additionalProperties": False} if self._closed else {}),
        }

    def _finding(self) -> Schema:
        empty = Finding("pass", "")
        schema = self.record(Finding, list(finding_fields(empty)))
        root = {"check": _TEXT, "subject": _TEXT}
        schema["properties"]["blocked_by"]["items"] = {"type": "object", "properties": root, "required": list(root)}
        written: Any = as_document(Result("check", "", "full", "live", (empty,)))["findings"]
        return {**schema, "required": list(written[0])}


def _whole(title: str, schema: Schema, definitions: _Definitions) -> Schema:
    return {"$schema": _DIALECT, "title": title, **schema, "$defs": definitions.found}


def expectation() -> Schema:
    """Return the schema of keys and types. The reader alone has the rules between keys, and the forms of names."""
    definitions = _Definitions(closed=True)
    schema = definitions.record(Expectation)
    keys = schema["properties"]
    keys["$schema"] = {"description": "Where an editor finds this schema. rdmakit ignores it.", **_TEXT}
    keys["schema"]["const"] = 1
    for name in ("ports", "interfaces", "ignore"):
        keys[name]["maxItems"] = LONGEST_LIST
    return _whole("An expectation of rdmakit", {**schema, "description": "What a node should have."}, definitions)


def _of_a_report(definitions: _Definitions) -> Schema:
    node = definitions.record(Profile, ["traits", "settings", "remarks"])
    node["properties"].update(definitions.record(Result, ["time", "not_tested"])["properties"])
    node["properties"]["verdict"] = {"description": "The node's own verdict.", **definitions.of(Verdict)}
    link = definitions.record(LinkTrouble)
    link["properties"]["host"] = {"description": "The node that has the link.", **_TEXT}
    return {
        "nodes": {
            "description": "Each host's verdict and profile, by its name.",
            "type": "object",
            "additionalProperties": {**node, "description": "One node.", "required": ["verdict"]},
        },
        "worst_links": {
            "description": "The links with trouble, worst first.",
            "type": "array",
            "items": {**link, "required": ["host", *link["required"]]},
        },
    }


def result(kind: str) -> Schema:
    """Return the schema of a command's `--format json`. It is open, since a later release may add fields."""
    definitions = _Definitions(closed=False)
    always = list(as_document(Result(kind, "", "full", "live", ())))
    written = [name for name in get_type_hints(Result) if name != "metrics" and kind in _PARTS.get(name, KINDS)]
    schema = definitions.record(Result, written)
    keys = schema["properties"]
    keys["kind"]["const"] = kind
    keys["level"]["enum"] = list(LEVELS)
    keys["schema"] = {"description": "The format's version.", "const": SCHEMA}
    keys["version"] = {"description": "The release of rdmakit that wrote it.", **_TEXT}
    keys["verdict"] = {"description": "What the findings add up to.", **definitions.of(Verdict)}
    if kind == "report":
        keys.update(_of_a_report(definitions))
        always.append("nodes")
    return _whole(f"A result of rdmakit {kind}", {**schema, "required": always}, definitions)


def all_schemas() -> dict[str, Schema]:
    """Return each schema by its name."""
    return {"expectation": expectation(), **{kind: result(kind) for kind in KINDS}}

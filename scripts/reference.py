"""Writes the reference pages, and each role's README and defaults. A unit test fails when they are stale."""

import json
import textwrap
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import schemas
import yaml

from rdmakit.base.frozen import is_record
from rdmakit.checks import registry
from rdmakit.explain.document import Explained
from rdmakit.model import check_names
from rdmakit.model.bundle import Manifest
from rdmakit.model.expectation import Expectation
from rdmakit.model.facts import Facts
from rdmakit.model.findings import Finding, Result
from rdmakit.model.history_listing import ListedPort
from rdmakit.model.result_file import SCHEMA, finding_fields
from rdmakit.model.upgrade_progress import Progress
from rdmakit.node.diff import REGRESSIONS

ROOT = Path(__file__).parents[1]
_NOTE = "<!-- Written by `make docs`. Edit the source, not this page. -->"
_TYPES = {str: "text", int: "whole number", float: "number", bool: "boolean", type(None): "null"}
_FORMATS = {
    "Results": (
        Result,
        (
            "What `--format json` prints, with `version` and `verdict` (`ready`, `not-ready` or `unknown`) as well. "
            "A finding's empty fields are left out. A report also has `nodes`: each host's `verdict` and Profile, "
            "and `worst_links`: the links with trouble, worst first."
        ),
    ),
    "Explanations": (Explained, "What `explain` prints, beside `kind`, `version`, `time` and `host`."),
    "Expectations": (Expectation, "What `--expect` reads and `rdmakit_expect` holds."),
    "Snapshots": (
        Facts,
        (
            "`facts` holds these, beside `kind`, `version`, `time`, `host` and `source`. null is a value that is not "
            "known: it could not be read, was not asked for, or does not apply, as `netdev` on a port that has none. "
            "`problems` says why a whole part could not be read."
        ),
    ),
    "Histories": (
        ListedPort,
        "`rdmakit history` prints a result, with `since` in seconds, and with `ports`: a list of these.",
    ),
    "Bundles": (Manifest, "`manifest` in a support bundle's bundle.json. Its snapshot.json is a snapshot."),
    "Upgrades": (Progress, "HOST.progress.json in `rdmakit_upgrade_dir`."),
}


def _specs() -> dict[str, dict[str, Any]]:
    """Return each role's argument spec, by the role's name."""
    paths = sorted(ROOT.glob("roles/*/meta/argument_specs.yml"))
    return {path.parents[1].name: yaml.safe_load(path.read_text())["argument_specs"]["main"] for path in paths}


def _meaning(option: dict[str, Any]) -> list[str]:
    """Return a variable's description, and then that of each key of its entries."""
    words, *more = [option["description"]] if isinstance(option["description"], str) else option["description"]
    if "choices" in option:
        words += f" Choices: {', '.join(f'`{choice}`' for choice in option['choices'])}."
    parts = [words, *more]
    for key, inner in option.get("options", {}).items():
        if inner.get("required"):
            parts.append(f"`{key}` (required): {inner['description']}")
        elif "default" in inner:
            parts.append(f"`{key}` (default `{json.dumps(inner['default'])}`): {inner['description']}")
        else:
            parts.append(f"`{key}`: {inner['description']}")
    return parts


def _table(options: dict[str, Any]) -> Iterator[str]:
    yield from ("| Variable | Type | Default | Meaning |", "|---|---|---|---|")
    for name, option in options.items():
        default = f"`{json.dumps(option['default'])}`" if "default" in option else "unset"
        yield f"| `{name}` | {option['type']} | {default} | {' '.join(_meaning(option))} |"


def _variables() -> str:
    lines = ["# Variables", "", _NOTE, "", "Any other name that starts with `rdmakit_` stops the play."]
    for role, spec in _specs().items():
        if spec["options"]:
            lines += ["", f"## {role}", "", f"{spec['short_description']}.", "", *_table(spec["options"])]
    return "\n".join(lines) + "\n"


def _usage(role: str) -> list[str]:
    command = "ansible-playbook -i INVENTORY rdmakit.stack"
    if (ROOT / f"playbooks/{role}.yml").exists():
        return ["", "## Use", "", "```sh", f"{command}.{role}", "```"]
    entries = [entry for play in yaml.safe_load((ROOT / "playbooks/site.yml").read_text()) for entry in play["roles"]]
    tags = {entry["role"]: entry["tags"] for entry in entries if entry.get("tags", "always") != "always"}
    name = f"rdmakit.stack.{role}"
    if name not in tags:
        return []
    return [
        *("", "## Use", "", "The `site` playbook runs this role. To run it alone:", ""),
        *("```sh", f"{command}.site --tags {tags[name]}", "```", "", "Or in a play of your own:", ""),
        *("```yaml", "- hosts: all", "  become: true", "  roles:", f"    - {name}", "```"),
    ]


def _readme(role: str, spec: dict[str, Any]) -> str:
    lines = [f"# rdmakit.stack.{role}", "", "<!-- Written by `make docs` from meta/argument_specs.yml. -->", ""]
    lines += [f"{spec['short_description']}.", "", textwrap.fill(spec["description"], 120, break_on_hyphens=False)]
    lines += [*_usage(role), "", "## Variables", ""]
    lines += _table(spec["options"]) if spec["options"] else ["It has none of its own."]
    lines += [
        "",
        "[Variables](../../docs/variables.md) lists those of all roles, [Concepts](../../docs/concepts.md) defines the",
        "terms, and [Installing](../../docs/install.md) says what each role writes.",
    ]
    return "\n".join(lines) + "\n"


def _defaults(options: dict[str, Any]) -> str:
    """Return a role's defaults file. A variable without a default is commented out, so that it stays undefined."""
    lines = ["---", "# Written by `make docs` from meta/argument_specs.yml. A variable that is commented out is unset."]
    for name, option in options.items():
        words, *keys = _meaning(option)
        lines += ["", *textwrap.wrap(words, 120, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False)]
        for key in keys:
            lines += textwrap.wrap(key, 120, initial_indent="#   ", subsequent_indent="#     ")
        if "default" in option:
            # In brackets, YAML writes a list on one line, and a single value without an end marker.
            value = yaml.safe_dump([option["default"]], default_flow_style=True, width=1000).strip()[1:-1]
            lines.append(f"{name}: {value}")
        else:
            lines.append(f"# {name}:")
    return "\n".join(lines) + "\n"


def _checks() -> str:
    of_a_node = {check.name: check.description for check in registry.in_order()}
    regressions = {f"diff.{kind}": why for kind, why in REGRESSIONS.items()}
    lines = ["# Checks", "", _NOTE]
    for title, column, checks in (
        ("A node", "Passes when", of_a_node),
        ("Between two ports", "Sends", check_names.BETWEEN_PORTS),
        ("A cluster", "Named when", check_names.OF_A_CLUSTER),
        ("A fabric", "Named when", check_names.OF_A_FABRIC),
        ("Regressions", "Why it matters", regressions),
        ("Harmless changes", "What changed", check_names.HARMLESS_CHANGES),
    ):
        lines += ["", f"## {title}", "", f"| Check | {column} |", "|---|---|"]
        lines += [f"| `{name}` | {words} |" for name, words in checks.items()]
    return "\n".join(lines) + "\n"


def _type(kind: Any, nested: list[Any]) -> str:
    origin, inner = get_origin(kind), get_args(kind)
    if origin is Literal:
        return ", ".join(f"`{value}`" for value in inner)
    if origin is tuple:
        return f"list of {_type(inner[0], nested)}" if inner[-1] is ... else "object"
    if origin is dict:
        return f"{_type(inner[1], nested)} by name"
    if origin:
        return " or ".join(_type(option, nested) for option in inner)
    if is_record(kind):
        nested.append(kind)
    return _TYPES.get(kind) or str(kind.__name__)


def _record(kind: Any, shown: set[Any]) -> Iterator[str]:
    """Yield the table of a record, and then those of the records in it. A field's comment is its meaning."""
    shown.add(kind)
    nested: list[Any] = []
    comments = schemas.meanings(kind)
    written: Collection[str] = finding_fields(Finding("pass", "")) if kind is Finding else get_type_hints(kind)
    yield from (
        "",
        f"### {kind.__name__}",
        "",
        " ".join(str(kind.__doc__).split()),
        "",
        "| Field | Type | Meaning |",
        "|---|---|---|",
    )
    for name, hint in get_type_hints(kind).items():
        if name in written and (kind, name) != (Result, "metrics"):  # Only Prometheus gets those.
            yield f"| `{name}` | {_type(hint, nested)} | {comments.get(name, '')} |"
    for inner in nested:
        if inner not in shown:
            yield from _record(inner, shown)


def _formats() -> str:
    lines = ["# JSON formats", "", _NOTE, "", f"Each has `schema`, its format version, which is {SCHEMA}."]
    shown: set[Any] = set()
    for title, (kind, words) in _FORMATS.items():
        lines += ["", f"## {title}", "", words, *_record(kind, shown)]
    return "\n".join(lines) + "\n"


def pages() -> dict[Path, str]:
    found = {
        ROOT / "docs/variables.md": _variables(),
        ROOT / "docs/checks.md": _checks(),
        ROOT / "docs/formats.md": _formats(),
    }
    for name, schema in schemas.all_schemas().items():
        found[ROOT / f"docs/schemas/{name}.schema.json"] = json.dumps(schema, indent=2) + "\n"
    for role, spec in _specs().items():
        found[ROOT / f"roles/{role}/README.md"] = _readme(role, spec)
        if spec["options"]:
            found[ROOT / f"roles/{role}/defaults/main.yml"] = _defaults(spec["options"])
    return found


if __name__ == "__main__":
    for page, text in pages().items():
        page.parent.mkdir(exist_ok=True)
        page.write_text(text)

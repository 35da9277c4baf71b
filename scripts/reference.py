"""Writes the reference pages for variables and checks. A unit test fails when they are stale."""

import inspect
import json
from pathlib import Path

import yaml

from rdmakit.checks import engine

ROOT = Path(__file__).parents[1]
_NOTE = "<!-- Written by `make docs`. Edit the source, not this page. -->"


def _variables() -> str:
    lines = ["# Variables", "", _NOTE, "", "Any other name that starts with `rdmakit_` stops the play."]
    for path in sorted(ROOT.glob("roles/*/meta/argument_specs.yml")):
        spec = yaml.safe_load(path.read_text())["argument_specs"]["main"]
        if not spec["options"]:
            continue
        lines += ["", f"## {path.parents[1].name}", "", f"{spec['short_description']}.", ""]
        lines += ["| Variable | Default | Meaning |", "|---|---|---|"]
        for name, option in spec["options"].items():
            words = [option["description"]]
            words += (
                [f"Choices: {', '.join(f'`{choice}`' for choice in option['choices'])}."] if "choices" in option else []
            )
            words += [f"`{key}`: {inner['description']}" for key, inner in option.get("options", {}).items()]
            default = f"`{json.dumps(option['default'])}`" if "default" in option else "unset"
            lines.append(f"| `{name}` | {default} | {' '.join(words)} |")
    return "\n".join(lines) + "\n"


def _checks() -> str:
    rows = [f"| `{name}` | {' '.join((inspect.getdoc(check) or '').split())} |" for name, check in engine.in_order()]
    return "\n".join(["# Checks", "", _NOTE, "", "| Check | Passes when |", "|---|---|", *rows]) + "\n"


def pages() -> dict[Path, str]:
    return {ROOT / "docs/variables.md": _variables(), ROOT / "docs/checks.md": _checks()}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)

"""Finds the facts on which a variable depends, by reading its templates.

Rendering them would not tell: a missing fact fails as a misspelt name does, and with `default` not at all.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from ansible import constants
from jinja2 import Environment, TemplateSyntaxError, nodes

_OF_THE_CONNECTION = {name for names in constants.MAGIC_VARIABLE_MAPPING.values() for name in names}
_NO_FACTS = {*_OF_THE_CONNECTION, "ansible_limit"}  # A play has that only with --limit.


@cache
def _words(template: str) -> frozenset[str]:
    """Return what may name a variable: `x`, `hostvars[host].x`, and a text in `vars['x']` or `lookup('vars', 'x')`."""
    try:
        tree = Environment().parse(template)
    except TemplateSyntaxError:  # Ansible will say so.
        return frozenset()
    keys = [node.arg for node in tree.find_all(nodes.Getitem)]
    keys += [argument for node in tree.find_all(nodes.Call) for argument in node.args]
    keys += [argument for node in tree.find_all(nodes.Filter) for argument in node.args]
    texts = (node for key in keys for node in (key, *key.find_all(nodes.Const)) if isinstance(node, nodes.Const))
    return frozenset(
        (
            *(node.name for node in tree.find_all(nodes.Name)),
            *(node.attr for node in tree.find_all(nodes.Getattr)),
            *(node.value for node in texts if isinstance(node.value, str)),
        )
    )


def _templates(value: object) -> Iterator[str]:
    if isinstance(value, str):
        if "{{" in value or "{%" in value:
            yield value
    elif isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _templates(item)


def is_constant(value: object) -> bool:
    """Tell whether a value is the same for each host. What Vault has encrypted may be a template."""
    if isinstance(value, (dict, list)):
        return all(map(is_constant, value.values() if isinstance(value, dict) else value))
    return "{" not in value if isinstance(value, str) else isinstance(value, (int, float, type(None)))


def facts_in(name: str, host_vars: Mapping[str, Any]) -> list[str]:
    """Return the facts that a variable uses, also through other variables."""
    seen, waiting = {name}, [name]
    while waiting:
        for template in _templates(host_vars[waiting.pop()]):
            new = _words(template) - seen
            seen |= new
            waiting += [word for word in new if word in host_vars and word != "groups"]
    unknown = (word for word in seen if word == "ansible_facts" or word not in host_vars)
    return sorted(word for word in unknown if word.startswith("ansible_") and word not in _NO_FACTS)

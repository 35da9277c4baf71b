"""Judges every host of an inventory by the playbooks' own rules, without a play: `rdmakit validate`."""

from __future__ import annotations

import ipaddress
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from ansible.errors import AnsibleError

from ...verify.rdmakit.base.errors import InputError
from . import fact_use, variables
from .inventory_outcome import Outcome
from .inventory_source import Inventory, compiling_once, in_words
from .variables import MANAGERS, NODES, PREFIX


def _tied_to(name: str) -> list[str]:
    """Return a variable and those that a rule judges together with it."""
    tied = next((names for names in variables.TIED if name.removeprefix(PREFIX) in names), None)
    return [PREFIX + other for other in tied] if tied else [name]


@lru_cache(maxsize=1024)
def _problem(given: str, place: tuple[int | None, str]) -> str:
    """Return what the playbooks say against variables. Those come as JSON, since most hosts have the same."""
    try:
        variables.validated(json.loads(given), *place)
    except InputError as error:
        return str(error)
    except OSError as error:
        return f"cannot read {error.filename}: {error.strerror}"
    return ""


def _problems(given: Mapping[str, Any], place: tuple[int | None, str]) -> list[str]:
    """The playbooks stop at the first wrong variable. To find the others too, each is then judged without the rest."""
    first = _problem(json.dumps(given), place)
    if not first:
        return []
    parts = ({other: given[other] for other in _tied_to(name) if other in given} for name in given)
    return [problem for part in parts if (problem := _problem(json.dumps(part), place))] or [first]


def _given(host: str, host_vars: Mapping[str, Any], inventory: Inventory, outcome: Outcome) -> dict[str, Any]:
    """Return the host's variables that can be judged, templated, and tell the outcome of the others."""
    given, left_out = {}, set()
    templar = inventory.templar(host_vars)
    for name in (name for name in variables.options() if name in host_vars):
        if facts := ", ".join(fact_use.facts_in(name, host_vars)):
            if name.removeprefix(PREFIX) in variables.ON_THE_CONTROLLER:
                outcome.refuse(f"{name} is used on the controller, so it must not depend on facts ({facts})", host)
            else:
                others = [other for other in _tied_to(name) if other != name and other in host_vars]
                beside = f", and with it {', '.join(others)}" if others else ""
                outcome.leave_open(f"{name}{beside}: it needs the host's facts ({facts})", host)
        else:
            try:
                given[name] = inventory.templated(host_vars[name], templar)
                continue
            except (AnsibleError, TypeError, ValueError, RecursionError) as error:
                outcome.refuse(f"{name} has no value: {in_words(error)}", host)
        left_out.update(_tied_to(name))
    return {name: value for name, value in given.items() if name not in left_out}


def _entries(value: object, key: str) -> list[Any]:
    """Return a key's value in each entry of a list, which may be of any shape."""
    return [entry.get(key) for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def _addresses(given: Mapping[str, Any]) -> Iterator[str]:
    """Yield the IP addresses that a host is to have, and that no other may."""
    expect = given.get(f"{PREFIX}expect")
    lists = [given.get(f"{PREFIX}interfaces")]
    if isinstance(expect, dict):
        lists += [expect.get("ports"), expect.get("interfaces")]
    for text in (given.get(f"{PREFIX}mesh_address"), *(text for one in lists for text in _entries(one, "address"))):
        with suppress(ValueError):
            if isinstance(text, str):
                address = ipaddress.ip_interface(text).ip
                if not (address.is_link_local or address.is_loopback):
                    yield str(address)


def _refuse_shared(owners: Mapping[str, set[str]], outcome: Outcome) -> None:
    shared = defaultdict(list)
    for address, hosts in owners.items():
        if len(hosts) > 1:
            shared[frozenset(hosts)].append(address)
    for sharing, addresses in shared.items():
        outcome.refuse_together(f"these hosts have the same address: {', '.join(addresses)}", sharing)


def _hosts(inventory: Inventory, outcome: Outcome) -> list[str]:
    """Return the hosts on which the playbooks run."""
    groups = inventory.groups
    for problem in (*inventory.skipped, *variables.misspelt_groups(groups)):
        outcome.refuse(problem)
    if not groups.get(NODES, groups["all"]):
        outcome.refuse(f"the inventory has no host in {NODES}")
    return list(dict.fromkeys([*groups[NODES], *groups.get(MANAGERS, ())] if NODES in groups else groups["all"]))


@compiling_once()
def validate(path: str) -> Outcome:
    """Return what is wrong with the inventory at a path, and what cannot be judged without its hosts."""
    outcome = Outcome()
    try:
        inventory = Inventory(path)
    except InputError as error:
        outcome.refuse(str(error))
        return outcome
    except AnsibleError as error:
        outcome.refuse(f"Ansible cannot read the inventory: {in_words(error)}")
        return outcome
    outcome.hosts = _hosts(inventory, outcome)
    owners = defaultdict(set)
    for host in outcome.hosts:
        try:
            host_vars = inventory.variables(host)
        except AnsibleError as error:
            outcome.refuse(f"Ansible cannot read the variables: {in_words(error)}", host)
            continue
        for problem in variables.misspelt_variables(host_vars):
            outcome.refuse(problem, host)
        given = _given(host, host_vars, inventory, outcome)
        for problem in _problems(given, variables.place_of(host_vars)):
            outcome.refuse(problem, host)
        for address in _addresses(given):
            owners[address].add(host)
    _refuse_shared(owners, outcome)
    return outcome

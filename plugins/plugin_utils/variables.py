"""Validates a host's `rdmakit_*` variables against the argument specs of all roles at once.

Ansible's own validation lets a misspelt variable through, and comes only when its role starts.
"""

from __future__ import annotations

import difflib
import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.common.yaml import yaml_load
from ansible.module_utils.errors import UnsupportedError

from ...verify.rdmakit.base.errors import InputError, suggestion
from ...verify.rdmakit.mesh.schedule import MOST_PATHS
from ...verify.rdmakit.node.diff import REGRESSIONS
from ...verify.rdmakit.plans import settings

PREFIX = "rdmakit_"
ROLES = Path(__file__).parents[2] / "roles"
_SHAPES: dict[str, tuple[tuple[type, ...], str]] = {"list": ((list,), "a list"), "dict": ((dict,), "a mapping")}
_RANGES = {
    "mesh_port": (1, 65535),
    "check_timeout": (1, 86400),
    "mesh_timeout": (1, 86400),
    "upgrade_timeout": (1, 30 * 86400),
    "mesh_sample": (2, 65536),
    "mesh_paths": (1, MOST_PATHS),
    "bandwidth_min_share": (0, 1),
}
# These name a command, a file or a URL on the controller.
ON_THE_CONTROLLER = (
    *("doca_key", "source_tarball", "source_sha256", "source_cache", "results_dir", "upgrade_dir", "upgrade_reimage"),
    *("upgrade_kubeconfig", "upgrade_kubernetes_name", "upgrade_kubectl_drain_options"),
)
NODES, MANAGERS = _GROUPS = ("rdmakit_nodes", "rdmakit_subnet_managers")
# The variables that one rule judges together, so that leaving one out can make another wrong.
TIED = (
    (
        *("stack", "doca_url", "doca_key", "doca_packages", "doca_firmware_updater", "extra_packages"),
        *("source_tarball", "source_sha256"),
    ),
    ("gates", "gated_units"),
    ("upgrade_drain", "upgrade_resume"),
)


@cache
def options() -> dict[str, dict[str, Any]]:
    """Return the spec of every public variable, by its name."""
    found: dict[str, dict[str, Any]] = {}
    for path in sorted(ROLES.glob("*/meta/argument_specs.yml")):
        found.update(yaml_load(path.read_text())["argument_specs"]["main"].get("options", {}))
    return found


@cache
def _is_misspelt(name: str) -> bool:
    if name in options() or name.startswith("_"):
        return False
    return name.lower().startswith(PREFIX) or bool(difflib.get_close_matches(name.lower(), options(), cutoff=0.92))


def misspelt_variables(names: Iterable[str]) -> Iterator[str]:
    """Yield a complaint for each name that is meant for rdmakit, and is none of its variables."""
    for name in names:
        if _is_misspelt(str(name)):
            yield f"{name} is not a variable of rdmakit: {suggestion(name, options())}"


def misspelt_groups(groups: Iterable[str]) -> Iterator[str]:
    """Yield a complaint for each group whose name is nearly one of ours."""
    for group in groups:
        if group not in _GROUPS and difflib.get_close_matches(group, _GROUPS, cutoff=0.9):
            yield f"the inventory has a group {group}: {suggestion(group, _GROUPS)}"


def _check_shape(name: str, value: object, spec: Mapping[str, Any]) -> None:
    """Refuse what Ansible would turn into something else without a word, such as text into a list."""
    kind, words = _SHAPES.get(spec["type"], ((str, int, float, bool), "a single value"))
    if not isinstance(value, kind) and not (value is None and spec.get("default") is None):
        raise InputError(f"{name} must be {words}, not {value!r}")
    items: list[object] = value if isinstance(value, list) else []
    for index, item in enumerate(items):
        _check_shape(f"{name}[{index}]", item, {"type": spec["elements"], "default": ""})


def _in_words(error: Any) -> str:
    """Ansible's message for an unknown key begins with the key, and does not say what is wrong with it."""
    return f"unknown key {error.msg}" if isinstance(error, UnsupportedError) else str(error.msg)


def _controller_file(name: str, given: str, inventory_folder: str) -> str:
    path = (Path(inventory_folder) / Path(given).expanduser()).absolute()
    if not path.is_file():
        raise InputError(f"{PREFIX}{name} names {path}, and the controller has no such file")
    return str(path)


def _check_upgrade(values: Mapping[str, Any]) -> None:
    for name, pattern, wanted, texts in (
        ("batch", "[1-9][0-9]*|([1-9][0-9]?|100)%", "a number or a percentage", [values["upgrade_batch"]]),
        ("packages", r"[\w/][\w/.+:~=*%-]*", "a package or a file", values["upgrade_packages"]),
        (
            "accept",
            "|".join(f"diff[.]{kind}" for kind in REGRESSIONS),
            "a kind of regression",
            values["upgrade_accept"],
        ),
    ):
        for text in texts:
            if not re.fullmatch(pattern, text):
                raise InputError(f"{PREFIX}upgrade_{name} holds {text!r}, which is not {wanted}")
    if bool(values["upgrade_drain"]) != bool(values["upgrade_resume"]):
        raise InputError(f"{PREFIX}upgrade_drain and {PREFIX}upgrade_resume must be set together")


def _check_limit(limit: str | None) -> None:
    """Ansible takes an empty --limit for no limit, so a list of no bad hosts would select them all."""
    if limit is None:
        return
    for pattern in str(limit).split(","):
        if pattern.startswith("@") and Path(pattern[1:]).is_file():
            pattern = Path(pattern[1:]).read_text(errors="replace")
        if pattern.strip():
            return
    raise InputError("--limit names no host, and Ansible would take that for all hosts. Nothing was done.")


def _check_no_fact_decides(task_vars: Mapping[str, Any], templar: Any, known: Mapping[str, object]) -> None:
    """Any module's answer may hold facts, and Ansible lets them outrank the inventory."""
    facts = task_vars.get("ansible_facts") or {}
    for name in facts:
        if name in known or name == "group_names" or name.startswith("inventory_"):
            raise InputError(f"{name} is among this host's facts, which a node can make up. It is the inventory's.")
    told = {"ansible_facts", *facts, *(f"ansible_{name}" for name in facts)}
    ours = {name: value for name, value in task_vars.items() if name not in told}
    for name in (PREFIX + name for name in ON_THE_CONTROLLER if facts and PREFIX + name in task_vars):
        value = templar.template(task_vars[name])
        try:
            is_the_same = templar.copy_with_new_env(available_variables=ours).template(task_vars[name]) == value
        except AnsibleError:
            is_the_same = False
        if not is_the_same:
            raise InputError(f"{name} is used on the controller, so it must not depend on facts that a node reports.")


def as_plain(value: object) -> Any:
    """Return a value without Ansible's own types, and with a day that YAML has parsed as text again."""
    return json.loads(json.dumps(value, default=str))


def read(task_vars: Mapping[str, Any], templar: Any) -> dict[str, Any]:
    """Return every variable's value, without the prefix, or raise an error that names the wrong one."""
    known = options()
    for problem in (*misspelt_variables(task_vars), *misspelt_groups(task_vars["groups"])):
        raise InputError(problem)
    _check_limit(task_vars.get("ansible_limit"))
    _check_no_fact_decides(task_vars, templar, known)
    given = as_plain({name: templar.template(task_vars[name]) for name in known if name in task_vars})
    return validated(given, *place_of(task_vars))


def place_of(task_vars: Mapping[str, Any]) -> tuple[int | None, str]:
    """Return a host's position among the subnet managers, if it is one, and the folder of its inventory."""
    managers, host = list(task_vars["groups"].get(MANAGERS, ())), task_vars["inventory_hostname"]
    return managers.index(host) if host in managers else None, task_vars.get("inventory_dir") or "."


def validated(given: Mapping[str, Any], manager_rank: int | None, inventory_folder: str) -> dict[str, Any]:
    """Return the same as `read`, from the variables that a host is given, once they are templated."""
    known = options()
    for name, value in given.items():
        _check_shape(name, value, known[name])
    result = ArgumentSpecValidator(known).validate({name: value for name, value in given.items() if value is not None})
    if result.error_messages:
        raise InputError("; ".join(map(_in_words, result.errors.errors)))
    values = {name.removeprefix(PREFIX): value for name, value in result.validated_parameters.items()}
    values["manages_subnet"] = manager_rank is not None
    if manager_rank is not None and values["sm_priority"] is None:
        values["sm_priority"] = max(1, 14 - manager_rank)
    values["doca_key_digest"] = ""
    settings.parse(node_settings(values))
    for name, stack in (("doca_key", "doca"), ("source_tarball", "source")):
        if values["stack"] == stack and not (stack == "source" and "://" in values[name]):
            values[name] = _controller_file(name, values[name], inventory_folder)
    if values["stack"] == "doca":
        values["doca_key_digest"] = hashlib.sha256(Path(values["doca_key"]).read_bytes()).hexdigest()[:8]
    _check_upgrade(values)
    for name, (least, most) in _RANGES.items():
        if values[name] is not None and not least <= values[name] <= most:
            raise InputError(f"{PREFIX}{name} must be from {least} to {most}, not {values[name]}")
    return values


def node_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the variables that the node's side needs."""
    return {name: values[name] for name in settings.Settings.__annotations__ if name in values}


def fingerprint(values: Mapping[str, Any]) -> str:
    """Return a text that changes with each variable on which a node's plan depends. No password goes into it."""
    text = settings.without_login(json.dumps([node_settings(values), values["python"]], sort_keys=True))
    return hashlib.sha256(text.encode()).hexdigest()

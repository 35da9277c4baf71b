"""An inventory and its variables, loaded by Ansible as for one of the collection's playbooks."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from ansible import constants
from ansible.cli import CLI
from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.vault import is_encrypted_file
from ansible.template import Templar
from ansible.vars.hostvars import HostVars
from ansible.vars.manager import VariableManager
from jinja2 import Environment

from ...verify.rdmakit.base.errors import InputError
from . import fact_use, variables

_VAULT = "it is encrypted with Ansible Vault. Set ANSIBLE_VAULT_PASSWORD_FILE to a file with the right password"


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def in_words(error: BaseException) -> str:
    """Return an error of Ansible's in one line."""
    # The classes for it have no common base, and differ between releases.
    if any("Vault" in type(cause).__name__ for cause in _chain(error)):
        return _VAULT
    words = " ".join(str(error).split())
    origins = (getattr(cause, "obj", None) for cause in _chain(error))  # Since ansible-core 2.19, it names no file.
    return next((f"{origin}: {words}" for origin in origins if getattr(origin, "path", None)), words)


@contextmanager
def compiling_once() -> Iterator[None]:
    """Keep each template's code. Ansible compiles it at every use, which is most of the time for many hosts."""
    compile_anew = Environment.compile
    kept: dict[object, Any] = {}

    def compile_once(self: Environment, source: Any, *given: Any, **named: Any) -> Any:
        if given or named or not isinstance(source, str) or "\\" in source:  # Ansible reads a backslash in two ways.
            return compile_anew(self, source, *given, **named)
        key = (type(self), self.lexer, str(source))
        if key not in kept:
            kept[key] = compile_anew(self, source)
        return kept[key]

    Environment.compile = compile_once  # type: ignore[method-assign]
    try:
        yield
    finally:
        Environment.compile = compile_anew  # type: ignore[method-assign]


class _Skips:
    """The display of the plugin for YAML, which warns only when it skips a part of the file."""

    def __init__(self, display: Any, skipped: list[str]) -> None:
        self._display, self._skipped = display, skipped

    def warning(self, msg: str, **_: object) -> None:
        self._skipped.append(f"Ansible ignores a part of the inventory: {msg}")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._display, name)


class _Manager(InventoryManager):  # type: ignore[misc]
    def __init__(self, loader: Any, path: str) -> None:
        self.skipped: list[str] = []
        super().__init__(loader, sources=[path])

    def parse_source(self, source: str, cache: bool = False) -> bool:
        try:
            return bool(super().parse_source(source, cache=cache))
        except AnsibleError as error:
            if not os.path.isfile(source):
                raise
            reason = "its warnings above say why"
            with suppress(OSError), open(source, "rb") as file:
                if is_encrypted_file(file):
                    reason = f"{_VAULT}, if you have not"
            raise InputError(f"Ansible cannot parse {source}: {reason}") from error

    def _fetch_inventory_plugins(self) -> list[Any]:
        plugins: list[Any] = super()._fetch_inventory_plugins()
        for plugin in plugins:
            if getattr(plugin, "NAME", "") == "yaml":
                plugin.display = _Skips(plugin.display, self.skipped)
        return plugins


class Inventory:
    """The groups, and each host's variables."""

    def __init__(self, path: str) -> None:
        self._loader = DataLoader()
        self._loader.set_basedir(str(variables.ROLES.with_name("playbooks")))  # Else ./group_vars would count.
        identities = list(constants.DEFAULT_VAULT_IDENTITY_LIST)
        self._loader.set_vault_secrets(CLI.setup_vault_secrets(self._loader, identities, auto_prompt=False))
        self._hosts = _Manager(self._loader, os.path.abspath(path))  # Beside a bare name, Ansible finds no group_vars.
        self._variables = VariableManager(self._loader, self._hosts, CLI.version_info(gitinfo=False))
        HostVars(self._hosts, self._variables, self._loader)  # It enters itself as `hostvars`.
        self.skipped = self._hosts.skipped
        self.groups: dict[str, list[str]] = self._hosts.get_groups_dict()
        playing = self.groups.get(variables.NODES, self.groups["all"])
        self._of_a_play = {
            **dict.fromkeys(("ansible_play_hosts", "ansible_play_hosts_all", "ansible_play_batch"), playing),
            "ansible_check_mode": False,
            "ansible_play_name": "rdmakit",
        }
        self._constants: dict[int, tuple[object, Any]] = {}
        self._defaults = {name: spec["default"] for name, spec in variables.options().items() if "default" in spec}

    def variables(self, host: str) -> dict[str, Any]:
        """Return a host's variables before templating, with those that a play and a connection would add."""
        own = self._variables.get_vars(host=self._hosts.get_host(host))
        return {"ansible_host": host, **self._of_a_play, **own}

    def templar(self, host_vars: Mapping[str, Any]) -> Any:
        """Return what templates a host's variables. They may use the roles' defaults."""
        known = {**self._defaults, **host_vars}
        return Templar(self._loader, variables={**known, "vars": known})

    def templated(self, value: object, templar: Any) -> Any:
        """Return a variable's value as JSON values. A group's hosts share one object, which may hold no template."""
        if id(value) in self._constants:
            return self._constants[id(value)][1]
        plain = variables.as_plain(templar.template(value))
        if fact_use.is_constant(value):
            self._constants[id(value)] = (value, plain)  # With the value, so that no other gets its id.
        return plain

"""The identity of the check itself. Whoever started it gave it its surroundings."""

from __future__ import annotations

import os
import pwd
from collections.abc import Mapping, Sequence
from functools import partial

from ..facts import limits, origins, surroundings, units
from ..facts.tree import Tree
from ..model.facts import Account, Line
from ..model.inquiry import Surroundings, Suspect
from . import launch, lifting
from .launch import Start


class ThisProcess:
    """Starts programs as this process's own children."""

    def __init__(self) -> None:
        self._tree = Tree()
        self._seen = surroundings.of_process(self._tree, "self")

    def surroundings(self, deadline: float) -> Surroundings | None:
        return self._seen

    def settings(self) -> list[Suspect]:
        return []

    def _account(self) -> Account:
        try:
            return limits.account(pwd.getpwuid(os.geteuid()).pw_name)
        except KeyError:
            return Account(str(os.geteuid()))

    def origin(self, suspect: Suspect) -> Line | None:
        """Return a line that sets this very value. There is none for what was typed."""
        tree = self._tree
        lines = list(tree.lines([*origins.pam_files(tree), *origins.profiles(tree)]))
        unit = units.of_process(tree, "self")
        of_unit = list(tree.lines(origins.unit_files(tree, unit))) if unit else []
        if suspect.kind == "variable":
            return origins.of_variable(
                [line for line in (*of_unit, *lines) if suspect.value in line.text], suspect.name
            )
        if suspect.kind != "limit":
            return None
        name, limit, key = suspect.name, int(suspect.value), f"Limit{suspect.name.upper()}"
        if unit and unit.properties.get(f"{key}Soft") == (suspect.value,):
            return origins.of_setting(of_unit, key)
        return origins.of_ulimit(lines, name, limit) or origins.of_pam_limit(lines, name, limit, self._account())

    def without(self, lifted: Sequence[Suspect], variables: Mapping[str, str]) -> Start:
        assert self._seen is not None
        return partial(launch.run, prepare=partial(lifting.give, self._seen, lifted, variables))

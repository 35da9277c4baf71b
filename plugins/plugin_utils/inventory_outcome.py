"""What `rdmakit validate` has found, and its text."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ...verify.rdmakit.base.host_ranges import fold
from ...verify.rdmakit.base.text import printable

_ADDRESS = re.compile(r"\b[0-9]+(?:\.[0-9]+){3}\b|\b[0-9a-f]{1,4}(?::[0-9a-f]{0,4}){2,7}")
_Remarks = dict[str, dict[str, str]]  # For each remark, its words for each host. "" is the inventory as a whole.


def _add(remarks: _Remarks, words: str, host: str) -> None:
    """One wrong template gives each host another wrong address, and is still one problem."""
    remarks.setdefault(_ADDRESS.sub("", words), {}).setdefault(host, words)


def _lines(label: str, remarks: _Remarks) -> Iterable[str]:
    for by_host in remarks.values():
        host, words = next(iter(by_host.items()))
        yield f"{label:<12}{printable(words)}"
        if host:
            example = f" (the addresses are {host}'s)" if len(set(by_host.values())) > 1 else ""
            yield printable(f"  hosts     {fold(by_host)}{example}")


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'' if number == 1 else 's'}"


class Outcome:
    """Each problem once, with the hosts that have it."""

    def __init__(self) -> None:
        self.hosts: list[str] = []
        self.problems: _Remarks = {}
        self._open: _Remarks = {}

    def refuse(self, words: str, host: str = "") -> None:
        _add(self.problems, words, host)

    def refuse_together(self, words: str, hosts: Iterable[str]) -> None:
        """Note a problem that lies between hosts."""
        self.problems[words] = dict.fromkeys(hosts, words)

    def leave_open(self, words: str, host: str) -> None:
        _add(self._open, words, host)

    def as_text(self, path: str) -> str:
        lines = [*_lines("INVALID", self.problems), *_lines("NOT JUDGED", self._open)]
        if self._open:
            lines.append("The playbooks gather no facts: gather them in an earlier play, or keep them in a fact cache.")
        if self.problems:
            verdict = f"is not valid: {_count(len(self.problems), 'problem')}"
        else:
            verdict = f"is valid{', as far as it was judged' if self._open else ''}: {_count(len(self.hosts), 'host')}"
        return "\n".join([*lines, f"{printable(path)} {verdict}."]) + "\n"

"""What the kernel and its security modules say while something is tried."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ..model.inquiry import Defect
from . import kernel_log
from .tree import Tree

_AUDIT_LOG = "/var/log/audit/audit.log"  # While auditd runs, denials go there and not to the kernel's log.


class Listener:
    """It hears what is logged from its making on."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        status = tree.status(_AUDIT_LOG)
        self._audited = status.st_size if status else 0
        self._log: int | None = None
        with suppress(OSError):
            self._log = kernel_log.open_log()
            os.lseek(self._log, 0, os.SEEK_END)

    def heard(self) -> list[str]:
        """Return the messages, and stop listening."""
        records = b"".join(kernel_log.records(self._log)) if self._log is not None else b""
        kernels = [text for _, text in kernel_log.messages(records.decode(errors="replace").split("\n"))]
        audited = (self._tree.data(_AUDIT_LOG, offset=self._audited) or b"").decode(errors="replace")
        return [*kernels, *(line for line in audited.splitlines() if line.startswith(("type=AVC", "type=SECCOMP")))]


def of_process(messages: Iterable[str], pid: int) -> Iterator[Defect]:
    """Yield what AppArmor or SELinux refused a process."""
    for message in messages:
        fields = {key: value.strip('"') for key, value in re.findall(r'(\w+)=("[^"]*"|\S+)', message)}
        if fields.get("pid") != str(pid):
            continue
        thing = fields.get("path") or fields.get("name") or fields.get("capname") or fields.get("family")
        if fields.get("apparmor") == "DENIED":
            words = f"is refused by the AppArmor profile {fields.get('profile')} (operation {fields.get('operation')})"
            yield Defect("security", thing or "the call", words)
        elif (refused := re.search(r"avc: +denied +\{ (.*?) \}", message)) and fields.get("permissive") != "1":
            words = f"is refused by SELinux: {fields.get('scontext')} may not {refused[1]} {fields.get('tcontext')}"
            yield Defect("security", thing or fields.get("tclass", "the call"), words)

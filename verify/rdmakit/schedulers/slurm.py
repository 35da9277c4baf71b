"""A node's state in Slurm, through scontrol."""

from __future__ import annotations

import os
import re
import time

from ..base import programs
from ..base.errors import InputError
from ..base.frozen import frozen
from ..facts.rdma_users import daemons
from ..facts.tree import Tree
from .interface import Node

_CALL_SECONDS = 60
_REASON_CHARACTERS = 200


@frozen
class Daemon:
    """The running slurmd. Slurm in /opt is on no PATH that a prolog or sudo has, so this tells where it lies."""

    scontrol: str
    settings: str | None  # Its slurm.conf, if it was told one.


def find_daemon(tree: Tree) -> Daemon | None:
    for pid in daemons(tree, ["slurmd"]):
        line = tree.text(f"/proc/{pid}/cmdline") or ""
        # It may have been started through a link, and scontrol may lie beside either end.
        starts = [tree.real(f"/proc/{pid}/exe"), *re.findall(r"^/[^\0]+", line)]
        places = [os.path.join(os.path.dirname(os.path.dirname(path)), "bin/scontrol") for path in starts]
        named = re.search(r"\0-f\0?(/[^\0]+)", line)
        named = named or re.search(r"(?:^|\0)SLURM_CONF=(/[^\0]+)", tree.text(f"/proc/{pid}/environ") or "")
        return Daemon(next(filter(tree.exists, places), places[0]), named[1] if named else None)
    return None


def parse(listing: str) -> list[Node]:
    """Read the output of `scontrol show node`."""

    def line(block: str, key: str) -> str:
        return "".join(re.findall(rf"(?m)^ +{key}=(.*?)(?: \[\S+@\S+\])? *$", block)[:1]).replace("(null)", "")

    blocks = re.split(r"(?m)^NodeName=", listing)[1:]
    return [
        Node(
            block.split()[0],
            frozenset(re.findall("[A-Z_]+", line(block, "State").partition(" ")[0])),
            line(block, "Reason"),
            line(block, "Comment"),
        )
        for block in blocks
    ]


class Slurm:
    """This node's view of the controller. Each call ends by `deadline`, and raises InputError if it fails."""

    verb = "drain"

    def __init__(self, deadline: float = float("inf"), name: str | None = None) -> None:
        self.name = name or os.environ.get("SLURMD_NODENAME") or os.uname().nodename.partition(".")[0]
        self.deadline = deadline
        self.daemon = find_daemon(Tree())
        self.scontrol = programs.find("scontrol") or (programs.find(self.daemon.scontrol) if self.daemon else None)
        if self.daemon and self.daemon.settings:
            os.environ.setdefault("SLURM_CONF", self.daemon.settings)

    def _scontrol(self, *words: str) -> str:
        if self.scontrol is None:
            raise InputError("scontrol is neither on the PATH nor beside a running slurmd")
        seconds = min(_CALL_SECONDS, self.deadline - time.monotonic())
        code, output, errors = programs.run([self.scontrol, *words], seconds)
        if code != 0:
            raise InputError(f"scontrol {words[0]} failed: {(errors or output).strip()[-300:]}")
        return output

    def running_settings(self) -> str:
        return self._scontrol("show", "config")

    def everyone(self) -> list[Node]:
        return parse(self._scontrol("show", "node", "--all"))

    def own(self) -> Node:
        found = parse(self._scontrol("show", "node", self.name, "--all"))
        if len(found) != 1:
            raise InputError(f"Slurm does not know the node {self.name}")
        return found[0]

    def update(self, **settings: str) -> None:
        self._scontrol("update", f"NodeName={self.name}", *(f"{key}={value}" for key, value in settings.items()))

    def drain(self, reason: str) -> None:
        self.update(State="DRAIN", Reason=reason.replace('"', "'")[:_REASON_CHARACTERS])

    def resume(self) -> None:
        self.update(State="UNDRAIN")

    def set_comment(self, comment: str) -> None:
        self.update(Comment=comment)

"""The command that drains broken nodes in Slurm, for somebody to paste."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection

from ..base.host_ranges import fold
from ..base.text import natural
from ..cluster.drain import Drain
from ..cluster.names import some_hosts

_REASON = "rdmakit-report"  # Unlike a gate's own. A gate sees no traffic between nodes, so it must not resume these.


def _is_one_node(host: str) -> bool:
    """To Slurm, a comma or a bracket makes a list, and `ALL` in any case is every node."""
    return host.upper() != "ALL" and re.fullmatch(r"\w[\w.-]*", host, re.ASCII) is not None


def command(hosts: Collection[str]) -> str:
    """Return nothing if no host can be named safely. Slurm 22.05 takes a range only at the end of a name."""
    safe = sorted(filter(_is_one_node, hosts), key=natural)
    numbered = fold(host for host in safe if host[-1].isdigit())
    ranges = ",".join(filter(None, (numbered, *(host for host in safe if not host[-1].isdigit()))))
    return f"scontrol update NodeName={shlex.quote(ranges)} State=DRAIN Reason={_REASON}" if ranges else ""


def cautions(drain: Drain) -> list[str]:
    """Return which broken nodes the command leaves out, and why."""
    reasons = (
        (drain.past_the_cap, f"that would drain more than {drain.cap} node(s); first look for a cause that they share"),
        (drain.same_port, "the same port is dead on many nodes; first look at their switch"),
        (drain.own_limit, "the memlock limit is that of whoever ran the check, and jobs may get another"),
    )
    lines = [f"Do not drain {some_hosts(hosts)} yet: {why}." for hosts, why in reasons if hosts]
    if odd := sorted((host for host in drain.hosts if not _is_one_node(host)), key=natural):
        lines.append(f"Drain by hand, since Slurm could take the name for other nodes: {', '.join(map(repr, odd))}")
    return lines

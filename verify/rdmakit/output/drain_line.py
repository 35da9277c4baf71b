"""The command that drains broken nodes in Slurm, for somebody to paste."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection

from ..base.host_ranges import fold
from ..base.text import natural

_REASON = "rdmakit-report"  # Unlike a gate's own. A gate sees no traffic between nodes, so it must not resume these.
_FEWEST_TO_DOUBT = 5


def _is_one_node(host: str) -> bool:
    """To Slurm, a comma or a bracket makes a list, and `ALL` in any case is every node."""
    return host.upper() != "ALL" and re.fullmatch(r"\w[\w.-]*", host, re.ASCII) is not None


def command(hosts: Collection[str]) -> str:
    """Return nothing if no host can be named safely. Slurm 22.05 takes a range only at the end of a name."""
    safe = sorted(filter(_is_one_node, hosts), key=natural)
    numbered = fold(host for host in safe if host[-1].isdigit())
    ranges = ",".join(filter(None, (numbered, *(host for host in safe if not host[-1].isdigit()))))
    return f"scontrol update NodeName={shlex.quote(ranges)} State=DRAIN Reason={_REASON}" if ranges else ""


def cautions(hosts: Collection[str], cluster_size: int) -> list[str]:
    """Return what to know before pasting the command."""
    lines = []
    if len(hosts) >= _FEWEST_TO_DOUBT and 2 * len(hosts) > cluster_size:
        lines.append("That is most of the nodes. First look for a cause that they share, such as a wrong expectation.")
    if odd := [host for host in hosts if not _is_one_node(host)]:
        lines.append(f"Drain by hand, since Slurm could take the name for other nodes: {', '.join(map(repr, odd))}")
    return lines

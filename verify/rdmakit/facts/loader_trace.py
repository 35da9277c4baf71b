"""The files that the dynamic loader really tried, from its own trace."""

from __future__ import annotations

import re

VARIABLES = {"LD_DEBUG": "libs,files"}  # With these, glibc's loader writes the trace to standard error.
MARK = "rdmakit: the probes begin"  # What came before this line was Python's own start.


def tried(trace: str) -> list[str]:
    """Return each path in the order of its first try. Some do not exist."""
    found = re.findall(
        r"(?m)^ *\d+:\t *(?:trying file=(/.*)|file=(/.*) \[\d+\];  (?:dynamically loaded|needed) by .*)$",
        trace.partition(MARK)[2],
    )
    return list(dict.fromkeys(searched or named for searched, named in found))

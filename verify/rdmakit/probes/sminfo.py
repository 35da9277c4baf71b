"""Asks the subnet manager, through infiniband-diags."""

from __future__ import annotations

from ..base import programs
from ..model.probes import Outcome

_SECONDS = 6
_CANNOT_OPEN = "Failed to open"  # sminfo tells only in words that the local port is at fault.


def ask_subnet_manager(device: str, port: int) -> Outcome:
    """Ask the subnet manager whether it lives. Ports stay ACTIVE after it has died."""
    name, where = f"{device}:{port}", ["-C", device, "-P", str(port)]
    code, output, errors = programs.run(["sminfo", *where], _SECONDS)
    if code == 0 and "MASTER" in output:
        return Outcome("sminfo", name, "ok", output.strip().removeprefix("sminfo: "))
    # A fabric with management keys refuses sminfo, but its subnet administrator answers every member.
    second, _, more_errors = programs.run(["saquery", *where, "-c"], _SECONDS)
    if second == 0:
        return Outcome("sminfo", name, "ok", "the subnet administrator answers")
    untested = programs.find("sminfo") is None or code == 127 or _CANNOT_OPEN in errors
    return Outcome(
        "sminfo",
        name,
        "untested" if untested else "failed",
        "".join((errors or output or more_errors).splitlines()[-1:]),
    )

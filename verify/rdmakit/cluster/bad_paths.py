"""The finding for paths that lose packets, with the command that follows one."""

from __future__ import annotations

import shlex

from ..model.findings import Finding
from ..model.matrix import BAD_PATH, SYMPTOMS, BadFlows

_ROCE_PORT = 4791
_ROCE_BYTES = 24  # The headers and the checksum around a datagram's payload.
_UDP_BYTES = 8


def trace_command(flows: BadFlows) -> str:
    """Return a command whose packets have a bad flow's addresses, ports and size, and so take its path."""
    size = flows.size + _ROCE_BYTES + _UDP_BYTES + (40 if ":" in flows.source else 20)
    words = ["traceroute", "-n", "-F", "-m", 8, "-U", f"--sport={flows.udp_ports[0]}", "-p", _ROCE_PORT]
    words += ["-t", flows.traffic_class, "-i", flows.interface, "-s", flows.source, "--", flows.destination, size]
    return shlex.join(map(str, words))


def finding(subject: str, extent: str, sender: str, flows: BadFlows | None) -> Finding:
    """It names no host, since both ends pass on other paths."""
    cause, fix = SYMPTOMS[BAD_PATH]
    observed = f"some paths lose packets {extent}"
    if flows:
        observed += f"; from {sender} to {flows.peer}, {flows.failed} of {flows.tried} flows"
    if flows and flows.udp_ports:
        observed += f", with UDP source ports such as {', '.join(map(str, flows.udp_ports))}"
        fix = f"{trace_command(flows)}  # on {sender!r}: the fault lies behind the last switch that answers"
    return Finding("fail", subject, observed=observed, cause=cause, fix=fix, check="mesh.path", scope="fabric")

"""The output of `ibstat`, turned back into the sysfs files from which it was read."""

from __future__ import annotations

import re

_STATES = {"Down": "1: DOWN", "Initializing": "2: INIT", "Armed": "3: ARMED", "Active": "4: ACTIVE"}
_DEVICE_FILES = {"CA type": "hca_type", "Firmware version": "fw_ver", "Node GUID": "node_guid"}
_PORT_FILES = {"Base lid": "lid", "SM lid": "sm_lid", "Capability mask": "cap_mask", "Link layer": "link_layer"}


def _port_file(key: str, value: str) -> tuple[str, str]:
    if key == "State":
        return "state", _STATES.get(value, "")
    if key == "Physical state":
        return "phys_state", f"0: {value}"
    if key == "Rate":
        return "rate", f"{value.partition(' ')[0]} Gb/sec"
    return _PORT_FILES.get(key, ""), value


def as_sysfs(text: str) -> dict[str, str]:
    """Return paths below /sys/class/infiniband, each with its content."""
    found, device, port = {}, "", ""
    for line in text.splitlines():
        key, _, value = (part.strip() for part in line.partition(":"))
        # A device on which ibstat gave up exists all the same, with nothing known about it.
        if named := re.search(r"(?:^CA|stat of IB device) '(\w[\w.-]{0,62})'", line):
            device, port = named[1], ""
            found[f"{device}/hca_type"] = ""
        elif numbered := re.fullmatch(r"Port ([0-9]{1,4})", key):
            port = numbered[1]
        elif device and port:
            name, content = _port_file(key, value)
            if name:
                found[f"{device}/ports/{port}/{name}"] = content
        elif device and key in _DEVICE_FILES:
            content = ":".join(re.findall("....", value[2:])) if key == "Node GUID" else value
            found[f"{device}/{_DEVICE_FILES[key]}"] = content
    return found

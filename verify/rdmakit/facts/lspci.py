"""PCI functions from the output of `lspci -vv`, with or without -nn and -D, as a sosreport keeps it."""

from __future__ import annotations

import re

from ..base.frozen import replace
from ..model.facts import PciFunction, with_narrowest_link

_HEAD = re.compile(r"(?m)^(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7]) (.*)")
_VENDORS = {"Mellanox": "15b3", "NVIDIA": "10de", "Advanced Micro Devices": "1002"}
_CLASSES = {
    "Ethernet controller": "0200",
    "Infiniband controller": "0207",
    "Network controller": "0280",
    "InfiniBand": "0c06",
    "VGA compatible controller": "0300",
    "3D controller": "0302",
    "Display controller": "0380",
    "Processing accelerators": "1200",
}


def _link(body: str, register: str) -> tuple[float | None, int | None]:
    match = re.search(
        rf"{register}:.{{0,40}}?Speed ([0-9]{{1,3}}(?:\.[0-9])?)GT/s.{{0,20}}?Width x([0-9]{{1,2}})", body
    )
    return (float(match[1]) or None, int(match[2]) or None) if match else (None, None)


def _function(address: str, title: str, body: str, *, drivers_shown: bool) -> PciFunction:
    ids = re.search(r"\[([0-9a-f]{4}):([0-9a-f]{4})\]", title)
    driver = re.search(r"Kernel driver in use: (\S+)", body)
    no_driver = "" if drivers_shown else None
    (speed, width), (max_speed, max_width) = _link(body, "LnkSta"), _link(body, "LnkCap")
    return PciFunction(
        address=address,
        vendor=ids[1] if ids else next((number for name, number in _VENDORS.items() if name in title), None),
        device=ids[2] if ids else None,
        driver=driver[1] if driver else no_driver,
        speed=speed,
        max_speed=max_speed,
        width=width,
        max_width=max_width,
    )


def _bridges(address: str, leading_to: dict[str, str]) -> tuple[str, ...]:
    found: list[str] = []
    while (address := leading_to.get(address.rpartition(":")[0], "")) and address not in found:
        found.append(address)
    return tuple(reversed(found))


def parse(text: str) -> list[tuple[str, PciFunction]]:
    """Return the adapters' and GPUs' classes, as sysfs spells them, and functions. Virtual functions are left out."""
    parts = _HEAD.split(text.replace("\r", ""))
    entries = {
        f"{parts[at] or '0000'}:{parts[at + 1]}": (parts[at + 2], parts[at + 3]) for at in range(1, len(parts), 4)
    }
    leading_to = {
        f"{address.partition(':')[0]}:{bus[1]}": address
        for address, (_, body) in entries.items()
        if (bus := re.search(r"Bus: primary=\w\w, secondary=(?!00)(\w\w)", body))
    }
    drivers_shown, found = "Kernel driver in use" in text, []
    for address, (title, body) in entries.items():
        kind = next((number for name, number in _CLASSES.items() if title.startswith(name)), None)
        if kind is None or "Virtual Function" in title:
            continue
        bridges = _bridges(address, leading_to)
        above = [entries[bridge][1] for bridge in bridges]
        slot_speed, slot_width = _link("".join(above[-1:]), "LnkCap")
        redirecting = tuple(name for name, seen in zip(bridges, above) if re.search(r"ACSCtl:.{0,40}ReqRedir\+", seen))
        function = replace(
            _function(address, title, body, drivers_shown=drivers_shown),
            slot_speed=slot_speed,
            slot_width=slot_width,
            bridges=bridges,
            redirecting=redirecting if all("LnkCap:" in seen for seen in above) else None,  # Only root sees these.
        )
        uplinks = []
        for depth in range(len(bridges) - 2, 0, -2):  # Each switch adds two bridges, and the upper one has its uplink.
            upper = _function(bridges[depth], *entries[bridges[depth]], drivers_shown=False)
            slot_speed, slot_width = _link(above[depth - 1], "LnkCap")
            uplinks.append(replace(upper, slot_speed=slot_speed, slot_width=slot_width))
        found.append((f"0x{kind}", with_narrowest_link(function, uplinks)))
    return found

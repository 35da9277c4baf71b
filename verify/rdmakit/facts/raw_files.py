"""What a support bundle takes from the kernel without a tool. Any of these reads may hang: call them in a child."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..base.text import printable
from . import devices, kernel_log
from .tree import Tree

_DMI = {
    "sys_vendor": "System vendor",
    "product_name": "System model",
    "product_serial": "System serial number",
    "board_name": "Board model",
    "board_serial": "Board serial number",
    "chassis_serial": "Chassis serial number",
    "bios_version": "BIOS version",
    "bios_date": "BIOS date",
}
_VPD_NAME, _VPD_READ_ONLY = 0x82, 0x90  # The tags of PCI's vital product data.
_VPD_LARGE = 0x80  # Such a tag has a length of two bytes. The only other one ends the data.
_VPD_FIELDS = {b"PN": "part number", b"EC": "revision", b"SN": "serial number"}
_VPD_BYTES = 1024  # Reading is slow, and the fields stand at the start.
_PORT_FOLDERS = ("", "/counters", "/hw_counters", "/gids", "/pkeys")
_UNUSED = re.compile(r"(fe80)?[0:]+|0x0000")


def kernel_messages() -> Iterator[str]:
    """Yield the kernel's own messages, as dmesg prints them. What programs wrote there is left out."""
    log = b"".join(kernel_log.records(kernel_log.open_log())).decode(errors="replace")
    yield "".join(f"[{when:12.6f}] {text}\n" for when, text in kernel_log.messages(log.split("\n")))


def machine(tree: Tree) -> Iterator[str]:
    for name, label in _DMI.items():
        if value := tree.value(f"/sys/class/dmi/id/{name}"):
            yield f"{label}: {value}\n"


def _vpd_text(data: bytes) -> str:
    return printable(data.decode(errors="replace").strip("\0 "))


def vpd_fields(data: bytes) -> Iterator[tuple[str, str]]:
    """Yield the model, part number, revision and serial number in a PCI function's vital product data."""
    while len(data) > 3 and data[0] & _VPD_LARGE:
        end = 3 + int.from_bytes(data[1:3], "little")
        tag, body, data = data[0], data[3:end], data[end:]
        if tag == _VPD_NAME:
            yield "model", _vpd_text(body)
        while tag == _VPD_READ_ONLY and len(body) >= 3 and len(body) >= 3 + body[2]:
            key, value, body = body[:2], body[3 : 3 + body[2]], body[3 + body[2] :]
            if key in _VPD_FIELDS:
                yield _VPD_FIELDS[key], _vpd_text(value)


def adapter(tree: Tree, address: str) -> Iterator[str]:
    for label, value in vpd_fields(tree.data(f"/sys/bus/pci/devices/{address}/vpd", _VPD_BYTES) or b""):
        yield f"Adapter {address} {label}: {value}\n"


def _attributes(tree: Tree, folder: str) -> Iterator[str]:
    is_table = folder.endswith(("/gids", "/pkeys"))
    for name in tree.names(folder) or ():
        value = tree.value(f"{folder}/{name}")
        if value is not None and not (is_table and _UNUSED.fullmatch(value)):
            yield f"{folder}/{name}: {' '.join(value.split())}\n"


def device(tree: Tree, name: str) -> Iterator[str]:
    """Yield a line for each of a device's attributes in sysfs, without the unused entries of its tables."""
    top = f"{devices.CLASS}/{name}"
    yield from _attributes(tree, top)
    for port in tree.names(f"{top}/ports") or ():
        for folder in _PORT_FOLDERS:
            yield from _attributes(tree, f"{top}/ports/{port}{folder}")

"""Has each adapter usable GUIDs, and the firmware that it should have?"""

from __future__ import annotations

import re
from collections.abc import Iterator
from shlex import quote

from ..base.frozen import replace
from ..base.text import natural
from ..model import firmware as versions
from ..model.facts import Device, Port
from ..model.findings import Finding
from . import labels
from .case import Case
from .registry import check
from .remedies import is_mlx5


def _is_zero(guid: str | None) -> bool:
    return bool(re.fullmatch(r"0x0{16}|0000(:0000){3}", guid or ""))


def _zero_guid(case: Case, device: Device, ports: list[Port]) -> Finding:
    observed = f"its {'node' if _is_zero(device.node_guid) else 'port'} GUID is zero"
    is_virtual = device.virtual_function or case.facts.system.virtual
    fix = (
        "on the host: ip link set INTERFACE vf N node_guid GUID port_guid GUID (on Ethernet: mac), and bind it again"
        if is_virtual
        else "burn the GUIDs on the card's label"
    )
    has_flash = device.provider in ("mlx4", "mlx5") and not is_virtual
    look = (f"$(command -v flint || echo mstflint) -d {quote(device.pci or device.name)} query",) if has_flash else ()
    if not any(port.link_layer == "InfiniBand" for port in ports):
        cause = "librdmacm tells devices apart by their GUIDs."
        return Finding("warn", device.name, observed=observed, cause=cause, fix=fix, look=look)
    cause = "A subnet manager cannot route to a port without a GUID."
    if any(port.active for port in ports) and not any(_is_zero(port.guid) for port in ports):
        cause = "librdmacm and the subnet manager tell devices apart by their GUIDs."
    down = not any(port.active for port in ports)
    return Finding(
        "fail",
        device.name,
        observed=observed,
        cause=cause,
        fix=fix,
        look=look,
        breaks=(labels.device(device.name),) if down else (),
    )


@check("device.guid")
def guid(case: Case) -> Iterator[Finding]:
    """An adapter's GUIDs are not zero, and no port waits for the subnet manager under another one's GUID."""
    for device in case.devices:
        ports = [port for owner, port in case.ports if owner is device]
        if device.soft or device.lacks("guid") or all(port.link_layer in ("Unknown", None) for port in ports):
            continue
        infiniband = [port for port in ports if port.link_layer == "InfiniBand"]
        if _is_zero(device.node_guid) or any(_is_zero(port.guid) for port in infiniband):
            yield replace(_zero_guid(case, device, ports), owner=device.name)
            continue
        for port in infiniband:
            twins = [other.name for owner, other in case.ports if other.guid == port.guid and owner.pci != device.pci]
            if port.guid and port.state == "INIT" and twins:
                observed = f"{port.name} and {twins[0]} both have the GUID {port.guid}"
                cause = "A subnet manager configures only one of the ports that share a GUID."
                yield Finding(
                    "warn",
                    port.name,
                    observed=observed,
                    cause=cause,
                    fix="give each port a GUID of its own",
                    owner=port.name,
                )


def _install_firmware(device: Device) -> str:
    """No line can be printed, since the node does not have the image."""
    board = f"board {device.board_id}" if device.board_id else "this adapter"
    if is_mlx5(device) or device.provider == "mlx4":
        return f"get that image for {board}, burn it with mstflint -d PCI_ADDRESS -i IMAGE burn, and reboot"
    return f"get that image for {board}, flash it with the vendor's tool or devlink dev flash, and reboot"


def _flash_query(device: Device) -> tuple[str, ...]:
    """It shows the address to flash, with the running and the stored version."""
    return (f"devlink dev info {quote(f'pci/{device.pci}')}",) if device.pci else ()


def _expected_firmware(device: Device, demands: tuple[str, ...]) -> Finding:
    if not device.firmware:
        return Finding("unknown", device.name, observed="its firmware version cannot be read")
    if versions.meets(device.firmware, demands):
        return Finding("pass", device.name, observed=device.firmware)
    if malformed := [demand for demand in demands if not versions.can_hold(demand, device.firmware)]:
        return Finding(
            "unknown",
            device.name,
            observed=f"firmware {device.firmware}; the expectation has {malformed[0]!r}",
            cause="No firmware of this adapter can match that, since its versions are not written so.",
            fix=f'write a whole version as in "{device.firmware}", a least one as in ">={device.firmware}", or a list',
        )
    return Finding(
        "fail",
        device.name,
        observed=f"firmware {device.firmware}",
        cause=f"The adapter does not run the expected firmware, {' or '.join(demands)}.",
        fix=_install_firmware(device),
        look=_flash_query(device),
    )


def _firmware(case: Case, device: Device) -> Finding | None:
    stated = [port.firmware for port in case.expected.values() if port.device == device.name and port.firmware]
    by_board = case.expectation.firmware
    wanted = stated or [demands for board, demands in by_board.items() if board == device.board_id]
    if answers := [_expected_firmware(device, versions.as_list(demands)) for demands in wanted]:
        return next((answer for answer in answers if answer.status != "pass"), answers[0])
    if by_board and not device.soft and device.board_id is None:
        return Finding("unknown", device.name, observed="its board_id cannot be read")
    like = [found.firmware for found in case.devices if found.board_id == device.board_id and found.firmware]
    usual = max(like, key=lambda version: (like.count(version), natural(version)), default=None)
    if device.board_id and device.firmware and usual != device.firmware:
        cause = f"Other adapters of the same board run firmware {usual}."
        fix = _install_firmware(device)
        observed = f"firmware {device.firmware}"
        return Finding("warn", device.name, observed=observed, cause=cause, fix=fix, look=_flash_query(device))
    if by_board and not device.soft:
        observed = f"no firmware is expected for board {device.board_id}"
        if case.counts(device.name):
            return Finding("unknown", device.name, observed=observed, advisory=True)
        return Finding("skip", device.name, observed=observed)
    return None


@check("device.firmware", spares_jobs=True)
def firmware(case: Case) -> Iterator[Finding]:
    """Firmware is as expected for the port or the board. Adapters with one board_id that differ are a warning."""
    for device in case.devices:
        if finding := _firmware(case, device):
            yield replace(
                finding, needs=(labels.device(device.name), labels.device_name(device.name)), owner=device.name
            )

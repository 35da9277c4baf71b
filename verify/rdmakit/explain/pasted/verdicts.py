"""Runs those of the usual checks that a paste has evidence for."""

from __future__ import annotations

from collections.abc import Iterator

from ...base.frozen import replace
from ...checks import engine, registry, signs
from ...checks.case import Case
from ...facts import devices
from ...model.facts import Device, Facts, Port
from ...model.findings import Finding
from .ports import UNNAMED, Listing
from .shown import ShownTree

SHOWN = ("fail", "warn", "pass")


def answers(case: Case, *names: str) -> Iterator[Finding]:
    """Yield what some checks say. The others would take what a paste leaves out for a fault."""
    for check in registry.in_order():
        if check.name in names:
            for finding in check.run(case):
                yield engine.excused(case, replace(finding, check=check.name))


def _case(found: list[Device]) -> Case:
    return Case(Facts(devices=tuple(found)), source="root", captured=True)


class _Cards:
    """Which ports are on one card? Tools show no PCI address, but a card's devices share a system image GUID."""

    def __init__(self, listing: Listing, case: Case) -> None:
        self._files, self._ports = listing.files, case.ports
        self._linked = {self._card(device) for device, port in case.ports if signs.has_link(port)}

    def _card(self, device: Device) -> str:
        return self._files.get(f"{device.name}/sys_image_guid", "").strip("0") or device.name

    def has_link(self, device: Device) -> bool:
        return self._card(device) in self._linked

    def is_odd_one_out(self, device: Device, port: Port) -> bool:
        """Tell whether a card has no link, while most of its like have one."""
        kind = (device.model, device.board_id, port.link_layer)
        like = [other for other, one in self._ports if (other.model, other.board_id, one.link_layer) == kind]
        linked = {self._card(other) for other in like if self.has_link(other)}
        return not self.has_link(device) and len(linked) > len({self._card(other) for other in like} - linked)


def _states(listing: Listing, case: Case) -> Iterator[Finding]:
    """A port without a link shows no past in a paste, but for its LID. So the ports around it must tell."""
    cards, pairs = _Cards(listing, case), {port.name: (device, port) for device, port in case.ports}
    for finding in answers(case, "port.state"):
        if finding.owner not in pairs:
            continue
        device, port = pairs[finding.owner]
        # Asked for by name, a port is judged in full, and without a guess about the rest of its fabric.
        by_name = answers(replace(case, selection=(port.name,)), "port.state")
        if signs.has_link(port) or signs.earlier_use(case.facts, device, port):
            yield finding
        elif cards.is_odd_one_out(device, port):
            for asked in by_name:
                yield replace(asked, status="warn", observed=f"{asked.observed}; most ports like it have a link")
        elif case.counts(port.name) and not cards.has_link(device):
            yield from by_name


def _as_if_active(device: Device) -> Device:
    """show_gids shows no state, and address.gid looks only at ports that are up."""
    return replace(device, ports=tuple(replace(port, state=port.state or "ACTIVE") for port in device.ports))


def _gids(found: list[Device]) -> Iterator[Finding]:
    case = _case([_as_if_active(device) for device in found])
    roce = {port.name for _, port in case.ports if port.link_layer == "Ethernet"}
    for finding in answers(case, "address.gid"):
        if finding.owner in roce and (finding.status == "pass" or not finding.advisory):
            # `unknown` with a cause means that no port has an address, which a site may intend.
            yield replace(finding, status="warn") if finding.status == "unknown" and finding.cause else finding


def _without_made_up_name(finding: Finding, listing_has_several: bool) -> Finding:
    name = finding.subject.partition(":")[0]
    number = name.removeprefix(UNNAMED)
    if not number.isdigit():
        return finding
    subject = f"port {number} of those shown" if listing_has_several else "the port"
    return replace(finding, subject=subject, commands=(), look=())  # They would have the name in them.


def of_ports(listing: Listing) -> Iterator[Finding]:
    tree = ShownTree({f"{devices.CLASS}/{path}": value for path, value in listing.files.items()})
    found = [list(devices.read(tree, name, counters=False))[-1] for name in tree.names(devices.CLASS) or ()]
    case = _case([device for device in found if any(port.state for port in device.ports)])
    others = answers(case, "device.guid", "device.firmware", "port.rate")
    for finding in (*_states(listing, case), *(one for one in others if not one.advisory), *_gids(found)):
        if finding.status in SHOWN:
            yield _without_made_up_name(finding, len(found) > 1)

"""All that a check may look at, and which devices and ports it is about."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from ..base.frozen import field, frozen, replace
from ..knowledge.drivers import DRIVERS, Driver
from ..model.addressing import gid_address, ip_address, is_link_local, is_roce, usable_gids
from ..model.expectation import Expectation, ExpectedPort, is_ignored
from ..model.facts import PROBES_MEMLOCK_KIB, Device, Facts, Gid, Port, Userspace, is_below
from ..model.findings import now
from ..model.probes import Probed
from ..model.workload import Workload
from . import namespaces, purpose, signs, spare_devices
from .listed import Listed, resolve
from .purpose import Purpose

if TYPE_CHECKING:  # A healthy check does not import it.
    from ..model.inquiry import Inquiry


@frozen
class Case:
    """One node, as one identity sees it."""

    facts: Facts
    expectation: Expectation = Expectation()
    level: str = "passive"
    source: str = "live"
    captured: bool = False  # The facts are from a captured tree, in which a missing file proves nothing.
    probed: Probed = Probed()
    selection: tuple[str, ...] = ()  # The --device arguments.
    baseline: Facts | None = None  # An earlier snapshot of this node, against which counters may have grown.
    workload: Workload | None = None  # The user or unit whose facts and probes these are.
    focused: bool = False  # The caller asked about one workload, so that others and logins in general do not matter.
    measured: tuple[Workload, ...] = ()  # The workloads that get a case of their own.
    today: str = field(default_factory=lambda: now()[:10])
    before_reboot: bool = False
    inquiry: Inquiry | None = None  # What was found out about this identity's failures.
    any_login: Inquiry | None = None  # The same of a login that nothing singles out, if one was tried.
    own_expectation: bool = False  # It is the node's own file, not one that the caller named.
    pid: int = 0  # The running process in whose place the facts were read, with --pid.
    for_monitor: bool = False  # A monitoring agent runs the check. No job inherits its limits.

    @property
    def unit(self) -> str:
        """The name of the workload, if that is a systemd unit."""
        return self.workload.name if self.workload and self.workload.kind == "unit" else ""

    @property
    def monitor_lacks_memlock(self) -> bool:
        """The check runs under an agent's own memlock limit, and that is too low for some probe."""
        limits = self.facts.limits
        is_low = not limits.exempt and limits.own is not None and is_below(limits.own, PROBES_MEMLOCK_KIB)
        return self.for_monitor and self.workload is None and is_low

    def _selected(self, device: str, port: int | None = None) -> bool:
        wanted = {name.partition(":")[0] for name in self.selection} if port is None else set(self.selection)
        return not self.selection or device in wanted or f"{device}:{port}" in wanted

    def _left_out(self, device: Device) -> str:
        if any(name.partition(":")[0] == device.name for name in self.selection):
            return ""
        listed = any(port.device == device.name for port in self.expectation.ports)
        if is_ignored(self.expectation, device.name):
            return "the expectation ignores it"
        if (reason := self._out_of_reach(device)) and (self.own_expectation or not listed):
            return reason
        return "" if listed else spare_devices.why_no_data_path(self.facts, device)

    def _out_of_reach(self, device: Device) -> str:
        if self._not_handed_over(device):
            return "it was not handed to this container"
        return "it has no interface in this network namespace" if self._is_in_other_netns(device) else ""

    def _not_handed_over(self, device: Device) -> bool:
        def closed(other: Device) -> bool:
            return other.uverbs is not None and (other.uverbs.found == "missing" or other.uverbs.error == "EPERM")

        return (
            self.facts.system.private_dev
            and not self.unit
            and closed(device)
            and not all(map(closed, self.facts.devices or ()))
        )

    @cached_property
    def _seen_here(self) -> list[Device]:
        return [namespaces.as_seen_here(self.facts, device) for device in self.facts.devices or ()]

    def _is_in_other_netns(self, device: Device) -> bool:
        """A pod sees all of the host's devices. If it can use none of them, device.namespace says so."""
        if self.unit or not self.facts.system.other_netns:
            return False
        elsewhere = [
            one.name
            for one in self._seen_here
            if one.ports and all(namespaces.is_elsewhere(self.facts, port) for port in one.ports)
        ]
        return device.name in elsewhere and len(elsewhere) < len(self._seen_here)

    @cached_property
    def left_out(self) -> dict[str, str]:
        """The devices that are not judged, each with the reason."""
        reasons = {
            device.name: self._left_out(device) for device in self.facts.devices or () if self._selected(device.name)
        }
        return {name: reason for name, reason in reasons.items() if reason}

    @cached_property
    def devices(self) -> list[Device]:
        return [found for found in self._seen_here if self._selected(found.name) and found.name not in self.left_out]

    @property
    def drivers(self) -> list[Driver]:
        names = [device.provider for device in self.devices]
        if self.facts.module("irdma").loaded:  # It also serves the provider of the module that it replaced.
            names = ["irdma" if name == "i40iw" else name for name in names]
        return [DRIVERS[name] for name in names if name in DRIVERS]

    @property
    def userspace(self) -> Userspace:
        """The libraries and providers, or none if they could not be read."""
        return self.facts.userspace or Userspace()

    @cached_property
    def ports(self) -> list[tuple[Device, Port]]:
        return [
            (device, port)
            for device in self.devices
            for port in device.ports
            if self._selected(device.name, port.number)
            and (self.selection or not is_ignored(self.expectation, device.name, port.number))
        ]

    @cached_property
    def listed(self) -> Listed:
        """The expectation's ports by their names on this node. A pattern takes in no device without a data path.

        The node's own file is about the host. In any other, a pattern counts only what this container can use.
        """
        has_patterns = any(port.is_pattern for port in self.expectation.ports)
        usable = [
            device
            for device in self.facts.devices or ()
            if has_patterns and not spare_devices.why_no_data_path(self.facts, device)
        ]
        if not self.own_expectation:
            usable = [device for device in usable if not self._out_of_reach(device)]
        return resolve(self.expectation, self.facts, usable)

    @cached_property
    def expected(self) -> dict[str, ExpectedPort]:
        """The ports that must work, by name. One that --device names counts as expected."""
        found = {
            port.name: port
            for port in self.listed.ports
            if self._selected(port.device, port.port) and port.device not in self.left_out
        }
        for name in self.selection:
            device, _, number = name.partition(":")
            if number or not any(known.name == device for known in self.devices):
                port = ExpectedPort(device, int(number or 1))
                found.setdefault(port.name, port)
        return found

    def wanted(self, port: Port) -> ExpectedPort:
        """Return what is expected of a port, which may be nothing."""
        wanted = self.expected.get(port.name) or ExpectedPort(port.device, port.number)
        if not self.facts.system.other_netns or port.netdev is None or wanted.netdev == port.netdev:
            return wanted
        hosts = namespaces.as_read(self.facts, port).netdev
        netdev = self.facts.network.netdev(port.netdev)
        is_pods = hosts != port.netdev or (netdev is not None and netdev.kind in ("macvlan", "ipvlan"))
        if is_pods and (self.own_expectation or wanted.netdev == hosts):
            # What is expected of the host's interface does not hold for a pod's.
            address = True if isinstance(wanted.address, str) else wanted.address
            return replace(wanted, netdev=None, mtu=None, address=address, managed=False)
        return wanted

    @property
    def closed(self) -> bool:
        """Tell whether all ports that matter are listed. Software devices come on top of what a node has."""
        return any(not port.software for port in self.expectation.ports)

    def is_managed(self, netdev: str | None) -> bool:
        return any(interface.name == netdev for interface in self.expectation.interfaces)

    def _named(self) -> set[str]:
        """Return the ports that the expectation or --device asks for."""
        named = set(self.expected)
        for _, port in self.ports:
            if any(signs.carries(self.facts, port, interface.name) for interface in self.expectation.interfaces):
                named.add(port.name)
        for device in self.devices:
            if device.name in self.selection and not any(port.name in named for port in device.ports):
                own = purpose.of_ports(self.facts, [(device, port) for port in device.ports], (), closed=False)
                named.update(name for name, found in own.items() if found.role == "fabric")
        return named

    @cached_property
    def purposes(self) -> dict[str, Purpose]:
        """What each port is for, and each device, which goes by the best of its ports."""
        found = purpose.of_ports(self.facts, self.ports, self._named(), closed=self.closed)
        expected = {*(port.device for port in self.expected.values()), *self.selection}
        for device in self.devices:
            own = [found[port.name] for port in device.ports if port.name in found]
            if device.name in expected:
                found[device.name] = Purpose("fabric", proven=True)
            elif own and not device.problem:
                found[device.name] = min(own, key=lambda one: purpose.ROLES.index(one.role))
            elif self.closed and not any(one.role == "fabric" for one in own):
                found[device.name] = purpose.UNLISTED
            else:  # What could not be read may be a rail.
                found[device.name] = Purpose("fabric")
        return found

    def counts(self, owner: str) -> bool:
        """Tell whether a device or port is meant for RDMA, so that it is judged in full and can fail the node."""
        if owner in self.purposes:
            return self.purposes[owner].role == "fabric"
        return any(owner in (port.name, port.device) for port in self.expected.values())

    def gids(self, device: Device, port: Port) -> list[Gid]:
        wanted = self.wanted(port)
        address = wanted.address.partition("/")[0] if isinstance(wanted.address, str) else None
        gids = usable_gids(device, port, wanted.netdev, address)
        netdev = self.facts.network.netdev(port.netdev)
        if is_roce(device, port) and all(map(is_link_local, gids)) and netdev and netdev.addresses is not None:
            # Version 2 finds its way through the IP stack, which may lack the link-local address, as with IPv6 off.
            held = {found.address for found in netdev.addresses}
            gids.sort(key=lambda gid: gid.type == "RoCE v2" and gid_address(gid) not in held)
        # The addresses of a VRF's own interface, such as 127.0.0.1, become GIDs of every port in it.
        vrfs = [one.name for one in self.facts.network.netdevs if one.kind == "vrf" and one.name != wanted.netdev]
        return sorted(gids, key=lambda gid: gid.netdev in vrfs and gid_address(gid) != address)

    def ip_interface(self, port: Port) -> str | None:
        """Return the interface for rdma_cm on InfiniBand or iWARP. It may be an expected P_Key child or VLAN."""
        above = [one.name for one in self.expectation.interfaces if signs.carries(self.facts, port, one.name)]
        for name in (self.wanted(port).netdev, port.netdev, *above):
            netdev = self.facts.network.netdev(name)
            if netdev and netdev.up and any(held.routable for held in netdev.addresses or ()):
                return name
        return port.netdev

    def ip(self, device: Device, port: Port) -> str | None:
        network, gid = self.facts.network, next(iter(self.gids(device, port)), None)
        if not is_roce(device, port):
            return ip_address(device, port, gid, network.netdev(self.ip_interface(port)))
        if (
            gid
            and gid.netdev
            and network.netdev(gid.netdev) is None
            and any(one.kind is not None for one in network.netdevs)
        ):
            return None  # The interface was moved into a pod, and only there can its address be bound.
        return ip_address(device, port, gid, None)

    def unit_settings(self, *keys: str) -> str:
        """Return those of the workload's settings that are in force, as a unit file has them."""
        properties = next((unit.properties for unit in self.facts.units if unit.name == self.unit), {})
        return ", ".join(
            f"{key}={value}" for key in keys for value in properties.get(key, ()) if value not in ("", "no", "auto")
        )

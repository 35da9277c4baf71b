"""An interface's lasting configuration, as each network service wants it written."""

from __future__ import annotations

import ipaddress
import json
import re
import uuid

from ..base.frozen import frozen
from ..knowledge.paths import MARK
from .settings import Interface

PATTERNS = (
    "/etc/systemd/network/05-rdmakit-*",
    "/etc/systemd/network/*.network.d/90-rdmakit-*.conf",
    "/etc/NetworkManager/system-connections/rdmakit-*.nmconnection",
    "/etc/netplan/90-rdmakit-*.yaml",
    "/etc/udev/rules.d/90-rdmakit-mode-*.rules",
)


@frozen
class TableRoute:
    """A route through an interface."""

    to: str
    via: str | None  # None for the interface's own subnet.
    table: int | None  # None for the main table.
    metric: int | None = None


@frozen
class Link:
    """An interface, with what follows from the node and from the other interfaces."""

    wanted: Interface
    infiniband: bool
    table: int | None  # Its own routing table, if it has routes or shares its subnet with another rail.
    children: tuple[str, ...]
    known_as: str | None = None  # The site's .network file for it, or its id in the site's netplan files.
    inherited: str = ""  # The settings of a .network file that is for other interfaces too, and that ours hides.

    @property
    def source(self) -> str:
        return (self.wanted.address or "").partition("/")[0]

    @property
    def subnet(self) -> str:
        return str(ipaddress.ip_interface(self.wanted.address or "").network)

    @property
    def family(self) -> str:
        return "ipv6" if ":" in self.source else "ipv4"

    @property
    def routes(self) -> list[TableRoute]:
        """Its own table has all. The main one, for programs that bind no address, never gets a default route.

        There each rail has a metric of its own, so that all can lead to the same prefix.
        """
        if not self.table:
            return []
        stated = self.wanted.expected.all_routes
        return [
            TableRoute(self.subnet, None, self.table),
            *(TableRoute(route.to, route.via, self.table) for route in stated),
            *(TableRoute(route.to, route.via, None, self.table) for route in stated if not route.to.endswith("/0")),
        ]

    @property
    def rule(self) -> str:
        """The rule that leads to its table, as NetworkManager writes it."""
        return f"priority {self.table} from {self.source}{'' if self.family == 'ipv6' else '/32'} table {self.table}"


def interface_of(path: str) -> str:
    """Return the interface that one of our files is for."""
    return re.sub(r".*/[0-9-]*rdmakit-(?:mode-)?|\.[a-z]+$", "", path)


def _ini(*sections: tuple[str, list[tuple[str, object]]]) -> str:
    """Return sections as text, without the settings that are None and the sections that have no other."""
    lines = [(title, [f"{key}={value}\n" for key, value in pairs if value is not None]) for title, pairs in sections]
    return MARK + "\n".join(f"[{title}]\n{''.join(body)}" for title, body in lines if body)


def _mode_rule(wanted: Interface) -> dict[str, str]:
    """udev sets the mode, before the MTU is set. systemd-networkd 252 ignores the [IPoIB] section that it documents."""
    rules = [
        f'ACTION=="add|move", SUBSYSTEM=="net", {key}=="{wanted.name}", ATTR{{mode}}="{wanted.mode}"\n'
        for key in ("KERNEL", "NAME")
    ]
    return {f"/etc/udev/rules.d/90-rdmakit-mode-{wanted.name}.rules": MARK + "".join(rules)} if wanted.mode else {}


def networkd(link: Link) -> dict[str, str]:
    wanted, stem = link.wanted, f"/etc/systemd/network/05-rdmakit-{link.wanted.name}"
    path, alone = f"{stem}.network", link.known_as is None
    if not alone:  # A drop-in adds to the site's file, and leaves all else in it as it is.
        path = f"/etc/systemd/network/{link.known_as}.d/90-rdmakit-{wanted.name}.conf"
    network: list[tuple[str, object]] = [
        ("Address", wanted.address),
        ("ConfigureWithoutCarrier", "yes" if alone else None),
    ]
    sections: list[tuple[str, list[tuple[str, object]]]] = [
        ("Match", [("Name", wanted.name if alone else None)]),
        ("Link", [("MTUBytes", wanted.mtu), ("RequiredForOnline", "no" if alone and not link.inherited else None)]),
        ("Network", network + [("IPoIB", child) for child in link.children]),
    ]
    for route in link.routes:
        scope = "link" if route.via is None and link.family == "ipv4" else None
        way: list[tuple[str, object]] = [("Destination", route.to), ("Gateway", route.via), ("Scope", scope)]
        sections.append(("Route", [*way, ("Table", route.table), ("Metric", route.metric)]))
    if link.table:
        sections.append(("RoutingPolicyRule", [("From", link.source), ("Table", link.table), ("Priority", link.table)]))
    files = {path: _ini(*sections).replace(MARK, MARK + link.inherited), **_mode_rule(wanted)}
    if wanted.partition:
        files[f"{stem}.netdev"] = _ini(
            ("NetDev", [("Name", wanted.name), ("Kind", "ipoib")]),
            ("IPoIB", [("PartitionKey", f"{wanted.partition[1]:#x}")]),
        )
    return files


def connection_name(name: str) -> str:
    return f"rdmakit-{name}"


def connection_uuid(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, connection_name(name)))


def network_manager(link: Link) -> dict[str, str]:
    wanted, name = link.wanted, connection_name(link.wanted.name)
    kind = "infiniband" if link.infiniband else "ethernet"
    parent, pkey = wanted.partition or (None, None)
    mode = (wanted.mode or "datagram") if link.infiniband else None
    families: dict[str, list[tuple[str, object]]] = {"ipv4": [("method", "disabled")], "ipv6": [("method", "ignore")]}
    if wanted.address:
        families[link.family] = [("method", "manual"), ("address1", wanted.address)]
    for number, route in enumerate(link.routes, 1):
        way = ",".join(str(part) for part in (route.to, route.via, route.metric) if part)
        families[link.family] += [
            (f"route{number}", way),
            (f"route{number}_options", route.table and f"table={route.table}"),
        ]
    if link.table:
        families[link.family].append(("routing-rule1", link.rule))
    identity = [
        ("id", name),
        ("uuid", connection_uuid(wanted.name)),
        ("type", kind),
        ("interface-name", wanted.name),
    ]
    text = _ini(
        ("connection", [*identity, ("autoconnect-priority", 100)]),
        (kind, [("mtu", wanted.mtu), ("transport-mode", mode), ("parent", parent), ("p-key", pkey)]),
        *families.items(),
    )
    return {f"/etc/NetworkManager/system-connections/{name}.nmconnection": text}


def _netplan_route(route: TableRoute) -> dict[str, object]:
    scope = None if route.via else "link"
    stated = {"to": route.to, "via": route.via, "scope": scope, "table": route.table, "metric": route.metric}
    return {key: value for key, value in stated.items() if value}


def netplan(link: Link) -> dict[str, str]:
    wanted = link.wanted
    settings = {
        "optional": link.known_as is None,
        "addresses": wanted.address and [wanted.address],
        "mtu": wanted.mtu,
        "infiniband-mode": wanted.mode,
        "routes": [_netplan_route(route) for route in link.routes],
        "routing-policy": link.table and [{"from": link.source, "table": link.table, "priority": link.table}],
    }
    stated = {key: value for key, value in settings.items() if value}
    document = {"network": {"version": 2, "ethernets": {link.known_as or wanted.name: stated}}}
    return {
        f"/etc/netplan/90-rdmakit-{wanted.name}.yaml": MARK + json.dumps(document, indent=2) + "\n",
        **_mode_rule(wanted),
    }


RENDERERS = {"networkd": networkd, "NetworkManager": network_manager, "netplan": netplan}

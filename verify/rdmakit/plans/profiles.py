"""The site's NetworkManager profiles, and what the inventory asks to change in them."""

from __future__ import annotations

import re
from typing import Any

from ..base import files
from ..base.errors import InputError
from ..base.frozen import frozen, replace
from ..facts.tree import Tree
from ..knowledge.paths import STATE_FOLDER
from . import network_files
from .network_files import Link
from .settings import Interface

RECORD = f"{STATE_FOLDER}/profiles.json"
_SECONDS = 60


@frozen
class Profile:
    """A connection profile, with its settings as nmcli names them."""

    uuid: str
    path: str
    settings: dict[str, str]

    @property
    def is_ifcfg(self) -> bool:
        """Whether it has Enterprise Linux's old form, with its routes in further files."""
        return "/ifcfg-" in self.path


def nmcli(tree: Tree, *words: str) -> str:
    code, output, errors = tree.run(["nmcli", "--terse", "--escape", "no", *words], _SECONDS)
    if code != 0:
        raise InputError(f"nmcli failed: {errors[-300:]}")
    return output


def listed(tree: Tree) -> dict[str, tuple[str, str]]:
    """Return each profile's active interface and file, by its UUID."""
    rows = (line.split(":", 2) for line in nmcli(tree, "--fields", "UUID,DEVICE,FILENAME", "connection").splitlines())
    return {uuid: (device, path) for uuid, device, path in rows}


def read(tree: Tree, uuid: str, path: str) -> Profile:
    listing = nmcli(tree, "connection", "show", "uuid", uuid)
    return Profile(uuid, path, dict(re.findall(r"(?m)^([a-z0-9][\w.-]+):(.*)$", listing)))


def recorded(tree: Tree) -> dict[str, dict[str, Any]]:
    """Return, by interface, the `uuid` of the profile that we changed, the `change`, and the words that `undo` it."""
    text = tree.text(RECORD)
    found: Any = {} if text is None else files.parse_json(text, RECORD)
    return dict(found.get("interfaces", {}))


def _is_worth_keeping(profile: Profile, wanted: Interface, *, in_use: bool) -> bool:
    settings = profile.settings
    if settings.get("ipv4.method") != "auto" or settings.get("ipv6.addresses"):
        return not profile.path.startswith("/run/")  # There it only mirrors what was set by hand.
    # One that waits for DHCP in vain would never come up with our address.
    saved = not profile.path.startswith("/run/")
    return in_use or (
        saved and bool(settings.get("ipv4.addresses") or settings.get("ipv4.routes") or not wanted.address)
    )


def sites_profile(tree: Tree, wanted: Interface, *, has_address: bool) -> Profile | None:
    """Return the site's profile for an interface, if one of ours in its place would lose something."""
    profiles, name = listed(tree), wanted.name
    if (earlier := recorded(tree).get(name)) and earlier["uuid"] in profiles:
        return read(tree, earlier["uuid"], profiles[earlier["uuid"]][1])
    for uuid, (device, path) in sorted(profiles.items(), key=lambda item: item[1][0] != name):
        if uuid == network_files.connection_uuid(name) or device not in (name, ""):
            continue
        profile = read(tree, uuid, path)
        waits = (profile.settings["connection.interface-name"], profile.settings["connection.autoconnect"]) == (
            name,
            "yes",
        )
        if (device or waits) and _is_worth_keeping(profile, wanted, in_use=bool(device) and has_address):
            return profile
    return None


def change_for(tree: Tree, link: Link, profile: Profile) -> dict[str, str]:
    """Return what to set, by nmcli's names. A name that begins with `+` is a list to add to."""
    if profile.is_ifcfg and tree.exists(profile.path.replace("/ifcfg-", "/rule-")):
        link = replace(link, table=None)  # The site routes by source itself, and NetworkManager would refuse.
    wanted, kind = link.wanted, "infiniband" if link.infiniband else "802-3-ethernet"
    routes = [(route.to, route.via, route.metric, route.table and f"table={route.table}") for route in link.routes]
    found = {
        "infiniband.transport-mode": wanted.mode,
        f"{kind}.mtu": wanted.mtu,
        f"+{link.family}.addresses": wanted.address,
        f"+{link.family}.routes": ", ".join(" ".join(map(str, filter(None, words))) for words in routes),
        f"+{link.family}.routing-rules": link.table and link.rule,
    }
    return {key: str(value) for key, value in found.items() if value}

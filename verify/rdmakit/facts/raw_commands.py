"""The stock and vendor commands whose output a support bundle holds. Each only reads, and asks the fabric nothing.

Left out on purpose: `mlnx_qos`, which can set the DCBX mode when merely asked; `devlink health dump show`, which makes
a dump; `mst start`, which loads modules; and `nvidia-smi`, which as root may change the GPUs' device files.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..base import programs
from ..base.frozen import frozen
from ..model.facts import Facts
from . import firmware, mlxlink, mstconfig

_SYSTEM = ("uname -a", "lsmod", "dkms status")
_BUS = ("lspci -D -nn -vvv", "lspci -tv")
_JOURNAL = tuple(f"journalctl -k -b {boot} -n 5000 -o short-iso --no-hostname --no-pager" for boot in (0, -1))
_IP = (
    *(f"ip {what} show" for what in ("-d -s link", "address", "rule", "neighbour")),
    *(f"ip {family} route show table all" for family in ("-4", "-6")),
)
_PORTS = ("ibstat", "ibstatus", "ibdev2netdev")
_VERBS = ("ibv_devices", "ibv_devinfo -v")
_RDMA = tuple(f"rdma {what} show" for what in ("system", "-d dev", "-d link", "resource", "statistic"))
_DEVLINK = tuple(f"devlink {what}" for what in ("dev info", "dev param show", "port show", "health show"))
_ETHTOOL = ("-i", "-P", "-a", "-c", "-g", "-k", "-l", "-S", "--show-fec", "--show-priv-flags", "-m")
_DCB = ("pfc", "ets", "app", "buffer")


@frozen
class Command:
    """One call of a program."""

    words: tuple[str, ...]
    asks_card: bool = False  # It needs root, and holds a lock in the adapter that SIGKILL would leave taken.


def _plain(lines: tuple[str, ...]) -> list[Command]:
    return [Command(tuple(line.split())) for line in lines]


def _of_interface(name: str, *, ethernet: bool) -> Iterator[Command]:
    yield Command(("ethtool", name))
    yield from (Command(("ethtool", option, name)) for option in (_ETHTOOL if ethernet else ("-i", "-S")))
    yield from (Command(("dcb", what, "show", "dev", name)) for what in _DCB if ethernet)


def _of_card(addresses: list[str]) -> Iterator[Command]:
    flint, link, config = (
        next(filter(programs.find, names), names[-1])
        for names in (("flint", "mstflint"), mlxlink.PROGRAMS, mstconfig.TOOLS)
    )
    yield Command((flint, "-d", addresses[0], "query", "full"), asks_card=True)
    yield from (Command((link, "-d", address, "-m", "-c"), asks_card=True) for address in addresses)
    yield Command((config, "-d", addresses[0], "-e", "query"), asks_card=True)


def _interfaces(facts: Facts) -> list[str]:
    """Return the interfaces beneath the ports. A node may have hundreds of virtual functions, so those are left out."""
    devices = facts.devices or ()
    chosen = [device for device in devices if not device.virtual_function] or devices
    netdevs = filter(None, (facts.network.netdev(port.netdev) for device in chosen for port in device.ports))
    names = (name for netdev in netdevs for name in (netdev.slaves or (netdev.name,)))
    return [name for name in dict.fromkeys(names) if not name.startswith("-")]  # A tool would take that for an option.


def queues(facts: Facts) -> list[list[Command]]:
    """Return the commands in queues. Those of one queue ask the same thing, so they run in turn."""
    found = [_plain(lines) for lines in (_SYSTEM, _BUS, _JOURNAL, _IP)]
    # Each of these would make the kernel load its module.
    if facts.devices or facts.module("ib_core").loaded:
        found += [_plain(_PORTS), _plain(_RDMA)]
    if facts.module("ib_uverbs").loaded:
        found.append(_plain(_VERBS))
    if any(function.driver and not function.gpu for function in facts.pci or ()):
        found.append(_plain(_DEVLINK))
    found += [list(_of_card([function.pci for function in card.functions])) for card in firmware.cards(facts, {})]
    for name in _interfaces(facts):
        netdev = facts.network.netdev(name)
        found.append(list(_of_interface(name, ethernet=not (netdev and netdev.infiniband))))
    return found

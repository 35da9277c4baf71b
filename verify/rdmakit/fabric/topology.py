"""A subnet's nodes and cables, from the output of ibnetdiscover."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..base import files
from ..base.errors import InputError
from ..base.frozen import frozen

LANE_GBITS = {"SDR": 2.5, "DDR": 5, "QDR": 10, "FDR10": 10.3, "FDR": 14, "EDR": 25, "HDR": 50, "NDR": 100, "XDR": 200}
SIZE_LIMIT = 64 * files.MIB

# The lines that are ibnetdiscover's, whole or damaged. Prompts and titles are not. pdsh and clush put a host in front.
# libibmad's `ibwarn: [PID]` only looks like a host and a port.
_OF_THE_SCAN = re.compile(
    r"\n[ \t]*(?:(?!ibwarn:)([\w.-]{1,255}): +)?"
    r'((?:devid=|switchguid=|# Topology file:|\[[0-9]{1,3}\](?![+-])|(?:Switch|Ca|Rt)[ \t]+[0-9]+[ \t]+").*)'
)
_NODE_ID = re.compile(r'-[0-9a-f]{16}"')
# A description may hold anything, quotes too, so it reaches to the line's last quote.
_NODE = re.compile(r'(Switch|Ca|Rt)\s+[0-9]+\s+"\w-([0-9a-f]{16})"\s+# "(.*)"(?:.* lid ([0-9]{1,5}) )?')
_PORT = re.compile(
    r"\[([0-9]{1,3})\](?:\[ext [0-9]+\])?(?:\(([0-9a-f]{1,16})\))?\s+"
    r'"\w-([0-9a-f]{16})"\[([0-9]{1,3})\][^#]*#(?: lid ([0-9]{1,5}) )?.*" lid [0-9]+ (\S+)'
)
_SWITCH_PORT_GUID = re.compile(r"switchguid=0x([0-9a-f]{1,16})\(([0-9a-f]{1,16})\)")
# The tool's complaint that it got no NodeInfo or PortInfo.
_UNANSWERED = re.compile(r"DR path [^()]{0,60}?([0-9][0-9,]*) Attr 0x1[15]:[0-9]+\) bad status")
# What an adapter calls itself until rdma-ndd gives it its host's name.
_NAMELESS = re.compile(r"^localhost\b|^\S*$|Mellanox Technologies|ConnectX")

End = tuple[str, int]  # A node's GUID, and a port number.


@frozen
class Node:
    """A switch, an adapter or a router."""

    guid: str
    kind: str
    description: str
    model: str

    @property
    def is_adapter(self) -> bool:
        return self.kind == "Ca" and "Aggregation Node" not in self.description  # That is a part of a SHARP switch.

    @property
    def host(self) -> str:
        return self.description.split()[0] if self.is_adapter and not _NAMELESS.search(self.description) else ""


@frozen
class Cable:
    """A link, with its ends in sorted order."""

    ends: tuple[End, End]
    rate: str

    @property
    def lanes(self) -> tuple[int, float] | None:
        """The number of lanes and the Gb/s of each, if the tool knew them."""
        width, _, speed = self.rate.partition("x")
        return (int(width), LANE_GBITS[speed]) if re.fullmatch("[0-9]{1,2}", width) and speed in LANE_GBITS else None


@dataclass
class Topology:
    """One subnet. A switch's own address is at its port 0."""

    nodes: dict[str, Node] = field(default_factory=dict)
    cables: dict[tuple[End, End], Cable] = field(default_factory=dict)
    lids: dict[End, int] = field(default_factory=dict)
    port_guids: dict[End, str] = field(default_factory=dict)
    unanswered: list[str] = field(default_factory=list)  # The directed routes at whose end the scan got nothing.

    def name(self, end: End) -> str:
        node = self.nodes[end[0]]
        # NVIDIA's switches call themselves MF0;NAME:MODEL/U1.
        words = re.sub(r"^MF0;(.+):.*", r"\1", node.description).strip()
        known = node.host or (node.kind != "Ca" and words and "Mellanox Technologies" not in words)
        title = words if known else f"{words} ({node.guid})".strip()
        if node.kind == "Switch":
            title = f"switch {title}"
        return f"{title} port {end[1]}" if end[1] else title

    def describe(self, cable: Cable) -> str:
        return " <-> ".join(sorted(map(self.name, cable.ends), key=lambda name: (not name.startswith("switch "), name)))

    def hosts(self, *ends: End) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (self.nodes[guid].host for guid, _ in ends))))


def unanswered(text: str) -> list[str]:
    """Return the directed routes that ibnetdiscover complains of."""
    return _UNANSWERED.findall(text) if "bad status" in text else []


def _lines(text: str, where: str) -> Iterator[tuple[int, str]]:
    """Yield the scan's own lines, with their numbers."""
    if not _NODE_ID.search(text):
        return
    text = "\n" + text.replace("\r\n", "\n").replace("\r", "\n")
    number, counted, hosts = 0, 0, set()
    for match in _OF_THE_SCAN.finditer(text):
        number, counted = number + text.count("\n", counted, match.end()), match.end()
        hosts.add(match[1])
        if len(hosts) > 1:
            raise InputError(f"{where} holds more than one scan: line {number} is another host's. Keep only one")
        yield number, match[2]


def parse(text: str, where: str, *, several_subnets: bool = False) -> Topology:
    """Read one scan. Those of several subnets can be read together only for their names, since their LIDs overlap."""
    found, model, guid = Topology(unanswered=unanswered(text)), "", ""
    switch_ports: dict[str, str] = {}
    listed: set[tuple[End, End]] = set()
    for number, line in _lines(text, where):
        if line.startswith("#"):
            if found.cables and not several_subnets:
                raise InputError(f"{where} holds more than one scan: line {number} begins another. Keep only one")
        elif line.startswith("devid="):
            model = line.partition("=")[2].strip()
        elif switch := _SWITCH_PORT_GUID.match(line):
            switch_ports[f"0x{switch[1].zfill(16)}"] = f"0x{switch[2].zfill(16)}"
        elif node := _NODE.match(line):
            guid = f"0x{node[2]}"
            found.nodes[guid] = Node(guid, node[1], node[3], model)
            if node[4]:
                found.lids[guid, 0], found.port_guids[guid, 0] = int(node[4]), switch_ports.get(guid, guid)
        elif guid and (port := _PORT.match(line)):
            here, there = (guid, int(port[1])), (f"0x{port[3]}", int(port[4]))
            if (here, there) in listed:  # The older scan would hide what the newer one has lost.
                raise InputError(f"{where} holds more than one scan: line {number} repeats a link. Keep only one")
            listed.add((here, there))
            ends = (here, there) if here < there else (there, here)
            found.cables[ends] = Cable(ends, port[6])
            if port[2] and port[5]:
                found.lids[here], found.port_guids[here] = int(port[5]), f"0x{port[2].zfill(16)}"
        elif not line.startswith("switchguid="):
            raise InputError(f"{where}, line {number}, is not as ibnetdiscover writes it: {line[:80]!r}")
    if not found.cables:
        raise InputError(f"{where} has no links. It must be the output of ibnetdiscover, run without options")
    if lost := [guid for ends in found.cables for guid, _ in ends if guid not in found.nodes]:
        raise InputError(f"{where} is cut short: a link leads to {lost[0]}, which it does not describe")
    return found


def read(path: str, *, several_subnets: bool = False) -> Topology:
    # A description is whatever bytes a device was given.
    text = files.read_text(path, "topology", SIZE_LIMIT, errors="backslashreplace")
    return parse(text, f"the topology {path}", several_subnets=several_subnets)

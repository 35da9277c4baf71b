"""The page's heat maps: one for each fabric, and under it one for each rail."""

from __future__ import annotations

import base64
import struct
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from ..base.host_ranges import fold
from ..base.text import natural
from ..cluster.links import Links, as_bits, count, members
from ..cluster.names import some_hosts
from ..cluster.summary import Summary
from ..model.matrix import BAD_PATH, FAILURES, PASSED, PEER_UNUSABLE, UNKNOWN, UNTESTED, UNUSABLE
from .markup import escaped, link

# From the best to the worst: the marks, their words and their colour. A cell shows the worst that it covers.
_CELLS = (
    (UNTESTED, "not tested", "eeeeee"),
    (PASSED, "passed", "a6cee3"),
    (UNKNOWN, "unknown", "7b3294"),
    (UNUSABLE + PEER_UNUSABLE, "a port is unusable", "f2c14e"),
    ("".join((*FAILURES, BAD_PATH)), "a rail fails", "e34a33"),
    ("", "no rail passes", "111111"),  # No mark says so: it takes all ports of a node to tell.
)
_PASSED, _FAILED, _DEAD = 1, 4, 5  # Rows of _CELLS.
_MOST_CELLS = 128
_MOST_LABELS = 16
_MOST_RAILS = 32
_SIDE, _SIDE_BY_SIDE = 512, 384  # Pixels.
_LABEL_HEIGHT = 13
_LONGEST_LABEL = 20

Outcomes = Mapping[int, list[int]]  # By port, the hosts that it has in each row of _CELLS but the last.


def _png(rows: list[bytearray]) -> str:
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", len(rows), len(rows), 8, 3, 0, 0, 0),
        b"PLTE": bytes.fromhex("".join(colour for _, _, colour in _CELLS)),
        b"IDAT": zlib.compress(b"".join(b"\0" + row for row in rows)),
        b"IEND": b"",
    }
    body = (
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + b"".join(body)).decode()


def _outcomes(summary: Summary) -> Outcomes:
    """Of a host without a current view, only the failures are shown."""
    links = summary.links
    return {
        port: [
            links.peers(port, marks) if rank and (links.host(port) in summary.views or rank == _FAILED) else 0
            for rank, (marks, _, _) in enumerate(_CELLS[:_DEAD])
        ]
        for port in links.ports
    }


def _dead_pairs(summary: Summary, ports: Collection[int]) -> dict[int, int]:
    """Return, for each host, the peers with which each rail that it tried is unusable or fails."""
    links = summary.links
    bad: dict[int, int] = defaultdict(int)
    alive: dict[int, int] = defaultdict(int)
    for port in ports:
        if links.host(port) in summary.views:
            bad[links.host_number(port)] |= links.peers(port, "".join((*FAILURES, UNUSABLE, PEER_UNUSABLE)))
            alive[links.host_number(port)] |= links.peers(port, PASSED + BAD_PATH + UNKNOWN)
    return {host: peers & ~alive[host] for host, peers in bad.items()}


def _with_a_bad_port(summary: Summary, outcomes: Outcomes, ports: Collection[int]) -> set[str]:
    """Return the hosts that are not ready, and of which one of these ports is unusable or fails with half its peers."""
    links, found = summary.links, set()
    for port in ports:
        failures, passes = count(outcomes[port][_FAILED]), count(outcomes[port][_PASSED])
        is_bad = UNUSABLE in links.ports[port].marks or failures >= max(1, passes)
        if is_bad and summary.verdicts.get(links.host(port)) == "not-ready":
            found.add(links.host(port))
    return found


def _cells(links: Links, outcomes: Outcomes, ports: Collection[int], dead: Mapping[int, int], groups: list[int]) -> str:
    """Return the picture. `groups` has the hosts of each row and column."""
    cell = {host: place for place, group in enumerate(groups) for host in members(group)}
    seen = [[0] * len(_CELLS) for _ in groups]
    for port in ports:
        row = seen[cell[links.host_number(port)]]
        row[:_DEAD] = (old | new for old, new in zip(row, outcomes[port]))
    for host, peers in dead.items():
        seen[cell[host]][_DEAD] |= peers
    rows = [bytearray(len(groups)) for _ in groups]
    for rank in range(1, len(_CELLS)):
        for own, row in enumerate(seen):
            for other in (other for other, bits in enumerate(groups) if bits & row[rank]) if row[rank] else ():
                rows[own][other] = rows[other][own] = rank
    return _png(rows)


def _callouts(names: list[str], bad: Collection[str], pixels: float) -> Iterator[str]:
    """Name the bad hosts beside their rows. `pixels` is a host's height. Names that would overlap share a label."""
    groups: list[list[int]] = []
    for place in (place for place, host in enumerate(names) if host in bad):
        last = groups[-1] if groups else []
        is_run = bool(last) and place == last[-1] + 1 and pixels < _LABEL_HEIGHT
        if is_run or (last and (place - (last[0] + last[-1]) / 2) * pixels < _LABEL_HEIGHT):
            last.append(place)
        else:
            groups.append([place])
    for group in groups:
        hosts, middle = [names[place] for place in group], (group[0] + group[-1] + 1) / 2
        ranges = fold(hosts)
        words = ranges if len(ranges) <= _LONGEST_LABEL or len(hosts) == 1 else f"{hosts[0]} and {len(hosts) - 1} more"
        yield f'<span style="top:{middle * pixels:.0f}px" title="{escaped(ranges)}">{link(hosts[0], words)}</span>'


def _map(
    summary: Summary,
    outcomes: Outcomes,
    ports: Collection[int],
    hosts: list[int],
    *,
    bad: Collection[str],
    dead: Mapping[int, int],
    largest: int,
) -> str:
    share, names = -(-len(hosts) // _MOST_CELLS), [summary.links.hosts[host] for host in hosts]
    groups = [as_bits(hosts[start : start + share]) for start in range(0, len(hosts), share)]
    side = len(groups) * min(40, largest // len(groups))
    pixels = side / len(groups) / share
    axis = "".join(
        f'<span style="top:{(place + 0.5) * pixels:.0f}px">{escaped(names[place])}</span>'
        for place in range(0, len(names), -(-len(names) // _MOST_LABELS))
    )
    # The labels are placed freely, so a hidden copy of the longest one gives their column its width.
    return (
        f'<div class="map"><div class="axis"><b>{escaped(max(names, key=len))}</b>{axis}</div>'
        f'<img alt="Traffic between each pair of nodes" width="{side}" height="{side}" '
        f'src="data:image/png;base64,{_cells(summary.links, outcomes, ports, dead, groups)}">'
        f'<div class="bad">{"".join(_callouts(names, bad, pixels))}</div></div>'
        + (f'<p class="aside">A cell is the worst of {share} by {share} nodes.</p>' if share > 1 else "")
    )


def heat_maps(summary: Summary) -> Iterator[str]:
    """A host of which no port is known is on every map."""
    links, outcomes = summary.links, _outcomes(summary)
    of_rail = {port: rail.fabric for rail in links.rails for port in members(rail.ports)}
    fabrics: dict[str, list[int]] = defaultdict(list)
    for port, seen in links.ports.items():
        fabrics[of_rail.get(port) or seen.fabric or ""].append(port)
    portless = set(range(len(links.hosts))) - {links.host_number(port) for port in links.ports}
    located = (found for found in summary.result.findings if found.status == "fail" and found.layer == "mesh")
    blamed = {host for found in located for host in found.hosts} | (set(summary.nodes) - set(summary.views))
    largest = _SIDE if len(fabrics) == 1 else _SIDE_BY_SIDE
    key = "".join(f'<i style="background:#{colour}"></i>{words}' for _, words, colour in _CELLS)
    yield f"<p>Each pair of nodes, over all rails. Columns are in the order of the rows.<br>{key}</p>"
    yield '<div class="fabrics">'
    for fabric in sorted(fabrics, key=natural):
        ports = fabrics[fabric]
        hosts = sorted(portless.union(map(links.host_number, ports)))
        yield "<section>" + (f"<h3>Fabric: {escaped(fabric or 'not stated')}</h3>" if len(fabrics) > 1 else "")
        bad = blamed | _with_a_bad_port(summary, outcomes, ports)
        yield _map(summary, outcomes, ports, hosts, bad=bad, dead=_dead_pairs(summary, ports), largest=largest)
        rails = [rail for rail in links.rails if rail.fabric == fabric and set(members(rail.ports)) <= set(ports)]
        for rail in rails[:_MOST_RAILS] if len(rails) > 1 else ():
            own = list(members(rail.ports))
            bad = _with_a_bad_port(summary, outcomes, own)
            failed = ", with failures" if any(outcomes[port][_FAILED] for port in own) else ""
            title = f"Rail {rail.name}" + (f": bad on {some_hosts(bad)}" if bad else failed)
            picture = _map(summary, outcomes, own, hosts, bad=bad, dead={}, largest=largest)
            yield f"<details><summary>{escaped(title)}</summary>{picture}</details>"
        yield "</section>"
    yield "</div>"

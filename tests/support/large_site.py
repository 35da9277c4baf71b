"""A made-up site with eight rails on each node, half of the nodes on InfiniBand and half on RoCE, and ten faults.

Each node's facts go through the real checks. Only the marks of the traffic between the nodes are simulated.
"""

from functools import cache

from rdmakit.base.frozen import replace
from rdmakit.checks.case import Case
from rdmakit.cluster.summary import NodeResults
from rdmakit.model.expectation import parse
from rdmakit.model.facts import Network
from rdmakit.model.findings import Result
from rdmakit.model.matrix import PortView, View
from rdmakit.model.result_file import as_json
from rdmakit.node.examine import examine

from .nodes import card, facts, infiniband, mlx5_gids, netdev, roce

RAILS = range(8)
# By the host's number: its fault, and the rail that has it.
OWN_FAULTS = {
    17: ("slow link", 3),
    23: ("narrow PCIe link", 5),
    **dict.fromkeys((60, 61, 62, 63, 97), ("old firmware", None)),
    71: ("rising errors", 2),
    88: ("missing adapter", 7),
    101: ("dead port", 1),
    102: ("dead port", 6),
    140: ("wrong MTU", 0),
}
DEAD_NODE, BAD_PORT, BAD_LEAF = 44, (200, 5), (range(161, 193), 2)


def _facts(link_layer, fault, faulty_rail):
    devices, cards, netdevs = [], [], []
    for rail in RAILS:
        has, slot, address = fault if faulty_rail in (rail, None) else "", f"0000:{rail + 1}8:00.0", f"10.{rail}.0.1"
        if has == "missing adapter":
            continue
        changes = {
            "pci": slot,
            "node_guid": f"1070:fd03:0000:000{rail + 1}",
            "counters": {"symbol_error": 4821 if has == "rising errors" else 0, "link_downed": 0},
            **{
                "slow link": {"rate": 200.0, "speed": "HDR"},
                "old firmware": {"firmware": "28.36.1010"},
                "dead port": {"state": "DOWN", "phys_state": "Polling"},
            }.get(has, {}),
        }
        if link_layer == "InfiniBand":
            devices.append(infiniband(f"mlx5_{rail}", **changes))
        else:
            name = f"rail{rail}"
            devices.append(roce(f"mlx5_{rail}", netdev=name, gids=mlx5_gids(address, name), rate=400.0, **changes))
            netdevs.append(netdev(name, address, mtu=1500 if has == "wrong MTU" else 9000, speed=400000))
        cards.append(card(slot, width=8 if has == "narrow PCIe link" else 16))
    return facts(*devices, pci=tuple(cards), network=Network((netdev("eth0", "192.0.2.1"), *netdevs), "eth0"))


@cache
def _checked(link_layer, fault="", rail=None):
    """Nodes with the same facts have the same result, so each kind is checked once."""
    port = {"link_layer": link_layer, "min_rate": 400, "firmware": "28.41.1000"}
    port.update({"mtu": 9000} if link_layer == "Ethernet" else {})
    expectation = parse({"ports": [{"device": f"mlx5_{rail}", **port} for rail in RAILS]}, "test")
    case = Case(_facts(link_layer, fault, rail), expectation, source="snapshot", baseline=_facts(link_layer, "", None))
    return examine(case, 0)


def _marks(one, peers, rail, unusable):
    def mark(other):
        if (one, rail) in unusable or (other, rail) in unusable:
            return "p" if (one, rail) in unusable else "q"
        if DEAD_NODE in (one, other) or BAD_PORT in ((one, rail), (other, rail)):
            return "x"
        return "m" if rail == BAD_LEAF[1] and (one in BAD_LEAF[0]) != (other in BAD_LEAF[0]) else "."

    return "".join(mark(other) if (one <= 128) == (other <= 128) else "-" for other in peers)


def results(size=256):
    """Return each host's results. gpu001 to gpu128 are on InfiniBand. No port of the dead node passes any traffic."""
    names = {number: f"gpu{number:0{len(str(size))}}" for number in range(1, size + 1)}
    unusable = {
        (number, rail) for number, (fault, rail) in OWN_FAULTS.items() if fault in ("dead port", "missing adapter")
    }
    nodes = {}
    for number, host in names.items():
        layer, peers = "InfiniBand" if number <= 128 else "Ethernet", [other for other in names if other != number]
        ports = tuple(
            PortView(
                f"mlx5_{rail}:1",
                _marks(number, peers, rail, unusable),
                str(rail) * len(peers),
                expected=True,
                fabric=layer,
            )
            for rail in RAILS
        )
        mesh = Result("mesh", host, "full", "live", (), view=View(tuple(map(names.get, peers)), ports))
        nodes[host] = NodeResults(replace(_checked(layer, *OWN_FAULTS.get(number, ())), host=host), mesh)
    return nodes


def write(folder, size=256):
    folder.mkdir(exist_ok=True)
    for node in results(size).values():
        for result in node.results:
            (folder / f"{result.host}.{result.kind}.json").write_text(as_json(result))
    return folder

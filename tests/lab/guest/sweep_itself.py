"""Prints the seconds that one more peer costs a port in the sweep: its route, address handle, and datagrams both ways.

The port is all of its own peers, so the cost of the interface's driver and of the wire is left out.
"""

import time

from rdmakit.checks.case import Case
from rdmakit.facts import rtnetlink
from rdmakit.facts.gather import gather
from rdmakit.facts.tree import Tree
from rdmakit.mesh.local_ports import local_ports_of
from rdmakit.mesh.paths import FEWEST_FLOWS
from rdmakit.mesh.port_sweep import Leg, PortSweep
from rdmakit.model.expectation import Expectation
from rdmakit.probes import binding, worker

PEERS = 1023

own = local_ports_of(Case(gather(Tree(), Expectation(), time.monotonic() + 60)), "full")
binding.choose(worker.usable_verbs())
port = own.hello.offers[0]
sweep, source = PortSweep(own.targets[port.port], 0, large=True), port.sources[0]
inbox = sweep.open(0, 1, FEWEST_FLOWS * PEERS, 32)
start = time.monotonic()
for _ in range(PEERS):
    rtnetlink.next_hop(source.address, source.address, source.gid.netdev)
sweep.aim(dict.fromkeys(range(PEERS), Leg(inbox, FEWEST_FLOWS, 0, source, source)))
sweep.send(0, {})
assert sweep.collect(0, [0], 0) == {}
print((time.monotonic() - start) / PEERS)

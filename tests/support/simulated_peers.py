"""One node's real mesh code against any number of simulated peers, on 8 routed RoCE rails, without verbs.

`python -m support.simulated_peers COUNT` prints the node's CPU seconds and peak megabytes, with all its children. It
takes the rdmakit on the path, which may be release 0.1.0. The probes of a session send nothing, in both.
"""

import ctypes
import ipaddress
import os
import resource
import socket
import sys
import threading
import time
import zlib
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

RAILS = range(8)
PROBES = ("delivery", "rc", "sizes", "uc", "ud", "rdma_cm", "multicast")
SECONDS = 3600
SET_CHILD_SUBREAPER = 36


def of(name):
    return import_module(f"rdmakit.{name}")


def in_thread(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


def ports_of(number, model, make_port, make_source, make_target):
    """Return a host's ports and their targets. Each leaf has 32 hosts."""
    ports, targets = [], {}
    for rail in RAILS:
        texts = (f"::ffff:10.{rail}.{number // 32}.{number % 32 + 1}", f"fe80::{rail}:{number}")
        gids = [
            model.Gid(index, ipaddress.IPv6Address(texts[index // 2]).packed.hex(":", 2), kind, f"rail{rail}")
            for index, kind in enumerate(("RoCE v2", "IB/RoCE v1") * 2)
        ]
        port = model.Port(f"mlx5_{rail}", 1, link_layer="Ethernet", gids=tuple(gids))
        ports.append(make_port(port.name, "Ethernet", None, PROBES, tuple(make_source(gid, 24) for gid in gids)))
        targets[port.name] = make_target(model.Device(port.device, "mlx5"), port, gids[0])
    return tuple(ports), targets


def send_nothing(scripts, message):
    def script(side):
        yield message()
        return "nothing was sent"

    scripts.update(dict.fromkeys(scripts, script))


def place(addresses):
    def resolve(meeting, indexes, deadline):
        return {index: (socket.AF_INET, (addresses[meeting.hosts[index]], meeting.port)) for index in indexes}

    return resolve


class Today:
    """The relays post for all hosts: their own Hello, and then whatever the node has posted. The wire is a mirror."""

    def __init__(self, addresses, port):
        self.run, self.exchange, self.rendezvous = of("mesh.run"), of("mesh.exchange"), of("mesh.rendezvous")
        self.rendezvous._resolve = place(addresses)
        self.meeting = lambda index: self.rendezvous.MeshRun(list(addresses), index, b"t", port, addresses)
        self.count = len(addresses)
        send_nothing(of("mesh.pair_probes").SCRIPTS, of("mesh.lockstep").StepMessage)

    def own(self, number):
        rails = of("mesh.rails")
        ports, targets = ports_of(number, of("model.facts"), rails.MeshPort, rails.Source, of("model.probes").Target)
        return of("mesh.local_ports").LocalPorts(
            rails.Hello(ports), targets, {}, frozenset(), with_datagrams=frozenset(targets)
        )

    def node(self):
        arrivals, sweep = of("mesh.arrivals"), of("mesh.port_sweep")

        class Mirror:
            number = overruns = 0

            def __init__(self, target, pkey_index, senders):
                self.address = of("model.addressing").local_address(target, 0, 4096, True)
                self.sender_numbers, self.arrived = range(senders), []

            def address_handle(self, path):
                return int(path.dgid[-4:-2], 16) * 32 + int(path.dgid[-2:], 16) - 1

            def send(self, sender, peer, qpn, payload):
                nonce, _, *rest = arrivals._HEADER.unpack_from(payload)
                self.arrived.append(arrivals.datagram(nonce, peer, *rest))

            def receive(self):
                arrived, self.arrived = self.arrived, []
                return arrived

        sweep.Datagrams, sweep.neighbours.unreachable = Mirror, lambda *_: set()
        self.run.local_ports_of, self.run.profile = lambda *_: self.own(0), lambda _: None
        self.run.worker.usable_verbs = lambda: "ctypes"
        case = SimpleNamespace(facts=SimpleNamespace(network=of("model.facts").Network()))
        with self.run.taking_part(case, self.meeting(0), self.run.Limits(SECONDS), self.exchange.Watcher()) as part:
            return part.run()

    def relay(self, link, hellos):
        link.setblocking(True)
        kind, frame, relay = self.exchange.Kind, self.exchange.frame, self.exchange.Relay(link)
        with suppress(OSError):
            while True:
                for what, number, host, body in relay.frames():
                    if what == kind.OPEN:
                        link.sendall(frame(kind.OPEN, number))
                    elif what == kind.POST and host == 0:
                        posts = (frame(what, number, one, hellos[one] if number == 1 else body) for one in hellos)
                        link.sendall(b"".join(posts) + frame(kind.DONE, number))

    def peer(self, index, lanes, hellos):
        door, own, relay = self.rendezvous.Rendezvous(self.meeting(index)), self.own(index), self.rendezvous.Lane.RELAY
        for lane in lanes:
            door.ask_for(lane, [0], time.monotonic() + SECONDS)
            while not (links := door.take(lane)):
                door.poll(time.monotonic() + 1)
            if lane == relay:
                in_thread(self.relay, links[0], hellos)
            else:
                channel, leader = of("mesh.channel").Channel(links[0]), of("mesh.schedule").leads(index, 0)
                list(of("mesh.session").run(channel, own.hello, own.targets, leader=leader, sampled=True))

    def peers(self):
        schedule, lane = of("mesh.schedule"), self.rendezvous.Lane
        hellos = {one: zlib.compress(self.exchange._dumped(self.own(one).hello)) for one in range(1, self.count)}
        lanes = {lane.RELAY: schedule.relays_of(0, self.count), lane.SESSION: schedule.few_peers_of(0, self.count)}
        for index in set().union(*lanes.values()):
            in_thread(self.peer, index, [one for one in lanes if index in lanes[one]], hellos)


class FirstRelease:
    """Each peer is a thread that joins the node, and goes through a session with it."""

    def __init__(self, addresses, port):
        self.mesh, self.rendezvous, self.rails = of("cluster.mesh"), of("cluster.rendezvous"), of("cluster.rails")
        self.rendezvous._resolve = place(addresses)
        self.meeting = lambda index: self.rendezvous.Meeting(list(addresses), index, b"t", port, addresses)
        self.count = len(addresses)
        send_nothing(of("cluster.scripts").SCRIPTS, of("cluster.duet").Word)

    def own(self, number):
        ports, targets = ports_of(
            number, of("facts.model"), self.rails.Offer, self.rails.Source, of("probes.model").Target
        )
        return of("cluster.offers").Contribution(self.rails.Greeting(ports, pyverbs=True), targets, {}, frozenset())

    def node(self):
        self.mesh.contribution, self.mesh.drift.profile = lambda *_: self.own(0), lambda _: None
        self.mesh.binding.load = lambda: SimpleNamespace(state="ok")
        return self.mesh.run(None, self.meeting(0), self.mesh.Limits(SECONDS, SECONDS))[0]

    def peer(self, index):
        schedule, own = of("cluster.schedule"), self.own(index)
        links, _ = self.rendezvous.join(self.meeting(index), time.monotonic() + SECONDS)
        channel = of("cluster.channel").Channel(links[self.rendezvous.Lane.TRAFFIC][0])
        roles = {"leader": schedule.leads(index, 0), "sampled": index in schedule.few_peers_of(0, self.count)}
        list(of("cluster.session").run(channel, own.greeting, own.targets, **roles))

    def peers(self):
        self.rendezvous.Meeting.peers = lambda _, lane: [] if lane else [0]
        for index in range(1, self.count):
            in_thread(self.peer, index)


def megabytes(pid):
    """Return the memory of a process and its descendants, with each shared page counted once."""
    try:
        own = int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("Pss:")[2].split()[0]) / 1024
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (OSError, IndexError):
        return 0
    return own + sum(map(megabytes, children))


def main(count):
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1)  # So that the time of orphans is counted too.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    addresses = {f"n{number:05}": f"127.0.{number // 200}.{number % 200 + 1}" for number in range(count)}
    release = (Today if find_spec("rdmakit.mesh") else FirstRelease)(addresses, port)
    if (node := os.fork()) == 0:
        result = release.node()
        sys.exit(None if {port.marks for port in result.view.ports} == {"." * (count - 1)} else str(result)[:3000])
    release.peers()
    peak, status = 0, (0, 0)
    while not status[0]:
        time.sleep(0.25)
        peak, status = max(peak, megabytes(node)), os.waitpid(node, os.WNOHANG)
    with suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(usage.ru_utime + usage.ru_stime, peak, flush=True)
    os._exit(os.waitstatus_to_exitcode(status[1]))


if __name__ == "__main__":
    main(int(sys.argv[1]))

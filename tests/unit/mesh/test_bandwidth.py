"""What perftest is told on adapters that the lab lacks, and how its figures are judged."""

import os
import socket

import pytest
from support.nodes import card, facts, gid, infiniband, module, netdev, roce

from rdmakit.base import programs
from rdmakit.base.frozen import replace
from rdmakit.checks.case import Case
from rdmakit.cluster import speed
from rdmakit.mesh import bandwidth, local_ports
from rdmakit.mesh.bandwidth import Measurement
from rdmakit.mesh.rails import MeshPort
from rdmakit.mesh.speed import best, not_tested, of_port
from rdmakit.model.addressing import local_address, path_to
from rdmakit.model.facts import Network, PciFunction, PKey
from rdmakit.model.matrix import PortView, Speed, View
from rdmakit.model.probes import Target
from rdmakit.probes import perftest
from rdmakit.probes.gpus import Gpu

ADAPTER = card("0000:1a:00.0", bridges=("root", "up", "a"), cpus="0-3,8")
NEAR = PciFunction("0000:1b:00.0", "10de", gpu=True, driver="nvidia", bridges=("root", "up", "b"))
FAR = replace(NEAR, address="0000:0b:00.0", bridges=("other",))
DEVICE = infiniband(pci=ADAPTER.address)


@pytest.mark.parametrize(
    ("device", "adapter", "rate"),
    [
        (DEVICE, ADAPTER, 400),
        (DEVICE, replace(ADAPTER, speed=16.0, slot_speed=16.0), 214),
        (DEVICE, replace(ADAPTER, width=4), 400),
        (DEVICE, replace(ADAPTER, speed=8.0, slot_speed=None, slot_width=None), 400),
        (infiniband(rate=40.0, speed="QDR"), ADAPTER, 32),
        (roce(rate=40.0), ADAPTER, 100),
    ],
    ids=["wire", "slot", "trained low", "slot unknown", "line code", "netdev speed"],
)
def test_the_line_rate_is_what_wire_and_bus_both_carry(device, adapter, rate):
    assert round(local_ports.attainable(Case(facts(device, pci=(adapter,))), device, device.ports[0])) == rate


def test_a_bond_and_a_virtual_function_are_held_to_the_pcie_of_their_one_function():
    older = replace(ADAPTER, speed=16.0, max_speed=16.0)
    bond, network = roce(pci=older.address), Network((netdev(speed=400000, slaves=("eth2", "eth3")),), "eth1")
    assert round(local_ports.attainable(Case(facts(bond, pci=(older,), network=network)), bond, bond.ports[0])) == 214
    function = PciFunction("0000:1a:00.2", physical_function=older.address)
    device = infiniband(pci=function.address)
    assert round(local_ports.attainable(Case(facts(device, pci=(older, function))), device, device.ports[0])) == 214


def test_the_emulated_slot_of_a_virtual_machine_lowers_no_bar():
    node = facts(DEVICE, pci=(replace(ADAPTER, slot_speed=2.5, slot_width=1),))
    node = replace(node, system=replace(node.system, virtual=True))
    assert local_ports.attainable(Case(node), DEVICE, DEVICE.ports[0]) == 400


@pytest.mark.parametrize(("slot_width", "alone"), [(16, "fail"), (4, "pass")])
def test_a_port_on_four_lanes_fails_by_itself_or_beside_its_like_on_the_wire(monkeypatch, slot_width, alone):
    monkeypatch.setattr(local_ports, "probe", lambda case, _: case)

    def measured(adapter, rate):
        (offer,) = local_ports.local_ports_of(Case(facts(DEVICE, pci=(adapter,))), "full").hello.offers
        items = [Measurement(offer.port, rate, rate, 2.0, False)]
        return of_port("n", offer, items, 0.8).status, View((), (PortView("p", "", "", speed=best(offer, items)),))

    status, slow = measured(replace(ADAPTER, width=4, slot_width=slot_width), 105)
    views = {"slow": slow, **dict.fromkeys("ab", measured(ADAPTER, 390)[1])}
    assert (status, [found.hosts for found in speed.against_the_median(views)]) == (alone, [("slow",)])


def test_the_nearest_gpu_is_used_where_the_node_can():
    def placed(*gpus, modules=(module("nvidia_peermem"),)):  # noqa: B008
        return local_ports.placement(Case(facts(DEVICE, pci=(ADAPTER, *gpus), modules=modules)), DEVICE)

    assert placed(FAR, NEAR) == perftest.Placement("0-3,8", Gpu(NEAR.address, "cuda"))
    assert placed(replace(NEAR, vendor="1002", driver="amdgpu")).gpu == Gpu(NEAR.address, "rocm")
    assert placed(FAR).gpu is placed(NEAR, modules=()).gpu is None


@pytest.mark.parametrize(
    ("gpu", "known", "options"),
    [
        (Gpu("A", "cuda"), "--use_cuda_bus_id=<id>", ("--use_cuda_bus_id=A",)),
        (Gpu("A", "cuda", dmabuf=True), "--use_cuda_bus_id=<id>", ()),
        (Gpu("A", "rocm"), "--use_rocm=<id>", ("--use_rocm=5",)),
        (Gpu("A", "rocm"), "--use_hugepages", ()),
    ],
)
def test_a_gpu_is_named_as_its_library_numbers_it_if_perftest_has_the_options(monkeypatch, gpu, known, options):
    monkeypatch.setattr(perftest, "_help", lambda: known)
    monkeypatch.setattr(perftest, "number_of", lambda _: 5)
    assert perftest.gpu_options(gpu) == options


@pytest.mark.parametrize("runtime", ["cuda", "rocm"])
def test_a_gpu_that_is_out_of_reach_leaves_host_memory_and_is_named_as_not_tested(monkeypatch, runtime):
    monkeypatch.setattr(perftest, "_help", lambda: "--use_cuda_bus_id=<id> --use_rocm=<id>")
    places = {"p": perftest.Placement(gpu=Gpu("ffff:ff:1f.0", runtime))}
    assert bandwidth.gpu_options(places) == {"p": ()}
    assert ["GPU memory" in words for words in not_tested(places, [Measurement("p", 1, 1, 1, False)])] == [True]
    assert not list(not_tested(places, [Measurement("p", 1, 1, 1, True)]))


def test_a_latency_that_no_run_gave_is_named_as_not_tested():
    items = [Measurement(port, 1, 1, latency, False) for port, latency in (("p", 0), ("p", 2), ("q", 0))]
    (words,) = not_tested(dict.fromkeys("pq", perftest.Placement()), items)
    assert "the latency of q," in words


def test_perftest_runs_on_the_adapters_cpus_but_never_outside_the_callers():
    allowed = os.sched_getaffinity(0)
    try:
        perftest.pin(perftest.Placement(f"{min(allowed)},9000-9001"), allowed)
        assert os.sched_getaffinity(0) == {min(allowed)}
        perftest.pin(perftest.Placement("9000"), allowed)
        assert os.sched_getaffinity(0) == allowed
    finally:
        os.sched_setaffinity(0, allowed)


TENANT = infiniband(pkeys=(PKey(0, 0x7FFF), PKey(1, 0x8002), PKey(2, 0x8001)))


@pytest.mark.parametrize(
    ("device", "peer", "grh_required", "ending"),
    [
        (roce(), roce(), False, "--pkey_index=0 -x 3"),
        (DEVICE, DEVICE, False, "--pkey_index=0"),
        (TENANT, infiniband(pkeys=(PKey(0, 0x7FFF), PKey(1, 0x8001))), False, "--pkey_index=2"),
        (DEVICE, DEVICE, True, "--pkey_index=0 -x 0"),
        (DEVICE, infiniband(gids=(gid(0, "fec0::2", None, None),)), False, "--pkey_index=0 -x 0"),
    ],
    ids=["RoCE", "InfiniBand", "partition", "the peer needs a GRH", "another subnet"],
)
def test_perftest_takes_the_path_of_the_probes(monkeypatch, device, peer, grh_required, ending):
    monkeypatch.setattr(programs, "find", str)
    own, other = (
        Target(one, one.ports[0], one.ports[0].gids[-1], traffic_class=106, service_level=3) for one in (device, peer)
    )
    path = path_to(own, local_address(own, 1, 4096, False), local_address(other, 2, 4096, grh_required))
    for tool in (perftest.BANDWIDTH, perftest.LATENCY):
        assert " ".join(perftest.command(tool, own, path, 1)).endswith(f"-S 3 --tclass=106 {ending}")


def test_the_servers_port_is_given_to_nobody_else_and_can_be_bound_as_perftest_binds():
    def picked():
        with socket.create_server(("127.0.0.1", 0)) as other:
            return other.getsockname()[1]

    with perftest.reserved_port("127.0.0.1", 0) as port:
        assert port not in {picked() for _ in range(20_000)}
        with pytest.raises(ConnectionRefusedError):  # The client tries again until the server is there.
            socket.create_connection(("127.0.0.1", port))
        with socket.create_server(("127.0.0.1", port)) as server, socket.create_connection(("127.0.0.1", port)):
            server.accept()[0].close()


@pytest.mark.parametrize(
    ("rates", "status"), [([(390, 385), (20, 20)], "pass"), ([(390, 300), (390, 310)], "fail"), ([], "unknown")]
)
def test_a_port_is_judged_by_its_best_peer_against_its_line_rate(rates, status):
    items = [Measurement("p", sent, received, 2.0, False) for sent, received in rates]
    assert of_port("a", MeshPort("p", gbps=400), items, 0.8).status == status


@pytest.mark.parametrize(("received", "is_named"), [(0, True), (20, False)])
def test_a_firewall_is_suspected_only_where_no_run_moved_anything(received, is_named):
    found = of_port("a", MeshPort("p", gbps=400), [Measurement("p", 390, received, 2.0, False)], 0.8)
    assert (found.status, "firewall" in found.fix) == ("fail", is_named)


def test_a_port_is_compared_with_those_of_its_own_rate():
    speeds = [Speed(390, 390, 2, 400)] * 3 + [Speed(150, 390, 2, 400), Speed(390, 390, 9, 400), Speed(95, 95, 2, 100)]
    views = {f"n{at}": View((), (PortView("p", "", "", speed=one),)) for at, one in enumerate(speeds)}
    assert [(found.status, found.check, found.hosts) for found in speed.against_the_median(views)] == [
        ("fail", "mesh.bandwidth", ("n3",)),
        ("warn", "mesh.latency", ("n4",)),
    ]


def test_slow_ports_fail_also_if_they_are_half_of_their_like():
    rates = {"a": 100, "b": 100, "c": 40, "d": 40}
    views = {host: View((), (PortView("p", "", "", speed=Speed(rate, rate, 2, None)),)) for host, rate in rates.items()}
    assert [found.hosts for found in speed.against_the_median(views)] == [("c",), ("d",)]


@pytest.mark.parametrize("honest", ["a", "ab", "abc"])
def test_one_host_cannot_move_the_median_by_reporting_many_ports(honest):
    views = {host: View((), (PortView("p", "", "", speed=Speed(390, 390, 2, 400)),)) for host in honest}
    views["liar"] = View((), (PortView("p", "", "", speed=Speed(9000, 9000, 0.1, 400)),) * 9)
    assert list(speed.against_the_median(views)) == []


@pytest.mark.parametrize(
    ("known", "address", "words"),
    [
        ("--ipv6-addr --bind_source_ip", "192.0.2.1", ["--bind_source_ip=192.0.2.1"]),
        ("--ipv6-addr --bind_source_ip", "2001:db8::1", ["--ipv6-addr", "--bind_source_ip=2001:db8::1"]),
        ("--ipv6 --source_ip", "192.0.2.1", []),
    ],
)
def test_the_server_listens_on_the_management_address_where_perftest_can(monkeypatch, known, address, words):
    monkeypatch.setattr(perftest, "_help", lambda: known)
    assert perftest.listening(address) == words

"""A dead or lost port keeps its place among the rails."""

import shutil

import pytest
from support.captures import unpack, unplug
from support.nodes import card, facts, gid, infiniband, netdev

from rdmakit.base.frozen import replace
from rdmakit.checks.case import Case
from rdmakit.facts import devices
from rdmakit.facts.tree import Tree
from rdmakit.mesh import local_ports
from rdmakit.mesh.rails import MeshPort, Source, pairs_of, rail_pairs
from rdmakit.mesh.session import probes_between
from rdmakit.model.expectation import parse
from rdmakit.model.facts import Network, PKey

H100 = [f"mlx5_{number}" for number in (0, 1, 4, 5, 6, 7, 8, 9)]
SLOTS = [f"0000:{bus}:00.0" for bus in ("18", "40", "4f", "5e", "9a")]


@pytest.fixture(autouse=True)
def no_loopback(monkeypatch):
    monkeypatch.setattr(local_ports, "probe", lambda case, _: case)


def hello(node, ports=()):
    return local_ports.local_ports_of(Case(node, parse({"ports": list(ports)}, "test")), "full").hello


def working(one, other):
    """Return the pairs of working ports, on which both nodes must agree whichever leads."""
    pairs = pairs_of(one, other, True)
    assert {(ours, theirs) for theirs, ours in pairs_of(other, one, True)} == set(pairs)
    assert [(ours, theirs) for theirs, ours in pairs_of(other, one, False)] == pairs
    return [(ours, theirs) for ours, theirs in pairs if not (ours.problem or theirs.problem)]


@pytest.fixture(scope="module")
def h100(tmp_path_factory):
    """Return the real node's devices by name, and its mlx5_0 and mlx5_5 in each way of being down."""
    root = unpack("gpud-h100-sysfs/*.gz", tmp_path_factory.mktemp("h100"))

    def read(name):
        return list(devices.read(Tree(str(root)), name, counters=True))[-1]

    whole, down = {name: read(name) for name in (*H100, "mlx5_bond_0")}, {}
    for number in (0, 5):
        unplug(root, number)
        down["died", f"mlx5_{number}"] = read(f"mlx5_{number}")
        shutil.rmtree(root / f"sys/class/infiniband/mlx5_{number}/ports/1/counters")
        down["dark", f"mlx5_{number}"] = read(f"mlx5_{number}")
    return whole, down


def without(h100, way, name):
    whole, down = h100
    return facts(*filter(None, {**whole, name: down.get((way, name))}.values()))


@pytest.mark.parametrize("listed", [[], [{"device": name} for name in H100]], ids=["no expectation", "expected"])
@pytest.mark.parametrize("way", ["died", "dark", "gone"])
def test_on_real_h100_nodes_the_other_rails_keep_their_partners(h100, way, listed):
    rails = H100 if listed else [*H100, "mlx5_bond_0"]  # The bond has carried RDMA.
    healthy = hello(facts(*h100[0].values()), listed)
    first, later = (hello(without(h100, way, name), listed) for name in ("mlx5_0", "mlx5_5"))
    names = [(ours.port, theirs.port) for ours, theirs in working(first, healthy)]
    assert names == [(f"{name}:1", f"{name}:1") for name in rails[1:]]
    names = [(ours.port, theirs.port) for ours, theirs in working(first, later)]
    if way == "gone" and not listed:  # Nothing tells this from a card that sits in another slot.
        names.remove(("mlx5_5:1", "mlx5_0:1"))
    assert names == [(f"{name}:1", f"{name}:1") for name in rails if name not in ("mlx5_0", "mlx5_5")]


def node(slots):
    """The kernel numbers the adapters that it finds."""
    adapters = [infiniband(f"mlx5_{number}", pci=slot) for number, slot in enumerate(slots)]
    return facts(*adapters, pci=tuple(map(card, slots)))


@pytest.mark.parametrize("keys", [(), ("device",), ("device", "pci"), ("device", "pci", "rail")], ids=str)
def test_the_names_that_shift_after_a_lost_adapter_shift_no_rail(keys):
    entries = [{"device": f"mlx5_{at}", "pci": slot, "rail": f"r{at}"} for at, slot in enumerate(SLOTS)]
    listed = [{key: entry[key] for key in keys} for entry in entries if keys]
    less, healthy = hello(node(SLOTS[1:]), listed), hello(node(SLOTS), listed)
    places = [(ours.place, theirs.place) for ours, theirs in working(less, healthy)]
    assert places == [(f"{slot}:1", f"{slot}:1") for slot in SLOTS[1:]]
    assert len(pairs_of(less, healthy, True)) == (5 if keys else 4)


def test_nodes_of_different_builds_pair_in_order_although_they_share_an_address():
    pairs = working(hello(node(SLOTS[:2])), hello(node(SLOTS[1:3])))
    assert [(ours.port, theirs.port) for ours, theirs in pairs] == [("mlx5_0:1",) * 2, ("mlx5_1:1",) * 2]


def test_where_no_address_is_shared_a_dead_port_keeps_its_order_and_a_missing_name_its_gap():
    ours, theirs = (tuple(MeshPort(name, place=f"{side}{name}") for name in "abc") for side in "xy")
    waived = (replace(theirs[0], problem="down", required=False), *theirs[1:])
    assert [one.port + other.port for one, other in rail_pairs(ours, waived)] == ["aa", "bb", "cc"]
    assert [one.port + other.port for one, other in rail_pairs(ours, theirs[1:])] == ["bb", "cc"]


def test_rails_on_one_flat_subnet_keep_their_places_too():
    ports = tuple(MeshPort(str(at), sources=(Source(gid(3, f"10.0.0.{at}"), 24),), place=str(at)) for at in (1, 2, 3))
    assert [one.port + other.port for one, other in rail_pairs(ports, ports[1:])] == ["22", "33"]


def test_bandwidth_is_measured_between_the_ports_that_moved_data_beside_a_dark_one():
    whole = node(SLOTS)
    dark = infiniband("mlx5_0", pci=SLOTS[0], state="DOWN", phys_state="Polling", lid=0xFFFF, sm_lid=0)
    moved = infiniband("mlx5_7", pci="0000:c0:00.0")
    one, other = hello(replace(whole, devices=(dark, *whole.devices[1:4], moved))), hello(whole)
    pairs = working(one, other)
    assert [port.port for port in pairs[-1]] == ["mlx5_7:1", "mlx5_4:1"]
    passed = {port.port for pair in pairs for port in pair}
    assert working(one.only(passed), other.only(passed)) == pairs


def tenant(default_key):
    """Return the port of a full member of a tenant's partition, whose IP address is in the default one."""
    device = infiniband(netdev="ib0", pkeys=(PKey(0, default_key), PKey(1, 0x8001)))
    (port,) = hello(facts(device, network=Network((netdev("ib0", infiniband=True, pkey=0xFFFF),)))).offers
    return port


@pytest.mark.parametrize(("peers_key", "left_out"), [(0x7FFF, {"rdma_cm", "multicast"}), (0xFFFF, set())])
def test_rdma_cm_is_not_tried_between_two_limited_members_of_their_interfaces_partition(peers_key, left_out):
    probes = probes_between(tenant(0x7FFF), tenant(peers_key), sampled=True)
    assert set(probes) == {"delivery", "rc", "sizes", "uc", "ud", "rdma_cm", "multicast"} - left_out

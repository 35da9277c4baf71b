"""VRFs, pods, bonds, routed rails and partitions: healthy nodes that look unlike one port on one subnet."""

import errno

import pytest
from support.clusters import verdicts, write_cluster
from support.nodes import facts, gid, having, infiniband, judge, mlx5_gids, module, netdev, only, probed, roce

from rdmakit.base.frozen import replace
from rdmakit.checks.case import Case
from rdmakit.checks.traffic import probes_for
from rdmakit.mesh import pair_findings
from rdmakit.mesh.local_ports import local_ports_of
from rdmakit.mesh.lockstep import PairOutcome
from rdmakit.model.expectation import parse
from rdmakit.model.facts import IpAddress, Netdev, Network, PKey
from rdmakit.model.probes import Outcome
from rdmakit.schedulers.faults import stopping

PORT = "mlx5_0:1"
PASSED = Outcome("rc", PORT, "ok")
RED = Netdev("red", up=True, state="up", addresses=(), kind="vrf")
SITE = {"ports": [{"device": "mlx5_0", "netdev": "eth1", "address": "10.0.0.1/24", "mtu": 9000}]}


def node(*devices, netdevs, pod=False, **changes):
    found = facts(*devices, network=Network(tuple(netdevs), "", **changes), firewall=())
    return replace(found, system=replace(found.system, other_netns=pod))


def failed(probe="rc", **fields):
    return Outcome(probe, PORT, "failed", **fields)


def first_port(found, expect=None, **options):
    case = Case(found, parse(expect or {}, "test"), **options)
    return case, *case.ports[0]


def moved(gids, start):
    return tuple(replace(one, index=start + place) for place, one in enumerate(gids))


def in_vrf(provider="mlx5"):
    return node(roce(provider=provider), netdevs=[netdev(kind="", master="red"), RED])


@pytest.mark.parametrize("level", ["quick", "full"])
@pytest.mark.parametrize("fields", [{"status": 12}, {}, {"errno": errno.ETIMEDOUT}], ids=str)
@pytest.mark.parametrize("provider", ["mlx5", "rxe"])
def test_a_loopback_that_times_out_in_a_vrf_is_one_doubt_and_drains_nothing(provider, fields, level):
    result = judge(in_vrf(provider), **probed(failed(**fields), level=level))
    doubt = only(result, "unknown")
    assert (result.verdict, stopping(result), doubt.check) == ("unknown", None, "traffic.rc")
    assert "VRF red" in doubt.cause
    assert "rdmakit mesh" in doubt.fix


@pytest.mark.parametrize("fields", [{"failure": "damage"}, {"status": 4}, {"errno": errno.ENOMEM}], ids=str)
def test_a_vrf_excuses_no_other_failure(fields):
    assert only(judge(in_vrf(), **probed(failed(**fields))), "fail").check == "traffic.rc"


def test_a_vrf_is_ready_where_the_kernel_loops_back_and_a_bond_is_no_vrf():
    assert judge(in_vrf(), **probed(PASSED)).verdict == "ready"
    bonded = node(roce(), netdevs=[netdev(kind="", master="red"), replace(RED, kind="bond")])
    assert judge(bonded, **probed(failed(status=12))).verdict == "not-ready"


def test_a_vrf_is_found_above_a_bridge_and_masters_in_a_circle_end():
    bridge = Netdev("br0", kind="bridge", master="red")
    assert Network((netdev(master="br0"), bridge, RED)).vrf("eth1") == "red"
    assert Network((netdev(master="br0"), replace(bridge, master="eth1"))).vrf("eth1") is None


def test_the_mesh_takes_a_port_whose_loopback_failed_in_a_vrf():
    own = local_ports_of(Case(in_vrf(), probed=probed(failed(status=12))["probed"]), "full")
    assert ([(port.port, port.problem) for port in own.hello.offers], own.faults) == ([(PORT, "")], ())


def test_on_infiniband_a_vrf_excuses_only_rdma_cm():
    found = node(infiniband(netdev="ib0"), netdevs=[netdev("ib0", master="red"), RED])
    assert judge(found, **probed(failed(status=12))).verdict == "not-ready"
    assert judge(found, **probed(PASSED, failed("rdma_cm"))).verdict == "unknown"


def test_the_address_of_the_vrf_itself_is_not_the_ports():
    gids = (gid(0, "127.0.0.1", netdev="red"), gid(1, "10.0.0.1"))
    red = replace(RED, addresses=(IpAddress("127.0.0.1", 8),))
    case, device, port = first_port(node(roce(gids=gids), netdevs=[netdev(kind="", master="red"), red]))
    assert case.ip(device, port) == "10.0.0.1"


@pytest.mark.parametrize(("master", "warnings"), [("red", 0), (None, 1)])
def test_interfaces_in_two_vrfs_share_no_subnet(master, warnings):
    found = node(roce(), netdevs=[netdev(master=master), netdev("eth0", "10.0.0.2"), RED])
    assert len(having(judge(found), "warn")) == warnings


def pod(*others, provider="mlx5", name="net1"):
    """Return a pod's view. The host's GIDs come first, then those of another pod whose interface has the same name."""
    theirs, ours = (moved(mlx5_gids(address, name)[2:], at) for address, at in (("10.0.0.8", 4), ("10.0.0.9", 6)))
    device = roce(provider=provider, gids=(*mlx5_gids(), *theirs, *ours))
    netdevs = [netdev(name, "10.0.0.9", kind="macvlan"), netdev("eth0", "192.168.0.4", kind="veth")]
    return node(device, *others, netdevs=netdevs, pod=True)


@pytest.mark.parametrize("name", ["net1", "eth1"])
def test_a_pod_uses_its_own_gid(name):
    case, device, port = first_port(pod(name=name))
    assert (case.gids(device, port)[0].index, case.ip(device, port), port.netdev) == (7, "10.0.0.9", name)
    result = judge(pod(name=name), **probed(PASSED))
    assert (result.verdict, having(result, "warn")) == ("ready", [])


def test_a_pod_is_held_to_what_is_expected_of_its_own_interface_and_not_of_the_hosts():
    assert judge(pod(), SITE, **probed(PASSED)).verdict == "ready"
    ours = {"ports": [{"device": "mlx5_0", "netdev": "net1", "mtu": 9000}]}
    assert only(judge(pod(), ours, **probed(PASSED)), "fail").check == "port.mtu"


def test_a_device_without_an_interface_in_the_pod_is_left_out_unless_it_is_asked_for():
    found = pod(roce("mlx5_1", netdev="eth0", gids=mlx5_gids("10.1.0.1", "eth0")))
    result = judge(found, **probed(PASSED))
    assert (result.verdict, [one.subject for one in having(result, "skip") if one.layer == "device"]) == (
        "ready",
        ["mlx5_1"],
    )
    failure = only(judge(found, {"ports": [{"device": "mlx5_0"}, {"device": "mlx5_1"}]}), "fail")
    assert (failure.check, failure.subject) == ("device.namespace", "mlx5_1:1")


def test_a_pod_without_any_interface_on_a_port_fails():
    found = node(roce(), netdevs=[netdev("eth1", "192.168.0.4", kind="veth")], pod=True)
    failure = only(judge(found), "fail")
    assert (failure.check, failure.subject) == ("device.namespace", "netns")


def test_soft_roce_finds_no_route_in_a_pod_and_an_adapter_has_no_such_excuse():
    software = {"ports": [{**SITE["ports"][0], "software": "rxe"}]}
    result = judge(pod(provider="rxe"), software, own_expectation=True, **probed(failed(status=2), level="full"))
    assert (result.verdict, "host's network namespace" in only(result, "unknown").cause) == ("unknown", True)
    assert judge(pod(), **probed(failed(status=12))).verdict == "not-ready"


def test_a_host_does_not_send_from_the_address_of_a_pod():
    gids = (*mlx5_gids()[:2], *moved(mlx5_gids("10.0.0.9", "net1")[2:], 2))
    found = node(roce(gids=gids), netdevs=[netdev(kind="", addresses=(IpAddress("fe80::1", 64),))])
    case, device, port = first_port(found, level="full")
    assert (case.gids(device, port)[0].index, "rdma_cm" in probes_for(case, device, port)) == (1, False)
    assert judge(found, **probed(PASSED)).verdict == "ready"


@pytest.mark.parametrize(("beneath", "verdict"), [("bond0", "ready"), ("eth1", "not-ready")])
def test_soft_roce_works_on_a_bond_and_not_on_its_slave(beneath, verdict):
    slaves = [netdev(name, kind="", master="bond0", addresses=(), speed=None) for name in ("eth1", "eth2")]
    device = roce(provider="rxe", netdev=beneath, gids=mlx5_gids(netdev="bond0")[1::2])
    found = node(device, netdevs=[netdev("bond0", kind="bond", slaves=("eth1", "eth2")), *slaves])
    assert judge(found, **probed(PASSED)).verdict == verdict


def test_a_port_that_has_only_version_2_and_no_address_at_all_is_unknown_with_the_reason():
    found = node(roce(provider="rxe", gids=mlx5_gids()[1:2]), netdevs=[netdev(kind="", addresses=())])
    expect = {"ports": [{"device": "mlx5_0", "address": False}]}
    result = judge(found, expect, **probed(failed(errno=errno.ENETUNREACH), level="full"))
    assert (result.verdict, "not even the link-local" in only(result, "unknown").cause) == ("unknown", True)


def test_a_port_with_roce_off_that_is_expected_fails_once_and_the_mesh_is_told_why(monkeypatch):
    found, expect = facts(roce(gids=())), {"ports": [{"device": "mlx5_0"}]}
    assert only(judge(found, expect, level="full"), "fail").check == "address.gid"
    monkeypatch.setattr("rdmakit.probes.worker.run", lambda *_: pytest.fail("a port without a GID was probed"))
    (offer,) = local_ports_of(Case(found, parse(expect, "test")), "full").hello.offers
    assert "switched off" in offer.problem


def routed_rails(*routed):
    devices, netdevs = [], []
    for index, answer in enumerate(routed):
        name, address = f"rail{index}", f"10.{index}.0.1"
        devices.append(roce(f"mlx5_{index}", netdev=name, gids=mlx5_gids(address, name)))
        netdevs.append(netdev(name, addresses=(IpAddress(address, 31, name, answer),)))
    return node(*devices, netdevs=netdevs)


@pytest.mark.parametrize(
    ("routed", "statuses"),
    [((True, True), ["pass", "pass"]), ((False,), ["warn"]), ((True, False, True), ["pass", "fail", "pass"])],
)
def test_a_rail_on_a_link_of_two_addresses_needs_a_route(routed, statuses):
    assert [one.status for one in judge(routed_rails(*routed)).findings if one.check == "address.route"] == statuses


@pytest.mark.parametrize(("limit", "overflows", "warns"), [(1024, 3, True), (1024, 0, False), (8192, 3, False)])
def test_a_neighbour_table_warns_once_it_has_overflowed_and_until_it_is_raised(limit, overflows, warns):
    rail = netdev(addresses=(IpAddress("10.0.0.1", 20, "eth1"),))
    warnings = having(judge(node(roce(), netdevs=[rail], neighbour_limit=limit, neighbour_overflows=overflows)), "warn")
    assert [("gc_thresh3=8192" in one.commands[0], one.until_reboot) for one in warnings] == (
        [(True, True)] if warns else []
    )


def partitioned(key):
    device = infiniband(netdev="ib0", pkeys=(PKey(0, 0xFFFF), PKey(1, key)))
    child = netdev("ib0.8001", "10.8.0.1", infiniband=True, parent="ib0", pkey=0x8001)
    return node(device, netdevs=[netdev("ib0", infiniband=True, addresses=(), pkey=0xFFFF), child])


@pytest.mark.parametrize(
    "expect", [{"ports": [{"device": "mlx5_0", "netdev": "ib0.8001"}]}, {"interfaces": [{"name": "ib0.8001"}]}]
)
def test_rdma_cm_goes_through_the_expected_partition_if_the_port_is_a_full_member_of_it(expect):
    case, device, port = first_port(partitioned(0x8001), expect, level="full")
    assert (case.ip(device, port), probes_for(case, device, port)[-3:-1]) == ("10.8.0.1", ["rdma_cm", "multicast"])
    assert probes_for(*first_port(partitioned(0x0001), expect, level="full"))[-2] == "register"


def test_a_node_that_is_only_a_limited_member_says_why_it_is_not_ready_and_joins_the_mesh():
    found, expect = facts(infiniband(pkeys=(PKey(0, 1),))), {"ports": [{"device": "mlx5_0", "pkeys": ["0x0001"]}]}
    result = judge(found, expect, level="quick")
    doubt = only(result, "unknown")
    assert (stopping(result), "limited member" in doubt.cause, "rdmakit mesh" in doubt.fix) == (None, True, True)
    (offer,) = local_ports_of(Case(found, parse(expect, "test")), "full").hello.offers
    assert (offer.problem, "rc" in offer.probes) == ("", True)


@pytest.mark.parametrize("mark", ".-")
@pytest.mark.parametrize("kind", ["limited member", "VRF"])
def test_a_port_that_cannot_send_to_itself_is_ready_once_it_has_moved_data_with_a_peer(tmp_path, kind, mark):
    if kind == "VRF":
        result = judge(in_vrf(), **probed(failed(status=12)))
    else:
        result = judge(facts(infiniband(pkeys=(PKey(0, 1),))), level="quick")
    assert result.verdict == "unknown"

    def outcome(one, other, rail):
        return mark if 0 in (one, other) else "."

    folder = write_cluster(tmp_path, ["n0", "n1", "n2"], outcome=outcome, own={"n0": result.findings})
    assert verdicts(folder) == ({} if mark == "." else {"n0": "unknown"})


def test_a_refused_join_is_the_subnet_managers_affair_and_on_roce_the_nodes():
    outcomes = probed(PASSED, failed("multicast", failure="join-refused"))
    result = judge(facts(infiniband(netdev="eth1")), **outcomes)
    assert (result.verdict, only(result, "warn").scope) == ("ready", "fabric")
    assert judge(facts(roce()), **outcomes).verdict == "not-ready"


@pytest.mark.parametrize(("layer", "status"), [("InfiniBand", "skip"), ("Ethernet", "fail")])
def test_a_join_that_the_subnet_manager_refuses_fails_no_pair(layer, status):
    both = PairOutcome(Outcome("multicast", PORT, "ok"), failed("multicast", failure="join-refused"))
    pair = pair_findings.Pair("n1", "n2", sampled=True)
    assert pair_findings._of_probe(pair, "n1 <-> n2", both, layer).status == status


def test_mana_is_asked_for_rc_only_and_is_no_rdma_port_if_it_refuses_that():
    found, outcomes = facts(roce(provider="mana")), probed(failed(errno=errno.EOPNOTSUPP), level="full")
    assert {"uc", "ud", "multicast"}.isdisjoint(probes_for(*first_port(found, level="full")))
    assert only(judge(found, **outcomes), "unknown").check == "traffic.any"
    assert "raw packets" in only(judge(found, {"ports": [{"device": "mlx5_0"}]}, **outcomes), "fail").cause


def test_commands_set_up_a_slave_load_ipoib_and_rename_only_a_device_that_is_known_for_sure():
    slaves = netdev("p0", addresses=()), netdev("p 1", addresses=(), up=False, received=7)
    bonded = node(roce(), netdevs=[netdev(slaves=("p0", "p 1")), *slaves])
    assert only(judge(bonded), "fail").commands == ("ip link set dev 'p 1' up",)
    bare = facts(infiniband(), modules=[module("ib_ipoib", loaded=False)])
    assert only(judge(bare, {"ports": [{"device": "mlx5_0", "address": True}]}), "fail").commands == (
        "modprobe ib_ipoib",
    )
    for keys, count in (({"netdev": "eth1"}, 1), ({}, 0)):
        assert len(only(judge(facts(roce()), {"ports": [{"device": "rail0", **keys}]}), "fail").commands) == count

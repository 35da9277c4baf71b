"""With no expectation, the ports that are meant for RDMA are judged in full, and no others."""

import json
import os
import shutil

import pytest
from support.captures import ZERO_GID, adapter, change, check, named, rails, run, unpack, unplug, write
from support.nodes import card, facts, having, infiniband, judge, mlx5_gids, netdev, only, probed, roce

from rdmakit.checks.case import Case
from rdmakit.checks.traffic import probes_for
from rdmakit.facts import devices
from rdmakit.facts.tree import Tree
from rdmakit.model.expectation import parse
from rdmakit.model.facts import LogLine, Network, PKey
from rdmakit.model.probes import Outcome

INIT = {"state": "2: INIT", "lid": "0xffff"}
ONE_LANE = {"rate": "100 Gb/sec (1X NDR)"}
FOUR_PCIE_LANES = {"../../device/current_link_width": 4}
BUSY = {"counters/port_rcv_data": 10**12}
LINK_LOCAL = mlx5_gids()[:2]


def alarms(root):
    findings = check("--root", root)
    return named(findings, "fail"), named(findings, "warn")


def counting(found, expect=None):
    case = Case(found, parse(expect or {}, "test"))
    return [port.device for _, port in case.ports if case.counts(port.name)]


def management(root, index=8, **files):
    """Add a slower Ethernet adapter of another kind."""
    write(root, adapter(index, "Ethernet"))
    own = {"../../board_id": "MT_2", f"../../device/net/eth{index}/speed": 25000, "counters/link_downed": 0}
    return change(root, index, {**own, **files})


@pytest.mark.parametrize("layer", ["InfiniBand", "Ethernet"])
def test_eight_healthy_rails_and_a_port_that_was_never_cabled_raise_nothing(tmp_path, layer):
    root = unplug(rails(tmp_path, layer, 9), 8, **FOUR_PCIE_LANES)
    assert alarms(root) == (set(), set())
    assert ("port.state", "mlx5_8:1") in named(check("--root", root), "skip")
    assert len(json.loads(run("expect", "--root", root)[1])["ports"]) == 8


@pytest.mark.parametrize(
    ("layer", "trace"),
    [
        ("InfiniBand", {"lid": "0x364"}),
        ("InfiniBand", {"counters/link_downed": 1}),
        ("InfiniBand", {"counters/port_xmit_data": 72}),
        ("Ethernet", BUSY),
        ("Ethernet", {"gids/1": "0000:0000:0000:0000:0000:ffff:0a00:0301"}),
        ("Ethernet", {"../../device/net/eth3/statistics/rx_packets": 12}),
    ],
    ids=str,
)
def test_a_rail_that_died_fails_by_any_trace_that_it_left(tmp_path, layer, trace):
    root = unplug(management(rails(tmp_path, layer)), 3, **trace)
    assert alarms(root) == ({("port.state", "mlx5_3:1")}, set())
    assert run("expect", "--root", root)[:2] == (1, "")


def test_a_slot_that_is_the_limit_stays_quiet_and_its_node_gives_an_expectation_that_it_meets(tmp_path):
    root, slot = rails(tmp_path / "node"), {"../../device/current_link_speed": "16.0 GT/s PCIe"}
    write(change(root, 3, slot), {"sys/devices/pci0000:00/0000:00:04.0/max_link_speed": "16.0 GT/s PCIe"})
    assert alarms(root) == (set(), set())
    assert run("expect", "--root", root, "--output", tmp_path / "expect.json")[0] == 0
    assert not named(check("--root", root, "--expect", tmp_path / "expect.json"), "fail", "warn")
    change(root, 3, {"rate": "200 Gb/sec (4X HDR)"})
    assert named(check("--root", root, "--expect", tmp_path / "expect.json"), "fail") == {("port.rate", "mlx5_3:1")}


def test_the_kernels_log_shows_that_a_rail_had_a_link():
    dead = roce("mlx5_1", state="DOWN", phys_state="Disabled", gids=LINK_LOCAL, netdev="eth2")
    for words, verdict in (("Link down", "ready"), ("Link up", "not-ready")):
        log = (LogLine(f"mlx5_core 0000:02:00.0 eth2: {words}", 9e4),)
        assert judge(facts(roce(), dead, kernel_log=log)).verdict == verdict


@pytest.mark.parametrize(
    ("layer", "files", "failure"),
    [
        ("InfiniBand", INIT, ("port.state", "mlx5_3:1")),
        ("InfiniBand", ONE_LANE, ("port.rate", "mlx5_3:1")),
        ("InfiniBand", FOUR_PCIE_LANES, ("pci.link", "0000:04:00.0")),
        ("InfiniBand", {"pkeys/0": "0x0000"}, ("port.pkeys", "mlx5_3:1")),
        ("Ethernet", FOUR_PCIE_LANES, ("pci.link", "0000:04:00.0")),
        ("Ethernet", {**BUSY, "gids/1": ZERO_GID}, ("address.gid", "mlx5_3:1")),
        ("Ethernet", {"counters/port_rcv_data": 5000, "gids/1": ZERO_GID}, ("address.gid", "mlx5_3:1")),
    ],
    ids=str,
)
def test_one_bad_rail_of_eight_fails_and_is_never_written_down_as_the_norm(tmp_path, layer, files, failure):
    root = change(rails(tmp_path, layer), 3, files)
    assert alarms(root) == ({failure}, set())
    assert run("expect", "--root", root)[:2] == (1, "")


@pytest.mark.parametrize("files", [ONE_LANE, {"state": "1: DOWN", "phys_state": "2: Polling"}, {"state": "2: INIT"}])
def test_one_bad_rail_of_a_real_h100_node_fails(tmp_path, files):
    root = unpack("gpud-h100-sysfs/*.gz", tmp_path)
    assert {subject for _, subject in alarms(change(root, 4, files))[0]} == {"mlx5_4:1"}


@pytest.mark.parametrize(("layer", "kind"), [("InfiniBand", "0x020700"), ("Ethernet", "0x020000")])
def test_a_rail_for_which_its_driver_made_no_device_fails(tmp_path, layer, kind):
    root = rails(tmp_path, layer)
    for index in range(8):
        change(root, index, {"../../device/class": kind, **BUSY})
    (root / "sys/class/infiniband/mlx5_3").unlink()
    assert alarms(root)[0] == {("pci.driver", "0000:04:00.0")}


def test_a_bonds_second_function_and_a_card_unlike_the_rails_need_no_device():
    functions = card("0000:01:00.0"), card("0000:01:00.1"), card("0000:02:00.0", device="101f")
    assert judge(facts(roce(pci="0000:01:00.0"), pci=functions)).verdict == "ready"


@pytest.mark.parametrize(("layer", "count"), [("InfiniBand", 1), ("InfiniBand", 8), ("Ethernet", 8)])
def test_a_management_port_does_not_stand_in_for_a_fabric_that_never_came_up(tmp_path, layer, count):
    root = management(rails(tmp_path, layer, count))
    for index in range(count):
        unplug(root, index)
    assert alarms(root)[0] == {("port.state", f"mlx5_{index}:1") for index in range(count)}
    assert run("expect", "--root", root)[0] == 1


@pytest.mark.parametrize("count", [1, 8])
def test_a_management_port_does_not_stand_in_for_rails_without_addresses(tmp_path, count):
    root = management(rails(tmp_path, "Ethernet", count))
    for index in range(count):
        change(root, index, {"gids/1": ZERO_GID})
    assert alarms(root)[0] == {("address.gid", f"mlx5_{index}:1") for index in range(count)}


def test_a_faster_spare_without_an_address_does_not_fail_a_node_whose_rdma_runs_on_the_slower_port(tmp_path):
    root = change(management(rails(tmp_path, "Ethernet", 1), **BUSY), 0, {"gids/1": ZERO_GID})
    assert alarms(root) == (set(), {("address.gid", "mlx5_0:1")})


def test_two_rails_with_one_address_are_no_bond():
    twins = [roce(f"mlx5_{n}", netdev=f"eth{n}", gids=mlx5_gids("10.7.0.1", f"eth{n}")) for n in (2, 3)]
    assert counting(facts(roce(), *twins)) == ["mlx5_0", "mlx5_2", "mlx5_3"]


def test_traffic_is_read_where_the_error_counters_are_refused(tmp_path, monkeypatch):
    root = change(rails(tmp_path, "Ethernet", 1), 0, BUSY)
    refused = root / "sys/class/infiniband/mlx5_0/ports/1/counters/symbol_error"
    refused.unlink()
    refused.mkdir()
    tree = Tree(str(root))
    monkeypatch.setattr(tree, "live", True)
    monkeypatch.setattr(tree, "outside", lambda path: f"{root}{path}")
    *_, device = devices.read(tree, "mlx5_0", counters=True)
    assert device.ports[0].counters == {"port_rcv_data": 10**12, "port_xmit_data": 0}


def test_a_virtual_function_that_died_is_a_spare_only_on_its_host():
    alive = infiniband("mlx5_1", virtual_function=True)
    dead = infiniband("mlx5_2", virtual_function=True, state="DOWN", phys_state="Polling")
    assert only(judge(facts(alive, dead)), "fail").subject == "mlx5_2:1"
    assert judge(facts(infiniband(), alive, dead)).verdict == "ready"


def test_the_planes_of_a_port_in_a_capture_are_no_links_on_one_lane(tmp_path):
    root = change(rails(tmp_path, count=1), 0, {"rate": "800 Gb/sec (4X XDR)", "cap_mask": "0xa751ec48"})
    own = (root / "sys/class/infiniband/mlx5_0").resolve()
    for plane in range(1, 5):
        port = shutil.copytree(own / "ports/1", own.with_name("smi0") / f"ports/{plane}")
        write(port, {"rate": "200 Gb/sec (1X XDR)", "cap_mask": "0xa750e848"})
    (own.with_name("smi0") / "device").symlink_to("../..")
    (root / "sys/class/infiniband/smi0").symlink_to(
        os.path.relpath(own.with_name("smi0"), root / "sys/class/infiniband")
    )
    assert alarms(root) == (set(), set())
    assert alarms(change(root, 0, {"rate": "200 Gb/sec (1X XDR)"}))[0] == {("port.rate", "mlx5_0:1")}


def test_a_roce_node_may_have_infiniband_ports_without_a_cable(tmp_path):
    uncabled = infiniband("mlx5_1", pci="0000:01:00.1", state="DOWN", phys_state="Disabled", lid=0xFFFF, sm_lid=0)
    assert counting(facts(roce(pci="0000:01:00.0"), uncabled)) == ["mlx5_0"]
    assert alarms(unplug(write(rails(tmp_path, "Ethernet"), adapter(8)), 8)) == (set(), set())


@pytest.mark.parametrize("layer", ["InfiniBand", "Ethernet"])
@pytest.mark.parametrize(
    "files",
    [{"state": "1: DOWN", "phys_state": "3: Disabled"}, FOUR_PCIE_LANES, {"gids/1": ZERO_GID}],
    ids=["down", "narrow", "no address"],
)
def test_a_management_port_fails_the_node_only_once_it_has_carried_rdma(tmp_path, layer, files):
    root = management(rails(tmp_path, layer), **files, **{"counters/port_rcv_data": 900_000})
    failures, warnings = alarms(root)
    assert (failures, len(warnings)) == (set(), 1)
    assert "mlx5_8" not in run("expect", "--root", root)[1]
    assert alarms(change(root, 8, BUSY)) == (warnings, set())


def test_roce_rails_count_beside_one_infiniband_port(tmp_path):
    root = change(write(rails(tmp_path, "Ethernet"), adapter(8)), 3, FOUR_PCIE_LANES)
    assert alarms(root)[0] == {("pci.link", "0000:04:00.0")}


def test_a_port_with_roce_off_has_an_empty_table_and_leaves_no_doubt(tmp_path):
    root = management(rails(tmp_path))
    table = root / "sys/class/infiniband/mlx5_8/ports/1/gids"
    shutil.rmtree(table)
    table.mkdir()
    assert alarms(root) == (set(), {("address.gid", "mlx5_8:1")})
    assert ("address.gid", "mlx5_8:1") not in named(check("--root", root), "unknown")


@pytest.mark.parametrize(
    "others",
    [
        [roce("mlx5_1"), roce("mlx5_2")],
        [roce("mlx5_1", gids=LINK_LOCAL)],
        [roce("mlx5_1", gids=())],
        [roce("mana_0", "mana")],
    ],
    ids=["a bond across cards", "no address", "RoCE off", "mana"],
)
@pytest.mark.parametrize("rail", [infiniband(), roce(gids=mlx5_gids("10.7.0.1"))], ids=["infiniband", "roce"])
def test_a_port_that_cannot_be_a_rail_is_neither_probed_nor_needed(rail, others):
    found = facts(rail, *others)
    assert counting(found) == ["mlx5_0"]
    assert [probes_for(Case(found, level="full"), other, other.ports[0]) for other in others] == [[]] * len(others)
    failed = [Outcome("rc", other.ports[0].name, "failed") for other in others]
    assert judge(found, **probed(Outcome("rc", "mlx5_0:1", "ok"), *failed)).verdict == "ready"


def test_traffic_on_a_management_port_vouches_for_nothing():
    found = facts(infiniband(state="INIT"), roce("mlx5_1"))
    assert only(judge(found, **probed(Outcome("rc", "mlx5_1:1", "ok"))), "fail").subject == "mlx5_0:1"


def test_a_management_port_is_probed_when_it_is_named():
    case = Case(facts(infiniband(), roce("mlx5_1")), level="quick", selection=("mlx5_1",))
    assert [probes_for(case, *pair) for pair in case.ports] == [["rc"]]


@pytest.mark.parametrize("keys", [{"management": True}, {"model": "MT4129"}], ids=["as root", "as a user"])
def test_no_function_of_a_bridge_to_nvswitches_counts(keys):
    own = {"rate": 100.0, "state": "INIT", "model": keys.get("model")}
    bridge = [
        infiniband(f"mlx5_{n + 1}", pci=f"0000:05:00.{n}", **{**own, **(keys if n < 2 else {})}) for n in range(4)
    ]
    found = facts(infiniband(pci="0000:01:00.0"), *bridge)
    assert (counting(found), judge(found).verdict) == (["mlx5_0"], "ready")


def test_the_device_for_a_ports_planes_does_not_make_its_card_a_bridge():
    assert counting(facts(infiniband(pci="0000:01:00.0"), infiniband("smi0", pci="0000:01:00.0", management=True)))


def test_a_roce_port_without_an_address_fails_unless_none_is_wanted():
    found = facts(roce(gids=LINK_LOCAL), network=Network((netdev(addresses=()),), ""))
    assert only(judge(found, {"ports": [{"device": "mlx5_0"}]}), "fail").check == "address.gid"
    assert only(judge(found), "unknown").check == "address.gid"  # Nothing shows that it should have one.
    result = judge(found, {"ports": [{"device": "mlx5_0", "address": False}]})
    assert (result.verdict, having(result, "warn")) == ("ready", [])
    case = Case(found)
    assert case.gids(*case.ports[0])[0].type == "IB/RoCE v1"  # Version 2 would need the address on the interface.


def test_a_limited_member_is_not_failed_for_a_loopback_that_cannot_work():
    found = facts(infiniband(), infiniband("mlx5_1", pkeys=(PKey(0, 0x0001),)))
    result = judge(found, **probed(Outcome("rc", "mlx5_0:1", "ok")))
    assert (result.verdict, only(result, "skip").observed) == ("ready", "a limited member cannot send to itself")

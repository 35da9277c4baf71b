"""Expectations as admins write them: patterns, ranges of firmware, and slips of the pen."""

import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import inventory
from support.captures import change, check, named, rails, run, unpack, unplug
from support.nodes import (
    card,
    facts,
    having,
    infiniband,
    judge,
    mlx5_gids,
    module,
    netdev,
    node_file,
    only,
    probed,
    roce,
)

from rdmakit.base.frozen import replace
from rdmakit.checks.case import Case
from rdmakit.facts.gather import gather
from rdmakit.facts.tree import Tree
from rdmakit.mesh.local_ports import local_ports_of
from rdmakit.mesh.rails import rail_pairs
from rdmakit.model import firmware
from rdmakit.model.expectation import Expectation, parse
from rdmakit.model.facts import Network
from rdmakit.model.probes import Outcome
from rdmakit.node.expect import derive
from rdmakit.plans.expectation_file import as_document
from rdmakit.plans.expected import after_install
from rdmakit.schedulers.faults import is_fit

BOARD = "MT_0000000838"
FOUR = {"ports": [{"device": "mlx5_[0-3]", "count": 4, "min_rate": 400}]}
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def node(*numbers, **changes):
    return facts(*(infiniband(f"mlx5_{n}", **changes.get(f"mlx5_{n}", {})) for n in numbers))


def port(**keys):
    return {"ports": [{"device": "mlx5_0", **keys}]}


def doubt(found, expect):
    """Return the words of the one finding that makes the verdict `unknown`."""
    result = judge(found, expect)
    (finding,) = (one for one in having(result, "unknown") if not one.advisory)
    assert result.verdict == "unknown"
    return f"{finding.observed} {finding.fix}"


def test_a_pattern_holds_each_port_that_it_matches_to_its_keys():
    assert judge(node(0, 1, 2, 3), FOUR).verdict == "ready"
    slow = only(judge(node(0, 1, 2, 3, mlx5_2={"rate": 200.0}), FOUR), "fail")
    assert (slow.check, slow.subject) == ("port.rate", "mlx5_2:1")


@pytest.mark.parametrize("numbers", [(0, 1, 3), (0, 1, 3, 4)])
def test_a_count_misses_an_adapter_that_is_gone(numbers):
    assert [found.check for found in having(judge(node(*numbers), FOUR), "fail")] == ["device.count"]


def test_a_node_without_any_device_is_told_so_once():
    assert only(judge(node(), FOUR), "fail").check == "device.present"


def test_an_adapter_without_its_driver_is_the_cause_of_a_short_count():
    slots = [f"0000:0{n}:00.0" for n in range(4)]
    devices = [infiniband(f"mlx5_{n}", pci=slots[n]) for n in range(3)]
    result = judge(facts(*devices, pci=(*map(card, slots[:3]), card(slots[3], driver=""))), FOUR)
    assert (only(result, "fail").subject, only(result, "blocked").check) == (slots[3], "device.count")


def test_a_pattern_without_a_count_says_that_it_misses_no_adapter():
    result = judge(node(0, 1), {"ports": [{"device": "mlx5_[0-9]"}]})
    assert result.verdict == "ready"
    assert "device.count" in [found.check for found in having(result, "unknown")]


def test_with_a_count_the_link_layer_narrows_the_pattern_and_without_one_it_is_demanded():
    found, entry = facts(infiniband(), roce("mlx5_1")), {"device": "mlx5_*", "link_layer": "InfiniBand"}
    both = [{**entry, "count": 1}, {**entry, "link_layer": "Ethernet", "count": 1}]
    assert judge(found, {"ports": both}).verdict == "ready"
    assert only(judge(found, {"ports": [{**entry, "count": 2}]}), "fail").check == "device.count"
    assert only(judge(found, {"ports": [entry]}), "fail").check == "port.link_layer"


def test_a_named_port_overrides_single_keys_of_a_pattern_and_is_counted():
    expect = {"ports": [{**FOUR["ports"][0], "min_width": 4}, {"device": "mlx5_2", "min_rate": 200}]}
    assert judge(node(0, 1, 2, 3, mlx5_2={"rate": 200.0}), expect).verdict == "ready"
    assert "lanes" in only(judge(node(0, 1, 2, 3, mlx5_2={"rate": 200.0, "width": 2}), expect), "fail").cause


def test_a_pattern_passes_over_ignored_devices_and_spare_functions():
    found = node(0, 1, 2, mlx5_1={"state": "INIT"}, mlx5_2={"state": "DOWN", "virtual_function": True})
    assert judge(found, {"ports": [{"device": "mlx5_*", "count": 1}], "ignore": ["mlx5_1"]}).verdict == "ready"


def test_a_short_count_can_be_waived_by_its_pattern_and_does_not_concern_one_named_device():
    waiver = {"check": "device.count", "subject": "mlx5_[0-3]", "reason": "on order", "expires": "2999-01-01"}
    assert judge(node(0, 1, 2), {**FOUR, "waivers": [waiver]}).verdict == "ready"
    assert judge(node(0, 1, 2), FOUR, selection=("mlx5_0",)).verdict == "ready"


def test_the_mesh_gets_the_ports_of_a_pattern():
    offered = local_ports_of(Case(node(0, 1, 2, 3, 4), parse(FOUR, "test")), "quick").hello.offers
    assert [one.port for one in offered if one.required] == [f"mlx5_{n}:1" for n in range(4)]


def test_the_h100_node_meets_a_pattern_and_a_least_firmware(tmp_path):
    root, path = unpack("gpud-h100-sysfs/*.gz", tmp_path / "root"), tmp_path / "e.json"
    for least, failures in (("28.39", 0), ("28.42", 8)):
        path.write_text(json.dumps({"ports": [{"device": "mlx5_[0-9]", "count": 8, "firmware": f">={least}"}]}))
        findings = check("--root", root, "--expect", path)
        assert (len(named(findings, "fail")), ("device.count", "mlx5_[0-9]") in named(findings, "pass")) == (
            failures,
            True,
        )


@pytest.mark.parametrize(
    ("stated", "verdict"),
    [
        (">=28.39", "ready"),
        (">= 28.41.1000", "ready"),
        (">=28.9", "ready"),
        (">=28.41.1001", "not-ready"),
        (">=28.100", "not-ready"),
        (["28.39.1002", "28.41.1000"], "ready"),
        (["28.39.1002", ">=28.43"], "not-ready"),
        ([">=22.39", ">=28.43"], "not-ready"),
        *((slip, "unknown") for slip in ("28.41", "28.41.*", ">28.39", "=>28.39", ">=", ">=v28", ">=28.39,<29")),
        (f"28.41.1000 ({BOARD})", "unknown"),
    ],
)
def test_firmware_may_be_a_least_version_or_a_list(stated, verdict):
    for expect in (port(firmware=stated), {"firmware": {BOARD: stated}}):
        assert judge(node(0), expect).verdict == verdict


@SEEDED
@given(*[st.tuples(*[st.integers(0, 2000)] * 3)] * 2, st.text("0123456789.>= x", max_size=9))
def test_versions_are_ordered_by_their_numbers_and_any_demand_is_answered(one, other, text):
    first, second = ("{}.{}.{:04}".format(*numbers) for numbers in (one, other))
    assert firmware.is_older(first, second) == (one < other) == (not firmware.meets(first, (f">={second}",)))
    assert firmware.can_hold(text, first) or not firmware.meets(first, (text,))
    assert firmware.meets(text, (text,))


@pytest.mark.parametrize(
    ("expect", "words"),
    [
        *(
            ({"firmware": {key: "1.2.3"}}, f"did you mean '{BOARD}'")
            for key in ("MT_000000838", BOARD.lower(), "mlx5_0")
        ),
        ({"firmware": {"DEL0000000036": "1.2.3"}}, f"the boards of this node are: {BOARD}"),
        (port(netdev="eht1"), "there is no interface eht1 did you mean 'eth1'"),
        (port(netdev="eht1", mtu=1500, address=True), "there is no interface eht1 did you mean 'eth1'"),
        (port(netdev="bond0"), "there is no interface bond0"),
        (port(netdev="eth0"), "eth0 is not above this port"),
        (port(min_rate=100000), "did you mean 100?"),
        (port(min_width=4), "only InfiniBand has min_width"),
        (port(pkeys=["0x8001"]), "only InfiniBand has pkeys"),
        (port(device="mxl5_*"), "did you mean 'mlx5_*'"),
        (port(device="mlx5_[0-11]"), "one character"),
        *(
            (port(device=name), "neither")
            for name in ("mlx5_{0..7}", "mlx5_0,mlx5_1", r"mlx5_\d+", "mlx5_.*", "mlx5_[0")
        ),
        ({"ignore": ["mlx5_[4-11]"]}, "one character"),
        ({"waivers": [{"check": "port.stat", "subject": "*", "reason": "x", "expires": "2999-01-01"}]}, "'port.state'"),
    ],
    ids=str,
)
def test_a_demand_that_can_never_match_is_unknown_with_the_likely_typo(expect, words):
    assert words in doubt(facts(roce(), network=Network((netdev("eth0", "10.9.0.1"), netdev()), "eth1")), expect)


def test_a_misspelt_interface_hides_no_fault_of_the_real_one():
    assert only(judge(facts(roce()), port(netdev="eht1", mtu=9000)), "fail").observed == "eth1 has MTU 1500"


def test_a_misspelt_entry_of_interfaces_fails_with_the_likely_name():
    assert only(judge(facts(roce()), {"interfaces": [{"name": "eht1"}]}), "fail").fix == "did you mean 'eth1'?"


def test_a_vlan_that_is_gone_is_a_fault_and_no_typo():
    result = judge(facts(roce()), port(netdev="eth1.100", address=True))
    assert (only(result, "fail").check, having(result, "unknown")) == ("address.ip", [])


def test_a_pattern_with_more_ports_than_its_count_or_with_one_ports_key_is_unknown():
    assert "its count is 1" in doubt(node(0, 1), port(device="mlx5_*", count=1))
    assert "cannot all have the pci" in doubt(node(0, 1), port(device="mlx5_*", count=2, pci="0000:01:00.0"))


def test_a_table_may_hold_the_boards_of_other_nodes_but_no_misspelling_of_one_here():
    found, table = node(0, 1, mlx5_1={"board_id": "MT_0000000359"}), {BOARD: ">=28.39"}
    other = judge(found, {"firmware": {**table, "MT_0000000358": "1.2.3"}})
    assert (other.verdict, "mlx5_1" in [one.subject for one in having(other, "unknown")]) == ("ready", True)
    assert "'MT_0000000359'" in doubt(found, {"firmware": {**table, "MT_000000359": "1.2.3"}})


def labels(found):
    return {one.pci: port.rail for one in found.devices for port in derive(found).ports if port.device == one.name}


def test_like_nodes_get_the_same_rails_whatever_their_names_and_dead_adapters():
    slots = [f"0000:{bus}:00.0" for bus in ("18", "40", "9a")]
    whole = [infiniband(f"mlx5_{n}", pci=slot) for n, slot in enumerate(slots)]
    renamed = [infiniband(f"mlx5_{2 - n}", pci=slot) for n, slot in enumerate(slots)]
    dead = [infiniband(pci=slots[0], state="DOWN", phys_state="Polling", lid=0), *whole[1:]]
    wanted = dict(zip(slots, ("ib-0", "ib-1", "ib-2"), strict=True))
    assert labels(Case(facts(*whole))) == labels(Case(facts(*reversed(renamed)))) == wanted
    assert labels(Case(facts(*dead))) == {slot: wanted[slot] for slot in slots[1:]}


def test_rails_are_numbered_before_side_networks_and_empty_sockets_get_no_number():
    storage = infiniband("mlx5_0", pci="0000:01:00.0", model="MT4123")
    empty = infiniband("mlx5_1", pci="0000:02:00.0", state="DOWN", phys_state="Polling", lid=0)
    cabled = [infiniband(f"mlx5_{n}", pci=f"0000:0{n}:00.1") for n in (2, 3)]
    ports = derive(Case(facts(storage, empty, *cabled, roce("mlx5_4", pci="0000:04:00.0")))).ports
    assert [one.rail for one in ports] == ["ib-2", "ib-0", "ib-1", "roce-0"]


def test_expect_keeps_a_pattern_and_a_least_firmware_and_refuses_a_node_that_misses_them(tmp_path):
    root, path = rails(tmp_path / "root", count=3), tmp_path / "e.json"
    kept = {"ports": [{"device": "mlx5_[01]", "count": 2}], "firmware": {"MT_0000000001": ">=28.1"}}
    path.write_text(json.dumps(kept))
    assert run("expect", "--root", root, "--output", path) == (0, "", "")
    written = json.loads(path.read_text())
    assert ([one["device"] for one in written["ports"]], written["firmware"]) == (
        ["mlx5_[01]", "mlx5_2"],
        kept["firmware"],
    )
    old = change(root, 0, {"../../fw_ver": "28.0.1000"})
    assert "expected firmware, >=28.1" in run("expect", "--root", old, "--output", path)[2]
    assert "expects mlx5_1:1" in run("expect", "--root", unplug(root, 1), "--output", path)[2]
    assert json.loads(path.read_text()) == written


def test_the_peer_memory_module_is_loaded_by_a_command_only_where_it_can_load():
    def commands(*others):
        modules = [module("nvidia"), module("nvidia_peermem", loaded=False), *others]
        system = replace(node(0).system, kernel="5.4")
        result = judge(facts(infiniband(), modules=modules, system=system), {"gpudirect": True})
        return only(result, "fail").commands

    assert (commands(module("mlx_compat")), commands()) == (("modprobe nvidia_peermem",), ())


def test_the_rails_that_expect_wrote_for_two_kinds_of_node_yield_to_their_subnets():
    def offers(host, *subnets):
        devices, netdevs = [], []
        for n, subnet in enumerate(subnets):
            address = f"10.{subnet}.0.{host}"
            devices.append(roce(f"mlx5_{n}", netdev=f"eth{n}", gids=mlx5_gids(address, f"eth{n}")))
            netdevs.append(netdev(f"eth{n}", address))
        case = Case(facts(*devices, network=Network(tuple(netdevs), "eth0")))
        return local_ports_of(replace(case, expectation=derive(case)), "quick").hello.offers

    ((gpu, storage),) = rail_pairs(offers(1, 1, 2, 9), offers(2, 9))
    assert (gpu.rail, storage.rail) == ("roce-2", "roce-0")


def test_the_inventory_keeps_a_pattern_beside_ignored_and_software_devices():
    stated = {"ports": [{"device": "mlx5_*", "count": 1}], "ignore": ["mlx5_?0", "mlx5_?"]}
    soft = [{"name": "rxe0", "type": "rxe", "netdev": "eth1"}]
    written = after_install(Expectation(), inventory.settings(expect=stated, soft_devices=soft))
    assert [(one.device, one.count) for one in parse(as_document(written), "test").ports] == [
        ("mlx5_*", 1),
        ("rxe0", None),
    ]


def test_a_quick_check_reads_the_p_keys_that_a_pattern_expects(tmp_path):
    root = change(rails(tmp_path, count=1), 0, {"pkeys/0": "0xffff", "pkeys/1": "0x8001", "pkeys/2": "0x0000"})
    wanted = parse({"ports": [{"device": "mlx5_*", "pkeys": ["0x8001"]}]}, "test")
    (device,) = gather(Tree(str(root)), wanted, time.monotonic() + 60, brief=True).devices
    assert [key.value for key in device.ports[0].pkeys] == [0xFFFF, 0x8001]


@pytest.mark.parametrize(
    ("count", "own", "verdict"), [(4, False, "not-ready"), (2, False, "ready"), (4, True, "ready")]
)
def test_a_pattern_counts_what_a_container_was_given_unless_it_is_the_hosts(count, own, verdict):
    withheld = {"uverbs": node_file(found="missing")}
    pod = node(0, 1, 2, 3, mlx5_2=withheld, mlx5_3=withheld)
    pod = replace(pod, system=replace(pod.system, private_dev=True))
    assert judge(pod, {"ports": [{"device": "mlx5_*", "count": count}]}, own_expectation=own).verdict == verdict


def test_a_lost_adapter_is_no_misspelling_of_one_that_another_entry_expects():
    expect = {"ports": [{"device": f"ibp{bus}s0f*", "count": 1} for bus in (24, 26)]}
    assert only(judge(facts(infiniband("ibp24s0f0")), expect), "fail").check == "device.count"


@pytest.mark.parametrize(
    ("entry", "fit"), [({"device": "mlx5_[1-11]"}, False), ({"device": "mlx5_1", "min_rate": 4e5}, True)]
)
def test_no_gate_opens_while_a_slip_hides_whole_ports(entry, fit):
    moved = probed(*(Outcome("rc", f"mlx5_{n}:1", "ok") for n in (0, 1)))
    result = judge(node(0, 1), {"ports": [{"device": "mlx5_0"}, entry]}, **moved)
    assert (result.verdict, is_fit(result)) == ("unknown", fit)

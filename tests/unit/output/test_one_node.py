"""One node's text says each fault once, the worst first, and keeps commands apart from advice."""

import re

import pytest
from support import broken_nodes
from support.captures import change, rails, run, unpack
from support.faults import printed_commands
from support.lab import succeed
from support.nodes import card, facts, infiniband, judge, netdev, only, roce

from rdmakit.base.frozen import replace
from rdmakit.checks import engine
from rdmakit.model import result_file
from rdmakit.model.facts import Network
from rdmakit.model.findings import Finding, Result
from rdmakit.model.firmware_settings import AdapterFirmware
from rdmakit.output.text import as_text

SLOW = Finding("fail", "p1", "100 Gb/s", "It is slow.", "reseat it", check="port.rate")


def blocks(text):
    return [block for block in text.split("\n\n") if re.match("FAIL|WARN|UNKNOWN", block)]


def shown(*findings, source="live"):
    return as_text(Result("check", "n1", "full", source, findings))


def test_the_h100_node_leads_with_the_link_that_drops_and_ends_with_what_the_capture_lacks(tmp_path):
    drops, others, gaps = blocks(run("check", "--root", unpack("gpud-h100-sysfs/*.gz", tmp_path))[1])
    assert drops.startswith("WARN port.counters  mlx5_1:1\n")
    assert "mstlink) -d mlx5_1 -m -c\n" in drops
    assert printed_commands(drops) == ["perfquery -R -C mlx5_1 -P 1"]
    assert all(f"mlx5_{name}:1" in others for name in (0, 4, 5, 6, 7, 8, 9, "bond_0"))
    assert len(printed_commands(others)) == 7
    assert (gaps.split()[0], "module.loadable" in gaps, "address.gid" in gaps) == ("UNKNOWN", True, True)


def test_old_firmware_on_all_adapters_is_one_block_below_the_dead_port(tmp_path):
    root = change(rails(tmp_path / "root"), 5, {"state": "1: DOWN", "phys_state": "2: Polling"})
    (tmp_path / "e.json").write_text('{"firmware": {"MT_0000000001": ">=28.39"}}')
    dead, firmware, _ = blocks(run("check", "--root", root, "--expect", tmp_path / "e.json")[1])
    assert (dead.split()[:3], firmware.split()[1]) == (["FAIL", "port.state", "mlx5_5:1"], "device.firmware")
    assert ("mlx5_6, mlx5_7" in firmware, "mstflint" in firmware) == (True, True)


def test_ports_with_one_cause_keep_each_their_figures_and_the_commands_say_whose_they_are():
    first, second = replace(SLOW, look=("ask p1",)), replace(SLOW, subject="p2", observed="50 Gb/s", look=("ask p2",))
    (block,) = blocks(shown(first, second, replace(first, subject="p3")))
    assert "p1, p3: 100 Gb/s\n  seen   p2: 50 Gb/s\n" in block
    assert "for p1, and likewise for the others:\n         ask p1" in block


@pytest.mark.parametrize("other", [{"cause": "Other."}, {"fix": "other"}, {"scope": "fabric"}, {"repair_tag": "qos"}])
def test_findings_that_differ_in_more_than_their_figures_stay_apart(other):
    assert len(blocks(shown(SLOW, replace(SLOW, subject="p2", **other)))) == 2


@pytest.mark.parametrize(
    ("source", "cause", "first"), [("root", "", "WARN"), ("root", "A typo.", "UNKNOWN"), ("live", "", "UNKNOWN")]
)
def test_only_what_a_capture_lacks_comes_after_the_warnings(source, cause, first):
    doubt = Finding("unknown", "p2", "it cannot be read", cause, check="port.state")
    assert blocks(shown(replace(SLOW, status="warn"), doubt, source=source))[0].split()[0] == first


def test_a_saved_scan_is_not_headed_by_the_machine_that_read_it():
    assert as_text(Result("fabric", "laptop", "passive", "snapshot", (SLOW,))).startswith("The saved scan: NOT READY")


def test_no_advice_is_a_command_or_has_one_joined_to_it_and_each_look_can_be_typed():
    findings = [found for _, case in broken_nodes.cases(every=11) for found in engine.judge(case)]
    tools = "lspci|ethtool|dmesg|sminfo|ibportstate|mlxconfig|perfquery|devlink|getent|driverctl|systemctl"
    assert {found.fix for found in findings if re.search(rf"(^|; |: |\()({tools}) ", found.fix)} == set()
    lines = {line for found in findings for line in found.look}
    assert len(lines) > 5
    assert [line for line in lines if re.search(r"\b(ADDRESS|DEVICE|INTERFACE|None)\b", line)] == []
    succeed("sh", "-nc", "\n".join(lines))


@pytest.mark.parametrize(
    ("reader", "tool"),
    [("mlxconfig", "mlxlink"), ("mstconfig", "mstlink"), ("", "$(command -v mlxlink || echo mstlink)")],
)
def test_a_slow_link_has_the_commands_that_show_its_module_and_name_its_switch(reader, tool):
    found = facts(infiniband(pci="0000:68:00.0"), firmware=(AdapterFirmware(("mlx5_0",), tool=reader),))
    result = judge(found, {"ports": [{"device": "mlx5_0", "min_rate": 800}]})
    look = only(result, "fail").look
    assert look[:2] == (f"{tool} -d 0000:68:00.0 -m -c", "smpquery -C mlx5_0 -P 1 -D nodedesc 0,1")
    stored = result_file.sound_result(result_file.as_document(result))
    assert only(stored, "fail").look == look


@pytest.mark.parametrize(("address", "setting"), [("0000:68:00.0", "P1"), ("0000:68:00.1", "P2")])
def test_the_link_type_is_set_for_the_cards_own_number_of_the_port(address, setting):
    found = facts(infiniband(pci=address), pci=(card(address),))
    failure = only(judge(found, {"ports": [{"device": "mlx5_0", "link_layer": "Ethernet"}]}), "fail")
    assert [line.partition(" -d ")[2] for line in failure.commands] == [f"{address} -y set LINK_TYPE_{setting}=ETH"]


def test_no_look_makes_the_kernel_load_the_rdma_core():
    def looks(found):
        result = judge(found, {"ports": [{"device": "mlx5_0"}, {"device": "mlx5_9"}]})
        return {line for one in result.findings for line in one.look}

    assert "rdma link" in looks(facts(infiniband(), pci=None))
    assert "rdma link" not in looks(replace(facts(), devices=(), modules=(), pci=None))


def test_an_mtu_that_no_role_sets_says_how_it_lasts():
    found = facts(roce(), network=Network((netdev(mtu=1500),)))
    failure = only(judge(found, {"ports": [{"device": "mlx5_0", "mtu": 9000}]}), "fail")
    assert (failure.until_reboot, failure.repair_tag, "network profile" in failure.fix) == (True, "", True)

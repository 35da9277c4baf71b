"""`rdmakit history`, and what `check` makes of its readings."""

import json
import os
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
from support import captures, nodes
from support.histories import Recorded

from rdmakit.base.frozen import replace
from rdmakit.facts import history_marks, link_health
from rdmakit.facts.history_reading import Moment, PortReading
from rdmakit.facts.history_rows import Rows
from rdmakit.facts.history_step import Interval
from rdmakit.facts.tree import Tree
from rdmakit.model.facts import LogLine
from rdmakit.model.history import Flap, History, PortHistory
from rdmakit.node import recording
from rdmakit.schedulers import faults

HOUR, DAY = 3600, 86400
DOWN, UP = {"state": "1: DOWN", "phys_state": "2: Polling"}, {"state": "4: ACTIVE", "phys_state": "5: LinkUp"}


@pytest.fixture
def node(tmp_path, monkeypatch):
    found = Recorded(tmp_path, monkeypatch)
    found.record(0)
    return found


@pytest.fixture
def flapped(node):
    node.counters(0, link_downed=3)
    node.record()
    return node


def tree_of(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


def test_a_healthy_node_stays_ready_through_500_readings_a_counter_reset_and_a_reboot(node):
    for number in range(500):
        node.counters(0, port_rcv_packets=number % 200 * 10**9)
        if number == 200:
            node.counters(0, link_downed=0)
        if number == 400:
            node.reboot()
            node.counters(0, link_downed=1)
        node.record()
    assert (node.failures(), node.run("history")[0]) == (set(), 0)
    assert node.said() == node.said("port.history") == []
    assert [(port["readings"], port["flaps"], port["errors"]) for port in node.listed().values()] == [(501, [], [])] * 2


def test_one_drop_in_the_night_fails_the_morning_and_clears_after_a_day(flapped):
    flapped.record(14 * HOUR)
    (found,) = flapped.said()
    assert (found["status"], found["subject"], found["scope"]) == ("fail", "mlx5_0:1", "fabric")
    assert "2027-01-15T08:01:00Z" in found["observed"]
    assert "wait 10 h" in found["fix"]
    code, text, _ = flapped.run("history")
    assert code == flapped.run("check", "--level", "quick")[0] == 1
    assert "mlx5_0:1: 1 flap, no errors\n  2027-01-15T08:01:00Z  link down, in the 60 s before\n" in text
    flapped.record(10 * HOUR + 1)
    assert flapped.said() == []
    assert flapped.flaps("mlx5_0:1") == [(1, "")]
    assert flapped.listed("12h")["mlx5_0:1"]["flaps"] == []


def test_a_mended_link_passes_and_keeps_its_record_until_it_drops_again(flapped):
    flapped.counters(0, link_downed=4)  # The new cable is plugged in.
    assert flapped.run("history", "--mended", "mlx5_0:1")[0] == 0
    assert flapped.said() == []
    assert flapped.flaps("mlx5_0:1") == [(1, "mended")] * 2
    flapped.counters(0, link_downed=5)
    flapped.record()
    assert "1 time(s)" in flapped.said()[0]["observed"]


def test_all_links_can_be_mended_at_once(flapped):
    assert (flapped.run("history", "--mended", "all")[0], flapped.said()) == (0, [])


def test_a_store_that_is_locked_hides_no_flap(flapped):
    with closing(sqlite3.connect(flapped.store, isolation_level=None)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        assert [found["status"] for found in flapped.said()] == ["fail"]


def test_a_drop_since_the_last_reading_counts_before_it_is_recorded_and_only_once(node):
    node.counters(0, link_downed=3)
    assert len(node.said()) == 1
    node.record()
    assert node.flaps("mlx5_0:1") == [(1, "")]


def test_the_kernels_log_gives_the_time_and_no_second_finding(node):
    node.log("mlx5_core 0000:02:00.0 eth1: Link up", ago=3000)
    node.wait(60)
    for ago, text in ((45, "eth1: Link down"), (44.9, "mlx5_1: Port: 1 Link DOWN"), (40, "eth1: Link up")):
        node.log(f"mlx5_core 0000:02:00.0 {text}", ago)
    node.interface("eth1", carrier_down_count=2)
    node.record(0)
    assert [(flap["time"], flap["within"]) for flap in node.listed()["mlx5_1:1"]["flaps"]] == [
        ("2027-01-15T08:00:15Z", 0)
    ]
    assert [found["status"] for found in node.said()] == ["fail"]


def test_a_drop_from_before_the_first_reading_is_still_a_warning(node):
    for ago, word in ((900, "up"), (600, "down"), (590, "up")):
        node.log(f"mlx5_core 0000:02:00.0 eth1: Link {word}", ago)
    assert [found["status"] for found in node.said()] == ["warn"]


@pytest.mark.parametrize("counted_late", [False, True])
def test_a_long_drop_is_one_flap(node, counted_late):
    captures.change(node.root, 0, {**DOWN, "counters/link_downed": 2 if counted_late else 3})
    node.record()
    node.record()
    captures.change(node.root, 0, {**UP, "counters/link_downed": 3})
    node.record()
    assert node.flaps("mlx5_0:1") == [(1, "")]


def test_flaps_before_and_some_minutes_after_a_reboot_count_and_those_of_the_boot_do_not(flapped):
    flapped.reboot()
    flapped.record(0)
    flapped.counters(0, link_downed=1)
    flapped.record()
    flapped.record()
    flapped.counters(0, link_downed=2)
    flapped.record()
    assert flapped.flaps("mlx5_0:1") == [(1, ""), (1, "boot"), (1, "")]


def test_the_log_shows_drops_before_a_boots_first_reading(node):
    node.reboot(uptime=500)
    for at, word in ((150, "down"), (160, "up"), (170, "down"), (175, "up"), (400, "down"), (405, "up")):
        node.log(f"mlx5_core 0000:02:00.0 eth1: Link {word}", 500 - at)
    node.record(0)
    assert node.flaps("mlx5_1:1") == [(1, "boot"), (1, "")]


@pytest.mark.parametrize(("readings", "excuse"), [(1, "shutdown"), (2, "")])
def test_only_a_link_that_went_down_in_a_boots_last_reading_went_down_with_the_node(node, readings, excuse):
    captures.change(node.root, 0, {**DOWN, "counters/link_downed": 3})
    for _ in range(readings):
        node.record()
    node.reboot()
    captures.change(node.root, 0, UP)
    assert node.flaps("mlx5_0:1") == [(1, excuse)]
    node.record()
    assert node.flaps("mlx5_0:1") == [(1, excuse)]


def test_a_drop_during_a_change_of_ours_does_not_count(node, monkeypatch):
    monkeypatch.setattr(time, "clock_gettime", lambda _: node.uptime)
    monkeypatch.setattr(history_marks, "Tree", lambda: Tree(str(node.root)))
    history_marks.note_change(900, str(node.state))
    node.counters(0, link_downed=3, symbol_error=500)
    node.record()
    history_marks.note_change(10, str(node.state))
    node.record()
    assert node.said() == node.listed()["mlx5_0:1"]["errors"] == []
    node.counters(0, link_downed=4)
    node.record()
    assert node.flaps("mlx5_0:1") == [(1, "change"), (1, "")]


def test_noting_a_change_leaves_nothing_without_a_history_and_never_raises(tmp_path):
    history_marks.note_change(60, str(tmp_path / "history"))
    assert not list(tmp_path.iterdir())
    (tmp_path / "changes.new").mkdir()
    history_marks.note_change(60, str(tmp_path))
    assert not (tmp_path / "changes").exists()


def test_an_interface_that_is_set_down_and_up_again_did_not_flap(node):
    node.interface("eth1", flags="0x1002", carrier_down_count=2)
    captures.change(node.root, 1, DOWN)
    node.record()
    node.interface("eth1", flags="0x1003", carrier_down_count=3)
    captures.change(node.root, 1, UP)
    node.record()
    assert node.flaps("mlx5_1:1") == [(1, "set-down")]


def test_a_new_interface_with_another_count_did_not_flap(node):
    node.interface("eth1", ifindex=9, carrier_down_count=4)
    node.record()
    assert node.flaps("mlx5_1:1") == []


def test_a_bonds_slave_flaps_while_the_bond_stays_up(node):
    node.interface("eth1", **{"bonding/slaves": "p0 p1"})
    for count in (1, 2):
        node.interface("p0", ifindex=7, carrier_down_count=1)
        node.interface("p1", ifindex=8, carrier_down_count=count)
        node.record()
    assert node.flaps("mlx5_1:1") == [(1, "")]


def test_ipoibs_carrier_counts_only_once_link_downed_is_saturated(node):
    captures.write((node.root / "sys/class/net/ib0").resolve(), {"dev_port": "0\n"})
    for count in (1, 2):
        node.interface("ib0", carrier_down_count=count)
        node.record()
    assert node.flaps("mlx5_0:1") == []
    node.counters(0, link_downed=255)
    node.record()
    node.interface("ib0", carrier_down_count=3)
    node.record()
    assert node.flaps("mlx5_0:1") == [(253, ""), (1, "")]
    assert node.listed()["mlx5_0:1"]["saturated"] == ["link_downed"]


def test_a_drop_right_after_a_counter_reset_counts(node):
    node.counters(0, link_downed=1)
    node.record()
    assert node.flaps("mlx5_0:1") == [(1, "")]


def test_a_flap_follows_its_adapter_through_swapped_names(flapped):
    flapped.swap_names()
    flapped.record()
    assert [found["subject"] for found in flapped.said()] == ["mlx5_1:1"]
    assert flapped.flaps("mlx5_0:1") == []


def test_a_replaced_adapter_starts_afresh(flapped):
    captures.change(flapped.root, 0, {"../../node_guid": "0200:0000:0000:0099", "counters/link_downed": 40})
    flapped.record()
    assert flapped.said() == flapped.flaps("mlx5_0:1") == []
    assert flapped.flaps("mlx5_0:1 gone") == [(1, "")]


@pytest.mark.parametrize("reboots", [False, True])
@pytest.mark.parametrize("step", [-1_800_000_000, -365 * DAY, 365 * DAY, 5000 * DAY])
def test_a_step_of_the_clock_neither_hides_nor_invents_a_flap(flapped, step, reboots):
    if reboots:
        flapped.reboot()
    for shift in (step, 0, -step):
        flapped.wall += shift
        flapped.record(HOUR)
        assert [found["subject"] for found in flapped.said()] == ["mlx5_0:1"]
        assert flapped.said("port.history") == []
    assert [flap["time"] for flap in flapped.listed()["mlx5_0:1"]["flaps"]] == ["2027-01-15T08:01:00Z"]


def test_a_flap_in_1970_gets_its_time_once_the_clock_is_set(node):
    node.wall -= 1_800_000_000
    node.counters(0, link_downed=3)
    node.record()
    node.wall += 1_800_000_000
    node.record()
    assert [flap["time"] for flap in node.listed()["mlx5_0:1"]["flaps"]] == ["2027-01-15T08:01:00Z"]


def test_all_cards_at_once_point_at_the_node(node):
    node.counters(0, link_downed=3)
    node.interface("eth1", carrier_down_count=2)
    node.record()
    assert [found["scope"] for found in node.said()] == ["node", "node"]


def test_the_drivers_own_reset_points_at_the_node(node):
    node.log("mlx5_core 0000:01:00.0: mlx5_health_try_recover:387:(pid 9): starting health recovery flow")
    node.counters(0, link_downed=3)
    node.record()
    assert [(found["scope"], "driver reset" in found["observed"]) for found in node.said()] == [("node", True)]


LIVE = PortReading("a/1", "mlx5_0:1", "c", "mlx5", ethernet=True, linked=True, instance=1, log_names=("eth1",))
OLD_LINE = LogLine("mlx5_core eth1: Link up", 3000)


@pytest.mark.parametrize(
    ("log", "instance", "excuse"),
    [
        ([OLD_LINE], 1, "reconfigured"),
        ([OLD_LINE, LogLine("mlx5_core eth1: Link up", 20)], 1, ""),  # It was back before the driver looked.
        ([], 1, ""),
        (None, 1, ""),
        ([OLD_LINE], 2, "reload"),
        ([OLD_LINE, LogLine("mlx5_core eth1: starting health recovery flow", 20)], 2, ""),
    ],
)
def test_a_lost_carrier_on_a_live_mlx5_is_excused_only_by_evidence(log, instance, excuse):
    def step(rows, uptime, reading):
        return Interval(rows, Moment(0, "b", uptime), (), lambda: log, live=True, recording=True).step([reading])

    first = step(Rows(), 4000, replace(LIVE, drop_counters={"carrier 3": 1}))
    later = replace(LIVE, drop_counters={"carrier 3": 2}, instance=instance)
    assert [flap.excuse for flap in step(Rows(first.node, {"a/1": first.ports[0]}), 4060, later).flaps] == [excuse]


def test_errors_are_listed_with_their_times_and_rates(node):
    for total, after in ((0, 600), (50, 60), (100, 60), (100, 3 * HOUR), (0, 60), (7, 60)):
        node.counters(0, symbol_error=total, port_rcv_packets=node.uptime)
        node.record(after)
    assert [tuple(spell.values()) for spell in node.listed()["mlx5_0:1"]["errors"]] == [
        ("symbol_error", "2027-01-15T08:10:00Z", "2027-01-15T08:12:00Z", 100, 3000),
        ("symbol_error", "2027-01-15T11:13:00Z", "2027-01-15T11:14:00Z", 7, 420),
    ]
    assert "symbol_error +100 until 2027-01-15T08:12:00Z, 3,000 an hour" in node.run("history")[1]


def test_a_stopped_recorder_is_said_and_fails_nothing(node):
    node.wait(HOUR)
    assert [found["status"] for found in node.said("port.history")] == ["warn"]
    assert "60 min ago" in node.run("check")[1]
    assert not node.failures()
    assert nodes.judge(nodes.facts(nodes.infiniband(), history=History(age=HOUR))).verdict == "ready"
    assert node.run("history")[0] == 3
    node.wait(30 * DAY)
    node.counters(0, link_downed=3)
    assert [found["status"] for found in node.said()] == ["warn"]


def test_a_port_that_the_recorder_has_not_read_is_said(node):
    captures.write(node.root, captures.adapter(2))
    assert [found["observed"] for found in node.said("port.history")] == ["there is no recent reading of mlx5_2:1"]
    node.record()
    assert node.said("port.history") == []


def test_lasting_errors_fail_the_node_until_the_link_is_mended(node):
    for total in range(100, 600, 100):
        node.counters(0, symbol_error=total)
        node.record()
    assert node.failures() == {("port.errors", "mlx5_0:1")}
    assert node.run("history")[0] == 1
    node.run("history", "--mended", "mlx5_0")
    node.record()
    assert (node.failures(), node.run("history")[0]) == (set(), 0)
    assert [spell["growth"] for spell in node.listed()["mlx5_0:1"]["errors"]] == [500]


@pytest.mark.parametrize("drops", [1, 2])
def test_the_gates_hold_back_a_node_whose_link_flapped(drops):
    history = History((PortHistory("mlx5_0:1", flaps=(Flap(age=9 * HOUR, drops=drops),)),), age=5)
    result = nodes.judge(nodes.facts(nodes.infiniband(), history=history))
    assert faults.stopping(result).check == "port.flaps"
    assert faults.keeps_flapping(result) == (drops > 1)


def test_a_capture_without_clocks_takes_many_readings_in_one_second(tmp_path):
    options = ("--root", captures.node(tmp_path / "root"), "--state", tmp_path / "state")
    for count in range(2, 12):
        captures.change(options[1], 0, {"counters/link_downed": count})
        assert captures.run("history", "--record", *options)[0] == 0
    assert [port["drops"] for port in json.loads(captures.run("history", "--format=json", *options)[1])["ports"]] == [
        9,
        0,
    ]


def test_the_real_capture_of_nine_adapters_is_recorded_and_its_flap_is_named(tmp_path):
    root = captures.unpack("gpud-h100-sysfs/*.gz", tmp_path / "root")
    options = ("--root", root, "--state", tmp_path / "state")
    assert len(json.loads(captures.run("history", "--record", "--format=json", *options)[1])["recorded"]) == 9
    assert captures.run("history", *options)[0] == 0
    counter = root / "sys/class/infiniband/mlx5_4/ports/1/counters/link_downed"
    counter.write_text(f"{int(counter.read_text()) + 1}\n")
    captures.run("history", "--record", *options)
    assert ("port.flaps", "mlx5_4:1") in captures.named(captures.check(*options), "fail")


def test_a_store_in_a_capture_is_read_and_nothing_is_written_there(flapped):
    shutil.copytree(flapped.state, flapped.root / "var/lib/rdmakit/history")
    flapped.wall += 3 * DAY
    before = tree_of(flapped.root)
    assert captures.named(captures.check("--root", flapped.root), "fail") == {("port.flaps", "mlx5_0:1")}
    assert captures.run("history", "--root", flapped.root)[0] == 1
    captures.run("snapshot", "--root", flapped.root, "--output", flapped.state / "snapshot")
    assert ("port.flaps", "mlx5_0:1") in captures.named(captures.check("--from", flapped.state / "snapshot"), "fail")
    for state in ((), ("--state", flapped.root / "new")):
        code, _, errors = captures.run("history", "--record", "--root", flapped.root, *state)
        assert (code, "never written to" in errors) == (2, True)
    assert tree_of(flapped.root) == before


def test_every_user_can_read_the_store_whatever_the_umask(tmp_path, monkeypatch):
    node, mask = Recorded(tmp_path, monkeypatch), os.umask(0o077)
    try:
        node.record()
    finally:
        os.umask(mask)
    assert [path.stat().st_mode & 0o777 for path in (node.state, node.store)] == [0o755, 0o644]


def test_a_driver_that_hangs_costs_only_its_error_counters(node, monkeypatch):
    tree, real = Tree(str(node.root)), link_health.counters
    tree.live, tree.outside = True, lambda path: f"{node.root}{tree.real(path)}"
    monkeypatch.setattr(recording, "READ_SECONDS", 1)
    monkeypatch.setattr(
        link_health, "counters", lambda *given: time.sleep(60 * (given[2].name == "mlx5_0")) or real(*given)
    )
    readings, problems = recording.read_ports(tree)
    assert problems == ["reading mlx5_0 hung for 1 s"]
    assert [sorted(reading.counters) for reading in readings] == [["link_downed"], ["link_downed", "symbol_error"]]


def test_bad_input_is_named(node):
    assert "no such port" in node.run("history", "--mended", "mlx5_7")[2]
    assert "no such folder" in captures.run("history", "--state", node.state / "none")[2]
    assert "not a folder" in captures.run("history", "--record", "--state", node.store)[2]
    assert "the history's store" in node.run("check", "--output", node.store)[2]


def test_a_node_that_keeps_no_history_is_told_how_to_start_one_and_not_to_mend_its_timer(node):
    code, text, _ = captures.run("history", "--root", node.root)
    assert (code, "rdmakit_history: true" in text, "timer" in text) == (3, True, False)
    (node.root / "var/lib/rdmakit/history").mkdir(parents=True)
    code, text, _ = captures.run("history", "--root", node.root)
    assert (code, "there is no reading" in text, "timer" in text) == (3, True, True)

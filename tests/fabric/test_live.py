"""`rdmakit fabric` on stand-ins for infiniband-diags, for what the simulator cannot be made to do."""

import json
import os

import pytest
from support.captures import rails, run, unplug, write
from support.fabrics import fat_tree

from rdmakit.facts.tree import Tree
from rdmakit.model import expectation

SCAN = fat_tree(2, 1, 4)[0]  # Of its 11 nodes leaf1 has GUID 0x10 and LID 1.


def port(device, physical="LinkUp", layer="InfiniBand"):
    lines = (f"Physical state: {physical}", "Port GUID: 0x21", f"Link layer: {layer}")
    return f"CA '{device}'\n\tPort 1:\n" + "".join(f"\t\t{line}\n" for line in lines)


def reading(counter="", nodes=11, failures=0, silent=()):
    """Return a shell line that prints what ibqueryerrors would."""
    lines = [f"## Summary: {nodes} nodes checked, 0 bad nodes found"]
    if counter:
        lines.insert(0, f"   GUID 0x10 port 1: [{counter}]")
    if failures:
        lines.append(f"##          {failures} PMA query failures")
    warnings = [f"echo 'ibwarn: [7] f: X query failed on a, b, Lid {lid} port 1' >&2" for lid in silent]
    return "; ".join([*warnings, *(f"echo '{line}'" for line in lines)])


@pytest.fixture
def live(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(expectation, "DEFAULT_PATH", str(tmp_path / "expect.json"))
    monkeypatch.setattr("rdmakit.fabric.scan.Tree", lambda: Tree(str(tmp_path)))

    def scan(*options, first="", second="", ports="", expect=None, **tools):
        (tmp_path / "scan").write_text(SCAN)
        (tmp_path / "ports").write_text(port("mlx5_0") + ports)
        (tmp_path / "expect.json").write_text(json.dumps(expect or {}))
        (tmp_path / "asked").unlink(missing_ok=True)
        scripts = {
            "ibstat": "cat ports",
            "ibnetdiscover": "cat scan",
            "saquery": "echo EndPortLid....2",
            "sminfo": "echo 'sminfo: sm lid 2 sm guid 0x21, activity count 9 priority 0 state 3 SMINFO_MASTER'",
            "ibqueryerrors": f"if [ -e asked ]; then {second or reading()}; else >asked; {first or reading()}; fi",
        }
        for name, script in {**scripts, **tools}.items():
            (tmp_path / name).write_text(f"#!/bin/sh\ncd {tmp_path}\n{script}\n")
            (tmp_path / name).chmod(0o755)
        code, output, _ = run("fabric", "--interval", "0.01", "--format", "json", *options)
        document = json.loads(output)
        return code, [found for found in document["findings"] if found["status"] != "pass"], document["not_tested"]

    return scan


@pytest.mark.parametrize("which", ["first", "second"])
@pytest.mark.parametrize(
    ("answer", "words"),
    [(reading(failures=11), "11 counter queries failed"), (reading(nodes=1), "reached 1 of 11"), ("true", "could not")],
)
def test_counters_that_were_not_read_are_no_pass(live, which, answer, words):
    code, (found,), _ = live(**{which: answer})
    assert (code, found["check"], words in found["observed"]) == (3, "fabric.errors", True)


@pytest.mark.parametrize(
    ("before", "after", "statuses"),
    [
        ("SymbolErrorCounter == 1", "SymbolErrorCounter == 2", ["warn"]),
        ("SymbolErrorCounter == 1", "SymbolErrorCounter == 11", ["fail"]),
        ("", "PortRcvErrors == 500 (500.000)", ["fail"]),
        ("LinkDownedCounter == 3", "LinkDownedCounter == 4", ["fail"]),
        ("LinkDownedCounter == 3", "LinkDownedCounter == 3", []),
        ("SymbolErrorCounter == 900", "SymbolErrorCounter == 0", []),
        ("", "PortXmitWait == 99999", []),
    ],
)
def test_ten_new_errors_or_one_drop_fail_a_link(live, before, after, statuses):
    assert [found["status"] for found in live(first=reading(before), second=reading(after))[1]] == statuses


@pytest.mark.parametrize(("silent", "code"), [((1,), 3), ((), 3), ((5,), 1)])
def test_old_errors_of_a_port_that_missed_the_first_reading_are_not_new(live, silent, code):
    assert live(first=reading(failures=1, silent=silent), second=reading("SymbolErrorCounter == 900"))[0] == code


@pytest.mark.parametrize(
    ("ports", "listed", "code"),
    [
        (port("mlx5_1", "Polling"), [{"device": "mlx5_1"}], 3),
        ("", [{"device": "mlx5_1"}], 3),
        (port("mlx5_1", "Polling"), [{"device": "mlx5_0"}], 0),
        (port("mlx5_1", "Polling"), [], 0),
        (port("mlx5_1", "Disabled", "Ethernet"), [{"device": "mlx5_1"}], 0),
        ("", [{"device": "mlx5_1", "link_layer": "Ethernet"}], 0),
    ],
)
def test_the_subnet_of_an_expected_port_without_a_link_is_unknown(live, ports, listed, code):
    assert live(ports=ports, expect={"ports": listed})[0] == code


@pytest.mark.parametrize(
    ("trace", "expect", "code"),
    [
        ({}, {}, 0),
        ({"counters/port_rcv_data": 9000}, {}, 3),
        ({"counters/link_downed": 1}, {}, 3),
        ({}, {"interfaces": [{"name": "ib1.8001"}]}, 3),
        ({"counters/port_rcv_data": 9000}, {"ignore": ["mlx5_1"]}, 0),
    ],
    ids=str,
)
def test_so_is_that_of_any_port_that_check_counts(live, tmp_path, trace, expect, code):
    unplug(rails(tmp_path, count=2), 1, **trace)
    assert live(ports=port("mlx5_1", "Polling"), expect=expect)[0] == code


@pytest.mark.parametrize(("count", "code"), [(1, 0), (2, 3)])
def test_a_pattern_that_matches_too_few_ports_may_hide_a_subnet(live, tmp_path, count, code):
    rails(tmp_path, count=1)
    assert live(expect={"ports": [{"device": "mlx5_*", "count": count}]})[0] == code


def test_no_function_of_a_bridge_to_nvswitches_is_scanned_although_only_one_is_marked(live, tmp_path):
    rails(tmp_path, count=1)
    for number in (0, 1):
        function = tmp_path / f"sys/devices/pci0000:00/0000:00:02.0/0000:02:00.{number}"
        write(function, {"device": "0x1021", "vpd": "" if number else "SMDL=SW_MNG", "ib/ports/1/state": "4: ACTIVE"})
        (function / "ib/device").symlink_to("..")
        write(tmp_path, {f"sys/class/infiniband/mlx5_{number + 1}": "/" / (function / "ib").relative_to(tmp_path)})
    bridge = (port("mlx5_1") + port("mlx5_2")).replace("0x21", "0x9999")
    assert live(ports=bridge, ibnetdiscover='[ "$2" = mlx5_0 ] && cat scan')[:2] == (0, [])


def test_subnet_managers_that_could_not_be_listed_are_not_taken_for_allowed(live):
    assert live("--manager", "node0001")[0] == 0
    assert live("--manager", "node0001", saquery="exit 1")[0] == 3
    code, _, not_tested = live(saquery="exit 1")
    assert (code, any("subnet managers" in words for words in not_tested)) == (0, True)

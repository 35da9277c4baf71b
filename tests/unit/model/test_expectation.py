"""Expectation files as people save them, and as `rdmakit expect` writes them."""

import contextlib
import json
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.captures import ZERO_GID, change, check, named, node, rails, run, unplug, write
from support.nodes import facts, infiniband, judge, module, roce

from rdmakit.base import records
from rdmakit.base.errors import InputError
from rdmakit.base.frozen import replace
from rdmakit.checks.case import Case
from rdmakit.model import expectation
from rdmakit.model.facts import PciFunction
from rdmakit.node.expect import derive

SAMPLE = Path(__file__).parents[1] / "samples" / "expectation-1.json"
TEXT = SAMPLE.read_text()
SAVED = {
    "bom": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "utf-16": TEXT.encode("utf-16"),
    "utf-16 without a mark": TEXT.encode("utf-16-be"),
    "utf-16 and ctrl-z": TEXT.encode("utf-16") + b"\x1a",
    "colours": TEXT.replace('"ports"', '\x1b[1;34m"ports"\x1b[0m').encode(),
    "ctrl-z": TEXT.encode() + b"\x1a",
    "nuls": TEXT.encode() + bytes(511),
}
KEYS = st.sampled_from([*expectation.Expectation.__annotations__, *expectation.ExpectedPort.__annotations__])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def read(folder, data):
    (folder / "expect.json").write_bytes(data)
    return expectation.read(str(folder / "expect.json"))


def test_format_version_1_opens_whole():
    assert {"schema": 1, **records.dump(expectation.read(str(SAMPLE)), sparse=True)} == json.loads(TEXT)


@pytest.mark.parametrize("form", SAVED)
def test_the_way_of_saving_does_not_matter(tmp_path, form):
    assert read(tmp_path, SAVED[form]) == expectation.read(str(SAMPLE))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"# rails\nports:\n  - device: mlx5_0\n", "looks like YAML"),
        (b'{\n"users": ["j\xf6rg"]}', "line 2 has the byte 0xf6"),
        (b'{"ports": [], // none\n}', "no comments"),
        (b"{'ports': []}", "double quotes"),
        (b'{"ports": [', "cut short"),
        (b"\n", "is empty"),
        (b"[" * 500_000, "nested too deeply"),
        (b" " * (expectation.SIZE_LIMIT + 1), "larger than the limit of 1 MiB"),
        (b'{"prots": []}', "did you mean 'ports'"),
        (b'{"schema": "1"}', "schema must be a whole number"),
        (b'{"schema": 2}', "format version 2"),
        (b'{"ports": [{"device": "a", "minrate": 1}]}', r"in ports\[0\]: did you mean 'min_rate'"),
        (b'{"waivers": [{"expiry": ""}]}', r"in waivers\[0\]: did you mean 'expires'"),
        (b'{"ports": [{"device": "a", "pci": "0c:00.0"}]}', "whole address"),
        (b'{"ports": [{"device": "a", "pkeys": ["0x8000"]}]}', "pkeys must look like"),
        (b'{"ports": [{"device": "a", "count": 2}]}', "count needs a pattern"),
        (b'{"ports": [{"device": "a*", "count": 0}]}', "count must be above 0"),
        (b'{"ports": [{"device": "a", "firmware": []}]}', "an empty list"),
        (b'{"firmware": {"MT_1": []}}', "an empty list"),
        (b'{"firmware": {"MT_1": 28.39}}', "must be text or a list"),
        (b'{"ports": [{"device": "a", "software": "mlx5"}]}', "'rxe' or 'siw'"),
        (b'{"interfaces": [{"name": "../ib0"}]}', "a name such as ib0"),
        (b'{"interfaces": [{"name": "ib0"}, {"name": "ib0"}]}', "a second time"),
        (b'{"interfaces": [{"name": "ib0", "address": "10.0.0/24"}]}', "must be an IP address"),
        (b'{"interfaces": [{"name": "ib0", "mtu": 0}]}', "above 0"),
        (json.dumps({"ports": [{"device": "a"}] * 1025}).encode(), "at most 1024"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, data, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, data)


def test_an_endless_file_and_an_idle_fifo_are_refused(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    for path, words in (("/dev/zero", "larger than"), (tmp_path / "fifo", "is empty")):
        with pytest.raises(InputError, match=words):
            expectation.read(str(path))


@SEEDED
@given(KEYS, VALUES)
def test_any_value_is_used_or_refused(key, value):
    for document in (
        {key: value},
        {"ports": [{"device": "mlx5_0", key: value}]},
        {"interfaces": [{"name": "eth1", key: value}]},
    ):
        with contextlib.suppress(InputError):
            assert judge(facts(roce()), document).findings


@SEEDED
@given(st.sampled_from(list(SAVED.values())), st.integers(0, 900), st.binary(max_size=6))
def test_any_bytes_are_read_or_refused(tmp_path_factory, data, at, stray):
    for damaged in (data[:at] + stray, data[:at] + stray + data[at + 1 :]):
        with contextlib.suppress(InputError):
            read(tmp_path_factory.getbasetemp(), damaged)


def test_a_node_meets_what_is_written_from_it_whatever_it_expected_before(tmp_path):
    root = write(node(tmp_path / "root"), {expectation.DEFAULT_PATH: "not JSON"})
    write(tmp_path, {"e.json": '{"ports": [{"device": "mlx5_1"}]}'})  # Else it passes for a management port.
    assert run("expect", "--root", root, "--output", tmp_path / "e.json") == (0, "", "")
    written = json.loads((tmp_path / "e.json").read_text())
    assert written["firmware"] == {"MT_0000000001": "28.1.1000"}
    shared = {"min_rate": 400, "mtu": 2044}
    assert written["ports"] == [
        {"device": "mlx5_0", "link_layer": "InfiniBand", "pci": "0000:01:00.0", "netdev": "ib0", **shared}
        | {"min_width": 4, "pkeys": ["0xffff"], "rail": "ib-0"},
        {"device": "mlx5_1", "link_layer": "Ethernet", "pci": "0000:02:00.0", "netdev": "eth1", **shared}
        | {"address": True, "rail": "roce-0"},
    ]
    assert named(check("--root", root, "--expect", tmp_path / "e.json"), "fail", "warn") == set()


def test_down_ports_are_left_out_aloud_and_a_dead_node_is_refused(tmp_path):
    (node(tmp_path) / "sys/class/infiniband/mlx5_1/ports/1/state").write_text("1: DOWN")
    code, out, err = run("expect", "--root", tmp_path)
    assert (code, "mlx5_1" in out, "left out mlx5_1:1" in err) == (0, False, True)
    (tmp_path / "sys/class/infiniband/mlx5_0/ports/1/state").write_text("2: INIT")
    code, out, err = run("expect", "--root", tmp_path)
    assert (code, out, "subnet manager" in err) == (1, "", True)


def test_a_node_that_would_fail_its_own_expectation_is_refused(tmp_path):
    (node(tmp_path) / "sys/bus/pci/devices/0000:01:00.0/current_link_width").write_text("4")
    code, _, err = run("expect", "--root", tmp_path)
    assert (code, "pci.link" in err) == (1, True)


def test_a_software_device_has_no_rate_firmware_or_place():
    (port,) = derive(Case(facts(roce("rxe0", "rxe", rate=2.5, pci="0000:00:04.0")))).ports
    assert port == expectation.ExpectedPort("rxe0", 1, "Ethernet", mtu=1500, netdev="eth1", address=True, rail="roce-0")


def test_gpudirect_and_storage_modules_are_expected_where_they_work():
    found = facts(infiniband(), modules=[module("nvidia_peermem"), module("rpcrdma")])
    assert not derive(Case(found)).gpudirect
    derived = derive(Case(replace(found, pci=(PciFunction("0000:04:00.0", gpu=True),))))
    assert (derived.gpudirect, "rpcrdma" in derived.modules) == (True, True)


def test_a_storage_module_that_a_mount_happened_to_load_is_not_expected():
    assert "rpcrdma" not in derive(Case(facts(infiniband(), modules=[module("rpcrdma", at_boot=False)]))).modules


def test_what_was_written_by_hand_outlasts_a_new_run(tmp_path):
    root, output = change(rails(tmp_path / "root", count=3), 2, {"state": "2: INIT"}), tmp_path / "e.json"
    waiver = {"check": "port.rate", "subject": "*", "reason": "cable on order", "expires": "2999-01-01"}
    kept = {"users": ["anna"], "waivers": [waiver], "ignore": ["mlx5_2"], "interfaces": [{"name": "ib0"}]}
    port = {"device": "mlx5_1", "rail": "b", "address": "10.0.0.1/24"}
    output.write_text(json.dumps({**kept, "modules": ["ko2iblnd"], "ports": [port]}))
    assert run("expect", "--root", root, "--output", output)[0] == 0
    written = json.loads(output.read_text())
    assert (written | kept, written["modules"]) == (written, ["ko2iblnd"])
    assert [found["device"] for found in written["ports"]] == ["mlx5_0", "mlx5_1"]
    assert written["ports"][1] == written["ports"][1] | port | {"min_rate": 400}
    change(root, 0, {"rate": "100 Gb/sec (1X NDR)"})  # No waiver lets a fault become the norm.
    assert (run("expect", "--root", root, "--output", output)[0], json.loads(output.read_text())) == (1, written)


def test_a_node_that_has_lost_what_the_file_expects_does_not_replace_it(tmp_path):
    root, output = rails(tmp_path / "root", count=2), tmp_path / "e.json"
    assert run("expect", "--root", root, "--output", output)[0] == 0
    assert "expects mlx5_1:1" in run("expect", "--root", unplug(root, 1), "--output", output)[2]
    slower = change(root, 0, {"rate": "200 Gb/sec (4X HDR)"})
    assert "expects 400 Gb/s" in run("expect", "--root", slower, "--output", output)[2]


def test_a_file_that_is_no_expectation_is_not_replaced(tmp_path):
    (tmp_path / "e.json").write_text('{"users": ["anna"],')
    assert run("expect", "--root", node(tmp_path / "root"), "--output", tmp_path / "e.json")[0] == 2
    assert (tmp_path / "e.json").read_text() == '{"users": ["anna"],'


def test_a_port_slower_than_its_like_is_refused_until_the_file_says_that_it_is_meant(tmp_path):
    root = change(rails(tmp_path / "root"), 3, {"rate": "200 Gb/sec (4X HDR)"})
    assert run("expect", "--root", root)[:2] == (1, "")
    write(tmp_path, {"e.json": '{"ports": [{"device": "mlx5_3", "min_rate": 200}]}'})
    assert run("expect", "--root", root, "--output", tmp_path / "e.json")[0] == 0


def test_a_fabric_on_link_local_addresses_is_written_as_one(tmp_path):
    root = change(rails(tmp_path / "root", "Ethernet", 1), 0, {"gids/1": ZERO_GID})
    assert run("expect", "--root", root, "--output", tmp_path / "e.json")[0] == 0
    assert json.loads((tmp_path / "e.json").read_text())["ports"][0]["address"] is False
    assert named(check("--root", root, "--expect", tmp_path / "e.json"), "fail", "warn") == set()

"""Expectation files as people save them, and as `rdmakit expect` writes them."""

import contextlib
import json
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.captures import check, named, node, run, write
from support.nodes import facts, infiniband, judge, module, roce

from rdmakit import expectation, records
from rdmakit.checks.case import Case
from rdmakit.derive import derive
from rdmakit.errors import InputError
from rdmakit.facts.model import PciFunction
from rdmakit.frozen import replace

SAMPLE = Path(__file__).with_name("samples") / "expectation-1.json"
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
    for document in ({key: value}, {"ports": [{"device": "mlx5_0", key: value}]}):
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
    assert run("expect", "--root", root, "--output", tmp_path / "e.json") == (0, "", "")
    written = json.loads((tmp_path / "e.json").read_text())
    assert written["firmware"] == {"MT_0000000001": "28.1.1000"}
    shared = {"min_rate": 400, "mtu": 2044}
    assert written["ports"] == [
        {"device": "mlx5_0", "link_layer": "InfiniBand", "pci": "0000:01:00.0", "netdev": "ib0", **shared}
        | {"min_width": 4, "pkeys": ["0xffff"]},
        {"device": "mlx5_1", "link_layer": "Ethernet", "pci": "0000:02:00.0", "netdev": "eth1", **shared}
        | {"address": True},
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
    assert port == expectation.ExpectedPort("rxe0", 1, "Ethernet", mtu=1500, netdev="eth1", address=True)


def test_gpudirect_and_storage_modules_are_expected_where_they_work():
    found = facts(infiniband(), modules=[module("nvidia_peermem"), module("rpcrdma")])
    assert not derive(Case(found)).gpudirect
    derived = derive(Case(replace(found, pci=(PciFunction("0000:04:00.0", gpu=True),))))
    assert (derived.gpudirect, "rpcrdma" in derived.modules) == (True, True)

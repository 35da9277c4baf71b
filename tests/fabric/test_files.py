"""`rdmakit fabric` on saved scans."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.captures import run, shared
from support.clusters import write_cluster
from support.fabrics import fat_tree

from rdmakit import cli
from rdmakit.base.errors import InputError
from rdmakit.fabric import topology
from rdmakit.model.findings import Finding

GOOD, IDS = fat_tree(3, 2, 4, adapters=2)


@pytest.fixture
def fabric(tmp_path, capsys):
    def run(text, saved=None, status="fail"):
        (tmp_path / "now").write_bytes(text if isinstance(text, bytes) else text.encode())
        (tmp_path / "saved").write_text(saved or "")
        expect = ["--expect", str(tmp_path / "saved")] if saved else []
        code = cli.main(["fabric", "--topology", str(tmp_path / "now"), *expect, "--format", "json"])
        output = capsys.readouterr()
        if code == 2:
            return code, output.err
        return code, [found for found in json.loads(output.out)["findings"] if found["status"] == status]

    return run


def without(text, name):
    records = [record for record in text.split("\n\n") if f'"{IDS[name]}"\t' not in record]
    return "\n".join(line for line in "\n\n".join(records).split("\n") if IDS[name] not in line)


def test_a_good_fabric_passes_against_itself_also_with_windows_line_ends(fabric):
    assert fabric(GOOD, GOOD.replace("\n", "\r\n")) == (0, [])


@pytest.mark.parametrize("rate", ["1xEDR", "4xFDR"])
def test_a_link_below_its_like_is_named_by_both_ends_unless_it_was_saved_so(fabric, rate):
    slow = fat_tree(3, 2, 4, adapters=2, rates={("leaf2", 3): rate})[0]
    code, (found,) = fabric(slow)
    assert (code, found["subject"], found["hosts"]) == (
        1,
        "switch leaf2 port 3 <-> node0004 mlx5_0 port 1",
        ["node0004"],
    )
    assert fabric(slow, slow) == (0, [])


def rated(rate, leaf, *ports):
    return {(leaf, port): rate for port in ports}


@pytest.mark.parametrize(
    "rates",
    [
        rated("2xHDR", "leaf1", 1),
        rated("2xEDR", "leaf1", 1),
        rated("2xHDR", "leaf1", 1, 2, 3),
        rated("4xHDR", "leaf1", 1, 2),
        rated("4xHDR", "leaf1", 1, 2, 3, 4),
        {**rated("4xHDR", "leaf1", 1, 2, 3, 4, 5, 6), **rated("4xHDR", "leaf2", 1, 2, 3, 4, 5, 6)},
    ],
    ids=["split", "two lanes", "beside split ones", "half a switch", "one switch", "one older switch"],
)
def test_a_link_that_may_be_slower_by_design_does_not_fail(fabric, rates):
    assert fabric(fat_tree(3, 2, 4, rates=rates)[0]) == (0, [])


@pytest.mark.parametrize(
    ("rates", "count"),
    [
        (rated("4xFDR", "leaf1", 5), 1),
        (rated("2xFDR", "leaf1", 1), 1),
        (rated("4xSDR", "leaf1", 1, 2, 3, 4), 4),
        ({(leaf, port): "1xEDR" for leaf in ("leaf1", "leaf2", "leaf3") for port in range(1, 7)}, 18),
    ],
    ids=["an uplink", "slow and narrow", "a switch at SDR", "all at 1X"],
)
def test_a_link_that_trained_low_fails_without_a_saved_topology(fabric, rates, count):
    code, failures = fabric(fat_tree(3, 2, 4, rates=rates)[0])
    assert (code, [found["check"] for found in failures]) == (1, ["fabric.rate"] * count)


@pytest.mark.parametrize(("rate", "code"), [("2xEDR", 1), ("4xFDR", 1), ("1xNDR", 1), ("2xHDR", 0), ("2xNDR", 0)])
def test_a_link_that_carries_less_than_when_it_was_saved_fails(fabric, rate, code):
    assert fabric(fat_tree(3, 2, 4, adapters=2, rates=rated(rate, "leaf1", 1, 2, 3, 4))[0], GOOD)[0] == code


def test_one_plane_of_a_multi_plane_fabric_is_no_fabric_on_one_lane(fabric):
    assert fabric(GOOD.replace("4xEDR", "1xXDR")) == (0, [])
    assert fabric(GOOD.replace("4xEDR", "1xXDR", 1).replace("4xEDR", "1xNDR"))[0] == 1
    assert fabric(fat_tree(3, 2, 4, rates=rated("1xXDR", "leaf1", 1))[0].replace("4xEDR", "4xXDR"))[0] == 1


def test_a_narrow_link_among_wide_ones_is_a_warning(fabric):
    (found,) = fabric(fat_tree(3, 2, 4, rates=rated("2xEDR", "leaf1", 1))[0], status="warn")[1]
    assert found["observed"] == "2xEDR, where 3 like it on its switch are 4xEDR"


@pytest.mark.parametrize(
    ("pattern", "subject"),
    [("lid 2 ", "node0001 mlx5_0 port 1"), ("lid 1 ", "switch leaf1"), ("lid [0-9]+ ", "subnet")],
)
@pytest.mark.parametrize("none", ["lid 0 ", "lid 65535 "])
def test_a_linked_port_without_a_lid_fails(fabric, pattern, subject, none):
    code, failures = fabric(re.sub(pattern, none, GOOD))
    assert (code, [(found["check"], found["subject"]) for found in failures]) == (1, [("fabric.lid", subject)])


def test_of_real_mixed_fabrics_only_the_link_at_sdr_fails_and_a_node_that_did_not_answer_is_unknown(fabric):
    for name in ("loginoff-ibnetdiscover/topo", "ibtopotool-ibnetdiscover/2.topo", "ibtopotool-ibnetdiscover/4.topo"):
        code, warnings = fabric(shared(name).read_text(), status="warn")
        # One of its leaves does have seven uplinks, where the others have eight.
        assert (code, [found["subject"] for found in warnings]) == (0, ["switch ib1"] * name.startswith("loginoff"))
    mixed = shared("ibtopotool-ibnetdiscover/3.topo").read_text()
    assert [found["hosts"] for found in fabric(mixed)[1]] == [["r-ufm96"]]
    (gap,) = fabric(mixed, status="unknown")[1]
    assert (gap["check"], "0,1,1,31" in gap["observed"]) == ("fabric.scan", True)


def test_an_older_scan_in_the_same_file_does_not_hide_a_lost_cable(fabric):
    code, message = fabric(GOOD + without(GOOD, "node0002 mlx5_1"), GOOD)
    assert (code, "more than one scan" in message) == (2, True)


@pytest.mark.parametrize("pid", [7, 41207])
def test_a_warning_of_the_tools_is_no_other_hosts_line_whatever_their_process_id(pid):
    warning = f"ibwarn: [{pid}] _do_madrpc: recv failed: Connection timed out\n"
    assert topology.parse(warning + GOOD, "") == topology.parse(GOOD, "")


def test_a_rate_that_the_tools_could_not_name_is_no_pass(fabric):
    assert fabric(GOOD.replace("4xEDR", "4x???"))[0] == 3


def test_a_lost_adapter_is_found_with_a_saved_topology_and_without(fabric):
    less = without(GOOD, "node0002 mlx5_1")
    assert [(found["check"], found["subject"]) for found in fabric(less)[1]] == [("fabric.adapters", "node0002")]
    assert [found["subject"] for found in fabric(less, GOOD)[1]] == ["switch leaf1 port 4 <-> node0002 mlx5_1 port 1"]


def test_two_swapped_cables_are_each_named_with_their_new_place(fabric):
    one, other = (f'"{IDS[name]}"[1]' for name in ("node0001 mlx5_0", "node0001 mlx5_1"))
    swapped = GOOD
    for first, second in ((one, other), (f'"{IDS["leaf1"]}"[1]', f'"{IDS["leaf1"]}"[2]')):
        swapped = swapped.replace(first, "\0").replace(second, first).replace("\0", second)
    assert sorted(found["observed"] for found in fabric(swapped, GOOD)[1]) == [
        "now switch leaf1 port 1 <-> node0001 mlx5_1 port 1",
        "now switch leaf1 port 2 <-> node0001 mlx5_0 port 1",
    ]


def test_a_guid_or_lid_that_two_ports_have_is_named(fabric):
    (found,) = fabric(GOOD.replace("# lid 3 lmc", "# lid 2 lmc"))[1]
    assert (found["check"], found["subject"]) == ("fabric.lid", "LID 2")
    checks = [found["check"] for found in fabric(GOOD.replace(IDS["node0006 mlx5_1"], IDS["node0001 mlx5_0"]))[1]]
    assert "fabric.guid" in checks


def test_the_saved_topology_of_another_subnet_is_no_pass(fabric):
    assert fabric(GOOD, GOOD.replace("-0000", "-ffff"))[0] == 3


@pytest.mark.parametrize(
    ("text", "words"), [("", "has no links"), (GOOD[: GOOD.index("\n\n", 50)], "cut short"), (f"{GOOD}[1] x", "line")]
)
def test_what_is_no_whole_scan_is_refused(fabric, text, words):
    code, message = fabric(text)
    assert (code, words in message) == (2, True)


def test_a_description_cannot_steer_the_terminal(tmp_path, capsys):
    slow = fat_tree(3, 2, 4, rates={("leaf2", 3): "1xEDR"})[0]
    (tmp_path / "scan").write_text(slow.replace('"leaf2"', '"le"af\x1b]0;x\x07"'))
    assert cli.main(["fabric", "--topology", str(tmp_path / "scan")]) == 1
    output = capsys.readouterr().out
    assert ('le"af' in output, "\x1b" in output, "\x07" in output) == (True, False, False)


def test_on_a_real_ndr_fabric_ten_hosts_have_three_adapters_and_nameless_ones_may_be_theirs(fabric):
    code, warnings = fabric(shared("topograph-ibnetdiscover/example.out").read_text(), status="warn")
    warnings = [found for found in warnings if found["check"] == "fabric.adapters"]
    assert (code, len(warnings)) == (0, 10)
    assert {found["observed"] for found in warnings} == {"3 adapters, where most of its peers have 4"}
    assert all("no host name" in found["cause"] for found in warnings)


def from_host(host, text):
    return "".join(f"{host}: {line}\n" for line in text.splitlines())


@pytest.mark.parametrize(
    "save",
    [
        lambda text: f"[root@head1 ~]# ibnetdiscover\n[sudo] password for ann:\n{text}[root@head1 ~]# ",
        lambda text: f"Switches in row 3\n[12:30:01] ann@head1$\n{text}[1]+  Done  ibnetdiscover\n",
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\t", "    ").replace("\n", " \n"),
        lambda text: from_host("head1.example.org", text),
        lambda text: text.encode("utf-16"),
    ],
    ids=["prompts", "title", "CR", "pasted", "pdsh", "UTF-16"],
)
def test_the_way_a_real_scan_was_saved_changes_nothing(tmp_path, save):
    path = shared("ibtopotool-ibnetdiscover/3.topo")
    saved = save(path.read_text())
    (tmp_path / "scan").write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    assert topology.read(str(tmp_path / "scan")) == topology.read(str(path))


@pytest.mark.parametrize(("encoding", "shown"), [("utf-8", "B\xfcro"), ("latin-1", r"B\xfcro")])
def test_a_description_may_hold_any_bytes(fabric, encoding, shown):
    slow = fat_tree(3, 2, 4, rates={("leaf2", 3): "1xEDR"})[0]
    (found,) = fabric(slow.replace("leaf2", "B\xfcro").encode(encoding))[1]
    assert found["subject"].startswith(f"switch {shown} port 3")


def test_the_scans_of_two_subnets_or_two_hosts_are_not_taken_for_one(fabric):
    one, other = (shared(f"ibtopotool-ibnetdiscover/{number}.topo").read_text() for number in (2, 4))
    for text in (one + other, from_host("a", GOOD) + from_host("b", GOOD.replace("-0000", "-ffff"))):
        code, message = fabric(text)
        assert (code, "more than one scan" in message) == (2, True)
    both = topology.parse(one + other, "", several_subnets=True)
    assert both.cables == {**topology.parse(one, "").cables, **topology.parse(other, "").cables}


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(st.integers(0, len(GOOD)), st.integers(1, 30))
def test_a_scan_with_a_piece_cut_out_is_refused_or_gains_no_cable_between_other_nodes(start, length):
    def joined(found):
        return {(one[0], other[0]) for one, other in found.cables}

    try:
        found = topology.parse(GOOD[:start] + GOOD[start + length :], "")
    except InputError:
        return
    assert joined(found) <= joined(topology.parse(GOOD, ""))


def test_a_split_cable_on_the_real_ndr_fabric_is_a_warning_unless_it_was_saved_wider(fabric):
    whole = shared("topograph-ibnetdiscover/example.out").read_text()
    cable = next(cable for cable in topology.parse(whole, "").cables.values() if cable.rate == "4xNDR")
    split = whole
    for guid, port in cable.ends:
        split = re.sub(rf'(-{guid[2:]}"\[{port}\].*)4xNDR', r"\g<1>2xNDR", split)
    assert [found["observed"][:5] for found in fabric(split, status="warn")[1] if found["check"] == "fabric.rate"] == [
        "2xNDR"
    ]
    assert (fabric(split)[0], fabric(split, whole)[0]) == (0, 1)


def cut_uplinks(text, switch, count):
    found = topology.parse(text, "")
    (leaf,) = (guid for guid, node in found.nodes.items() if switch in node.description and node.kind == "Switch")
    uplinks = [ends for ends in found.cables if all(found.nodes[guid].kind == "Switch" for guid, _ in ends)]
    for guid, port in (end for ends in [one for one in uplinks if leaf in dict(one)][:count] for end in ends):
        text = re.sub(rf'(?m)^\[.*-{guid[2:]}"\[{port}\].*\n', "", text)
    return text


@pytest.mark.parametrize(("lost", "status"), [(1, "warn"), (7, "fail")])
def test_a_leaf_with_fewer_uplinks_than_its_like_is_named_without_a_saved_topology(fabric, lost, status):
    code, (found,) = fabric(cut_uplinks(fat_tree(4, 8, 4)[0], "leaf2", lost), status=status)
    assert (code, found["check"], found["subject"]) == (int(status == "fail"), "fabric.uplinks", "switch leaf2")


def test_on_a_real_ndr_fabric_a_choked_leaf_fails_and_two_swapped_cables_are_found(fabric):
    real = shared("topograph-ibnetdiscover/example.out").read_text()
    swapped = [found["hosts"] for found in fabric(real, status="warn")[1] if found["check"] == "fabric.rails"]
    assert swapped == [["b08-p1-dgx-08-c01"]] * 2
    (found,) = fabric(cut_uplinks(real, "A09-P1-IBLEAF-04-04", 15))[1]
    assert (found["check"], found["observed"][:11]) == ("fabric.uplinks", "it has 1 of")


def test_a_report_takes_in_the_fabrics_result_and_names_a_bad_ports_switch(tmp_path):
    hosts, down = (
        [f"node{number:04}" for number in range(1, 17)],
        Finding("fail", "mlx5_0:1", "INIT", check="port.state"),
    )
    results = write_cluster(tmp_path / "results", hosts, own={"node0014": (down,)})
    (results / "notes.json").write_text("{")
    (tmp_path / "now").write_text(cut_uplinks(fat_tree(4, 8, 4)[0], "leaf2", 7))
    run("fabric", "--topology", tmp_path / "now", "--format", "json", "--output", results / "scan.json")
    text = run("report", results)[1]
    assert ("FAIL fabric.uplinks" in text, "INIT; it is cabled to switch leaf4 port 2" in text) == (True, True)
    assert run("report", results, "--format", "bad-hosts")[1] == "node0014\n"
    assert len(run("report", results, "--format", "good-hosts")[1].split()) == 11
    (results / "fabric.json").write_text("{")
    assert "UNKNOWN fabric.scan  fabric.json" in run("report", results)[1]

"""`report` on captures holds each node to the majority of like nodes, with the audit's code."""

import json
import re
import shutil
import subprocess
import tarfile
import time

import pytest
from support import captures
from support.audited import DARK, node, report, said, write_snapshots
from support.clusters import edit, hours_ago, write_cluster
from support.lab import BIN

from rdmakit.commands.bundle import members
from rdmakit.commands.load_case import opened_case
from rdmakit.facts import raw_commands, raw_files
from rdmakit.facts.tree import Tree
from rdmakit.node import bundle
from rdmakit.output.bundle import pack

OLD, NEW = {"firmware": "28.36.1010"}, {"firmware": "28.43.1014"}
SLOW = {"rate": 200.0, "speed": "HDR"}


def cluster(count, name="gpu{}", odd=None, **of_all):
    """`odd` has a node's own arguments, by its number."""
    return [node(name.format(number), **{**of_all, **(odd or {}).get(number, {})}) for number in range(1, count + 1)]


@pytest.fixture
def judge(tmp_path):
    return lambda nodes, expectations=None: report(write_snapshots(tmp_path, nodes, expectations))


@pytest.mark.parametrize("roce", [False, True])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_like_nodes_are_ready_and_nothing_is_said(judge, count, roce):
    code, document = judge(cluster(count, roce=roce))
    assert (code, said(document, "fail", "unknown", "warn")) == (0, set())


def test_each_fault_is_named_on_its_host_alone(judge):
    odd = {2: {"odd": {1: DARK}}, 3: {"lost": [0]}, 4: OLD, 5: SLOW, 6: {"memlock": 64}, 7: NEW}
    code, document = judge(cluster(9, rails=2, odd=odd))
    assert code == 1
    assert said(document, "fail", "unknown") == {
        ("gpu2", "mesh.peers", "mlx5_1:1"),
        ("gpu3", "mesh.peers", "0000:01:00.0 port 1 (its peers' mlx5_0:1)"),
        *(("gpu4", "device.firmware", f"mlx5_{rail}") for rail in (0, 1)),
        *(("gpu5", "port.rate", f"mlx5_{rail}:1") for rail in (0, 1)),
        ("gpu6", "limits.memlock", "this process"),
    }


def test_a_port_that_is_worse_than_its_nodes_others_and_than_the_majoritys_is_listed_once(judge):
    _, document = judge(cluster(5, odd={1: {"odd": {1: SLOW}}, 2: {"odd": {2: OLD}}}))
    assert said(document, "fail") == {("gpu1", "port.rate", "mlx5_1:1"), ("gpu2", "device.firmware", "mlx5_2")}
    assert {check.partition(".")[0] for _, check, _ in said(document, "warn")} <= {"drift"}


@pytest.mark.parametrize(
    "change", [{"odd": {1: DARK}}, {"memlock": 8192}, OLD, SLOW], ids=["leaf", "own login", "firmware", "rate"]
)
def test_no_node_is_to_be_drained_for_what_a_rack_shares(tmp_path, change):
    odd = {**dict.fromkeys(range(1, 5), change), 9: {"lost": [0]}}
    code, out, _ = captures.run("report", write_snapshots(tmp_path, cluster(12, rails=2, odd=odd)))
    assert (code, re.findall(r"NodeName=(\S+)", out), "gpu[1-4]" in out) == (1, ["gpu9"], True)


def test_a_smaller_mtu_fails_with_its_command_and_a_larger_one_leaves_a_doubt(judge):
    odd = {2: {"odd": {1: {"mtu": 1500}}}, 3: {"odd": {0: {"mtu": 9216}}}}
    _, document = judge(cluster(5, roce=True, odd=odd))
    assert said(document, "fail") == {("gpu2", "port.mtu", "mlx5_1:1")}
    assert said(document, "unknown") >= {("gpu3", "port.mtu", "mlx5_0:1")}
    assert document["findings"][0]["commands"] == ["ip link set dev eth1 mtu 9000"]


def test_a_port_is_compared_by_its_slot_when_a_lost_card_has_shifted_the_names(judge):
    nodes = cluster(4, rails=3, roce=True, odd={n: {"odd": {2: {"mtu": 4200}}} for n in (1, 2, 3)})[:3]
    _, document = judge([*nodes, node("gpu4", 3, roce=True, lost=[1], odd={2: {"mtu": 4200}})])
    assert {(host, check) for host, check, _ in said(document, "fail", "unknown")} == {("gpu4", "mesh.peers")}


def test_a_limit_that_is_enough_by_itself_but_far_below_the_majoritys_is_a_warning(judge):
    _, document = judge(cluster(4, memlock=500 << 20, odd={2: {"memlock": 4 << 20}, 3: {"memlock": 499 << 20}}))
    assert said(document, "fail", "warn") == {("gpu2", "limits.memlock", "login")}


@pytest.mark.parametrize(
    "others",
    [
        cluster(2, "store{}", rails=1, gpus=0, **SLOW),
        cluster(2, "node9{}", rails=1, gpus=0, **SLOW),
        cluster(1, "node9{}", rails=1, gpus=8, model="MT4123", board_id="MT_0000000223", **SLOW),
        [node("login", 1, **SLOW), node("head", 2)],
    ],
    ids=["by name", "by GPUs", "by adapter", "one of a kind"],
)
def test_nodes_of_another_kind_are_not_held_to_the_majority(judge, others):
    code, document = judge([*cluster(5, "node0{}", gpus=8), *others])
    assert (code, said(document, "fail", "unknown")) == (0, set())


def test_a_smaller_kind_has_a_majority_of_its_own(judge):
    older = cluster(3, "node9{}", rails=2, model="MT4123", odd={2: {"lost": [1]}}, **SLOW)
    _, document = judge([*cluster(5, "node0{}"), *older])
    assert {host for host, _, _ in said(document, "fail", "unknown")} == {"node92"}


def test_gpu_nodes_with_unlike_names_are_still_compared(judge):
    nodes = [node(name, gpus=8) for name in ("ash", "birch", "cedar")]
    _, document = judge([*nodes, node("elm", gpus=8, lost=[3])])
    assert {host for host, _, _ in said(document, "fail", "unknown")} == {"elm"}


@pytest.mark.parametrize("half", [1, 2])
@pytest.mark.parametrize("change", [OLD, SLOW, {"lost": [3]}, {"mtu": 1500}], ids=str)
def test_a_tie_fails_nobody_and_is_a_warning(judge, half, change):
    odd = dict.fromkeys(range(1, half + 1), change)
    code, document = judge(cluster(2 * half, roce="mtu" in change, odd=odd))
    assert (code, said(document, "fail", "unknown")) == (0, set())
    assert "gpu1" in {host for host, _, _ in said(document, "warn")}


@pytest.mark.parametrize(
    ("change", "verdict"),
    [({"memlock": 64}, "not-ready"), ({"odd": {1: DARK}}, "unknown"), ({"width": 1}, "not-ready"), (OLD, "ready")],
    ids=str,
)
def test_what_most_nodes_share_is_not_laid_on_the_good_one_and_a_fault_does_not_pass(judge, change, verdict):
    _, document = judge(cluster(4, odd=dict.fromkeys((1, 2, 3), change)))
    verdicts = {host: found["verdict"] for host, found in document["nodes"].items()}
    assert verdicts == {"gpu1": verdict, "gpu2": verdict, "gpu3": verdict, "gpu4": "ready"}


def test_a_nodes_own_expectation_holds_both_ways(judge):
    own = {
        "gpu1": {"ports": [{"device": "mlx5_0", "min_rate": 200}], "firmware": {"MT_0000000838": OLD["firmware"]}},
        "gpu2": {"ports": [{"device": "mlx5_0", "min_rate": 800}, {"device": "mlx5_1"}]},
        "gpu3": {"ignore": ["mlx5_1"]},
    }
    odd = {1: {"lost": [1], **SLOW, **OLD}, 3: {"odd": {1: DARK}}}
    _, document = judge(cluster(7, rails=2, odd=odd), own)
    assert said(document, "fail", "unknown") == {("gpu2", "port.rate", "mlx5_0:1")}


def test_what_a_node_finds_by_itself_stays_beside_what_the_majority_adds(judge, tmp_path):
    _, document = judge(cluster(4, odd={1: {"memlock": 64, "odd": {0: OLD, 1: {"state": "INIT"}}}}))
    alone = captures.named(captures.check("--from", tmp_path / "gpu1.json"), "fail", "warn")
    together = {(check, subject) for host, check, subject in said(document, "fail", "warn") if host == "gpu1"}
    assert len(alone) >= 2
    assert alone <= together
    assert ("gpu1", "device.firmware", "mlx5_0") in said(document, "fail")


def capture(folder, host):
    return captures.write(captures.rails(folder, count=2), {"/proc/sys/kernel/hostname": f"{host}\n"})


def test_sosreports_are_read_as_folders_and_as_tarballs_beside_snapshots(tmp_path):
    folder = tmp_path / "all"
    capture(folder / "sosreport-n1", "n1")
    (folder / "n2.json").write_text(captures.run("snapshot", "--root", capture(tmp_path / "n2", "n2"))[1])
    captures.unplug(capture(tmp_path / "n3", "n3"), 1, phys_state="2: Polling")
    for source, name in ((tmp_path / "n3", "sosreport-n3"), (folder / "sosreport-n1", "sosreport-n1")):
        with tarfile.open(folder / f"{name}.tar.xz", "w:xz") as archive:
            archive.add(source, name)
    code, document = report(folder)
    assert (code, list(document["nodes"])) == (1, ["n1", "n2", "n3"])
    assert said(document, "fail") == {("n3", "mesh.peers", "mlx5_1:1")}


@pytest.mark.parametrize("redact", [False, True], ids=["plain", "redacted"])
def test_bundles_are_compared_under_the_names_that_they_state(tmp_path, monkeypatch, redact):
    monkeypatch.setattr(raw_commands, "queues", lambda _: [])  # This machine's tools say nothing of a capture.
    monkeypatch.setattr(raw_files, "kernel_messages", list)
    (folder := tmp_path / "all").mkdir()
    names = {}
    for host in ("gpu1", "gpu2", "gpu3"):
        root = capture(tmp_path / host, host)
        if host == "gpu2":
            captures.unplug(root, 1, phys_state="2: Polling")
        with opened_case(str(root), time.monotonic() + 60) as (_, case):
            content = bundle.gather(Tree(str(root)), case)
        content = bundle.redacted(Tree(str(root)), content) if redact else content
        names[host] = content.result.host
        with open(folder / f"rdmakit-{len(names)}.tar.gz", "wb") as stream:
            pack(stream, "top", members(content))
    code, document = report(folder)
    assert (code, set(document["nodes"]), "gpu2" in str(document)) == (1, set(names.values()), not redact)
    assert said(document, "fail") == {(names["gpu2"], "mesh.peers", "mlx5_1:1")}


def test_real_h100_captures_agree_and_one_dark_rail_among_them_is_named(tmp_path):
    for host in ("h1", "h2", "h3"):
        root = captures.unpack("gpud-h100-sysfs/sysfs.tar.gz", tmp_path / host)
        captures.write(root, {"/proc/sys/kernel/hostname": f"{host}\n"})
    before = said(report(tmp_path)[1], "fail")
    assert not {found for found in before if found[1] in ("mesh.peers", "port.rate", "port.mtu", "device.firmware")}
    captures.unplug(tmp_path / "h2", 0, phys_state="2: Polling")
    assert {(host, subject) for host, _, subject in said(report(tmp_path)[1], "fail") - before} == {("h2", "mlx5_0:1")}


@pytest.mark.parametrize(
    ("name", "content"), [("gpu9.json", ""), ("gpu9.json", '{"kind": "snapshot", "fa'), ("gpu9.tar.gz", "no tarball")]
)
def test_a_capture_that_cannot_be_read_is_an_unknown_host(tmp_path, name, content):
    write_snapshots(tmp_path, cluster(3))
    (tmp_path / name).write_text(content)
    (tmp_path / "expect.json").write_text('{"ports": []}')
    code, document = report(tmp_path)
    assert (code, said(document, "unknown")) == (3, {(name, "mesh.result", "nodes")})


def test_two_captures_of_one_host_are_refused(tmp_path):
    write_snapshots(tmp_path, cluster(2))
    shutil.copy(tmp_path / "gpu1.json", tmp_path / "again.json")
    code, _, err = captures.run("report", tmp_path)
    assert (code, "two captures of gpu1: again.json and gpu1.json" in err) == (2, True)


def test_an_old_snapshot_is_unknown_and_has_no_vote(tmp_path):
    write_snapshots(tmp_path, cluster(3, odd={1: NEW, 2: NEW}))
    edit([tmp_path / "gpu1.json", tmp_path / "gpu2.json"], time=hours_ago(3))
    _, document = report(tmp_path, "--max-age", "1h")
    assert [found["verdict"] for found in document["nodes"].values()] == ["unknown", "unknown", "ready"]


def test_an_old_sosreport_and_an_old_bundle_do_not_pass_for_fresh(tmp_path, monkeypatch):
    monkeypatch.setattr(raw_commands, "queues", lambda _: [])
    monkeypatch.setattr(raw_files, "kernel_messages", list)
    (folder := tmp_path / "all").mkdir()
    date = subprocess.check_output(["date", "--utc", "-d", "2020-02-03 04:05:06"], env={"LC_ALL": "C"}, text=True)
    captures.write(capture(folder / "gpu1", "gpu1"), {"/sos_commands/date/date_--utc": date})
    with opened_case(str(capture(tmp_path / "gpu2", "gpu2")), time.monotonic() + 60) as (tree, case):
        content = bundle.gather(tree, case)
    with open(tmp_path / "bundle.tar.gz", "wb") as stream:
        pack(stream, "gpu2", members(content))
    subprocess.check_call(["tar", "-xf", tmp_path / "bundle.tar.gz", "-C", folder])
    edit([folder / "gpu2/snapshot.json"], time="2020-02-03T05:00:00Z")
    times = [node["time"] for node in report(folder)[1]["nodes"].values()]
    assert times == ["2020-02-03T04:05:06Z", "2020-02-03T05:00:00Z"]


def test_a_result_outranks_its_hosts_snapshot_and_other_files_beside_results_are_left_alone(tmp_path):
    write_cluster(tmp_path, ["gpu1", "gpu2"])
    write_snapshots(tmp_path, cluster(1, memlock=64))
    (tmp_path / "backup.tar.gz").write_text("no tarball")
    assert report(tmp_path)[0] == 0


def test_the_report_does_not_replace_a_capture(tmp_path):
    write_snapshots(tmp_path, cluster(2))
    code, _, err = captures.run("report", tmp_path, "--output", tmp_path / "gpu1.json")
    assert (code, "is a capture" in err) == (2, True)
    assert json.loads((tmp_path / "gpu1.json").read_text())["kind"] == "snapshot"


@pytest.mark.integration
def test_the_file_that_a_shell_makes_for_the_report_is_no_empty_snapshot(tmp_path):
    write_snapshots(tmp_path, cluster(2))
    with open(tmp_path / "report.json", "w") as output:
        assert subprocess.call([BIN / "rdmakit", "report", tmp_path, "--format", "json"], stdout=output) == 0

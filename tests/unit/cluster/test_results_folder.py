"""`rdmakit report` on results of several runs and ages, and what it leaves in --output."""

import json
import os
import shutil
from argparse import ArgumentTypeError

import pytest
from support.captures import run
from support.clusters import edit, hours_ago, results_of, verdicts, write_cluster
from support.lab import ROOT
from support.nodes import facts, infiniband

from rdmakit.base.frozen import replace
from rdmakit.cluster import pairs
from rdmakit.commands.options import duration
from rdmakit.model import snapshot_file
from rdmakit.model.findings import THE_WIRE, Finding
from rdmakit.output.folder import Folder

HOSTS = ["n0", "n1", "n2", "n3", "n4"]


def one_pair(one, other, rail):
    return "x" if {one, other} == {0, 1} else "."


def document(folder):
    return json.loads(run("report", folder, "--format", "json")[1])


def test_each_host_keeps_its_own_port_and_its_own_observation(tmp_path):
    faults = {"n0": ("mlx5_1:1", "100 Gb/s"), "n1": ("mlx5_9:1", "100 Gb/s"), "n2": ("mlx5_1:1", "200 Gb/s")}
    own = {host: (Finding("fail", *fault, "It is slow.", check="port.rate"),) for host, fault in faults.items()}
    findings = document(write_cluster(tmp_path, HOSTS, own=own))["findings"]
    assert {one["hosts"][0]: (one["subject"], one["observed"]) for one in findings[:-1]} == faults


@pytest.mark.parametrize("kind", ["check", "mesh"])
@pytest.mark.parametrize(("hours", "found"), [(23, {}), (25, {"n1": "unknown"}), (-48, {"n1": "unknown"})])
def test_a_result_a_day_apart_is_unknown_and_a_clock_ahead_outdates_nobody_else(tmp_path, kind, hours, found):
    edit([write_cluster(tmp_path, HOSTS) / f"1.{kind}.json"], time=hours_ago(hours))
    assert verdicts(tmp_path) == found


def test_an_outdated_result_is_no_witness(tmp_path):
    edit(write_cluster(tmp_path, HOSTS, outcome=one_pair, kernels={"n0": "5.4"}).iterdir(), time=hours_ago(30))
    write_cluster(tmp_path, HOSTS, only=HOSTS[1:])
    assert verdicts(tmp_path, "--strict") == {"n0": "unknown"}


def test_the_text_names_each_port_of_which_the_same_hosts_say_the_same_in_one_block(tmp_path):
    down = tuple(Finding("fail", f"mlx5_{rail}:1", "DOWN", check="port.state") for rail in (1, 2))
    text = run("report", write_cluster(tmp_path, HOSTS, own={"n0": down, "n1": down}))[1]
    assert "FAIL port.state  n[0-1] mlx5_1:1, mlx5_2:1\n  seen   DOWN\n" in text


def test_the_age_of_the_results_is_shown(tmp_path):
    edit(write_cluster(tmp_path, HOSTS).iterdir(), time="2025-01-01T00:00:00Z")
    assert "results from 2025-01-01T00:00:00Z, up to " in run("report", tmp_path)[1].splitlines()[0]
    assert document(tmp_path)["nodes"]["n0"]["time"] == "2025-01-01T00:00:00Z"


def test_a_host_without_a_check_is_unknown_where_others_have_one(tmp_path):
    (write_cluster(tmp_path, HOSTS) / "1.check.json").unlink()
    assert verdicts(tmp_path) == {"n1": "unknown"}
    for path in tmp_path.glob("*.check.json"):
        path.unlink()
    assert verdicts(tmp_path) == {}


def test_what_the_nodes_did_not_test_is_passed_on_with_the_lowest_level(tmp_path):
    write_cluster(tmp_path, HOSTS)
    (tmp_path / "node.json").write_text(snapshot_file.as_json(facts(infiniband()), "live"))
    run("check", "--from", tmp_path / "node.json", "--format", "json", "--output", tmp_path / "1.check.json")
    found = document(tmp_path)
    assert (found["level"], "any traffic" in found["not_tested"]) == ("passive", True)
    assert "Not tested: any traffic (on n1)." in run("report", tmp_path)[1]


def test_the_wire_is_not_called_untested_where_the_mesh_has_tested_it(tmp_path, monkeypatch):
    monkeypatch.setattr("rdmakit.node.probing.probe", lambda case, _: case)
    edit(write_cluster(tmp_path, HOSTS).glob("*.check.json"), not_tested=[THE_WIRE])
    assert document(tmp_path)["not_tested"] == []


def test_a_failure_that_only_the_other_side_still_holds_is_blamed_as_before(tmp_path):
    write_cluster(tmp_path, HOSTS, outcome=lambda one, other, _: "x" if (one < 3) != (other < 3) else ".")
    write_cluster(tmp_path, HOSTS, only=["n3", "n4"])
    assert verdicts(tmp_path) == {"n3": "not-ready", "n4": "not-ready"}
    assert "Verify these together: n0,n1,n2,n3,n4" in run("report", tmp_path)[1]


def test_verifying_the_good_hosts_again_does_not_turn_a_failed_pair_into_a_partition(tmp_path):
    write_cluster(tmp_path, HOSTS, outcome=one_pair)
    write_cluster(tmp_path, HOSTS, only=HOSTS[2:])
    assert verdicts(tmp_path) == {"n0": "not-ready", "n1": "not-ready"}


def test_a_later_pass_clears_a_pair_in_the_other_sides_old_view_too(tmp_path):
    edit(write_cluster(tmp_path, HOSTS, outcome=one_pair).iterdir(), time=hours_ago(1))
    shutil.copy(write_cluster(tmp_path / "later", HOSTS) / "0.mesh.json", tmp_path)
    assert verdicts(tmp_path) == {}


def test_a_failed_pair_counts_although_one_side_left_no_result(tmp_path):
    (write_cluster(tmp_path, HOSTS, outcome=one_pair) / "1.mesh.json").unlink()
    assert verdicts(tmp_path) == {"n0": "not-ready", "n1": "unknown"}


def test_a_host_that_was_away_and_is_verified_with_a_few_casts_no_doubt_on_the_rest(tmp_path):
    write_cluster(tmp_path, HOSTS, absent=["n4"])
    write_cluster(tmp_path, HOSTS, only=["n3", "n4"])
    assert verdicts(tmp_path) == {}
    assert "these results are from several" in run("report", tmp_path)[1]


@pytest.mark.parametrize(("mark", "level", "kept"), [("m", "quick", True), ("m", "full", False), ("x", "quick", False)])
def test_a_quick_pass_clears_only_what_it_tests(mark, level, kept):
    old, new = (results_of(HOSTS, 0, [1], outcome=lambda *_, one=one: one)[1] for one in (mark, "."))
    assert bool(pairs.carried(replace(new, level=level), old).view.earlier) == kept


def test_ten_earlier_results_of_a_host_are_kept(tmp_path):
    for number in range(13):
        Folder(str(tmp_path)).put(results_of(HOSTS, 0, [], kernel=str(number))[0])
    kept = {path.parent.name: json.loads(path.read_text()) for path in tmp_path.glob("earlier/*/*")}
    assert {name: one["profile"]["traits"]["kernel"] for name, one in kept.items()} == {
        str(age): str(12 - age) for age in range(1, 11)
    }


def test_the_first_releases_results_are_read(tmp_path):
    for kind in ("check", "mesh"):
        shutil.copy(ROOT / f"tests/unit/samples/{kind}-1.json", tmp_path / f"n1.{kind}.json")
    assert set(document(tmp_path)["nodes"]) >= {"n1", "n2", "n3", "n4"}


def test_a_host_list_has_no_name_that_selects_other_hosts(tmp_path):
    write_cluster(tmp_path, ["all", "n*", "~.", "", "n1"])
    _, out, err = run("report", tmp_path, "--format", "good-hosts")
    assert (out, err.count("is left out")) == ("n1\n", 4)


@pytest.mark.parametrize("name", ["1.check.json", "link", "hard", "new.mesh.json"])
def test_a_report_does_not_replace_a_result_of_its_folder(tmp_path, name):
    result = write_cluster(tmp_path, HOSTS) / "1.check.json"
    (tmp_path / "link").symlink_to(result)
    os.link(result, tmp_path / "hard")
    assert run("report", tmp_path, "--format", "json", "--output", tmp_path / name)[0] == 2
    assert verdicts(tmp_path) == {}


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ("text", "COULD NOT TELL"),
        ("json", '"verdict": "unknown"'),
        ("junit", 'errors="1"'),
        ("html", "COULD NOT TELL"),
        ("good-hosts", "!all\n"),
    ],
)
def test_a_report_that_cannot_run_leaves_no_old_verdict(tmp_path, form, words):
    arguments = ("report", write_cluster(tmp_path, HOSTS), "--format", form, "--output", tmp_path / "out")
    assert run(*arguments)[0] == 0
    (tmp_path / "1.check.json").write_text("{")
    assert run(*arguments)[0] == 2
    assert (words in (text := (tmp_path / "out").read_text()), "n0" in text) == (True, False)


def test_the_headline_gives_the_span_and_the_age_of_the_results(tmp_path):
    older, newer = hours_ago(80), hours_ago(73)
    edit(write_cluster(tmp_path, HOSTS).iterdir(), time=newer)
    edit([tmp_path / "1.mesh.json"], time=older)
    words = f"results from {older} to {newer}, up to 3 days old"
    assert run("report", tmp_path)[1].splitlines()[0] == f"Cluster: READY  (5 ready, 0 not ready, 0 unknown)  {words}"
    assert words in run("report", tmp_path, "--format", "html")[1]


@pytest.mark.parametrize(
    ("hours", "limit", "code"),
    [(2, "3h", 0), (2, "90m", 3), (2, "7100s", 3), (200, "7d", 3), (30, "1.5d", 0), (-5, "1h", 3)],
)
def test_max_age_demands_fresh_results(tmp_path, hours, limit, code):
    edit(write_cluster(tmp_path, HOSTS).iterdir(), time=hours_ago(hours))
    assert run("report", tmp_path, "--max-age", limit)[0] == code


def test_one_result_over_max_age_makes_only_its_host_unknown(tmp_path):
    edit([write_cluster(tmp_path, HOSTS) / "1.check.json"], time=hours_ago(2))
    assert (verdicts(tmp_path), verdicts(tmp_path, "--max-age", "1h")) == ({}, {"n1": "unknown"})


@pytest.mark.parametrize("limit", ["12", "0h", "1w", "h", "1h30m", ""])
def test_what_is_no_duration_is_refused(limit):
    with pytest.raises(ArgumentTypeError, match="such as 90s, 30m, 12h or 7d"):
        duration(limit)


def test_a_host_file_names_the_hosts_of_the_results_however_it_spells_them(tmp_path):
    listed = "\ufeff# rack 1\r\nN0 slots=8\r\nn1.example.org  # new\r\n\r\nn[2-5]\r\n"
    assert verdicts(write_cluster(tmp_path, HOSTS), "--hosts", listed) == {"n5": "unknown"}


def test_a_status_that_does_not_exist_is_damage_and_no_pass(tmp_path):
    odd = {"check": "link.state", "subject": "x", "status": "FAIL", "scope": "node"}
    edit([write_cluster(tmp_path, HOSTS) / "1.check.json"], findings=[odd], verdict="not-ready")
    code, _, err = run("report", tmp_path)
    assert (code, "1.check.json is damaged: status cannot be 'FAIL'" in err) == (2, True)


@pytest.mark.parametrize("kind", ["check", "mesh"])
def test_an_empty_result_makes_its_host_unknown_if_its_name_tells_which(tmp_path, kind):
    (write_cluster(tmp_path, HOSTS) / f"1.{kind}.json").write_text("")
    code, _, err = run("report", tmp_path)
    assert (code, f"1.{kind}.json is empty" in err) == (2, True)
    (tmp_path / f"1.{kind}.json").rename(tmp_path / f"n1.{kind}.json")
    assert verdicts(tmp_path) == {"n1": "unknown"}

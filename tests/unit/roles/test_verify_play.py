"""What the verify playbook makes of its hosts' answers, and of the results of earlier runs."""

import json
import os
import re

import pytest
from support.captures import run as rdmakit
from support.clusters import answers, edit, hours_ago, play_verify, verdicts, write_cluster
from support.lab import BIN, run

pytestmark = pytest.mark.integration

HOSTS = ["n1", "n2", "n3", "n4", "n5"]
CUT_OFF = {"n4": "not-ready", "n5": "not-ready"}
PAIR = {"n1": "not-ready", "n2": "not-ready"}


def split(one, other, rail):
    return "x" if (one < 3) != (other < 3) else "."


def one_pair(one, other, rail):
    return "x" if {one, other} == {0, 1} else "."


def content(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def failed(play):
    return [host for host in HOSTS if f"{host} is not ready" in play.output]


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results"


@pytest.fixture
def verify(tmp_path):
    def play(*arguments, only=None, said=None, **options):
        limit = ["--limit", ",".join(only)] if only and "--limit" not in arguments else []
        said = answers(HOSTS, only, **options) if said is None else said
        return play_verify(tmp_path, HOSTS, said, *limit, *arguments)

    return play


def test_hosts_that_were_cut_off_stay_failed_among_themselves_and_clear_by_the_rerun_that_is_named(verify, results):
    assert failed(verify(outcome=split)) == ["n4", "n5"]
    others = {name: data for name, data in content(results).items() if name.startswith(("n1", "n2", "n3"))}
    play = verify(only=["n4", "n5"])
    assert (play.code != 0, failed(play), verdicts(results)) == (True, ["n4", "n5"], CUT_OFF), play.output
    assert "It has yet to pass with n1, n2, n3" in play.output
    assert "--limit @results/again.hosts" in play.output
    assert "3 ready, 2 not ready" in (results / "report.html").read_text()
    assert others.items() <= content(results).items()
    verify("--limit", "@results/again.hosts", only=(results / "again.hosts").read_text().split()).succeeded()
    assert (verdicts(results), (results / "again.hosts").read_text()) == ({}, "!all\n")


def test_a_failed_pair_outlives_a_rerun_of_one_host_a_sample_and_a_lost_run_and_clears_on_both_sides(verify, results):
    write_cluster(results, HOSTS, outcome=one_pair)
    assert (failed(verify(only=["n1"])), verdicts(results)) == (["n1"], PAIR)
    verify(only=["n1", "n2"], said={})
    play = verify("-e", "rdmakit_mesh_sample=2", meets=lambda one, other: {one, other} != {0, 1})
    assert (failed(play), verdicts(results)) == (["n1", "n2"], PAIR), play.output
    assert "rdmakit_mesh_sample" in play.output
    verify(only=["n1", "n2"]).succeeded()
    assert verdicts(results) == {}


def test_a_failed_pair_does_not_clear_by_growing_old(verify, results):
    edit(write_cluster(results, HOSTS, outcome=split).iterdir(), time=hours_ago(50))
    assert failed(verify(only=["n4", "n5"])) == ["n4", "n5"]
    assert verdicts(results) == {**dict.fromkeys(HOSTS, "unknown"), **CUT_OFF}


def test_a_dead_node_that_is_left_out_or_retired_holds_nobody_back(verify, results):
    write_cluster(results, HOSTS, outcome=lambda one, other, _: "x" if 4 in (one, other) else ".")
    verify(only=HOSTS[:4]).succeeded()
    assert verdicts(results) == {"n5": "not-ready"}
    for path in results.glob("4.*"):
        path.unlink()
    assert verdicts(results) == {}


def test_check_mode_writes_nothing(verify, results):
    before = content(write_cluster(results, HOSTS, outcome=split))
    verify("--check", said={})
    assert failed(verify("--check", only=["n4", "n5"])) == ["n4", "n5"]
    assert content(results) == before


def test_earlier_results_are_moved_aside_and_runs_without_answers_push_none_out(verify, results):
    (write_cluster(results, HOSTS) / "report.html").write_text("the earlier page")
    before = content(results)
    for _ in range(2):
        verify(said={})
        assert (content(results / "earlier/1"), os.listdir(results / "earlier")) == (before, ["1"])
        assert verdicts(results) == dict.fromkeys(HOSTS, "unknown")


@pytest.mark.skipif(os.geteuid(), reason="only root can make another user's link")
def test_no_result_is_moved_through_another_users_link(verify, results, tmp_path):
    (tmp_path / "private").mkdir()
    (write_cluster(results, HOSTS) / "earlier").symlink_to(tmp_path / "private")
    os.lchown(results / "earlier", 65534, 65534)
    assert "a link of another user" in verify().output
    assert os.listdir(tmp_path / "private") == []


def test_a_damaged_result_of_a_host_outside_the_run_makes_only_that_host_unknown(verify, results):
    write_cluster(results, HOSTS)
    (results / "n9.check.json").write_text("{")
    assert "(5 ready, 0 not ready, 1 unknown)" in verify(only=["n1", "n2"]).succeeded().output


def test_a_node_speaks_only_for_itself_and_in_plain_text(verify, results, tmp_path):
    words = f"../$(touch {tmp_path}/made) {{{{ lookup('pipe', 'touch {tmp_path}/made') }}}} \x1b[2J\x9b2J"
    hosts = [*HOSTS, "n6", "n7", "n8"]
    said = answers(hosts, only=hosts[:6])
    fault = {"check": words, "subject": words, "status": "fail", "cause": words, "hosts": ["n1"]}
    said["n2"][0]["check"].update(host="n1", time="2999-01-01T00:00:00Z", findings=[fault], not_tested=[words])
    said["n2"][0].update(warnings=[words], add_host={"host_name": "n9"}, ansible_facts={"ansible_host": words})
    said["n2"][1]["mesh"].update(host=words, time="2999-01-01T00:00:00Z")
    said["n3"][1]["mesh"]["view"]["peers"][0] = words
    said["n4"][0]["ticket"] = words
    said["n5"][1]["mesh"]["kind"] = "../../made"
    said["n6"][1]["mesh"]["level"] = words
    said.update(n7=[{"failed": True, "msg": words}], n8=[{"check": [words], "ticket": {words: 1}}])
    play = play_verify(tmp_path, hosts, said, "-v")
    assert verdicts(results) == {**dict.fromkeys(hosts[2:], "unknown"), "n2": "not-ready"}, play.output
    assert "(1 ready, 1 not ready, 6 unknown)" in play.output
    assert "lookup('pipe'" in play.output
    assert re.findall(r".*(?:\x1b|\x9b|Traceback|\[n9\]).*", play.output) == []
    names = {f"results/{host}.{kind}.json" for host in hosts for kind in ("check", "mesh")}
    assert set(content(tmp_path)) == {*names, "results/report.html", "results/again.hosts", "hosts.yml"}


def test_nodes_cannot_skip_the_mesh_by_giving_no_ticket(verify):
    said = {host: [{"check": first["check"]}] for host, (first, _) in answers(HOSTS).items()}
    assert failed(verify("-e", json.dumps({"rdmakit_results_dir": None}), said=said)) == HOSTS


@pytest.mark.parametrize(("form", "mark"), [("bad-hosts", "."), ("good-hosts", "x")])
def test_an_empty_host_list_selects_no_host(results, tmp_path, form, mark):
    write_cluster(results, HOSTS, outcome=lambda *_: mark)
    assert rdmakit("report", results, "--format", form)[1] == ""
    rdmakit("report", results, "--format", form, "--output", tmp_path / "list")
    limit = ("--limit", f"@{tmp_path}/list", "--list-hosts")
    done = run(BIN / "ansible-playbook", "-i", ",".join(HOSTS), "rdmakit.stack.verify", *limit)
    assert ("no hosts to target" in done.stderr, "n1" in done.stdout) == (True, False)


def test_the_mesh_starts_among_the_hosts_that_answered_and_hears_of_those_that_then_failed(tmp_path):
    said = {**answers(HOSTS, only=HOSTS[:3]), "n4": [{"failed": True, "msg": "no Python"}]}
    said["n1"].insert(1, {"progress": "joining: 2 of 4 nodes"})
    (asked := tmp_path / "asked").mkdir()
    play = play_verify(tmp_path, HOSTS, said, asked=asked)
    start, collect = ((asked / f"n2.{number}").read_text().replace("\\", "") for number in (0, 1))
    assert ('"n4": "n4"' in start, '"n5"' in start, '"not_started": ["n4"]' in collect) == (True, False, True)
    assert ("mesh: joining: 2 of 4 nodes" in play.output, "(3 ready, 0 not ready, 2 unknown)" in play.output) == (
        True,
        True,
    )

"""What an audit makes of the nodes' answers, and what it writes. test_over_ssh.py has the way to the nodes."""

import base64
import json
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import captures
from support.audited import DARK, node, report, said, write_snapshots
from support.lab import BIN, succeed

from rdmakit.audit import errand, gaps, keeping, majority, on_node, proposal
from rdmakit.audit.errand import Reply
from rdmakit.base.errors import InputError
from rdmakit.base.frozen import replace
from rdmakit.checks.case import Case
from rdmakit.cluster.summary import summarise
from rdmakit.model import snapshot_file
from rdmakit.model.facts import Unit
from rdmakit.model.findings import decisive
from rdmakit.model.result_file import as_document
from rdmakit.node.examine import examine

NODES = [
    *(node(f"gpu{number}", 2, roce=True, gpus=8) for number in (1, 2, 3)),
    node("gpu4", 2, roce=True, gpus=8, odd={1: {"mtu": 1500}}),
    *(node(f"store{number}", 2) for number in (1, 2)),
    node("store3", 2, odd={1: DARK}),
]


def answer(facts):
    result = examine(Case(facts, source="snapshot"), 0)
    return {"snapshot": json.loads(snapshot_file.as_json(facts, "live")), "check": as_document(result)}


def heard(facts, host=None):
    return gaps.noted(errand.node_from(host or facts.system.host, Reply(f"Welcome!{on_node.line_of(answer(facts))}")))


def keep(folder, nodes, silent=()):
    folder.mkdir(exist_ok=True)
    groups = majority.like_nodes({facts.system.host: heard(facts) for facts in nodes})
    kept = keeping.results(str(folder), [result for group in groups for result in majority.judged(group)])
    summary = summarise(kept.nodes, {})
    keeping.reports(str(folder), summary)
    keeping.proposals(str(folder), proposal.of(groups), silent)
    return summary


def failures(snapshot, expectation):
    return captures.named(captures.check("--from", snapshot, "--expect", expectation), "fail")


def test_report_on_the_folder_gives_the_same_verdicts_and_each_fault_once(tmp_path):
    summary = keep(tmp_path, NODES)
    code, document = report(tmp_path)
    assert (code, {host: one["verdict"] for host, one in document["nodes"].items()}) == (1, summary.verdicts)
    assert said(document, "fail") == {("gpu4", "port.mtu", "mlx5_1:1"), ("store3", "mesh.peers", "mlx5_1:1")}
    assert sum(found["status"] == "fail" for found in document["findings"]) == 2
    assert "rdmakit mesh" in " ".join((tmp_path / "report.txt").read_text().split())
    assert "rdmakit mesh" in (tmp_path / "report.html").read_text()


def test_each_kinds_expectation_passes_its_good_nodes_and_fails_the_bad_one(tmp_path):
    keep(tmp_path / "out", NODES)
    write_snapshots(tmp_path, NODES)
    found = {
        host: failures(tmp_path / f"{host}.json", tmp_path / f"out/expect-{host[:-1]}.json")
        for host in ("gpu1", "gpu4", "store1", "store3")
    }
    assert found == {
        "gpu1": set(),
        "gpu4": {("port.mtu", "mlx5_1:1")},
        "store1": set(),
        "store3": {("port.state", "mlx5_1:1")},
    }
    assert "gpu[1-4]" in json.loads((tmp_path / "out/expect-gpu.json").read_text())["comment"][0]


def test_a_fault_that_most_share_does_not_become_the_expectation(tmp_path):
    nodes = [node(f"n{number}", 2, odd={1: {"width": 1, "rate": 100.0}} if number else {}) for number in range(4)]
    keep(tmp_path / "out", nodes)
    write_snapshots(tmp_path, nodes)
    assert failures(tmp_path / "n1.json", tmp_path / "out/expect.json") == {("port.rate", "mlx5_1:1")}
    assert failures(tmp_path / "n0.json", tmp_path / "out/expect.json") == set()


@pytest.mark.integration
def test_the_inventory_is_valid_and_has_each_groups_expectation(tmp_path):
    keep(tmp_path, [*NODES, node("true", 1)], ["down7"])
    inventory = tmp_path / "inventory.yml"
    succeed(BIN / "rdmakit", "validate", inventory)
    listed = json.loads(succeed(BIN / "ansible-inventory", "-i", inventory, "--list"))
    assert (listed["rdmakit_nodes"]["hosts"], listed["like_true"]["hosts"]) == (["down7"], ["true"])
    stated = json.loads((tmp_path / "expect-gpu.json").read_text())
    assert listed["_meta"]["hostvars"]["gpu4"]["rdmakit_expect"]["ports"] == stated["ports"]


@pytest.mark.integration
def test_a_nodes_text_is_no_template_and_no_yaml_to_ansible(tmp_path):
    texts = ["{{ 7 * 1111 }}", "#jinja2:variable_start_string:'<<',variable_end_string:'>>'\n<< 7 * 1111 >>"]
    texts += ["a\nhosts: [", "a\U0001f600", "\udc80", "x" * 1100, 'a": [b, *c] !d']
    changes = [{field: text} for text in texts for field in ("firmware", "board_id")]
    kinds = zip("abcdefghijklmn", changes, strict=True)
    nodes = [node(f"{letter}{n}", 1, **change) for letter, change in kinds for n in (1, 2)]
    keep(tmp_path, nodes)
    shown = "{{ groups['all'] | map('extract', hostvars) | map(attribute='rdmakit_expect', default={}) | to_json }}"
    debug = ("localhost", "-m", "debug", "-a", json.dumps({"msg": shown}))
    output = succeed(BIN / "ansible", "-i", tmp_path / "inventory.yml", *debug)
    assert ("7777" in output, output.count("[b, *c] !d")) == (False, 4)
    assert (tmp_path / "inventory.yml").read_text().count("is no name or version") == 12


def test_a_second_audit_loses_no_file_and_leaves_no_earlier_host_in_the_verdict(tmp_path):
    keep(tmp_path, NODES[:4])
    edited = {name: f"my own {name}\n" for name in ("expect.json", "inventory.yml", "report.html")}
    for name, text in edited.items():
        (tmp_path / name).write_text(text)
    for _ in range(2):
        keep(tmp_path, NODES[:3])
    assert {name: (tmp_path / name).read_text() for name in edited} == edited
    assert {path.name for path in tmp_path.glob("*-*")} == {"expect-2.json", "inventory-2.yml", "report-2.html"}
    assert (tmp_path / "earlier/1/gpu4.check.json").exists()
    assert report(tmp_path)[0] == 0


def test_what_root_would_add_follows_from_the_facts():
    as_user = node("n1", memlock=-1)
    assert list(gaps.only_for_root(node("n1"))) == []
    assert "the kernel's log" in gaps.only_for_root(as_user)
    assert "the kernel's log" not in gaps.only_for_root(replace(as_user, kernel_log=()))
    assert any(words.startswith("what root would add") for words in heard(as_user).result.not_tested)


def test_no_probe_runs_where_it_would_load_a_module():
    facts = node("n1")
    unloaded = tuple(replace(module, loaded=module.name != "rdma_ucm") for module in facts.modules)
    assert (on_node.level_for(facts), on_node.level_for(replace(facts, modules=unloaded))) == ("quick", "passive")


@pytest.mark.parametrize(
    ("login", "slurmd", "verdict"), [(8192, -1, "ready"), (64, -1, "not-ready"), (8192, None, "not-ready")]
)
def test_the_default_limit_of_a_login_fails_no_node_whose_jobs_get_enough_from_slurmd(login, slurmd, verdict):
    starters = (Unit("slurmd.service", True, slurmd, 700, slurmd),) if slurmd else ()
    case = Case(replace(node("n1", memlock=login), starters=starters), source="snapshot")
    result = on_node.as_a_login(examine(case, 0), case)
    assert result.verdict == verdict
    assert ("limits.memlock", "this process") in {(found.check, found.subject) for found in decisive(result)}


def test_a_node_cannot_answer_for_another():
    assert heard(node("gpu1"), "gpu7").result.host == "gpu7"


@pytest.mark.parametrize(
    ("output", "words"),
    [
        (on_node.line_of(answer(node("n1")))[:-41], "cut short"),
        (f"\n{on_node.ANSWER}{base64.b64encode(zlib.compress(bytes(40 << 20))).decode()}", "larger than 32 MiB"),
        (on_node.line_of({**answer(node("n1")), "check": {}}), "damaged"),
        (on_node.line_of({"problem": "the expectation is not JSON"}), "the expectation is not JSON"),
        ("This account is currently not available.", "no answer: This account"),
    ],
    ids=range(5),
)
def test_an_answer_that_is_none_has_its_cause(output, words):
    with pytest.raises(InputError, match=words):
        errand.node_from("n1", Reply(output))


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["snapshot", "check", "kind", "problem"]), inner),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text().map(f"\n{on_node.ANSWER}".__add__) | JSON.map(on_node.line_of))
def test_any_other_output_is_refused_with_a_cause(output):
    with pytest.raises(InputError):
        errand.node_from("n1", Reply(output))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--hosts", ""), "names no host"),
        (("--hosts", "n[1-"), "unmatched bracket"),
        (("-i", "nowhere.yml"), "there is no inventory"),
        ((), "--hosts or -i"),
        (("--output", "/dev/null/folder"), "cannot make the folder"),
    ],
)
def test_bad_usage_is_named_and_leaves_no_folder(tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    code, _, err = captures.run("audit", *arguments)
    assert (code, words in err, list(tmp_path.iterdir())) == (2, True, [])

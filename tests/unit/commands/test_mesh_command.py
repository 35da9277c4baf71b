"""`rdmakit mesh` between made-up nodes: whom it blames, and what it leaves in --output."""

import json
import os

import pytest
from support.captures import run
from support.clusters import TOKEN, answers, run_mesh, verdicts
from support.nodes import facts, infiniband, mlx5_gids, roce

from rdmakit.checks.case import Case
from rdmakit.cluster.summary import no_result, summarise
from rdmakit.mesh import destination, local_ports, merge
from rdmakit.mesh.rendezvous import MeshRun
from rdmakit.model.facts import PKey
from rdmakit.model.result_file import as_json, from_document

pytestmark = pytest.mark.integration

HOSTS = ["n1", "n2", "n3", "n4"]
RAILS = [infiniband(f"mlx5_{rail}") for rail in range(3)]
DARK = infiniband("mlx5_1", state="DOWN", phys_state="Polling", lid=0xFFFF, sm_lid=0)


def cluster(**different):
    return {host: facts(*different.get(host, RAILS)) for host in HOSTS}


def merged(done):
    """Return the exit code and the findings that the nodes print between them."""
    (printed,) = (out for _, out, _ in done.values() if out)
    (code,) = {code for code, _, _ in done.values()}
    findings = json.loads(printed)["findings"]
    return code, [(one["check"], one["subject"], one["hosts"]) for one in findings if one["status"] == "fail"]


def separate_rails(ends):
    return len({end.split()[1] for end in ends}) == 1


def n1_misses_n3(ends):
    return {end.split()[0] for end in ends} != {"n1", "n3"}


def test_like_nodes_are_ready():
    assert merged(run_mesh(cluster(), srun=True)) == (0, [])


@pytest.mark.parametrize("ports", [RAILS[::2], [RAILS[0], DARK, RAILS[2]]], ids=["gone", "down since boot"])
def test_a_node_without_a_rail_of_its_peers_fails_alone_and_its_other_rails_keep_their_partners(ports):
    nodes = cluster(n3=ports)
    assert merged(run_mesh(nodes, srun=True, wire=separate_rails)) == (1, [("mesh.peers", "mlx5_1:1", ["n3"])])
    assert [code for code, _, _ in run_mesh(nodes, wire=separate_rails).values()] == [0, 0, 1, 0]


def test_a_node_that_fails_its_own_expectation_fails_the_mesh_and_its_traffic_is_still_tested(tmp_path):
    (tmp_path / "expect.json").write_text(json.dumps({"ports": [{"device": "mlx5_0", "min_rate": 400}]}))
    nodes, expect = cluster(n2=[infiniband(rate=100.0)]), ("--expect", tmp_path / "expect.json")
    assert merged(run_mesh(nodes, *expect, srun=True)) == (1, [("port.rate", "mlx5_0:1", ["n2"])])
    run_mesh(nodes, *expect, "--output", tmp_path / "HOST.mesh.json", srun=True)
    assert verdicts(tmp_path) == {"n2": "not-ready"}
    assert json.loads((tmp_path / "n2.mesh.json").read_text())["view"]["ports"][0]["marks"] == "..."
    assert sorted(os.listdir(tmp_path)) == ["expect.json", *(f"{host}.mesh.json" for host in HOSTS)]


def test_ports_that_share_an_address_across_cards_are_no_rails_even_after_carrying_traffic():
    used = {"port_rcv_data": 1 << 40}
    bonded = [roce(name, gids=mlx5_gids(netdev="bond0"), counters=used) for name in ("mlx5_4", "mlx5_5")]
    own = local_ports.local_ports_of(Case(facts(infiniband(), *bonded)), "full")
    assert [mesh_port.port for mesh_port in own.hello.offers] == ["mlx5_0:1"]
    assert "mlx5_4:1" in own.not_tested[0]


@pytest.mark.parametrize(("name", "form"), [("all.mesh.json", "json"), ("out.json", "json"), ("out.txt", "text")])
def test_nodes_that_write_one_file_in_a_shared_folder_lose_no_view(tmp_path, name, form):
    arguments = ("--output", tmp_path / name, "--format", form)
    run_mesh(cluster(), *arguments, srun=True, wire=n1_misses_n3)
    assert sorted(os.listdir(tmp_path)) == sorted([name, *(f"{host}.mesh.json" for host in HOSTS)])
    assert verdicts(tmp_path) == {"n1": "not-ready", "n3": "not-ready"}
    run_mesh(cluster(), *arguments, "--sample", 2, srun=True)
    assert verdicts(tmp_path) == {"n1": "not-ready", "n3": "not-ready"}
    run_mesh(cluster(), *arguments, srun=True)
    assert verdicts(tmp_path) == {}


def test_a_node_with_a_folder_of_its_own_writes_only_the_file_that_was_named(tmp_path):
    for host in HOSTS:
        (tmp_path / host).mkdir()
    run_mesh(cluster(), "--output", tmp_path / "HOST/out.json", srun=True)
    assert [os.listdir(tmp_path / host) for host in HOSTS] == [["out.json"]] * 4


@pytest.mark.parametrize("form", ["json", "text"])
def test_a_mesh_that_cannot_run_leaves_no_old_verdict(tmp_path, form):
    arguments = ("--output", tmp_path / "out", "--format", form)
    run_mesh(cluster(), *arguments, srun=True)
    assert {code for code, _, _ in run_mesh(cluster(), *arguments, "--expect", "/nowhere", srun=True).values()} == {2}
    assert verdicts(tmp_path) == dict.fromkeys(HOSTS, "unknown")
    assert ("COULD NOT TELL" if form == "text" else '"verdict": "unknown"') in (tmp_path / "out").read_text()


def test_the_rescue_of_a_peers_old_view_does_not_replace_the_one_that_it_writes_meanwhile(tmp_path, monkeypatch):
    def overtaken(result):
        (tmp_path / "n1.mesh.json").write_text("new")
        return as_json(result)

    (tmp_path / "out").write_text(as_json(no_result("mesh", "n1", "old")))
    monkeypatch.setattr(destination, "as_json", overtaken)
    with destination.Destination(str(tmp_path / "out"), "n2", HOSTS).announced():
        assert (tmp_path / "n1.mesh.json").read_text() == "new"


def test_a_node_that_does_not_write_the_merged_verdict_keeps_no_old_one(tmp_path):
    (tmp_path / "n2.json").write_text('{"verdict": "ready"}')
    run_mesh(cluster(), "--merge", "--output", tmp_path / "HOST.json", wire=n1_misses_n3)
    found = {path.name: json.loads(path.read_text())["verdict"] for path in tmp_path.iterdir()}
    assert found == {"n1.json": "not-ready", "n2.json": "unknown"}


def test_a_short_token_is_refused(monkeypatch):
    monkeypatch.setenv("RDMAKIT_TOKEN", TOKEN[:15])
    code, _, err = run("mesh", "--hosts", "n1,n2", "--self", "n1", "--addresses", "/nowhere")
    assert (code, "16 characters" in err) == (2, True)


@pytest.mark.parametrize("hosts", ["", "!all"])
def test_an_empty_host_list_does_not_fall_back_to_slurms(monkeypatch, hosts):
    monkeypatch.setenv("SLURM_STEP_NODELIST", "n[1-2]")
    code, _, err = run("mesh", "--hosts", hosts)
    assert (code, "two hosts or more" in err) == (2, True)


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({"host": "n1", "time": "2999-01-01T00:00:00Z"}, "ready"),
        ({"kind": "check"}, "unknown"),
        ({"view": {"ports": [{"name": "p", "marks": "..", "partners": "00"}]}}, "unknown"),
        ({"view": 3}, "unknown"),
        ({"findings": [{"check": "port.rate", "subject": "p", "status": "fail", "hosts": ["n1"]}]}, "not-ready"),
    ],
)
def test_in_a_merge_a_node_speaks_only_for_itself(change, verdict):
    ours, theirs = (said[1]["mesh"] for said in answers(HOSTS[:2]).values())
    posted = {1: lambda: json.dumps({**theirs, **change}).encode()}
    found = merge.gathered(MeshRun(HOSTS[:2], 0, b"", 0, {}), from_document(ours), posted)
    assert summarise(found, {}).verdicts == {"n1": "ready", "n2": verdict}


CLIENT = infiniband("mlx5_1", pkeys=(PKey(0, 0x7FFF), PKey(1, 0x0001)))
SERVER = infiniband("mlx5_1", pkeys=(PKey(0, 0x7FFF), PKey(1, 0x8001)))


def through_the_server(ends):
    return "n1 mlx5_1:1" in ends


def not_to_n3(ends):
    return "n3 mlx5_1:1" not in ends


def codes(done):
    return [code for code, _, _ in done.values()]


def test_limited_members_are_tested_with_the_full_one_and_not_with_each_other():
    nodes = {"n1": facts(SERVER), "n2": facts(CLIENT), "n3": facts(CLIENT)}
    assert merged(run_mesh(nodes, srun=True, wire=through_the_server)) == (0, [])
    assert codes(run_mesh(nodes, wire=through_the_server)) == [0, 0, 0]


def test_limited_members_alone_fail_nothing_and_prove_nothing():
    nodes = dict.fromkeys(HOSTS[:2], facts(CLIENT))
    assert (codes(run_mesh(nodes)), merged(run_mesh(nodes, srun=True))) == ([3, 3], (3, []))


@pytest.mark.parametrize(("stated", "code"), [({"pkeys": ["0x0001"]}, 0), ({}, 3)])
def test_a_storage_port_beside_the_rails_needs_no_partner_if_it_is_meant_to_be_limited(tmp_path, stated, code):
    (tmp_path / "e").write_text(json.dumps({"ports": [{"device": "mlx5_0"}, {"device": "mlx5_1", **stated}]}))
    done = run_mesh(dict.fromkeys(HOSTS[:2], facts(RAILS[0], CLIENT)), "--expect", tmp_path / "e", srun=True)
    assert merged(done) == (code, [])
    assert "mlx5_1:1 and other limited members" in done["n1"][1]


def test_a_port_that_lost_its_peers_partition_still_fails():
    nodes = {"n1": facts(SERVER), "n2": facts(SERVER), "n3": facts(infiniband("mlx5_1", pkeys=(PKey(0, 0x7FFF),)))}
    code, failures = merged(run_mesh(nodes, srun=True, wire=not_to_n3))
    assert (code, [hosts for _, _, hosts in failures]) == (1, [["n3"]])

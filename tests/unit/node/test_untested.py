"""What could not be read or run is listed, and is a doubt where somebody asked for it."""

import json

import pytest
from support.captures import run
from support.nodes import facts, infiniband, judge, probed, roce

from rdmakit.checks.traffic import PROBES
from rdmakit.model import snapshot_file
from rdmakit.model.facts import Limits
from rdmakit.model.probes import Outcome
from rdmakit.output.text import as_text

ALL_PASS = probed(
    *(Outcome(name, "mlx5_0:1", "ok") for name in PROBES if name not in ("rdma_cm", "multicast")), level="full"
)


def test_what_could_not_be_read_is_listed_in_text_and_json(tmp_path):
    (tmp_path / "s.json").write_text(snapshot_file.as_json(facts(infiniband(pci="0000:01:00.0")), "live"))
    code, text, _ = run("check", "--from", tmp_path / "s.json")
    listed = json.loads(run("check", "--from", tmp_path / "s.json", "--format", "json")[1])["not_tested"]
    assert code == 0
    assert " ".join(text.partition("Not tested: ")[2].split()) == "; ".join(listed) + "."
    for words in ("pci.link on 0000:01:00.0 (its PCIe link cannot be read)", "kernel's log", "errors on mlx5_0:1"):
        assert any(words in entry for entry in listed)


def test_a_subnet_manager_that_was_not_asked_and_probes_that_did_not_run_are_listed():
    result = judge(facts(infiniband(), roce("mlx5_1")), **ALL_PASS)
    listed = " ".join(as_text(result).partition("Not tested: ")[2].split())
    assert result.verdict == "ready"
    for words in ("port.subnet_manager on mlx5_0:1", "traffic.rdma_cm on mlx5_0:1", "traffic.rc on mlx5_1:1"):
        assert words in listed


@pytest.mark.parametrize(
    ("found", "expect"),
    [
        (facts(infiniband(board_id=None)), {"firmware": {"MT_0000000838": "1.2.3"}}),
        (facts(infiniband()), {"subnet_manager": True}),
        (facts(infiniband(), limits=Limits(exempt=True)), {"min_memlock_kib": "unlimited"}),
    ],
)
def test_it_is_a_doubt_where_the_expectation_asks_for_it(found, expect):
    assert (judge(found, **ALL_PASS).verdict, judge(found, expect, **ALL_PASS).verdict) == ("ready", "unknown")

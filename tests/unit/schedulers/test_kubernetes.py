"""The parts of the Kubernetes gate that need no server. test_kubernetes_live.py has the real one."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.gate_results import BROKEN, DAMAGED, FLAPPING, HARMLESS, NO_MANAGER, NO_VERBS, READY, UNKNOWN

import rdmakit
from rdmakit.base import pyz
from rdmakit.base.errors import InputError
from rdmakit.base.frozen import replace
from rdmakit.checks.registry import LAYERS
from rdmakit.cli import main
from rdmakit.model.findings import Finding
from rdmakit.model.matrix import Census, PortState, Profile
from rdmakit.node.examine import untested
from rdmakit.schedulers import conditions, feature_labels
from rdmakit.schedulers.kubernetes import TAINT, as_node, patch_for

ROOT = Path(__file__).parents[3]
NOT_RUN = untested("quick", InputError("the expectation lists no ports"))


def having(result, status, damage=""):
    return {one.type.removeprefix("RDMA") for one in conditions.of(result, damage) if one.status == status}


@pytest.mark.parametrize(
    ("result", "raised"),
    [
        (READY, {"Ready"}),
        (HARMLESS, {"Ready"}),
        (FLAPPING, {"Ready", "LinkFlapping"}),
        (BROKEN, {"LinkProblem"}),
        (NO_VERBS, {"ModuleProblem"}),
        (NO_MANAGER, {"FabricProblem"}),
        (DAMAGED, {"TrafficProblem", "DataDamaged"}),
        (UNKNOWN, set()),
    ],
)
def test_each_cause_raises_its_own_condition(result, raised):
    assert having(result, "True") == raised


@pytest.mark.parametrize("layer", LAYERS)
def test_a_fault_in_any_layer_has_a_condition(layer):
    result = replace(READY, findings=(*READY.findings, Finding("fail", "a", check=f"{layer}.any")))
    assert (len(having(result, "True")), "Ready" in having(result, "False")) == (1, True)


def test_what_was_not_tested_is_unknown_and_never_false():
    assert having(READY, "Unknown") == set()
    assert {"Ready", "TrafficProblem", "DataDamaged"} <= having(UNKNOWN, "Unknown")
    assert "TrafficProblem" in having(BROKEN, "Unknown")
    assert {one.status for one in conditions.of(NOT_RUN)} == {"Unknown"}
    assert "lists no ports" in conditions.of(NOT_RUN)[0].message


def test_earlier_damage_keeps_a_node_from_being_ready():
    assert having(READY, "True", "data was changed") == {"DataDamaged"}


def test_a_command_is_offered_whole_or_not_at_all():
    def message(command):
        found = Finding("fail", "a", "gone", check="module.loadable", commands=(command,))
        return conditions.of(replace(READY, findings=(found,)))[0].message

    assert message("modprobe ib_uverbs").endswith("Fix: modprobe ib_uverbs")
    assert "rm" not in message("rm /etc/" + "a" * 600)


def test_conditions_are_sent_on_a_change_or_for_a_heartbeat_and_keep_the_time_of_their_transition():
    first = conditions.due(conditions.of(READY), [], 1000)
    assert conditions.due(conditions.of(READY), first, 1299) == []
    beat = conditions.due(conditions.of(READY), first, 1300)
    assert {(one["lastTransitionTime"], one["lastHeartbeatTime"]) for one in beat} == {
        ("1970-01-01T00:16:40Z", "1970-01-01T00:21:40Z")
    }
    since = {one["type"]: one["lastTransitionTime"] for one in conditions.due(conditions.of(BROKEN), first, 1001)}
    assert (since["RDMALinkProblem"], since["RDMAModuleProblem"]) == ("1970-01-01T00:16:41Z", "1970-01-01T00:16:40Z")


TAINTS = st.fixed_dictionaries(
    {"key": st.sampled_from([TAINT, "gpu", f"{TAINT}-yet"]), "effect": st.sampled_from(["NoSchedule", "NoExecute"])}
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(TAINTS, unique_by=lambda one: (one["key"], one["effect"])), st.sampled_from(["", "rdmakit: down"]))
def test_a_patch_changes_no_taint_but_ours_and_names_the_version_that_it_is_for(taints, reason):
    ours = {"key": TAINT, "effect": "NoSchedule"}
    patch = patch_for({"metadata": {"resourceVersion": "7"}, "spec": {"taints": taints}}, reason, "")
    after = patch.get("spec", {"taints": taints})["taints"]
    assert [one for one in after if one != ours] == [one for one in taints if one != ours]
    assert (after.count(ours), patch["metadata"]["resourceVersion"]) == (bool(reason), "7")


def test_only_our_taint_and_a_cordon_take_a_node_out_of_service():
    def node(**spec):
        return as_node({"metadata": {"name": "a", "annotations": {"rdmakit/reason": "rdmakit: old"}}, "spec": spec})

    assert not node(taints=[{"key": "gpu", "effect": "NoSchedule"}]).out_of_service
    assert (node(unschedulable=True).out_of_service, node(unschedulable=True).drained) == (True, False)
    assert node(taints=[{"key": TAINT, "effect": "NoSchedule"}], unschedulable=True).reason == "rdmakit: old"


def test_the_feature_file_counts_working_ports_and_expires():
    ports = (
        PortState("mlx5_0:1", "InfiniBand", None, True, True),
        PortState("mlx5_1:1", "InfiniBand", None, True, False),
        PortState("mlx5_2:1", "Ethernet", None, False, True),
    )
    assert feature_labels.as_file(replace(BROKEN, profile=Profile(census=Census(ports))), "", 0).splitlines()[1:] == [
        "# +expiry-time=1970-01-01T00:15:00Z",
        "feature.node.kubernetes.io/rdmakit.ready=false",
        "feature.node.kubernetes.io/rdmakit.ports=1",
        "feature.node.kubernetes.io/rdmakit.infiniband=true",
    ]
    assert feature_labels.labels(NOT_RUN) == {"feature.node.kubernetes.io/rdmakit.ready": "unknown"}


@pytest.mark.parametrize(
    ("port", "files", "words"),
    [
        ("", {}, "run this in a pod"),
        ("99999", {}, "name no API server"),
        ("1", {}, "cannot read the service account's token"),
        ("1", {"token": "a\nb"}, "holds no token"),
        ("1", {"token": "a", "ca.crt": "none"}, "cannot load the cluster's CA"),
    ],
)
def test_a_gate_without_its_account_says_what_is_missing(tmp_path, monkeypatch, capsys, port, files, words):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", port)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert main(["gate", "kubernetes", "--service-account", str(tmp_path)]) == 2
    assert words in capsys.readouterr().err


def test_another_gate_refuses_the_options_for_kubernetes(capsys):
    assert main(["gate", "health", "--node", "a"]) == 2
    assert "--node applies to" in capsys.readouterr().err


def test_the_manual_lists_every_condition():
    listed = re.findall(r"(?m)^\| `(RDMA\w+)`", (ROOT / "docs/kubernetes.md").read_text())
    assert listed == [one.type for one in conditions.of(READY)]


def test_the_chart_has_our_version_and_is_not_shipped_to_nodes():
    assert f"\nappVersion: {rdmakit.__version__}\n" in (ROOT / "verify/kubernetes/chart/Chart.yaml").read_text()
    assert not [name for name in pyz.sources() if "kubernetes/" in name]

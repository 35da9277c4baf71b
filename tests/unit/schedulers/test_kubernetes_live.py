"""The gate against a real kube-apiserver, with the rights that the chart gives it. The nodes have no kubelet."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.gate_results import BROKEN, DAMAGED, NO_MANAGER, NO_VERBS, READY, UNKNOWN
from support.kubernetes import CHART, ControlPlane, eventually, free_port

from rdmakit.base.errors import InputError
from rdmakit.schedulers import kubernetes, kubernetes_gate
from rdmakit.schedulers.kubernetes import TAINT, Kubernetes
from rdmakit.schedulers.kubernetes_api import Api

pytestmark = pytest.mark.slow
GPU = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}
KUBELETS = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
VALUES = {"gate": {"enforce": True}, "expectation": {"ports": [{"device": "absent_0"}]}}


class Counting(Api):
    def call(self, method, path, *rest, **named):
        self.calls.append(f"{method} {path}")
        return super().call(method, path, *rest, **named)


class Pod:
    """A new node, and the DaemonSet's pod on it, with the token that a kubelet would get for that pod."""

    def __init__(self, plane, folder, name, namespace="rdmakit"):
        self.plane, self.name, self.folder = plane, name, folder / name
        node = {"metadata": {"name": name}, "spec": {"taints": [GPU]}, "status": {"conditions": [KUBELETS]}}
        plane.call("POST", "/api/v1/nodes", node)
        within = f"v1/namespaces/{namespace}"
        spec = plane.call("GET", f"/apis/apps/{within}/daemonsets/rdmakit-gate")["spec"]["template"]["spec"]
        pod = {"metadata": {"generateName": "gate-"}, "spec": {**spec, "nodeName": name}}
        made = plane.call("POST", f"/api/{within}/pods", pod)["metadata"]
        bound = {"spec": {"boundObjectRef": {"kind": "Pod", "name": made["name"], "uid": made["uid"]}}}
        token = plane.call("POST", f"/api/{within}/serviceaccounts/{spec['serviceAccountName']}/token", bound)
        self.folder.mkdir()
        (self.folder / "token").write_text(token["status"]["token"])
        shutil.copy(plane.ca, self.folder)
        self.container = spec["containers"][0]
        self.api = Counting("127.0.0.1", plane.port, str(self.folder))
        self.api.calls = []

    def cluster(self, name=None):
        return Kubernetes(self.api, name or self.name, time.monotonic() + 90)

    def gate(self, result, most="5%"):
        """Nothing is kept in memory from one run to the next, as when the pod has restarted."""
        outcome = kubernetes_gate.act(self.cluster(), result, most=most, state=str(self.folder))
        assert outcome.problems == ()
        return outcome

    def after(self, *results):
        return "".join(self.gate(one) and ".T"[TAINT in self.plane.taints(self.name)] for one in results)

    def raised(self):
        found = self.plane.conditions(self.name)
        return {kind for kind, one in found.items() if one["status"] == "True" and kind.startswith("RDMA")}

    def try_patch(self, patch, part="", name=None):
        """Return why the server would refuse a change, if it would."""
        path = f"/api/v1/nodes/{name or self.name}{part}?dryRun=All"
        try:
            self.api.call("PATCH", path, time.monotonic() + 30, patch, "application/merge-patch+json")
        except InputError as error:
            return str(error)
        return ""


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    # No controller would take away the taint that this plugin gives each new node.
    with ControlPlane(folder, flags=["--disable-admission-plugins=TaintNodesByCondition"]) as running:
        running.install(VALUES)
        first = Pod(running, folder, "first")
        eventually(lambda: "may change nothing else" in first.try_patch({"spec": {"unschedulable": True}}))
        yield running


@pytest.fixture
def pod(plane, tmp_path):
    plane.call("DELETE", "/api/v1/nodes")
    return Pod(plane, tmp_path, "gpu1")


def test_a_broken_node_gets_its_condition_and_a_taint_and_loses_both_once_mended(plane, pod):
    assert (pod.after(READY), pod.raised()) == (".", {"RDMAReady"})
    assert (pod.after(BROKEN), pod.raised()) == ("T", {"RDMALinkProblem"})
    node = plane.node("gpu1")
    assert node["spec"]["taints"] == [GPU, {"key": TAINT, "effect": "NoSchedule"}]
    assert node["metadata"]["annotations"]["rdmakit/reason"].startswith("rdmakit: port.state mlx5_0:1: ")
    assert plane.conditions("gpu1")["RDMALinkProblem"]["reason"] == "PortState"
    assert (pod.after(READY, READY, READY), pod.raised()) == ("TT.", {"RDMAReady"})
    node = plane.node("gpu1")
    assert (node["spec"], node["metadata"].get("annotations")) == ({"taints": [GPU]}, None)
    assert KUBELETS.items() <= plane.conditions("gpu1")["Ready"].items()


def test_the_rules_are_those_of_slurms_gate(plane, pod):
    assert pod.after(UNKNOWN, NO_MANAGER, READY, NO_VERBS, UNKNOWN) == "...TT"
    assert plane.conditions("gpu1")["RDMAReady"]["status"] == "Unknown"
    assert pod.after(READY, READY, READY, NO_MANAGER, NO_MANAGER) == "TT..T"


def test_damaged_data_keeps_the_taint_until_an_admin_removes_it_even_on_a_reimaged_node(plane, pod):
    assert pod.after(DAMAGED) == "T"
    (pod.folder / "gate.json").unlink()
    assert (pod.after(*[READY] * 4), pod.raised()) == ("TTTT", {"RDMADataDamaged"})
    plane.kubectl("taint", "node", "gpu1", f"{TAINT}-")
    assert (pod.after(READY), pod.raised()) == (".", {"RDMAReady"})
    assert "annotations" not in plane.node("gpu1")["metadata"]


def test_a_taint_that_somebody_adds_between_our_read_and_our_write_is_kept(plane, pod):
    for change, other, taints in (
        (lambda cluster: cluster.drain("rdmakit: down"), "fan", {TAINT, "fan"}),
        (Kubernetes.resume, "disk", {"fan", "disk"}),
    ):
        cluster = pod.cluster()
        cluster.own()
        plane.kubectl("taint", "node", "gpu1", f"{other}=bad:NoSchedule")
        change(cluster)
        assert set(plane.taints("gpu1")) == {GPU["key"], *taints}


def test_a_cordon_is_left_as_it_is(plane, pod):
    assert pod.after(NO_VERBS) == "T"
    plane.kubectl("cordon", "gpu1")
    assert (pod.after(READY, BROKEN), pod.raised()) == ("..", {"RDMALinkProblem"})
    assert plane.node("gpu1")["spec"]["unschedulable"]


def test_a_healthy_node_asks_once_and_for_itself_only(pod):
    pod.gate(READY)
    pod.api.calls.clear()
    pod.gate(READY)
    assert pod.api.calls == ["GET /api/v1/nodes/gpu1"]


def test_the_cap_holds_when_100_nodes_fail_at_the_same_moment(plane, pod, tmp_path, monkeypatch):
    monkeypatch.setattr(kubernetes, "_PAGE", 40)
    pods = [pod, *(Pod(plane, tmp_path, f"gpu{number}") for number in range(2, 101))]
    for number in range(60):  # Nodes without a gate do not widen the cap.
        plane.call("POST", "/api/v1/nodes", {"metadata": {"name": f"cpu{number}"}})

    def all_at_once(result):
        start = threading.Barrier(len(pods))

        def run(one):
            start.wait()
            return one.gate(result)

        with ThreadPoolExecutor(len(pods)) as pool:
            held = {one.name for one, outcome in zip(pods, pool.map(run, pods), strict=True) if outcome.holds}
        nodes = [kubernetes.as_node(node) for node in plane.call("GET", "/api/v1/nodes")["items"]]
        assert {node.name for node in nodes if node.drained} == held
        assert not any(node.comment for node in nodes)
        return held

    assert all_at_once(READY) == set()
    held = all_at_once(NO_VERBS)
    assert len(held) == 5
    assert all(one.raised() == {"RDMAModuleProblem"} for one in pods)
    assert all_at_once(NO_VERBS) == held
    assert all_at_once(READY) == set()


def test_the_policy_keeps_a_pod_to_its_own_entries_on_its_own_node(plane, pod, tmp_path):
    Pod(plane, tmp_path, "gpu2")
    ours = {"metadata": {"labels": {"rdmakit/gate": "watching"}}}
    assert pod.try_patch(ours) == ""
    for part in ("", "/status"):
        assert "only the node that its pod runs on" in pod.try_patch(ours, part, "gpu2")
    for patch, part, words in (
        ({"spec": {"taints": []}}, "", "only the taint"),
        ({"spec": {"taints": [GPU, {"key": TAINT, "effect": "NoExecute"}]}}, "", "only the taint"),
        ({"spec": {"unschedulable": True}}, "", "node's spec"),
        ({"metadata": {"labels": {"pool": "a"}}}, "/status", "only labels"),
        ({"metadata": {"annotations": {"note": "a"}}}, "", "only annotations"),
        ({"metadata": {"finalizers": ["example.com/a"]}}, "", "node's metadata"),
        ({"status": {"conditions": []}}, "/status", "only conditions"),
        ({"status": {"capacity": {"cpu": "1"}}}, "/status", "node's status"),
    ):
        assert words in pod.try_patch(patch, part)


def test_the_policy_admits_the_gate_on_a_node_as_a_kubelet_reports_it(plane, pod):
    status = {
        "capacity": {"cpu": "96", "memory": "2Ti"},
        "addresses": [{"type": "Hostname", "address": "gpu1"}],
        "images": [{"names": [f"job:{number}"], "sizeBytes": 1 << 33} for number in range(50)],
    }
    labels = {f"feature.node.kubernetes.io/f{number}": "true" for number in range(500)}
    plane.call("PATCH", "/api/v1/nodes/gpu1/status", {"metadata": {"labels": labels}, "status": status})
    assert pod.after(NO_VERBS, READY) == "T."


def test_without_enforce_the_chart_gives_no_right_to_taint(plane, pod, tmp_path):
    plane.install({}, namespace="reporting")
    reporter = Pod(plane, tmp_path, "gpu2", "reporting")
    assert reporter.gate(BROKEN, most=None).words == "not tainting without --enforce"
    outcome = kubernetes_gate.act(reporter.cluster(), NO_VERBS, most="5", state=str(tmp_path))
    assert "gate.enforce" in outcome.problems[0]
    assert (plane.taints("gpu2"), reporter.raised()) == ([GPU["key"]], {"RDMAModuleProblem"})


def test_damage_is_remembered_while_the_server_is_away(plane, pod):
    away = Kubernetes(Api("127.0.0.1", free_port(), str(pod.folder)), "gpu1", time.monotonic() + 1)
    outcome = kubernetes_gate.act(away, DAMAGED, most="5%", state=str(pod.folder))
    assert "does not answer" in outcome.problems[0]
    assert pod.after(READY) == "T"


def test_a_wrong_name_token_or_ca_is_named(plane, pod):
    def refusal(name="gpu1"):
        with pytest.raises(InputError) as raised:
            Kubernetes(Api("127.0.0.1", plane.port, str(pod.folder)), name, time.monotonic() + 30).own()
        return str(raised.value)

    assert "--node" in refusal("gpu9")
    (pod.folder / "token").write_text("stale")
    assert "token is not valid" in refusal()
    other = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=other -keyout other.key -out ca.crt"
    subprocess.run(other.split(), cwd=pod.folder, check=True, capture_output=True)
    assert "is not trusted" in refusal()


def test_the_daemonsets_own_command_line_taints_this_machine_for_a_missing_adapter(plane, pod):
    for folder in ("expectation", "features"):
        (pod.folder / folder).mkdir()
    (pod.folder / "account").symlink_to(pod.folder)
    shipped = plane.call("GET", "/api/v1/namespaces/rdmakit/configmaps/rdmakit-expectation")["data"]
    (pod.folder / "expectation/expect.json").write_text(shipped["expect.json"])
    words = [*pod.container["command"][2:], *pod.container["args"]]
    words = [word.replace("{pod}", str(pod.folder)).replace("$(NODE_NAME)", "gpu1") for word in words]
    server = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(plane.port)}
    done = subprocess.run(
        [sys.executable, "-m", "rdmakit", *words], env={**os.environ, **server}, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.endswith("tainted the node\n")) == (1, True), done
    assert TAINT in plane.taints("gpu1")
    assert plane.conditions("gpu1")["RDMAReady"]["status"] == "False"
    assert "rdmakit.ready=false\n" in (pod.folder / "features/rdmakit").read_text()
    assert json.loads((pod.folder / "state/gate.json").read_text())["holds"]


def test_with_a_device_plugin_the_pod_is_not_privileged_and_it_always_tolerates_its_taint(plane):
    plane.install({"gate": {"rdmaResources": ["rdma/a", "rdma/b"], "tolerations": []}}, namespace="modest")
    spec = plane.call("GET", "/apis/apps/v1/namespaces/modest/daemonsets/rdmakit-gate")["spec"]["template"]["spec"]
    assert spec["tolerations"] == [{"key": TAINT, "operator": "Exists"}]
    assert "privileged" not in spec["containers"][0]["securityContext"]
    assert spec["containers"][0]["resources"]["limits"] == {"rdma/a": "1", "rdma/b": "1"}


@pytest.mark.parametrize(
    ("value", "words"),
    [("gate.enforced=true", "enforced"), ("gate.mostTainted=100%", "mostTainted"), ("mesh.nodes=2", "rdmaResource")],
)
def test_the_chart_refuses_a_bad_value(plane, value, words):
    done = plane.helm("template", CHART, "--set", value, check=False)
    assert done.returncode != 0
    assert words in done.stderr


def test_the_manuals_commands_remove_what_a_gate_has_left(plane, pod):
    assert pod.after(NO_VERBS) == "T"
    manual = (CHART.parents[2] / "docs/kubernetes.md").read_text()
    lines = manual.partition("Remove them:\n\n```sh\n")[2].partition("```")[0].replace("gpu017", "gpu1")
    subprocess.run(["sh", "-ec", lines], env=plane.environment, check=True, capture_output=True)
    node = plane.node("gpu1")
    assert (node["spec"], {"labels", "annotations"} & set(node["metadata"])) == ({"taints": [GPU]}, set())
    assert {"Ready", "RDMAReady"} & set(plane.conditions("gpu1")) == {"Ready"}


def test_an_expectation_and_a_cap_reach_the_pod_as_they_were_given(plane):
    wanted = {"ports": [{"device": "mlx5_*", "count": 8}], "min_memlock_kib": 67108864}
    where = ("given", CHART, "--namespace=default")
    plane.helm("install", *where, f"--set-json=expectation={json.dumps(wanted)}", "--set-json=gate.mostTainted=8")
    plane.helm("upgrade", *where, "--reuse-values", "--set=gate.enforce=true")
    shipped = plane.call("GET", "/api/v1/namespaces/default/configmaps/given-expectation")["data"]["expect.json"]
    assert json.loads(shipped, parse_float=str) == wanted
    spec = plane.call("GET", "/apis/apps/v1/namespaces/default/daemonsets/given-gate")["spec"]["template"]["spec"]
    assert "--most-drained=8" in spec["containers"][0]["args"]

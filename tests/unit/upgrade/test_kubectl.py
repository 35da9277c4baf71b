"""The real kubectl against a real kube-apiserver. Under the playbooks, the hosts give one answer to every task."""

import json

import pytest
from support.kubernetes import ControlPlane
from support.lab import BIN, ROOT, Play, run
from support.plans import idle_survey

from rdmakit.base import records
from rdmakit.base.errors import InputError
from rdmakit.model.upgrade_progress import Progress
from rdmakit.plans.disruption import Change, Plan
from rdmakit.upgrade import kubectl

pytestmark = pytest.mark.slow
PODS = "/api/v1/namespaces/default/pods"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("kubernetes")) as plane:
        plane.kubectl("create", "serviceaccount", "default")
        yield plane


@pytest.fixture
def plane(running, monkeypatch, tmp_path):
    """A cluster whose one node, gpu1, runs a pod that no controller would start again."""
    for kind in (PODS, "/api/v1/nodes"):
        running.call("DELETE", kind)
    status = {"conditions": [{"type": "Ready", "status": "True"}]}
    running.call("POST", "/api/v1/nodes", {"metadata": {"name": "gpu1", "labels": {"pool": "gpu"}}, "status": status})
    job = {"nodeName": "gpu1", "terminationGracePeriodSeconds": 0, "containers": [{"name": "a", "image": "job"}]}
    running.call("POST", PODS, {"metadata": {"name": "train"}, "spec": job})
    monkeypatch.setenv("PATH", running.environment["PATH"])
    monkeypatch.setenv("KUBECACHEDIR", str(tmp_path / "cache"))
    return running


def client(plane, playbook="upgrade", **changed):
    values = {"kubeconfig": plane.kubeconfig.name, "kubernetes_name": None, "kubectl_drain_options": ["--force"]}
    values = {f"upgrade_{name}": value for name, value in {**values, "timeout": 60, **changed}.items()}
    return kubectl.for_host(values, {"inventory_hostname": "GPU1", "inventory_dir": str(plane.folder)}, playbook)


def state(plane):
    """Return whether the node is cordoned, our reason, and its number of pods."""
    node = plane.node("gpu1")
    reason = node["metadata"].get("annotations", {}).get(kubectl.REASON)
    return node["spec"].get("unschedulable", False), reason, len(plane.call("GET", PODS)["items"])


def test_a_node_is_drained_and_a_later_run_uncordons_it(plane):
    client(plane).check()
    assert state(plane) == (False, None, 1)
    for _ in range(2):
        client(plane).drain()
        assert state(plane) == (True, "rdmakit upgrade: in progress", 0)
    assert "somebody else" in client(plane, "site").uncordon()
    assert (client(plane).uncordon(), state(plane)) == ("", (False, None, 0))


def test_our_cordon_is_known_on_a_node_whose_fields_the_server_does_not_track(plane):
    plane.call("PATCH", "/api/v1/nodes/gpu1", {"metadata": {"managedFields": [{}]}})
    client(plane).cordon("in progress")
    assert (client(plane).uncordon(), state(plane)) == ("", (False, None, 1))


@pytest.mark.parametrize("ours_before", [False, True])
def test_an_admins_cordon_stays(plane, ours_before):
    if ours_before:
        client(plane).cordon("rolled back")
        plane.kubectl("uncordon", "gpu1")
    plane.kubectl("cordon", "gpu1")
    client(plane).drain()
    assert "somebody else" in client(plane).uncordon()
    assert state(plane)[::2] == (True, 0)


def test_a_cordon_between_our_read_and_our_write_stays_the_admins(plane):
    def admin_is_quicker(node):
        plane.kubectl("cordon", "gpu1")
        return ours._is_anothers(node)

    ours = client(plane)
    ours._set("in progress", unless=admin_is_quicker)
    assert state(plane)[:2] == (True, None)


def test_a_pod_that_would_be_lost_is_not_evicted_unasked(plane):
    with pytest.raises(InputError, match=r"(?s)default/train.*rdmakit_upgrade_kubectl_drain_options"):
        client(plane, kubectl_drain_options=[]).drain()
    assert state(plane)[::2] == (True, 1)


def test_a_node_whose_kubelet_has_not_come_back_stays_cordoned(plane):
    client(plane).cordon("in progress")
    plane.call("PATCH", "/api/v1/nodes/gpu1/status", {"status": {"conditions": [{"type": "Ready", "status": "False"}]}})
    with pytest.raises(InputError, match="not Ready"):
        client(plane, timeout=1).uncordon()
    assert state(plane)[0]


@pytest.mark.parametrize(
    ("changed", "words"),
    [({"kubernetes_name": "gpu9"}, "has no node gpu9"), ({"kubeconfig": "absent"}, "missing or empty")],
)
def test_a_wrong_variable_is_named(plane, changed, words):
    with pytest.raises(InputError, match=words):
        client(plane, **changed).check()


def play(plane, folder, playbook, answer, *arguments):
    (folder / "gpu1.json").write_text(json.dumps({"ready": True, "note": "", "paths": [], **answer}))
    variables = {
        "ansible_connection": "canned",
        "ansible_python_interpreter": "python",
        "ansible_become": False,
        "rdmakit_mesh": False,
        "rdmakit_allow_drain": True,
        "rdmakit_upgrade_kubeconfig": str(plane.kubeconfig),
        "rdmakit_upgrade_kubectl_drain_options": ["--force"],
    }
    (folder / "hosts.yml").write_text(json.dumps({"rdmakit_nodes": {"hosts": {"gpu1": variables}}}))
    env = {"ANSIBLE_CONNECTION_PLUGINS": str(ROOT / "tests/support/connections"), "PATH": plane.environment["PATH"]}
    env.update(CANNED_ANSWERS=str(folder), CANNED_ASKED=str(folder))
    done = run(
        BIN / "ansible-playbook", f"rdmakit.stack.{playbook}", "-i", "hosts.yml", *arguments, env=env, cwd=folder
    )
    return Play(done.returncode, done.stdout + done.stderr)


def test_a_turn_of_site_drains_and_uncordons(plane, tmp_path):
    busy = Plan(changes=(Change("userspace", "reboots", reboots=True),), takes_jobs=True)
    answer = {"plan": {**idle_survey(), "disruption": records.dump(busy)}, "way": "by kubectl"}
    assert "is drained by kubectl" in play(plane, tmp_path, "site", answer, "--tags", "userspace").succeeded().output
    assert state(plane) == (False, None, 0)


@pytest.mark.parametrize(
    ("stage", "after"),
    [("upgrading", (False, None, 0)), ("rolling-back", (True, "rdmakit upgrade: rolled back: it is slow", 0))],
)
def test_upgrade_drains_and_uncordons_unless_it_rolled_back(plane, tmp_path, stage, after):
    answer = {"stage": "planned", "manager": False, "standby": None, "drained": "by kubectl", "changes": ["a"]}
    answer.update(
        reboot=False, waits="", snapshot="{}", progress=records.dump(Progress(stage=stage, reason="it is slow"))
    )
    output = play(plane, tmp_path, "upgrade", answer).output
    assert state(plane) == after, output[-3000:]

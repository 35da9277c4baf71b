"""Where the real controllers and scheduler put the chart's pods. The nodes have no kubelet, so none starts."""

import base64

import pytest
from support.kubernetes import ControlPlane, eventually

from rdmakit.base import hostlist
from rdmakit.cli import parser_for
from rdmakit.commands import mesh
from rdmakit.schedulers.kubernetes import TAINT

pytestmark = pytest.mark.slow
WITHIN = "/api/v1/namespaces/rdmakit"
INDEX = "batch.kubernetes.io/job-completion-index"


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    """Four nodes, of which n0 has the gate's taint."""
    flags = ["--disable-admission-plugins=TaintNodesByCondition"]
    with ControlPlane(tmp_path_factory.mktemp("kubernetes"), controllers=True, flags=flags) as running:
        running.install({"gate": {"tolerations": []}, "mesh": {"nodes": 3, "rdmaResource": "rdma/hca"}})
        room = {"cpu": "8", "memory": "8Gi", "pods": "9", "rdma/hca": "9"}
        for number in range(4):
            node = {
                "metadata": {"name": f"n{number}", "labels": {"kubernetes.io/hostname": f"n{number}"}},
                "spec": {"taints": [] if number else [{"key": TAINT, "effect": "NoSchedule"}]},
                "status": {"capacity": room, "conditions": [{"type": "Ready", "status": "True"}]},
            }
            running.call("POST", "/api/v1/nodes", node)
        yield running


def placed(plane, component, count):
    def pods():
        found = plane.call("GET", f"{WITHIN}/pods?labelSelector=app.kubernetes.io/component%3D{component}")["items"]
        return sum("nodeName" in pod["spec"] for pod in found) == count and found

    return eventually(pods, 120)


def test_the_gate_runs_on_a_node_that_it_has_tainted(plane):
    assert {pod["spec"]["nodeName"] for pod in placed(plane, "gate", 4)} == {"n0", "n1", "n2", "n3"}


def test_the_mesh_gets_one_pod_on_each_good_node_and_each_is_in_the_list_under_its_name_in_dns(plane, tmp_path):
    pods = placed(plane, "mesh", 3)
    assert {pod["spec"]["nodeName"] for pod in pods} == {"n1", "n2", "n3"}
    service = plane.call("GET", f"{WITHIN}/services/{pods[0]['spec']['subdomain']}")["spec"]
    secret = plane.call("GET", f"{WITHIN}/secrets/{pods[0]['spec']['volumes'][0]['secret']['secretName']}")
    (tmp_path / "token").write_bytes(base64.b64decode(secret["data"]["token"]))
    names = [f"{pod['spec']['hostname']}.{pod['spec']['subdomain']}" for pod in pods]
    for pod, name in zip(pods, names, strict=True):
        assert service["selector"].items() <= pod["metadata"]["labels"].items()
        container, index = pod["spec"]["containers"][0], pod["metadata"]["annotations"][INDEX]
        assert "JOB_COMPLETION_INDEX" in [variable["name"] for variable in container["env"]]
        words = [word.replace("$(JOB_COMPLETION_INDEX)", index) for word in container["args"]]
        words = ["mesh", *(word.replace("/token/", f"{tmp_path}/") for word in words)]
        run = mesh._mesh_run(parser_for(words).parse_args(words))
        assert (run.hosts, run.hosts[run.index]) == (hostlist.expand(",".join(names)), name)

"""The Containerfile and the chart, under real kubelets with containerd."""

import pytest
from support import containers, kubelets
from support.kubernetes import ControlPlane, eventually

pytestmark = pytest.mark.slow
TAINT = "rdmakit/not-ready"
PATIENCE = 900
VALUES = {
    "image": {"repository": "localhost/rdmakit", "pullPolicy": "Never"},
    "expectation": {"ports": [{"device": "rxe0"}]},
}
LABELS = "/etc/kubernetes/node-feature-discovery/features.d/rdmakit"
GATE = {"enforce": True, "intervalSeconds": 15}
LIFT = "prlimit --pid $(pidof containerd) --memlock=unlimited"
DROP_IN = (
    "mkdir -p /etc/systemd/system/containerd.service.d; cd /etc/systemd/system/containerd.service.d; "
    f"printf '[Service]\\nLimitMEMLOCK=infinity\\n' >memlock.conf; systemctl daemon-reload; {LIFT}"
)


@pytest.fixture
def lab(labs):
    def with_podman(lab):
        return lab.state("containers", lambda lab: containers.install(lab.installed()))

    def with_kubelets(lab):
        return lab.state("kubelets", lambda lab: kubelets.install(with_podman(lab)))

    return labs().state("image", lambda lab: kubelets.build_image(with_kubelets(lab)))


@pytest.fixture
def plane(lab, tmp_path):
    with ControlPlane(tmp_path, controllers=True) as plane, kubelets.joined(lab, plane):
        yield plane


def said(plane, node, kind):
    condition = plane.conditions(node).get(kind, {})
    return condition.get("status"), condition.get("reason")


def test_the_daemonset_taints_a_node_for_its_hosts_fault_and_lifts_only_that_taint(lab, plane):
    """Debian's containerd has systemd's default memlock limit, which n2 keeps at first."""
    lab.sh("n1", DROP_IN)
    plane.kubectl("taint", "node", "n2", "site/repair:NoSchedule")
    plane.install({**VALUES, "gate": GATE})
    eventually(lambda: TAINT in plane.taints("n2") and said(plane, "n1", "RDMAReady")[0] == "True", PATIENCE)
    eventually(lambda: said(plane, "n2", "RDMALimitsProblem") == ("True", "LimitsMemlock"))
    assert TAINT not in plane.taints("n1")
    eventually(lambda: "rdmakit.ready=true" in lab.ssh("n1", f"cat {LABELS}").stdout)

    lab.sh("n2", DROP_IN)
    eventually(lambda: plane.taints("n2") == ["site/repair"], PATIENCE)
    eventually(lambda: said(plane, "n2", "RDMAReady")[0] == "True")

    lab.sh("n1", "rm /etc/libibverbs.d/rxe.driver")  # The image has its own, which must not hide this.
    eventually(lambda: TAINT in plane.taints("n1"), PATIENCE)
    eventually(lambda: said(plane, "n1", "RDMALibraryProblem") == ("True", "ProviderListed"))


def test_unprivileged_pods_check_the_host_and_move_data_between_each_other(lab, plane):
    for node in kubelets.ADDRESSES:
        lab.sh(node, DROP_IN)
    kubelets.offer_devices(lab, plane)
    plane.install({**VALUES, "gate": {**GATE, "rdmaResources": [kubelets.RESOURCE]}})
    eventually(lambda: all(said(plane, node, "RDMAReady")[0] == "True" for node in kubelets.ADDRESSES), PATIENCE)

    mesh = {"nodes": 2, "rdmaResource": kubelets.RESOURCE, "hostNetwork": True, "waitSeconds": PATIENCE}
    plane.install({**VALUES, "gate": {"enabled": False}, "mesh": mesh})
    kubelets.serve_names(lab, plane, "rdmakit-mesh-2")

    def ended():
        status = plane.call("GET", "/apis/batch/v1/namespaces/rdmakit/jobs/rdmakit-mesh-2")["status"]
        return [one["type"] for one in status.get("conditions", ()) if one["type"] in ("Complete", "Failed")]

    outcome = eventually(ended, PATIENCE)
    logs = "".join(lab.sh(node, "cat /var/log/pods/*-mesh-*/mesh/*.log") for node in kubelets.ADDRESSES)
    assert outcome == ["Complete"], logs
    assert "Cluster: READY" in logs

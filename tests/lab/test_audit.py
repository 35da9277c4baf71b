"""A first audit: of nodes that have never met rdmakit, by an ordinary user."""

import json

import pytest
from support import artefacts
from support.audited import said
from support.lab import report_of, run

pytestmark = pytest.mark.slow

NODES = ("n1", "n2", "n3", "n4")
BY_HAND = """set -e; export DEBIAN_FRONTEND=noninteractive
apt-get -qq update; apt-get -qq install --no-install-recommends rdma-core ibverbs-providers librdmacm1 >/dev/null
modprobe -a rdma_rxe ib_uverbs rdma_ucm
for interface in eth1 eth3; do ip link set $interface mtu 9000; done
rdma link add rxe0 type rxe netdev eth1; rdma link add rxe1 type rxe netdev eth3
udevadm settle
echo '* - memlock unlimited' >/etc/security/limits.d/90-site.conf
if command -v rdmakit || python3 -c 'import pyverbs' 2>/dev/null; then exit 1; fi
"""
FAULTS = {
    "n2": "ip link set eth3 down",
    "n3": "ip link set eth1 mtu 1500",
    "n4": "echo '* - memlock 64' >/etc/security/limits.d/99-low.conf",
}
# The time of the home folder also shows a file that was made and removed again.
USERS_FILES = "find /home /tmp /var/tmp /dev/shm -mindepth 1 -printf '%p %s %T@\\n' | grep -v systemd-private | sort"


def state(lab, nodes):
    return {node: (lab.fingerprint(node), lab.sh(node, USERS_FILES)) for node in nodes}


@pytest.fixture
def by_hand(labs):
    def set_up(lab):
        lab("restore", "bare")
        done = lab.together(dict.fromkeys(NODES, BY_HAND))
        assert not any(one.returncode for one in done.values()), done

    return labs(nodes=4, rails=2).state("by-hand", set_up)


def test_one_audit_as_a_user_names_three_faults_and_leaves_the_nodes_as_they_were(by_hand, dist, tmp_path):
    lab, (commands, env) = by_hand, artefacts.install("wheel", dist, tmp_path)
    # A shared connection would keep the limits of its own login.
    env |= {
        "ANSIBLE_SSH_ARGS": f"-F {lab.home}/ssh_config -S none",
        "ANSIBLE_REMOTE_USER": "u",
        "ANSIBLE_TIMEOUT": "120",
    }

    def rdmakit(*arguments):
        done = run(commands / "rdmakit", *arguments, "--format", "json", env=env, cwd=tmp_path)
        return report_of(done.returncode, done.stdout, done.stderr)

    audit = ("audit", "--hosts", "n[1-4]", "--timeout", "600", "--output")
    healthy = rdmakit(*audit, "healthy")
    assert (healthy.code, healthy.document["level"]) == (0, "quick"), healthy
    for node, fault in FAULTS.items():
        lab.sh(node, fault)
    before = state(lab, NODES)
    report = rdmakit(*audit, "faulty")
    assert state(lab, NODES) == before
    failures = said(report.document, "fail")
    assert (report.code, {(host, subject) for host, _, subject in failures}) == (
        1,
        {("n2", "rxe1:1"), ("n3", "rxe0:1"), ("n4", "this process")},
    ), report
    assert {("n3", "port.mtu", "rxe0:1"), ("n4", "limits.memlock", "this process")} <= failures
    assert report.document["nodes"]["n1"]["verdict"] == "ready"
    assert any(words.startswith("what root would add") for words in report.document["not_tested"])
    assert json.loads((tmp_path / "faulty/n1.check.json").read_text())["verbs"] == "ctypes"
    again = rdmakit("report", "faulty")
    assert (again.code, again.document["findings"]) == (1, report.document["findings"])
    ports = json.loads((tmp_path / "faulty/expect.json").read_text())["ports"]
    assert [(port["device"], port["mtu"]) for port in ports] == [("rxe0", 9000), ("rxe1", 9000)]
    assert run(commands / "rdmakit", "validate", "faulty/inventory.yml", env=env, cwd=tmp_path).returncode == 0


def test_inside_an_allocation_it_goes_through_srun_and_needs_no_ansible(labs, dist):
    lab = labs().with_slurm()
    lab.send("n1", dist / "rdmakit.pyz", "/home/u/rdmakit.pyz")
    lab.sh("n1", "if command -v ansible-playbook; then exit 1; fi")
    lab.sh("n2", "ip link set eth1 down")
    before = state(lab, ["n2"])
    audit = "salloc -Q -N2 python3 rdmakit.pyz audit --timeout 600 --format json --output audit"
    done = lab.ssh("n1", f"runuser -l u -c '{audit}'")
    report = report_of(done.returncode, done.stdout, done.stderr)
    assert state(lab, ["n2"]) == before
    assert (report.code, list(report.document["nodes"])) == (1, ["n1", "n2"]), report
    assert {found for found in said(report.document, "fail") if found[1] != "limits.memlock"} == {
        ("n2", "port.state", "rxe0:1")
    }, report
    assert json.loads(lab.sh("n1", "cat /home/u/audit/n1.check.json"))["level"] == "quick"
    assert "2 of 2 done" in done.stderr

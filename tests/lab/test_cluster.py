"""Faults between four nodes, and where they are located."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.faults import PRELUDE
from support.lab import BIN, report_of, run

pytestmark = pytest.mark.slow

NODES = ("n1", "n2", "n3", "n4")
MESH = "RDMAKIT_TOKEN=a-secret-for-the-lab rdmakit mesh --hosts 'n[1-4]' --merge --format json "
JUMBO = "ip link set eth1 mtu 9000"
PROBES = ("datagrams", "delivery", "rc", "sizes", "uc", "ud", "rdma_cm", "multicast")


@pytest.fixture
def four(labs):
    return labs(nodes=4).installed()


def merged(lab, arguments="", nodes=NODES):
    """Return the one verdict that the nodes print between them."""
    done = lab.together(dict.fromkeys(nodes, MESH + arguments))
    (printer,) = (one for one in done.values() if one.stdout)
    assert {one.returncode for one in done.values()} == {printer.returncode}, done
    return report_of(printer.returncode, printer.stdout, printer.stderr)


def blamed(report, *statuses):
    return [(found["check"], found["hosts"]) for status in statuses for found in report.having(status)]


def test_healthy_nodes_pass_every_probe_with_every_peer(four):
    for report in four.mesh(nodes=NODES).values():
        assert (report.code, report.checks("pass")) == (
            0,
            sorted(f"mesh.{probe}" for probe in (*PROBES * 3, "path")),
        ), report


@pytest.mark.parametrize(
    ("everywhere", "injection", "check", "hosts", "words"),
    [
        (JUMBO, "drop 'iifname eth1 meta length gt 1500'", "mesh.node", ["n3"], "smaller MTU"),
        ("true", "tc qdisc add dev eth1 root netem loss 20%", "mesh.node", ["n3"], "are lost"),
        ("true", "drop 'ip daddr 224.0.0.0/4'", "mesh.node", ["n3"], "multicast is not delivered"),
        ("true", "ip link set eth1 down", "mesh.port", ["n3"], "eth1 is set down"),
        ("true", "drop 'udp dport 4791'", "mesh.port", ["n3"], "firewall"),
        (
            "true",
            (
                "tc qdisc add dev eth1 ingress; "
                "tc filter add dev eth1 ingress protocol ip u32 match ip protocol 17 0xff action drop"
            ),
            "mesh.node",
            ["n3"],
            "it receives nothing",
        ),
        (
            "true",
            "drop 'ip saddr 192.168.77.1 udp dport 4791'",
            "mesh.direction",
            ["n1", "n3"],
            "Nothing from n1 rxe0:1 reaches n3 rxe0:1",
        ),
    ],
    ids=["large frames dropped", "loss", "multicast dropped", "link down", "UDP 4791", "deaf node", "one pair one way"],
)
def test_a_fault_is_located(four, everywhere, injection, check, hosts, words):
    four.together(dict.fromkeys(NODES, everywhere))
    four.sh("n3", PRELUDE + injection)
    report = merged(four)
    assert (report.code, blamed(report, "fail", "unknown")) == (1, [(check, hosts)]), report
    assert words in report.having("fail")[0]["cause"], report
    assert report.having("pass")[0]["hosts"] == [node for node in NODES if node not in hosts]


def test_another_mtu_is_drift(four):
    four.sh("n3", JUMBO)
    report = merged(four)
    assert (report.code, blamed(report, "warn")) == (0, [("drift.mtu", ["n3"])]), report


@pytest.mark.parametrize("without_pyverbs", [(), ("n2", "n3")], ids=["pyverbs", "mixed"])
def test_a_rate_limit_passes_pingpong_and_fails_bandwidth(four, without_pyverbs):
    for node in without_pyverbs:
        four.sh(node, "rm -r /usr/lib/python3/dist-packages/pyverbs")
    four.sh("n3", "tc qdisc add dev eth1 root netem rate 1mbit")
    assert merged(four).code == 0
    report = merged(four, "--bandwidth")
    assert blamed(report, "fail", "unknown") == [("mesh.bandwidth", ["n3"])], report


def test_the_rate_limit_is_found_although_perftest_cannot_calibrate_its_clock(four):
    """It cannot on a busy node, and never where the kernel names no frequency."""
    for node in NODES:
        four.sh(node, "grep -v MHz /proc/cpuinfo >/root/cpuinfo; mount --bind /root/cpuinfo /proc/cpuinfo")
    four.sh("n3", "tc qdisc add dev eth1 root netem rate 1mbit")
    report = merged(four, "--bandwidth --level quick")
    assert blamed(report, "fail", "unknown") == [("mesh.bandwidth", ["n3"])], report


def test_healthy_nodes_pass_bandwidth(four):
    for report in four.mesh(nodes=NODES, arguments="--bandwidth --level quick").values():
        (port,) = report.document["view"]["ports"]
        assert (report.code, "mesh.bandwidth" in report.checks("pass")) == (0, True), report
        assert min(port["speed"][figure] for figure in ("sent", "received", "latency")) > 0


def test_a_node_that_dies_during_the_run_is_unknown_and_the_next_host_reports(four):
    die = (
        "(until rdma resource show qp | grep -q rdmakit; do sleep 0.2; done; "
        "echo o >/proc/sysrq-trigger) >/dev/null 2>&1 & "
    )
    with ThreadPoolExecutor(1) as pool:
        pool.submit(four.ssh, "n1", die + MESH)
        report = merged(four, nodes=NODES[1:])
    assert (report.code, blamed(report, "fail", "unknown")) == (3, [("mesh.result", ["n1"])]), report


def test_a_sample_covers_each_port_and_says_that_it_is_one(four):
    report = merged(four, "--sample 2")
    assert report.code == 0, report
    assert "each node meets 2 of 3 peers" in report.document["not_tested"][0]


def test_the_playbook_with_one_fork_goes_past_an_unreachable_node_and_hides_the_token(four, tmp_path):
    four.sh("n1", "systemd-run sh -c 'while sleep 2; do ps -eww -o args= e | grep -v sleep; done >/root/ps'")
    four.sh("n2", "systemd-run --on-active=1 --timer-property=AccuracySec=1 sh -c 'echo o >/proc/sysrq-trigger'")
    time.sleep(10)
    token = "cafe0123cafe0123"
    variables = {"rdmakit_results_dir": str(tmp_path), "rdmakit_check_timeout": 20, "__rdmakit_token": token}
    play = four.play("verify", "--forks", "1", "-vvv", variables=variables)
    assert [play.count(node, "failed") for node in NODES] == [0] * 4, play.output[-6000:]
    assert "(3 ready, 0 not ready, 1 unknown)" in play.output
    assert run(BIN / "rdmakit", "report", tmp_path, "--format", "bad-hosts").stdout == "n2\n"
    seen = four.sh("n1", "cat /root/ps; journalctl --no-pager")
    assert "rdmakit.actions" in seen
    assert token not in seen + play.output + "".join(path.read_text() for path in tmp_path.iterdir())


def test_a_mesh_that_could_run_nowhere_leaves_nobody_ready(four):
    play = four.play("verify", "--limit", "n1,n2", variables={"rdmakit_mesh_port": 22})
    assert "(0 ready, 0 not ready, 2 unknown)" in play.output
    assert "n2 is not ready: the mesh could not run: cannot listen on TCP port 22" in play.output


def test_the_playbook_takes_the_same_steps_for_four_nodes_as_for_two(four):
    """The calls to n2 are counted. The first host is also asked for the mesh's progress, for as long as that runs."""
    plays = [four.play("verify", "-vvv", "--limit", hosts).succeeded() for hosts in ("n1,n2", "all")]
    two, whole = ((len(re.findall(r"(?m)^TASK ", play.output)), play.output.count("<n2> SSH: EXEC")) for play in plays)
    assert two == whole
    assert "(4 ready" in plays[1].output

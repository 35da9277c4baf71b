"""The same probes give the same answers through pyverbs and through the ctypes binding."""

import json

import pytest
from support.faults import PRELUDE

PYVERBS = "/usr/lib/python3/dist-packages/pyverbs"
REMOVE = f"rm -r {PYVERBS}"
JUMBO = "ip link set eth1 mtu 9000"
TRACING = "/sys/kernel/tracing"
# The kernel notes each TCP socket that starts to listen, however briefly.
WATCH_LISTENERS = (
    f"cd {TRACING}/events/sock/inet_sock_set_state; echo 'newstate == 10' >filter; echo 1 >enable; : >{TRACING}/trace"
)
LISTENERS = f"grep -c TCP_LISTEN {TRACING}/trace || true"
COUNT_CLASSES = """nft 'add table inet t; add chain inet t c { type filter hook input priority 0; };
add rule inet t c iifname eth1 udp dport 4791 ip dscp 26 counter
add rule inet t c iifname eth1 udp dport 4791 ip dscp != 26 counter'"""


def answers(report, *keys):
    found = report.document["findings"]
    return sorted([one.get(key, "") for key in keys] for one in found if one["check"] != "library.pyverbs")


def test_every_probe_passes_through_either_and_none_listens_on_tcp(installed):
    installed.sh("n1", WATCH_LISTENERS)
    reports = {name: installed.check(command=f"RDMAKIT_VERBS={name} rdmakit") for name in ("pyverbs", "ctypes")}
    for name, report in reports.items():
        assert (report.code, report.document["verbs"]) == (0, name), report
        assert {"traffic.atomic", "traffic.register", "traffic.multicast"} <= set(report.checks("pass"))
    assert answers(reports["ctypes"], "check", "status") == answers(reports["pyverbs"], "check", "status")
    assert installed.sh("n1", LISTENERS) == "0\n"
    installed.sh("n1", "python3 -c 'import socket; socket.create_server((\"127.0.0.1\", 0))'")
    assert installed.sh("n1", LISTENERS) == "1\n"


def test_a_node_without_pyverbs_runs_every_probe_of_the_mesh_in_the_expected_traffic_class(installed):
    for node in ("n1", "n2"):
        installed.sh(node, f"""{PRELUDE}expect '{{"traffic_class": 106}}'; {COUNT_CLASSES}""")
    installed.sh("n2", REMOVE)
    assert [report.code for report in installed.mesh(arguments="--level quick").values()] == [0, 0]
    for node in ("n1", "n2"):
        rules = [item["rule"] for item in json.loads(installed.sh(node, "nft -j list table inet t"))["nftables"][3:]]
        marked, others = (rule["expr"][-1]["counter"]["packets"] for rule in rules)
        assert (marked >= 100, others) == (True, 0)
    reports = installed.mesh()
    assert [(report.code, report.document["verbs"]) for report in reports.values()] == [(0, "pyverbs"), (0, "ctypes")]
    probes = ("datagrams", "path", "delivery", "rc", "sizes", "uc", "ud", "rdma_cm", "multicast")
    assert reports["n2"].checks("pass") == sorted(f"mesh.{probe}" for probe in probes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "status"),
    [
        (REMOVE, "skip"),
        (f": >$(ls {PYVERBS}/qp.*.so)", "warn"),
        (f"echo 'import os; os.abort()' >{PYVERBS}/__init__.py", "warn"),
    ],
    ids=["absent", "broken", "crashing"],
)
def test_a_pyverbs_that_cannot_be_used_costs_no_probe_unless_it_is_demanded(installed, damage, status):
    installed.sh("n1", damage)
    for report in (installed.check(), installed.check("n1", "--user", "u")):
        assert (report.code, report.document["verbs"]) == (0, "ctypes"), report
        assert "library.pyverbs" in report.checks(status)
        assert "traffic.register" in report.checks("pass")
    demanded = installed.check(command="RDMAKIT_VERBS=pyverbs rdmakit")
    assert (demanded.code, demanded.checks("fail")) == (3, []), demanded


@pytest.mark.slow
@pytest.mark.parametrize(
    ("injection", "failing"),
    [
        ("ip link set eth1 down", ["port.state"]),
        (
            """expect '{"ports": [{"device": "rxe0", "address": true}]}'; ip -4 addr flush dev eth1""",
            ["address.ip"],
        ),
        ("drop 'udp dport 4791'", ["address.firewall"]),
        ("drop 'ip daddr 224.0.0.0/4'", ["traffic.multicast"]),
        ("ip addr add 192.168.78.1/24 dev eth1; ip addr del $OWN dev eth1", []),
        ("second 192.168.77.200/24", []),
        ("ip route add default dev eth0", []),
    ],
    ids=["link down", "no address", "UDP 4791", "multicast", "another GID index", "a second device", "default route"],
)
def test_check_finds_the_same(installed, injection, failing):
    installed.sh("n1", PRELUDE + injection)
    before = installed.check()
    installed.sh("n1", REMOVE)
    after = installed.check()
    assert after.checks("fail") == failing, after
    assert answers(after, "check", "subject", "status", "cause") == answers(
        before, "check", "subject", "status", "cause"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second", "failing"),
    [
        (JUMBO, f"{JUMBO}; drop 'iifname eth1 meta length gt 1500'", {"mesh.sizes"}),
        ("true", JUMBO, set()),
        ("true", "tc qdisc add dev eth1 root netem loss 20%", {"mesh.delivery"}),
        ("true", "drop 'ip daddr 224.0.0.0/4'", {"mesh.multicast"}),
    ],
    ids=["large frames dropped", "another MTU", "loss", "multicast dropped"],
)
def test_the_mesh_finds_the_same_with_pyverbs_on_both_nodes_on_one_and_on_none(installed, first, second, failing):
    installed.together({"n1": first, "n2": PRELUDE + second})
    seen = []
    for loses_it in (None, "n2", "n1"):
        if loses_it:
            installed.sh(loses_it, REMOVE)
        reports = installed.mesh().values()
        assert {check for report in reports for check in report.checks("fail")} == failing, reports
        seen.append([answers(report, "check", "status", "cause") for report in reports])
    assert seen[0] == seen[1] == seen[2]

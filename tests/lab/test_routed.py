"""Routed rails: n4 is two leaf switches with two equal-cost paths between them. Each other node has another service."""

import json
import re

import pytest
from support.lab import BIN, report_of, run

pytestmark = pytest.mark.slow

NODES = ("n1", "n2", "n3")
LEAF = "{{ 1 if inventory_hostname == 'n1' else 2 }}"
IPV4 = {
    "address": f"10.{LEAF}.0.{{{{ inventory_hostname[1:] }}}}/24",
    "gateway": f"10.{LEAF}.0.254",
    "routes": ["10.0.0.0/14"],
}
IPV6 = {
    "address": f"fd00:{LEAF}::{{{{ inventory_hostname[1:] }}}}/64",
    "gateway": f"fd00:{LEAF}::fe",
    "routes": [{"to": "fd00::/16"}],
}
ROUTER = """
for leaf in 1 2; do ip netns add leaf$leaf; ip link add name hosts link eth1 netns leaf$leaf type macvlan mode bridge; done
for path in 1 2; do ip link add name up$path netns leaf1 type veth peer name up$path netns leaf2; done
for leaf in 1 2; do
    far=$((3 - leaf))
    ip netns exec leaf$leaf sh -ec "
        sysctl -q net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 net.ipv4.icmp_ratelimit=0
        sysctl -q net.ipv4.fib_multipath_hash_policy=1 net.ipv6.fib_multipath_hash_policy=1
        for name in lo hosts up1 up2; do ip link set dev \\$name up; done
        ip address add 10.$leaf.0.254/24 dev hosts; ip address add fd00:$leaf::fe/64 dev hosts nodad
        for path in 1 2; do
            ip address add 172.16.\\$path.$leaf/30 dev up\\$path; ip address add fd01:\\$path::$leaf/64 dev up\\$path nodad
        done
        ip route add 10.$far.0.0/24 nexthop via 172.16.1.$far nexthop via 172.16.2.$far
        ip route add fd00:$far::/64 nexthop via fd01:1::$far nexthop via fd01:2::$far"
done
"""
BARE_RAIL = "rm /etc/systemd/network/50-eth1.network; networkctl reload; ip -4 address flush eth1"
INSTALL = "apt-get -qq install --no-install-recommends"
HANDS_OFF = (
    r"printf '[main]\nno-auto-default=*\n[keyfile]\nunmanaged-devices=interface-name:eth0,interface-name:eth2\n'"
)
SERVICES = {
    "n1": f"{BARE_RAIL}; {INSTALL} traceroute",
    "n2": f"{BARE_RAIL}; mkdir -p /etc/NetworkManager/conf.d; {HANDS_OFF} >/etc/NetworkManager/conf.d/lab.conf; {INSTALL} network-manager",
    "n3": f"{BARE_RAIL}; {INSTALL} netplan.io && echo 'network: {{version: 2}}' >/etc/netplan/site.yaml",
    "n4": f"set -e; {ROUTER}",
}
MESH = "RDMAKIT_TOKEN=a-secret-for-the-lab rdmakit mesh --hosts n1,n2 --merge --format json"
FAULTS = {"one path": "oifname up2", "a sixteenth of the source ports": "udp sport and 15 == 3"}


def play(lab, playbook, rail, *arguments):
    variables = {"rdmakit_interfaces": [{"name": "eth1", **rail}], "rdmakit_results_dir": str(lab.home / "results")}
    return lab.play(playbook, "--limit", ",".join(NODES), *arguments, variables=variables)


def set_up(lab, rail):
    play(lab, "site", rail, "--tags", "network,verifier").succeeded()
    lab.reboot(*NODES)
    lab.sh("n2", "nm-online --wait-for-startup --quiet")


@pytest.fixture
def routed(labs):
    def make(lab):
        done = lab.installed().together(SERVICES)
        assert [one.returncode for one in done.values()] == [0] * 4, done
        set_up(lab, IPV4)

    return labs(nodes=4).state("routed", make)


def drop(lab, what):
    rules = f"add table inet f; add chain inet f c {{ type filter hook forward priority 0; }}; add rule inet f c udp dport 4791 {what} drop"
    lab.sh("n4", f"for leaf in 1 2; do ip netns exec leaf$leaf nft '{rules}'; done")


def mesh(lab):
    (printer,) = (one for one in lab.together(dict.fromkeys(("n1", "n2"), MESH)).values() if one.stdout)
    return report_of(printer.returncode, printer.stdout, printer.stderr)


def assert_it_works(lab, rail):
    assert "(3 ready" in play(lab, "verify", rail).succeeded().output
    for node in NODES:
        findings = json.loads((lab.home / f"results/{node}.check.json").read_text())["findings"]
        passed = {one["check"] for one in findings if one["status"] == "pass"}
        assert {"address.source_route", "address.gateway"} <= passed
        assert lab.sh(node, "ip -4 route show default; ip -6 route show default") == ""
    again = play(lab, "site", rail, "--tags", "network").succeeded()
    assert [again.count(node, "changed") for node in NODES] == [0, 0, 0]


def test_each_service_keeps_a_routed_rail_over_a_reboot(routed):
    assert "rdmakit-eth1" in routed.sh("n2", "nmcli connection show --active")
    assert "netplan-eth1" in routed.sh("n3", "networkctl status eth1")
    assert_it_works(routed, IPV4)


def test_the_same_with_ipv6(routed):
    set_up(routed, IPV6)
    assert_it_works(routed, IPV6)


@pytest.mark.parametrize("fault", FAULTS)
def test_verify_blames_a_bad_path_on_no_node_and_prints_a_command_that_follows_it(routed, fault):
    drop(routed, FAULTS[fault])
    assert play(routed, "verify", IPV4).code != 0
    assert run(BIN / "rdmakit", "report", routed.home / "results", "--format", "bad-hosts").stdout == ""
    (found,) = mesh(routed).having("fail")
    if "sixteenth" in fault:
        assert {int(port) % 16 for port in re.findall(r"\b[456][0-9]{4}\b", found["observed"])} == {3}
    command = found["fix"].replace("traceroute", "traceroute -w 1 -q 1 -m 2").replace("-m 8", "")
    assert re.findall(r"(?m)^ *[12] +(\S+)", routed.sh("n1", command)) == ["10.1.0.254", "*"]
    routed.sh("n4", "for leaf in 1 2; do ip netns exec leaf$leaf nft delete table inet f; done")
    assert "172.16." in routed.sh("n1", command)
    play(routed, "verify", IPV4).succeeded()


@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_twenty_runs_of_twenty_agree(routed, fault):
    if fault:
        drop(routed, FAULTS[fault])
    for _ in range(20):
        report = mesh(routed)
        blaming = [one for one in report.document["findings"] if one["status"] != "pass" and one["scope"] == "node"]
        assert (report.code, report.checks("fail"), blaming) == ((1, ["mesh.path"], []) if fault else (0, [], [])), (
            report
        )


def test_a_lost_rule_and_a_dead_gateway_are_named(routed):
    routed.sh("n1", "ip rule del priority 4791")
    (found,) = routed.check("n1", "--level", "quick").having("fail")
    assert (found["check"], found["scope"]) == ("address.source_route", "node")
    routed.sh("n1", "; ".join(found["commands"] * 2))
    assert routed.check().code == 0
    routed.sh("n4", "ip -n leaf1 link set dev hosts down")
    routed.sh("n1", "ip neighbour change 10.1.0.254 dev eth1 nud stale")
    (found,) = routed.check().having("fail")
    assert (found["check"], found["scope"]) == ("address.gateway", "fabric")
    assert routed.check("n1", "--level", "quick").code == 0


def test_a_route_that_would_divert_ansibles_connection_is_refused(routed):
    refused = play(routed, "site", {**IPV4, "routes": ["10.0.2.2/32"]}, "--tags", "network")
    assert (refused.code != 0, "would divert Ansible's connection" in refused.output) == (True, True)

import json

import pytest
from support.nodes import facts, judge, roce

from rdmakit.facts.firewall import from_iptables, from_nft


def status(chains, provider="rxe"):
    result = judge(facts(roce(provider=provider), firewall=tuple(chains)))
    return next((finding.status for finding in result.findings if finding.check == "address.firewall"), None)


def iptables(policy, *rules):
    return from_iptables(
        "iptables", "\n".join(["*filter", f":INPUT {policy} [0:0]", ":zone - [0:0]", *rules, "COMMIT"])
    )


@pytest.mark.parametrize(
    ("policy", "rules", "expected"),
    [
        ("ACCEPT", [], "pass"),
        ("ACCEPT", ["-A INPUT -p udp -m udp --dport 4791 -j DROP"], "fail"),
        ("ACCEPT", ["-A INPUT -p tcp -m tcp --dport 4791 -j DROP"], "pass"),
        ("ACCEPT", ["-A INPUT ! -i eth+ -j REJECT"], "pass"),
        ("ACCEPT", ["-A INPUT -s 203.0.113.9/32 -j DROP"], "pass"),
        ("ACCEPT", ["-A INPUT -s 10.0.0.7/32 -p udp -m udp --dport 4791 -j DROP"], "warn"),
        ("ACCEPT", ["-A INPUT -m length --length 1501:65535 -j DROP"], "pass"),
        ("ACCEPT", ["-A INPUT -j zone", "-A zone -p udp -m multiport --dports 53,4000:5000 -j DROP"], "fail"),
        ("ACCEPT", ["-A INPUT -j zone", "-A zone -i eth1 -j RETURN", "-A zone -j DROP"], "pass"),
        ("DROP", ["-A INPUT -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT"], "fail"),
        ("DROP", ['-A INPUT -s 10.0.0.0/16 -m comment --comment "the fabric" -j ACCEPT'], "pass"),
        ("DROP", ["-A INPUT -m set --match-set peers src -j ACCEPT"], "warn"),
    ],
)
def test_iptables_rules_are_followed_for_a_roce_packet(policy, rules, expected):
    assert status(iptables(policy, *rules)) == expected


def nft(*statements):
    place = {"family": "inet", "table": "t"}
    entries = [
        {"metainfo": {}},
        {"set": {**place, "name": "open", "elem": [22, {"range": [4790, 4800]}]}},
        {"chain": {**place, "name": "in", "hook": "input", "policy": "drop"}},
        {"rule": {**place, "chain": "in", "handle": 4, "expr": list(statements)}},
    ]
    return from_nft(json.dumps({"nftables": entries}))


def port_in(protocol, values):
    return {"match": {"op": "==", "left": {"payload": {"protocol": protocol, "field": "dport"}}, "right": values}}


def test_nftables_sets_and_verdict_maps_are_followed():
    assert status(nft(port_in("udp", "@open"), {"counter": {}}, {"accept": None})) == "pass"
    assert status(nft(port_in("tcp", "@open"), {"accept": None})) == "fail"
    for state, expected in (("new", "pass"), ("established", "fail")):
        assert (
            status(nft({"vmap": {"key": {"ct": {"key": "state"}}, "data": {"set": [[state, {"accept": None}]]}}}))
            == expected
        )


def test_an_adapter_bypasses_the_firewall():
    assert status(iptables("DROP"), provider="mlx5") is None

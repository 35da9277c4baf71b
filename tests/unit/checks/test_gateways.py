"""Routed rails: each leaves by its own interface and gateway, and the gateway answers."""

import pytest
from support.nodes import facts, judge, netdev, probed, roce

from rdmakit.base.errors import InputError
from rdmakit.model.expectation import parse
from rdmakit.model.facts import Exit, IpAddress, Network
from rdmakit.model.probes import Outcome

RAIL = {"name": "eth1", "address": "10.0.0.1/24", "gateway": "10.0.0.254"}
GOOD = Exit("0.0.0.0/0", "10.0.0.254", "eth1")


def found(check, *exits, expected, prefix=24, **options):
    node = facts(
        roce(), network=Network((netdev(addresses=(IpAddress("10.0.0.1", prefix, "eth1", True, exits),)),), "")
    )
    findings = judge(node, {"interfaces": [RAIL]} if expected else {}, **options).findings
    return [one for one in findings if one.check == check]


@pytest.mark.parametrize(
    ("exits", "with_expectation", "without"),
    [
        ([GOOD], ["pass"], ["pass"]),
        ([Exit("0.0.0.0/0", "10.0.0.254", "eth0")], ["fail"], ["warn"]),
        ([Exit("0.0.0.0/0", "", "eth1")], ["fail"], ["warn"]),
        ([Exit("0.0.0.0/0", "10.0.0.9", "eth1")], ["fail"], ["pass"]),
        ([], ["unknown"], []),
    ],
    ids=["right", "another interface", "no gateway", "another gateway", "not read"],
)
def test_a_rail_leaves_by_its_own_interface_and_gateway(exits, with_expectation, without):
    for expected, statuses in ((True, with_expectation), (False, without)):
        assert [one.status for one in found("address.source_route", *exits, expected=expected)] == statuses


@pytest.mark.parametrize(
    ("result", "expected", "prefix", "status"),
    [
        ("ok", True, 24, "pass"),
        ("failed", True, 24, "fail"),
        ("failed", False, 24, "warn"),
        ("failed", False, 31, "fail"),
    ],
)
def test_a_dead_gateway_is_the_fabrics_fault_and_only_a_full_check_asks(result, expected, prefix, status):
    outcome = Outcome("gateway", "eth1 10.0.0.254", result)
    (one,) = found("address.gateway", GOOD, expected=expected, prefix=prefix, **probed(outcome, level="full"))
    assert (one.status, one.scope) == (status, "node" if status == "pass" else "fabric")
    assert found("address.gateway", GOOD, expected=expected, **probed(outcome)) == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"address": None}, "needs an address"),
        ({"gateway": "10.9.0.254"}, "another address of the subnet"),
        ({"gateway": "10.0.0.1"}, "another address of the subnet"),
        ({"gateway": "fd00::1"}, "not all IPv4"),
        ({"gateway": "10.0.0.254; reboot"}, "write a gateway as"),
        ({"routes": [{"to": "10.0.0.1/8"}]}, "has host bits set"),
        ({"gateway": None, "routes": [{"to": "10.0.0.0/8"}]}, "needs `via`"),
        ({"address": "fd00::1/64", "gateway": "fe80::1%$(reboot)"}, "without %"),
    ],
)
def test_a_route_that_cannot_work_is_refused(change, words):
    with pytest.raises(InputError, match=words):
        parse({"interfaces": [{**RAIL, **change}]}, "test")

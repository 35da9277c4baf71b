"""What the roles set up is confirmed: interfaces and software devices."""

import pytest
from support.captures import change, check, named, rails, write
from support.nodes import facts, having, infiniband, judge, mlx5_gids, netdev, only, roce

from rdmakit.model.facts import IpAddress, Network

ETH1 = {"name": "eth1", "address": "10.0.0.1/24", "mtu": 9000}
CHILD = {"name": "ib0.8001", "address": "10.1.0.1/24", "mtu": 65520, "mode": "connected"}
RXE = {"device": "rxe0", "netdev": "eth1", "software": "rxe"}


def failures(found, expect):
    return [(finding.check, finding.repair_tag) for finding in having(judge(found, expect), "fail")]


@pytest.mark.parametrize(
    "ports",
    [[], [{"device": "mlx5_0"}], [{"device": "mlx5_0", "netdev": "eth1", "address": "10.0.0.1/24", "mtu": 9000}]],
    ids=["no port", "a bare port", "a port that says the same"],
)
@pytest.mark.parametrize(
    ("gids", "changes", "checks"),
    [
        (mlx5_gids(), {}, []),
        (mlx5_gids(), {"mtu": 1500}, ["port.mtu"]),
        (mlx5_gids("10.9.0.1"), {"address": "10.9.0.1"}, ["address.ip"]),
        (mlx5_gids(), {"addresses": (IpAddress("10.0.0.1", 32),)}, ["address.ip"]),
        (mlx5_gids()[:2], {"addresses": (), "mtu": 1500}, ["port.mtu", "address.ip"]),
    ],
)
def test_each_fault_of_an_interface_is_one_finding(ports, gids, changes, checks):
    found = facts(roce(gids=gids), network=Network((netdev(**{"mtu": 9000, **changes}),), "eth1"))
    assert failures(found, {"ports": ports, "interfaces": [ETH1]}) == [(name, "network") for name in checks]


@pytest.mark.parametrize("ports", [[], [{"device": "mlx5_0", "netdev": "ib0.8001", "address": True, "mtu": 65520}]])
@pytest.mark.parametrize(
    ("changes", "checks"),
    [
        ({}, []),
        (None, ["address.ip"]),
        ({"up": False, "state": "down"}, ["address.ip"]),
        ({"state": "lowerlayerdown"}, ["address.ip"]),
        ({"mode": "datagram", "mtu": 2044}, ["port.mtu"]),
    ],
    ids=str,
)
def test_a_child_for_a_partition_is_confirmed(ports, changes, checks):
    tag = "" if changes == {"state": "lowerlayerdown"} else "network"  # Only the subnet manager can let it join.
    keys = {"infiniband": True, "mtu": 65520, "mode": "connected", **(changes or {})}
    children = [] if changes is None else [netdev("ib0.8001", "10.1.0.1", **keys)]
    found = facts(infiniband(netdev="ib0"), network=Network((netdev("ib0", addresses=()), *children), ""))
    assert failures(found, {"ports": ports, "interfaces": [CHILD]}) == [(name, tag) for name in checks]


def test_the_port_beneath_a_vlan_of_any_name_is_judged_in_full(tmp_path):
    root = change(rails(tmp_path / "root", "Ethernet", 2), 1, {"../../device/current_link_width": 4})
    vlan = {"storage/iflink": "5", "storage/ifindex": "9", "storage/operstate": "up", "eth1/ifindex": "5"}
    write(root / "sys/class/net", vlan)
    write(tmp_path, {"e.json": '{"ports": [{"device": "mlx5_0"}], "interfaces": [{"name": "storage"}]}'})
    assert named(check("--root", root, "--expect", tmp_path / "e.json"), "fail") == {("pci.link", "0000:02:00.0")}


@pytest.mark.parametrize("expect", [{"ports": [RXE]}, {"interfaces": [{"name": "eth1"}]}])
def test_software_devices_and_interfaces_do_not_excuse_a_rail(expect):
    assert only(judge(facts(infiniband(state="INIT"), roce("rxe0", "rxe")), expect), "fail").subject == "mlx5_0:1"


@pytest.mark.parametrize(
    ("device", "words"),
    [(roce("rxe0", "siw"), "of type rxe"), (roce("rxe0", "rxe", netdev="eth2"), "on eth1"), (roce("x", "rxe"), "rxe0")],
)
def test_a_software_device_is_as_it_was_asked_for(device, words):
    failure = only(judge(facts(infiniband(), device), {"ports": [RXE]}), "fail")
    assert (failure.check, words in failure.cause) == ("device.present", True)

"""RoCE on the kinds of interface that sites use. None is a fault, so each is ready wherever a stock tool passes."""

import pytest
from support.faults import PRELUDE

pytestmark = pytest.mark.slow

BY_HAND = "systemctl stop systemd-networkd.socket systemd-networkd; rm /etc/rdmakit/expect.json"
BOND = """rdma link delete rxe0; ip link add bond0 address 02:00:00:00:00:0${HOSTNAME#n} type bond mode active-backup miimon 100
ip addr flush dev eth1; ip link set eth1 down; ip link set eth1 master bond0
ip addr add $OWN dev bond0; ip link set bond0 up; rdma link add rxe0 type rxe netdev bond0"""
VRF = "ip link add red up type vrf table 10; ip link set eth1 master red"
POD = """ip netns add pod; ip link add net1 link eth1 netns pod type macvlan mode bridge
ip -n pod addr add 192.168.77.10${HOSTNAME#n}/24 dev net1; ip -n pod link set net1 up; ip -n pod link set lo up"""
FLUSH = "ip -4 addr flush dev eth1"
MEANT_SO = '{"ports": [{"device": "rxe0", "address": false}]}'
SPARE = "ip link add d0 up type dummy; rdma link add rxe1 type rxe netdev d0"
SETTLE = "sleep 4"  # Until IPv6 has found its addresses to be unique.
LAST_GID = """cd /sys/class/infiniband/rxe0/ports/1/gid_attrs/ndevs
for index in $(seq 0 15); do if [ "$(cat $index 2>/dev/null)" = {0} ] && grep -q {1} ../../gids/$index; then echo $index; fi; done"""


def stock_pingpong_passes(lab, wrapper, netdev, gid):
    index = lab.sh("n1", LAST_GID.format(netdev, gid)).split()[-1]
    tool = f"{wrapper} timeout 12 ibv_rc_pingpong -d rxe0 -g {index} -n 100 -e"
    return lab.ssh("n1", f"{tool} & sleep 2; {tool} 127.0.0.1 && wait $!").returncode == 0


@pytest.mark.parametrize(
    ("setup", "wrapper", "netdev", "gid"),
    [
        (BOND, "", "bond0", "0000:ffff"),
        (VRF, "", "eth1", "0000:ffff"),
        (POD, "ip netns exec pod", "net1", "0000:ffff"),
        (f"{FLUSH}; echo '{MEANT_SO}' >/etc/rdmakit/expect.json", "", "eth1", "fe80"),
    ],
    ids=["bond", "VRF", "macvlan in a namespace", "no address"],
)
def test_it_is_ready_or_else_unknown_with_the_reason(installed, setup, wrapper, netdev, gid):
    installed.sh("n1", f"{PRELUDE}{BY_HAND}; {setup}; {SETTLE}")
    works = stock_pingpong_passes(installed, wrapper, netdev, gid)
    assert works or setup != BOND
    report = installed.check(command=f"{wrapper} rdmakit")
    assert (report.code, report.checks("fail")) == (0 if works else 3, []), report
    assert works or any(found.get("cause") for found in report.having("unknown")), report


@pytest.mark.parametrize("ipv6_off", [0, 1])
def test_a_spare_port_without_an_address_leaves_the_node_ready(installed, ipv6_off):
    installed.sh("n1", f"{BY_HAND}; sysctl net.ipv6.conf.default.disable_ipv6={ipv6_off}; {SPARE}; {SETTLE}")
    report = installed.check()
    assert report.code == 0, report


def test_nobody_can_tell_whether_the_only_port_was_meant_to_lose_its_address(installed):
    installed.sh("n1", f"{BY_HAND}; {FLUSH}; {SETTLE}")
    report = installed.check()
    assert (report.code, report.checks("unknown")) == (3, ["address.gid"]), report


def test_two_bonds_pass_the_mesh(installed):
    installed.together(dict.fromkeys(("n1", "n2"), f"{PRELUDE}{BY_HAND}; {BOND}; {SETTLE}"))
    for report in installed.mesh().values():
        assert (report.code, "mesh.sizes" in report.checks("pass")) == (0, True), report


def test_cloned_nodes_whose_bonds_have_one_mac_address_are_not_said_to_damage_data(installed):
    installed.together(dict.fromkeys(("n1", "n2"), f"{PRELUDE}{BY_HAND}; HOSTNAME=n1; {BOND}; {SETTLE}"))
    for report in installed.mesh().values():
        assert [found["cause"] for found in report.having("fail")] == ["The two ports have the same MAC or IP address."]

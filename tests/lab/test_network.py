"""The network role, under each service that it supports."""

import json

import pytest
from support import artefacts

from rdmakit.plans import network_files
from rdmakit.plans.network_files import Link
from rdmakit.plans.settings import Interface

pytestmark = pytest.mark.slow

NODES = ("n1", "n2")
TWO_RAILS_ON_ONE_SUBNET = {
    "rdmakit_interfaces": [
        {"name": "eth1", "address": "10.7.0.{{ inventory_hostname[1:] }}/24", "mtu": 4200},
        {"name": "eth3", "address": "10.7.0.10{{ inventory_hostname[1:] }}/24", "mtu": 4200},
    ],
    "rdmakit_roce_tos": 106,
}
FIREWALL = (
    "echo 'table inet f { chain c { type filter hook input priority 0; udp dport 4791 drop; }; }' >/etc/nftables.conf"
)


def assert_both_rails_carry_rdma(lab):
    for node, report in lab.mesh().items():
        assert (report.code, report.checks("pass").count("mesh.rc")) == (0, 2), report
        assert lab.sh(node, "cat /sys/kernel/config/rdma_cm/rxe?/ports/1/default_roce_tos").split() == ["106", "106"]
        checked = lab.check(node, "--strict", "--level", "quick")
        assert checked.code == 0, checked
        assert "10.7.0.10" in json.dumps(checked.document)


def test_two_rails_on_one_subnet_last_across_a_reboot_under_networkd(labs, dist, tmp_path):
    """This is also the full run from the wheel."""
    commands, env = artefacts.install("wheel", dist, tmp_path)
    lab = labs(rails=2)
    lab("restore", "bare")
    lab.sh("n1", f"{FIREWALL}; systemctl enable --now nftables")
    play = lab.play("site", variables=TWO_RAILS_ON_ONE_SUBNET, bin_folder=commands, env=env)
    lab("save", "networkd")
    assert "n1: READY  (mesh" in play.succeeded().output
    lab.reboot(*NODES)
    assert_both_rails_carry_rdma(lab)
    again = lab.play("site", "--tags", "network", variables=TWO_RAILS_ON_ONE_SUBNET).succeeded()
    assert [again.count(node, "changed") for node in NODES] == [0, 0]


def test_the_same_under_network_manager_and_netplan(labs):
    """It starts from the state that the test above saved."""
    lab = labs(rails=2)
    lab("restore", "networkd")
    install = (
        "rm -r /etc/systemd/network/*-eth[13].network*; networkctl reload; ip -4 addr flush eth1; ip -4 addr flush "
        "eth3; ip rule del pref 4791; ip rule del pref 4792; apt-get -qq install --no-install-recommends"
    )
    hands_off = r"mkdir -p /etc/NetworkManager/conf.d; printf '[keyfile]\nunmanaged-devices=interface-name:eth0,interface-name:eth2\n' >/etc/NetworkManager/conf.d/lab.conf"
    done = lab.together(
        {
            "n1": f"{hands_off}; {install} network-manager",
            "n2": f"{install} netplan.io && echo 'network: {{version: 2}}' >/etc/netplan/site.yaml",
        }
    )
    assert [one.returncode for one in done.values()] == [0, 0], done
    lab("save", "switched")
    lab.play("site", "--tags", "network", variables=TWO_RAILS_ON_ONE_SUBNET).succeeded()
    assert "rdmakit-eth3" in lab.sh("n1", "nmcli connection show --active")
    assert "netplan-eth3" in lab.sh("n2", "networkctl status eth3")
    lab.reboot(*NODES)
    lab.sh("n1", "nm-online --wait-for-startup --quiet")
    assert_both_rails_carry_rdma(lab)
    again = lab.play("site", "--tags", "network", variables=TWO_RAILS_ON_ONE_SUBNET).succeeded()
    assert [again.count(node, "changed") for node in NODES] == [0, 0]


def test_the_sites_own_network_manager_profile_keeps_its_address_and_routes(labs):
    lab = labs(rails=2)
    lab("restore", "switched")
    profile = "/etc/NetworkManager/system-connections/rail.nmconnection"
    # NetworkManager picks a new metric whenever it brings up a profile that states none.
    state = f"ip -4 route | sed 's/ metric [0-9]*//'; stat -c %a {profile}"
    # Its start-up lasts as long as it asks for DHCP on an interface without a profile, and nobody answers on eth3.
    lab.sh("n1", "cat >/etc/NetworkManager/conf.d/quiet.conf", stdin="[main]\nno-auto-default=interface-name:eth3\n")
    lab.sh(
        "n1",
        "nmcli connection add type ethernet con-name rail ifname eth1 ipv4.method manual ipv4.addresses 10.9.0.1/24 "
        "ipv4.routes '10.50.0.0/16 10.9.0.254'; nmcli connection up rail; ip route add 10.60.0.0/16 via 10.9.0.254",
    )
    routes, text = set(lab.sh("n1", state).splitlines()), lab.sh("n1", f"cat {profile}")

    def site(*interfaces):
        variables = {"rdmakit_interfaces": [{"name": "eth1", **one} for one in interfaces]}
        return lab.play("site", "--limit", "n1", "--tags", "network", variables=variables).succeeded()

    site({"mtu": 4200})
    site({"mtu": 9000, "address": "10.7.0.1/24"})
    assert site({"mtu": 9000, "address": "10.7.0.1/24"}).count("n1", "changed") == 0
    assert routes <= set(lab.sh("n1", state).splitlines())
    lab.reboot("n1")
    now = lab.sh("n1", "nm-online --wait-for-startup --quiet; ip -4 route; cat /sys/class/net/eth1/mtu")
    assert [words for words in ("10.50.0.0/16 via", "10.9.0.0/24", "10.7.0.0/24", "9000") if words not in now] == []
    site()
    assert lab.sh("n1", f"cat {profile}") == text


def test_each_service_accepts_its_files_for_ipoib(labs):
    """The lab has no InfiniBand, so the files are read but no interface comes of them."""
    lab = labs(rails=2)
    lab("restore", "switched")
    parent = Link(Interface("ib0", "10.1.0.5/16", 65520, "connected"), True, 4791, ("ib0.8001",))
    child = Link(Interface("ib0.8001", "10.2.0.5/16"), True, None, ())
    for link, words in ((parent, "transport-mode=connected"), (child, "p-key=32769")):
        (text,) = network_files.network_manager(link).values()
        assert words in lab.sh("n1", "nmcli --offline connection modify connection.autoconnect yes", stdin=text)
    for path, text in {
        **network_files.netplan(parent),
        **network_files.networkd(parent),
        **network_files.networkd(child),
    }.items():
        lab.sh("n2", f"cat >{path}", stdin=text)
    assert "Mode=connected" in lab.sh("n2", "netplan generate; cat /run/systemd/network/*ib0.network")
    lab.sh("n2", "rm /run/systemd/network/*ib0.network")
    complaints = "networkctl reload; sleep 2; journalctl -u systemd-networkd -o cat | grep rdmakit-ib0 || true"
    assert lab.sh("n2", complaints) == ""
    lab.sh("n2", "echo Moed=x >>/etc/systemd/network/05-rdmakit-ib0.network")
    assert "Moed" in lab.sh("n2", complaints)


def test_a_change_to_the_interface_that_carries_ansibles_connection_is_refused(installed):
    before = installed.fingerprint("n1")
    play = installed.play("site", variables={"rdmakit_interfaces": [{"name": "eth0", "mtu": 1400}]})
    assert play.code != 0
    assert "asks to change eth0, but it carries Ansible's connection" in play.output
    assert installed.fingerprint("n1") == before


def test_our_file_for_the_interface_that_carries_ansibles_connection_is_not_removed(installed):
    variables = {"rdmakit_interfaces": [{"name": "eth0", "mtu": 1400}], "rdmakit_disruptible_interfaces": ["eth0"]}
    installed.play("site", "--limit", "n1", "--tags", "network", variables=variables).succeeded()
    before = installed.fingerprint("n1")
    for playbook in ("site", "uninstall"):
        play = installed.play(playbook, "--limit", "n1")
        assert (play.code != 0, "Our settings for eth0 would be removed" in play.output) == (True, True)
    assert installed.fingerprint("n1") == before

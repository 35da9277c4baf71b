"""Real opensm on both nodes, configured by the role. The subnet is ibsim on n1, which n2 reaches over the lab's LAN."""

import json
import re
import time

import pytest

pytestmark = pytest.mark.slow

NET = 'Hca 1 "n1"\n[1] "S"[1]\n\nHca 1 "n2"\n[1] "S"[2]\n\nHca 1 "other"\n[1] "S"[3]\n\nSwitch 4 "S"\n' + "".join(
    f'[{port}] "{name}"[1]\n' for port, name in enumerate(("n1", "n2", "other"), 1)
)
PARTITIONS = [
    {"name": "storage", "pkey": "0x0011", "full": ["ALL"]},
    {"name": "guests", "pkey": "0x0022", "limited": ["ALL_CAS"]},
]


SIMULATED = {"IBSIM_SERVER_NAME": "192.168.76.1", "IBSIM_SERVER_PORT": "7070"}


class Subnet:
    def __init__(self, lab, folder):
        self.lab, self.inventory = lab, folder / "managers.yml"
        unpack = (
            "for f in /srv/packages/ibsim*.deb /srv/packages/libumad2sim*.deb; "
            "do dpkg-deb --fsys-tarfile $f | tar -xC / --keep-directory-symlink; done"
        )
        lab.together(dict.fromkeys(("n1", "n2"), unpack))
        simulated = {"LD_PRELOAD": lab.sh("n2", "ls /usr/lib/*/umad2sim/libumad2sim.so").strip(), **SIMULATED}
        lab.sh("n1", "cat >/tmp/net; systemd-run -u sim -p WorkingDirectory=/tmp ibsim -s -n -r /tmp/net", stdin=NET)
        self.environment = " ".join(f"{key}={value}" for key, value in simulated.items())
        self.variables = {"rdmakit_sm_environment": {**simulated, "SIM_HOST": "{{ inventory_hostname }}"}}

    def site(self, managers, *arguments, **variables):
        self.inventory.write_text(json.dumps({"rdmakit_subnet_managers": {"hosts": dict.fromkeys(managers)}}))
        options = ("-i", self.inventory, "--tags", "subnet_manager", *arguments)
        return self.lab.play("site", *options, variables={**self.variables, **variables})

    def ask(self, command):
        return self.lab.ssh("n2", f"cd /tmp; env SIM_HOST=other {self.environment} {command}").stdout


def assert_refused(play, words):
    assert (play.code != 0, words in play.output) == (True, True), play.output[-4000:]


def test_the_subnet_comes_up_with_its_partitions_and_keeps_a_manager(installed, tmp_path):
    lab, subnet, both = installed, Subnet(installed, tmp_path), ("n1", "n2")
    assert_refused(subnet.site(both, rdmakit_sm_environment={}), "opensm needs an InfiniBand port")
    assert lab.ssh("n1", "pgrep opensm || ls /var/log/opensm*").returncode != 0

    subnet.site(both, rdmakit_partitions=PARTITIONS).succeeded()
    assert "priority 14 state 3 SMINFO_MASTER" in subnet.ask("sminfo")
    assert {"0xffff", "0x8011", "0x0022"} <= set(subnet.ask("smpquery -D pkeys 0").split())
    again = subnet.site(both, rdmakit_partitions=PARTITIONS).succeeded()
    assert [again.count(node, "changed") for node in both] == [0, 0]

    for play in (subnet.site(()), lab.play("uninstall", variables=subnet.variables)):
        assert_refused(play, "no other that stays answers")
    assert [lab.ssh(node, "pgrep opensm").returncode for node in both] == [0, 0]
    subnet.site(["n2"], "--limit", "n1").succeeded()
    deadline = time.monotonic() + 180
    while "priority 13 state 3 SMINFO_MASTER" not in subnet.ask("sminfo"):
        assert time.monotonic() < deadline, "the standby did not take over"
        time.sleep(3)

    # To an inventory that knows n1 alone, n2 is somebody else's master.
    assert_refused(subnet.site(["n1"], "--limit", "n1"), "has the P_Keys 0x0022, 0x8011")
    assert_refused(subnet.site(["n1"], "--limit", "n1", rdmakit_partitions=PARTITIONS), "would take over")
    assert lab.ssh("n1", "pgrep opensm").returncode == 1


def test_the_sites_own_opensm_is_not_disabled_and_its_partitions_and_settings_stay(installed, tmp_path):
    lab, subnet = installed, Subnet(installed, tmp_path)
    sites_own = f"""DEBIAN_FRONTEND=noninteractive apt-get -qq install opensm; mkdir -p /etc/opensm
    printf 'Default=0x7fff : ALL=limited, SELF=full ;\\ntenant=0x33 : ALL=full ;\\n' >/etc/opensm/partitions.conf
    printf 'lmc 1\\ndaemon TRUE\\n' >/etc/opensm/opensm.conf
    systemd-run -u theirs -p Type=forking -p PIDFile=/run/theirs.pid -p WorkingDirectory=/tmp \\
        env SIM_HOST=n1 {subnet.environment} opensm --pidfile /run/theirs.pid"""
    lab.sh("n1", sites_own)
    before = lab.fingerprint("n1")
    assert_refused(subnet.site(["n1"], "--limit", "n1"), "Another opensm runs here")
    assert lab.fingerprint("n1") == before
    lab.sh("n1", "systemctl stop theirs")
    for partitions, keys in (([], {"0x7fff", "0x8033"}), (PARTITIONS[:1], {"0x7fff", "0x8033", "0x8011"})):
        subnet.site(["n1"], "--limit", "n1", rdmakit_partitions=partitions).succeeded()
        assert {word for word in subnet.ask("smpquery -D pkeys 0").split() if word[:2] == "0x"} == {"0x0000", *keys}
    assert re.search(r"LMC:\.+1", subnet.ask("smpquery -D portinfo 0"))

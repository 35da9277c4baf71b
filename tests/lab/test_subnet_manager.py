"""Real opensm on both nodes, configured by the role. The subnet is ibsim on n1, which n2 reaches over the lab's LAN."""

import json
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


def test_the_subnet_comes_up_with_its_partitions_and_the_standby_takes_over(installed, tmp_path):
    lab = installed
    unpack = (
        "for f in /srv/packages/ibsim*.deb /srv/packages/libumad2sim*.deb; "
        "do dpkg-deb --fsys-tarfile $f | tar -xC / --keep-directory-symlink; done"
    )
    lab.together(dict.fromkeys(("n1", "n2"), unpack))
    library = lab.sh("n2", "ls /usr/lib/*/umad2sim/libumad2sim.so").strip()
    lab.sh("n1", "cat >/tmp/net; systemd-run -u sim -p WorkingDirectory=/tmp ibsim -s -n -r /tmp/net", stdin=NET)
    simulated = {"LD_PRELOAD": library, "IBSIM_SERVER_NAME": "192.168.76.1", "IBSIM_SERVER_PORT": "7070"}
    as_other = "env SIM_HOST=other " + " ".join(f"{key}={value}" for key, value in simulated.items())
    (tmp_path / "managers.yml").write_text(json.dumps({"rdmakit_subnet_managers": {"hosts": {"n1": None, "n2": None}}}))

    def site(**variables):
        return lab.play("site", "-i", tmp_path / "managers.yml", "--tags", "subnet_manager", variables=variables)

    def ask(command):
        return lab.ssh("n2", f"cd /tmp; {as_other} {command}").stdout

    refused = site()
    assert (refused.code != 0, "opensm needs an InfiniBand port" in refused.output) == (True, True), refused.output
    assert lab.ssh("n1", "pgrep opensm || ls /var/log/opensm*").returncode != 0

    wanted = {
        "rdmakit_sm_environment": {**simulated, "SIM_HOST": "{{ inventory_hostname }}"},
        "rdmakit_partitions": PARTITIONS,
    }
    lab("save", "opensm")
    site(**wanted).succeeded()
    assert "priority 14 state 3 SMINFO_MASTER" in ask("sminfo")
    assert {"0xffff", "0x8011", "0x0022"} <= set(ask("smpquery -D pkeys 0").split())
    again = site(**wanted).succeeded()
    assert [again.count(node, "changed") for node in ("n1", "n2")] == [0, 0]

    lab.sh("n1", "systemctl stop rdmakit-opensm")
    deadline = time.monotonic() + 180
    while "priority 13 state 3 SMINFO_MASTER" not in ask("sminfo"):
        assert time.monotonic() < deadline, "the standby did not take over"
        time.sleep(3)

    # To an inventory that knows n1 alone, n2 is somebody else's master.
    (tmp_path / "managers.yml").write_text(json.dumps({"rdmakit_subnet_managers": {"hosts": {"n1": None}}}))
    guarded = lab.play(
        "site", "-i", tmp_path / "managers.yml", "--tags", "subnet_manager", "--limit", "n1", variables=wanted
    )
    assert (guarded.code != 0, "would take over" in guarded.output) == (True, True), guarded.output
    assert lab.ssh("n1", "pgrep opensm").returncode == 1

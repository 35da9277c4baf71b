"""The scenario on other systems. Two runs also take another artefact, installed outside the checkout."""

import os
import time

import pytest
from support import artefacts
from support.lab import BIN, run, succeed

from rdmakit.deploy import backends
from rdmakit.deploy.backends import Link
from rdmakit.deploy.settings import Interface

pytestmark = pytest.mark.slow

MAKE_A_CLOUD_IMAGE = """
export DEBIAN_FRONTEND=noninteractive
apt-get -qq update; apt-get -qq install --no-install-recommends cloud-init grub-pc
echo 'GRUB_TIMEOUT=0; GRUB_CMDLINE_LINUX="console=ttyS0 mitigations=off tsc=unstable"' >>/etc/default/grub
printf 'MODULES=dep\\nCOMPRESS=gzip\\n' >/etc/initramfs-tools/conf.d/small; update-initramfs -c -k "$(uname -r)"
grub-install --force /dev/vda; update-grub
mkdir /srv/copy; cp /srv/packages/*.deb /srv/packages/Packages /srv/packages/Release /srv/copy
sed -i s/packages/copy/ /etc/apt/sources.list; sed -i /vdb/d /etc/fstab
userdel -r u; rm /etc/hostname /etc/ssh/authorized_keys /etc/systemd/network/*; : >/etc/machine-id
systemd-run --on-active=1 systemctl poweroff
"""


def assert_site_converges_and_lasts(lab, **installation):
    lab("restore", "bare")
    play = lab.play("site", **installation)
    lab("save", "installed")
    assert "n1: READY  (check" in play.succeeded().output
    assert lab.play("site", "--skip-tags", "verify", **installation).succeeded().count("n1", "changed") == 0
    lab.reboot("n1")
    report = lab.check("n1", "--strict", "--user", "u")
    assert report.code == 0, report
    return report


@pytest.mark.parametrize(
    ("suite", "way", "ansible"), [("bullseye", "galaxy", "ansible-core~=2.16.0"), ("trixie", "git", "ansible-core")]
)
def test_site_converges_and_lasts_across_a_reboot(labs, suite, way, ansible, dist, tmp_path):
    commands, env = artefacts.install(way, dist, tmp_path, ansible)
    lab = labs(suite, nodes=1)
    assert assert_site_converges_and_lasts(lab, bin_folder=commands, env=env).checks("skip") == []
    if way != "galaxy":
        assert "READY" in succeed(
            commands / "rdmalab", "ssh", "n1", "--", "rdmakit", "check", env=lab.env, cwd=tmp_path
        )


def test_the_files_that_the_roles_write_pass_their_validators(labs):
    """On Debian 13, whose udevadm can verify rules. The names are checked there only: rxe is on no PCI bus."""
    lab = labs("trixie", nodes=1).installed()
    variables = {
        "rdmakit_device_names": "pci",
        "rdmakit_fixed_device_names": {"0000:3b:00.0": "rail0"},
        "rdmakit_roce_tos": 106,
    }
    lab.play("site", "--tags", "drivers,network", variables=variables).succeeded()
    for path, text in backends.networkd(Link(Interface("ib0", mode="connected"), True, None, ())).items():
        lab.sh("n1", f"cat >{path}", stdin=text)
    assert "Fail:    0" in lab.sh("n1", "udevadm verify --no-style /etc/udev/rules.d/*rdma*")
    units = "rdmakit-tos@rxe0.service rdmakit-soft@any.service"
    assert lab.sh("n1", f"systemd-analyze verify --man=no {units} 2>&1") == ""


def test_check_passes_on_sids_pyverbs(labs, dist):
    lab = labs("sid", nodes=1)
    lab("restore", "bare")
    lab.sh("n1", "apt-get -qq update; apt-get -qq install --no-install-recommends python3-pyverbs ibverbs-providers")
    lab.sh("n1", "modprobe -a rdma_rxe rdma_ucm; rdma link add rxe0 type rxe netdev eth1")
    lab.sh("n1", "echo '* - memlock unlimited' >/etc/security/limits.d/rdma.conf")
    assert int(lab.host("n1").package("python3-pyverbs").version.partition(".")[0]) >= 65
    lab.send("n1", dist / "rdmakit.pyz", "/tmp/rdmakit.pyz")
    report = lab.check("n1", command="python3 /tmp/rdmakit.pyz")
    assert report.code == 0, report
    assert {"library.pyverbs", "traffic.rc", "traffic.rdma_cm", "traffic.multicast"} <= set(report.checks("pass"))


def test_the_scenario_on_a_cloud_image(labs, lab_folder):
    """RDMAKIT_TEST_IMAGE names your own. Without it, a lab node is given GRUB and cloud-init, and serves as one."""
    own = os.environ.get("RDMAKIT_TEST_IMAGE")
    image = own or lab_folder / "cloud.qcow2"
    if not own and not image.exists():
        maker = labs(nodes=1)
        maker("restore", "bare")
        maker.sh("n1", MAKE_A_CLOUD_IMAGE)
        deadline = time.monotonic() + 300
        while "n1  running" in run(BIN / "rdmalab", "status", env=maker.env).stdout:
            assert time.monotonic() < deadline, "the node did not power off"
            time.sleep(1)
        succeed("qemu-img", "convert", "-O", "qcow2", maker.home / "running/n1.qcow2", image)
    lab = labs("image", nodes=1, system=("--image", image, *(["--online"] if own else [])))
    assert "traffic.rc" in assert_site_converges_and_lasts(lab).checks("pass")

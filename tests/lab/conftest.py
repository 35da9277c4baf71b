"""One lab for the whole run. It is installed once; every test starts from a saved state."""

import os
import shutil
import time
from pathlib import Path

import pytest
from support.lab import BIN, Lab, run, succeed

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


@pytest.fixture(scope="session")
def lab_folder(tmp_path_factory):
    """RDMAKIT_TEST_LAB names a folder to keep, so that the saved states in it serve the next run too."""
    kept = os.environ.get("RDMAKIT_TEST_LAB")
    folder = Path(kept) if kept else tmp_path_factory.mktemp("labs")
    folder.mkdir(exist_ok=True)
    yield folder
    if not kept:
        shutil.rmtree(folder)


@pytest.fixture(scope="session")
def labs(lab_folder):
    """Yield a function that gives the lab of a shape, with a saved state `bare`. Only one lab runs at a time."""
    made = {}

    def get(suite="bookworm", nodes=2, rails=1, system=()):
        lab = made.setdefault((suite, nodes, rails), Lab(lab_folder / f"{suite}-{nodes}x{rails}"))
        for other in made.values():
            if other is not lab:
                other("down")
        return lab.boot(*(system or ("--suite", suite)), "--nodes", nodes, "--rails", rails)

    try:
        yield get
    finally:
        for lab in made.values():
            lab("down")


@pytest.fixture(scope="session")
def first_site(labs):
    lab = labs()
    lab("restore", "bare")
    play = lab.play("site").succeeded()
    lab("save", "installed")
    return play


@pytest.fixture
def bare(labs):
    lab = labs()
    lab("restore", "bare")
    return lab


@pytest.fixture
def installed(labs, request):
    lab = labs()
    if not (lab.home / "saved/installed").exists():
        request.getfixturevalue("first_site")
    lab("restore", "installed")
    return lab


@pytest.fixture(scope="session")
def cloud_image(labs, lab_folder):
    """A lab node that was given GRUB and cloud-init. Unlike the lab's own, it boots the kernel that it has installed."""
    image = lab_folder / "cloud.qcow2"
    if not image.exists():
        maker = labs(nodes=1)
        maker("restore", "bare")
        maker.sh("n1", MAKE_A_CLOUD_IMAGE)
        deadline = time.monotonic() + 300
        while "n1  running" in run(BIN / "rdmalab", "status", env=maker.env).stdout:
            assert time.monotonic() < deadline, "the node did not power off"
            time.sleep(1)
        succeed("qemu-img", "convert", "-O", "qcow2", maker.home / "running/n1.qcow2", image)
    return image

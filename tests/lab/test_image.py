"""Building an image: Ansible runs inside a guest, and reaches a copy of its root through a real chroot connection."""

import json
import shutil
import sys
import zipfile

import pytest
from support.lab import succeed

pytestmark = pytest.mark.slow

KERNEL = "6.99.0-image"
MAKE_ROOT = f"""
mkdir /image; tar -C / --one-file-system --exclude ./image --exclude ./controller -c . | tar -xC /image
for folder in proc sys dev srv/packages; do mount --bind /$folder /image/$folder; done
mv /image/lib/modules/* /image/lib/modules/{KERNEL}
"""
VARIABLES = {
    "ansible_connection": "community.general.chroot",
    "ansible_python_interpreter": "/usr/bin/python3",
    "ansible_pipelining": True,
    "rdmakit_soft_devices": [{"name": "rxe0", "netdev": "ens9"}],
    "rdmakit_interfaces": [{"name": "ib0", "mode": "datagram"}],
    "rdmakit_memlock_units": ["ssh"],
    "rdmakit_roce_tos": 106,
}
RUNNING = "ip -br link; systemctl show -P MainPID ssh; grep locked /proc/$(systemctl show -P MainPID ssh)/limits"


def controller(dist, folder):
    """Return a folder of Python packages for the guest's Python: the wheel, ansible-core and the chroot plugin."""
    pip = (sys.executable, "-m", "pip", "-q")
    succeed(
        *pip, "install", "--python-version=3.11", "--only-binary=:all:", "--target", folder / "lib", *dist.glob("*.whl")
    )
    succeed(*pip, "download", "--no-deps", "--dest", folder, "ansible~=12.0")
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as archive:
        archive.extract("ansible_collections/community/general/plugins/connection/chroot.py", folder / "lib")
    shutil.rmtree(folder / "lib/ansible_test")
    return folder / "lib"


def test_an_image_gets_its_packages_and_boot_configuration_and_the_builder_stays_as_it_was(labs, dist, tmp_path):
    def make(lab):
        lab("restore", "bare")
        lab.sh("n1", MAKE_ROOT)

    lab = labs(nodes=1).state("chroot", make)
    lab.send_folder("n1", controller(dist, tmp_path), "/controller")
    lab.sh("n1", "cat >/controller/hosts.yml", stdin=json.dumps({"all": {"hosts": {"/image": VARIABLES}}}))

    def site(arguments):
        environment = "HOME=/controller ANSIBLE_HOME=/controller LC_ALL=C.UTF-8 PYTHONPATH=/controller"
        command = f"{environment} python3 -m ansible playbook -i /controller/hosts.yml rdmakit.stack.site {arguments}"
        return lab.ssh("n1", f"{command} 2>&1 </dev/null | cat").stdout

    before = lab.fingerprint("n1"), lab.sh("n1", RUNNING)
    assert "name its kernel in rdmakit_image_kernel" in site("")
    output = site(f"-e rdmakit_image_kernel={KERNEL}")
    assert ("failed=0" in output, "READY" in output) == (True, False), output[-5000:]
    assert (lab.fingerprint("n1"), lab.sh("n1", RUNNING)) == before

    assert lab.sh("n1", "dpkg-query --root /image -W -f '${db:Status-Status}' ibverbs-providers") == "installed"
    for path, text in {
        "etc/modules-load.d/rdmakit.conf": "rdma_ucm",
        "etc/modules-load.d/rdmakit-drivers.conf": "rdma_rxe",
        "etc/udev/rules.d/90-rdmakit-soft.rules": "rxe0:rxe:ens9",
        "etc/systemd/network/05-rdmakit-ib0.network": "Name=ib0",
        "etc/systemd/system/ssh.service.d/zzzz-rdmakit-memlock.conf": "LimitMEMLOCK",
        "etc/rdmakit/expect.json": "ssh.service",
        "usr/local/bin/rdmakit": "rdmakit.cli",
    }.items():
        assert text in lab.sh("n1", f"cat /image/{path}")
    assert "changed=0" in site(f"-e rdmakit_image_kernel={KERNEL}")

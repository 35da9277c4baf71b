"""Podman in a guest, with images made of Debian's own packages."""

from . import debian
from .lab import succeed

# Verbs and a shell, but no Python. The host's C library is newer than bullseye's, and older than trixie's.
_VERBS = ("libc6", "busybox-static", "libibverbs1", "ibverbs-providers", "libnl-3-200", "libnl-route-3-200")
SUITES = {"bullseye": "librdmacm1", "trixie": "librdmacm1t64"}
_PODMAN = """
apt-get -qq update
export DEBIAN_FRONTEND=noninteractive
apt-get -qq install --no-install-recommends podman runc containerd containernetworking-plugins
systemctl disable --now containerd
cd /etc/containers
printf '[engine]\\nruntime = "runc"\\ncgroup_manager = "cgroupfs"\\nevents_logger = "none"\\n' >containers.conf
"""
DEVICES = "--device /dev/infiniband/uverbs0 --device /dev/infiniband/rdma_cm"
FIT = f"--network host {DEVICES} --ulimit memlock=-1"


def _import(lab, suite):
    root = debian.unpack(lab.home / f"image-{suite}", suite, *_VERBS, SUITES[suite])
    for name in ("bin", "lib", "lib64"):
        if not (root / name).exists():
            (root / name).symlink_to(f"usr/{name}")
    succeed("tar", "-czf", root.parent / "root.tar.gz", "-C", root, "--exclude=./usr/share", "--exclude=gconv", ".")
    lab.send("n1", root.parent / "root.tar.gz", "/root/root.tar.gz")
    lab.sh("n1", f"podman import -q /root/root.tar.gz verbs:{suite}; rm /root/root.tar.gz")


def install(lab):
    """Give n1 podman, a containerd that does not run yet, and the images verbs:SUITE."""
    lab.sh("n1", _PODMAN)
    for suite in SUITES:
        _import(lab, suite)


def start(lab, options=FIT, suite="trixie", first=":"):
    """Start a container that runs a shell line and then sleeps. Return the host's number of its process."""
    script = f"{first}; busybox touch /dev/shm/started; exec busybox sleep 9999"
    name = lab.sh("n1", f"podman run -d {options} verbs:{suite} /bin/busybox sh -c '{script}'").strip()
    pid = lab.sh("n1", f"podman inspect -f '{{{{.State.Pid}}}}' {name}").strip()
    lab.sh("n1", f"timeout 60 sh -c 'until [ -e /proc/{pid}/root/dev/shm/started ]; do sleep 0.2; done'")
    return pid

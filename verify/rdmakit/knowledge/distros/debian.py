"""Debian and Ubuntu."""

from . import Family

_TIME64 = {"librdmacm": "librdmacm1t64"}
_INSTALL = "DEBIAN_FRONTEND=noninteractive apt-get install -y --no-remove -o Dpkg::Options::=--force-confold"

FAMILY = Family(
    ids=("debian", "ubuntu"),
    supported={
        ("debian", "11"): {"libpython": "libpython3.9"},
        ("debian", "12"): {"libpython": "libpython3.11"},
        ("debian", "13"): {**_TIME64, "libpython": "libpython3.13"},
        ("ubuntu", "22.04"): {"libpython": "libpython3.10"},
        ("ubuntu", "24.04"): {**_TIME64, "libpython": "libpython3.12t64"},
    },
    by_major_release=False,
    package_manager="apt",
    refresh=("apt-get update",),
    install=f"{_INSTALL} --no-upgrade --no-install-recommends {{package}}{{version}}",
    like_verbs="=$(dpkg-query -W libibverbs1 | awk '{print $2; exit}')",
    reinstall=f"{_INSTALL} --reinstall -o Dpkg::Options::=--force-confmiss {{package}}=installed",
    packages={
        "core": "rdma-core",
        "diags": "infiniband-diags",
        "perftest": "perftest",
        "pyverbs": "python3-pyverbs",
        "libibverbs": "libibverbs1",
        "librdmacm": "librdmacm1",
        "libibumad": "libibumad3",
        "providers": "ibverbs-providers",
        "verbs_tools": "ibverbs-utils",
        "cm_tools": "rdmacm-utils",
        "iproute": "iproute2",
        "verbs_headers": "libibverbs-dev",
        "cm_headers": "librdmacm-dev",
        "umad_headers": "libibumad-dev",
    },
    build_tools=("gcc", "libc6-dev", "make", "cmake", "pkg-config", "libnl-3-dev", "libnl-route-3-dev", "libudev-dev"),
    pyverbs_build_tools=("cython3", "python3-dev"),
    local_libraries="/usr/local/lib",
    kernel_headers="linux-headers-",
    doca_modules="mlnx-ofed-kernel-dkms",
    initramfs="/boot/initrd.img-{}",
    rebuild_initramfs=("update-initramfs", "-u", "-k"),
    verbs_version=(
        "/var/lib/dpkg/status",
        r"(?m)^Package: libibverbs1\nStatus: \w+ ok installed\n(?:.+\n){0,20}?Version: (\S+)",
    ),
    digest_folder="/var/lib/dpkg/info",
    pam_sets_all=(("debian", "11"), ("debian", "12"), ("ubuntu", "20.04"), ("ubuntu", "22.04"), ("ubuntu", "24.04")),
)

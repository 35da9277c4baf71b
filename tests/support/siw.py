"""Builds the soft-iWARP driver, which Debian's kernels leave out, from Debian's source for the lab's kernel."""

import re

from . import debian
from .lab import succeed

DRIVER = "drivers/infiniband/sw/siw"


def build(folder, kernel):
    """Return the module for a kernel of Debian 12, by its release. It is compiled here, and loaded only in guests."""
    if (folder / "siw.ko").exists():
        return folder / "siw.ko"
    folder.mkdir(exist_ok=True)
    series, common = re.match(r"\d+\.\d+", kernel)[0], f"linux-headers-{kernel.rpartition('-')[0]}-common"
    packages = (f"linux-source-{series}", f"linux-kbuild-{series}", f"linux-headers-{kernel}", common)
    sources = debian.unpack(folder, "bookworm", *packages) / "usr/src"
    archive = sources / f"linux-source-{series}.tar.xz"
    succeed("tar", "-xf", archive, "-C", folder, "--strip-components=5", f"linux-source-{series}/{DRIVER}")
    # The Makefile among the headers looks for the common one under /usr/src.
    headers = sources / f"linux-headers-{kernel}"
    (headers / "Makefile").write_text(f"include {sources / common}/Makefile\n")
    succeed(
        "make", "-j2", "-C", headers, f"M={folder}", "CONFIG_RDMA_SIW=m", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules"
    )
    succeed("strip", "--strip-debug", folder / "siw.ko")
    return folder / "siw.ko"

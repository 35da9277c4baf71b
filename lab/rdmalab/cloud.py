"""Nodes from a cloud image that the user brings. cloud-init tells each one who it is."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

from .errors import LabError
from .host import run
from .layout import HOST_LINK_MAC, Layout

_LEAST_BYTES = 20 << 30  # Cloud images come small, and grow into their disk.


def write_disk(image: Path, target: Path) -> None:
    """Make a node's disk on top of the image, which is only read."""
    if not image.is_file():
        raise LabError(f"the image {image} is not a file")
    found = json.loads(run("qemu-img", "info", "--output=json", image))
    with image.open("rb") as start:
        bootable = start.read(512).endswith(b"\x55\xaa")
    if found["format"] != "qcow2" and not (found["format"] == "raw" and bootable):
        raise LabError(f"{image} is neither a qcow2 image nor a raw one with a boot sector. Unpack or convert it")
    size = str(max(found["virtual-size"], _LEAST_BYTES))
    run("qemu-img", "create", "-f", "qcow2", "-F", found["format"], "-b", image, target, size)


def write_seed(layout: Layout, number: int, public_key: str, target: Path) -> None:
    """Write the disk that cloud-init's NoCloud source reads."""
    interfaces: dict[str, object] = {
        "eth0": {"match": {"macaddress": HOST_LINK_MAC}, "set-name": "eth0", "dhcp4": True}
    }
    for lan in layout.lans:
        place = {"match": {"macaddress": lan.mac(number)}, "set-name": lan.interface}
        interfaces[lan.interface] = {**place, "addresses": [f"{lan.address(number)}/24"]}
    settings = {
        "disable_root": False,
        "ssh_authorized_keys": [public_key.strip()],
        "ssh_genkeytypes": ["ed25519"],
        "users": [{"name": "u", "shell": "/bin/bash"}],
        "manage_etc_hosts": False,
        "locale": False,
        "write_files": [{"path": "/etc/hosts", "content": layout.hosts}],
    }
    files = {
        "meta-data": json.dumps({"instance-id": f"rdmalab-n{number}", "local-hostname": f"n{number}"}),
        "user-data": f"#cloud-config\n{json.dumps(settings)}\n",
        "network-config": json.dumps({"version": 2, "ethernets": interfaces}),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            (Path(folder) / name).write_text(text)
        run("genisoimage", "-quiet", "-volid", "cidata", "-joliet", "-rock", "-output", target, folder)

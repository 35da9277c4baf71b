"""A host's files for tests of the next boot, about which the real kmod and systemd-analyze are asked."""

import hashlib
import os
import shutil
import struct
from pathlib import Path

from rdmakit.base import programs
from rdmakit.facts.tree import Tree

KERNEL = "6.1.0-50-amd64"
FOLDER = f"lib/modules/{KERNEL}"
TEMPLATES = Path(__file__).parents[2] / "roles/drivers/templates"
SIGNATURE = bytes(64) + b"~Module signature appended~\n"
# As modinfo shows them for Debian 12's kernel: what each depends on, and its other fields.
MODULES = {
    "ib_core": ((), ("parmtype=netns_mode:bool", "parm=netns_mode:Share (default=1)", "parmtype=send_queue_size:int")),
    "ib_uverbs": (("ib_core",), ("alias=rdma-client-uverbs",)),
    "ib_umad": (("ib_core",), ("alias=rdma-client-umad",)),
    "rdma_cm": (("ib_core",), ()),
    "rdma_ucm": (("rdma_cm", "ib_uverbs", "ib_core"), ("alias=rdma-client-rdma_cm",)),
    "udp_tunnel": ((), ()),
    "rdma_rxe": (("ib_uverbs", "ib_core", "udp_tunnel"), ("alias=rdma-link-rxe",)),
    "crc32_generic": ((), ("alias=crypto-crc32",)),
}


def module_file(name, kernel=KERNEL, layout=1, more=()):
    """Return the least ELF file from which depmod and modinfo can read a module."""
    depends, fields = MODULES[name]
    info = (f"name={name}", f"depends={','.join(depends)}", f"vermagic={kernel} SMP modversions ", *fields, *more)
    needs = ["module_layout", *(f"of_{part}" for part in depends), *(["crypto_alloc_shash"] if "rxe" in name else [])]
    names, symbols = b"\0", bytes(24)
    for symbol in needs:
        symbols += struct.pack("<IBBHQQ", len(names), 0x10, 0, 0, 0, 0)
        names += symbol.encode() + b"\0"
    sections = {
        ".modinfo": "\0".join(info).encode() + b"\0",
        "__ksymtab_strings": f"of_{name}\0".encode(),
        "__versions": b"".join(struct.pack("<Q56s", layout, symbol.encode()) for symbol in needs),
        ".symtab": symbols,
        ".strtab": names,
    }
    titles = b"\0" + b"".join(title.encode() + b"\0" for title in (*sections, ".shstrtab"))
    body, table = b"", bytes(64)
    for title, content in {**sections, ".shstrtab": titles}.items():
        at = titles.index(b"\0" + title.encode() + b"\0") + 1
        table += struct.pack("<IIQQQQIIQQ", at, 1, 0, 0, 64 + len(body), len(content), 0, 0, 1, 0)
        body += content + bytes(-len(content) % 8)
    header = struct.pack("<7s9xHHIQQQIHHHHHH", b"\x7fELF\2\1\1", 1, 62, 1, 0, 0, 64 + len(body), 0, 64, 0, 0, 64, 7, 6)
    return header + body + table + SIGNATURE


class Host(Tree):
    """A tree whose programs are this machine's."""

    def has_program(self, name):
        return name != "rpm" and programs.find(name) is not None

    def run(self, command, seconds):
        return programs.run(command, seconds)


def write(root, files):
    """Text or bytes make a file, a Path a link and None nothing. A function is given the file's bytes."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if callable(content):
            content = content(path.read_bytes())
        path.unlink(missing_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        elif content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            path.chmod(0o755)


def soft_roce_host(root):
    """Write a host as the roles leave it, with rxe0 on eth1."""
    modules = {f"{FOLDER}/kernel/{name}.ko": module_file(name) for name in MODULES}
    sums = "".join(f"{hashlib.md5(data).hexdigest()}  {path}\n" for path, data in modules.items())
    unit = "\n".join((TEMPLATES / "soft-device.service.j2").read_text().splitlines()[1:-1])
    rule = next(line for line in (TEMPLATES / "soft-devices.rules.j2").read_text().splitlines() if "ACTION" in line)
    for key, value in {"key": "KERNEL", "device.netdev": "eth1", "device.name": "rxe0", "device.type": "rxe"}.items():
        rule = rule.replace(f"{{{{ {key} }}}}", value)
    files = {
        **modules,
        f"{FOLDER}/modules.builtin": "",
        f"boot/vmlinuz-{KERNEL}": "kernel",
        f"var/lib/dpkg/info/linux-image-{KERNEL}.md5sums": sums,
        "etc/modules-load.d/rdmakit.conf": "rdma_rxe\nib_uverbs\nrdma_cm\nrdma_ucm\nib_umad\n",
        "etc/udev/rules.d/90-rdmakit-soft.rules": rule,
        "etc/systemd/system/rdmakit-soft@.service": unit,
        "etc/systemd/network/50-eth1.network": "[Match]\nName=eth1\n\n[Network]\nAddress=10.0.0.1/24\n",
        "run/systemd/netif/links/3": "NETWORK_FILE=/etc/systemd/network/50-eth1.network\n",
        "run/systemd/system/.keep": "",
        "sys/class/net/eth1/ifindex": "3",
        "usr/bin/rdma": "#!/bin/sh\necho rdma utility\n",
        "bin/sh": "#!",
        "bin/true": "#!",
    }
    for name in ("modules-load", "udevd", "udev-trigger", "networkd"):
        files[f"lib/systemd/system/systemd-{name}.service"] = f"[Service]\nExecStart=/lib/systemd/systemd-{name}\n"
        files[f"lib/systemd/systemd-{name}"] = "#!"
        files[f"etc/systemd/system/sysinit.target.wants/systemd-{name}.service"] = Path("/x")
    write(root, files)
    depmod(root)


def depmod(root):
    code, _, errors = programs.run(["depmod", "-b", os.fspath(root), KERNEL], 20)
    assert code == 0, errors


def copy(source, target):
    shutil.copytree(source, target, symlinks=True)
    return target


def archive(files):
    """Return a cpio archive of regular files, in the kernel's format."""
    packed = b""
    for name, content in {**files, "TRAILER!!!": b""}.items():
        title = name.encode() + b"\0"
        fields = (0, 0o100644, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(title), 0)
        packed += b"070701" + b"".join(b"%08X" % field for field in fields) + title
        packed += bytes(-len(packed) % 4) + content + bytes(-len(content) % 4)
    return packed + bytes(-len(packed) % 512)

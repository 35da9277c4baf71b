"""Turns package files into a root disk that is unpacked but not yet configured.

No maintainer script runs here: on a host they can stop services or rebuild its boot files.
They run in a guest, at the disk's first boot. This module runs as a program under fakeroot,
so that an ordinary user's files reach the disk with their packaged owners and modes.
"""

from __future__ import annotations

import hashlib
import io
import shutil
import sys
import tarfile
from collections import defaultdict
from email.parser import HeaderParser
from pathlib import Path

from .errors import LabError
from .host import run

_MERGED_FOLDERS = ("bin", "sbin", "lib", "lib64")
_DISK_SIZE = "6G"


def _control_files(package: Path) -> dict[str, bytes]:
    files = {}
    with tarfile.open(fileobj=io.BytesIO(run("dpkg-deb", "--ctrl-tarfile", package))) as archive:
        for member in archive:
            if content := archive.extractfile(member):
                files[Path(member.name).name] = content.read()
    return files


def _extract(package: Path, root: Path) -> list[str]:
    """Unpack a package's files, and return their paths as dpkg lists them."""
    data = run("dpkg-deb", "--fsys-tarfile", package)
    options = ("--keep-directory-symlink", "--numeric-owner", "--quoting-style=literal")
    names = run("tar", "-xvp", *options, "-C", root, stdin=data).decode().splitlines()
    return [name.removeprefix(".").rstrip("/") or "/." for name in names]


def _conffiles_field(listed: str, root: Path) -> str:
    paths = [line for line in listed.splitlines() if line.startswith("/")]
    sums = [f" {path} {hashlib.md5((root / path[1:]).read_bytes()).hexdigest()}\n" for path in paths]
    return "Conffiles:\n" + "".join(sums) if sums else ""


def unpack(packages: list[Path], root: Path) -> None:
    """Do what `dpkg --unpack` does, apart from running preinst scripts."""
    for name in _MERGED_FOLDERS:
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    database = root / "var/lib/dpkg"
    for name in ("info", "triggers", "updates"):
        (database / name).mkdir(parents=True)
    status = []
    triggers: dict[str, list[str]] = defaultdict(list)
    for package in packages:
        control = _control_files(package)
        text = control.pop("control").decode().strip()
        fields = HeaderParser().parsestr(text)
        name = fields["Package"] + (f":{fields['Architecture']}" if fields["Multi-Arch"] == "same" else "")
        (database / f"info/{name}.list").write_text("\n".join(_extract(package, root)) + "\n")
        for kind, content in control.items():
            target = database / f"info/{name}.{kind}"
            target.write_bytes(content)
            target.chmod(0o755 if content.startswith((b"#!", b"\x7fELF")) else 0o644)
        conffiles = _conffiles_field(control.get("conffiles", b"").decode(), root)
        status.append(f"{text}\nStatus: install ok unpacked\n{conffiles}")
        for line in control.get("triggers", b"").decode().splitlines():
            if line.startswith("interest"):
                directive, trigger = line.split()[:2]
                listener = name + ("/noawait" if directive.endswith("noawait") else "")
                is_file = trigger.startswith("/")
                triggers["File" if is_file else trigger].append(f"{trigger} {listener}" if is_file else listener)
    for trigger, listeners in triggers.items():
        (database / "triggers" / trigger).write_text("\n".join(listeners) + "\n")
    (database / "status").write_text("\n".join(status))
    (database / "info/format").write_text("1\n")


def main(work: Path) -> None:
    """Make `root.raw` in a folder that holds `packages` (a list of files) and `overlay/`."""
    root = work / "root"
    unpack([Path(line) for line in (work / "packages").read_text().splitlines()], root)
    shutil.copytree(work / "overlay", root / "rdmalab-setup")
    run("mke2fs", "-q", "-t", "ext4", "-E", "root_owner=0:0", "-d", root, work / "root.raw", _DISK_SIZE)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except LabError as error:
        sys.exit(str(error))

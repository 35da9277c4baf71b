"""SSH to the nodes, through one configuration file that Ansible and testinfra can use too."""

from __future__ import annotations

import hashlib
import os
import socket
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from .errors import LabError
from .host import program, run


def socket_folder(home: Path) -> Path:
    """Return a private folder with a short path, since a socket's path has at most 107 bytes."""
    name = f"rdmalab-{os.getuid()}-{hashlib.sha256(bytes(home)).hexdigest()[:8]}"
    folder = Path("/tmp" if len(tempfile.gettempdir()) > 40 else tempfile.gettempdir()) / name
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise LabError(f"{folder} is open to another user: remove it")
    return folder


def free_ports(count: int) -> list[int]:
    """Return loopback ports that nothing listens on."""
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class Ssh:
    """The key and configuration of one lab."""

    def __init__(self, home: Path) -> None:
        self.config = home / "ssh_config"
        self._key = home / "id_ed25519"
        self._home = home

    def public_key(self) -> str:
        if not self._key.exists():
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "rdmalab", "-f", self._key)
        return self._key.with_suffix(".pub").read_text()

    def configure(self, ports: Mapping[str, int]) -> None:
        shared = {
            "HostName": "127.0.0.1",
            "User": "root",
            "IdentityFile": '"{}"'.format(str(self._key).replace("%", "%%")),
            "IdentitiesOnly": "yes",
            "BatchMode": "yes",
            "StrictHostKeyChecking": "no",
            "UserKnownHostsFile": "/dev/null",
            "LogLevel": "ERROR",
            "KexAlgorithms": "curve25519-sha256",  # The default takes seconds on an emulated processor.
            "ConnectTimeout": "60",
            "ServerAliveInterval": "20",
            "ControlMaster": "auto",
            "ControlPath": f'"{socket_folder(self._home)}/%n-%r.ssh"',
            "ControlPersist": "600",
        }
        lines = [f"Host {name}\n  Port {port}" for name, port in ports.items()]
        lines += [f"Host {' '.join(ports)}", *(f"  {key} {value}" for key, value in shared.items())]
        self.config.write_text("\n".join(lines) + "\n")

    def command(self, node: str, *options: str) -> list[str]:
        return [program("ssh"), "-F", str(self.config), *options, node]

    def succeeds(self, node: str, script: str, patience: int = 10) -> bool:
        """Run a script on a node, and tell whether it answered and exited 0."""
        command = [*self.command(node, "-o", f"ConnectTimeout={patience}"), script]
        quiet = subprocess.DEVNULL
        try:
            return subprocess.call(command, stdin=quiet, stdout=quiet, stderr=quiet, timeout=patience + 120) == 0
        except subprocess.TimeoutExpired:
            return False

    def disconnect(self) -> None:
        """End the shared connections, which neither a saved state nor a stopped lab may hold."""
        for path in socket_folder(self._home).glob("*.ssh"):
            command = [program("ssh"), "-F", "/dev/null", "-S", str(path), "-O", "exit", "node"]
            subprocess.run(command, capture_output=True, check=False)
            path.unlink(missing_ok=True)

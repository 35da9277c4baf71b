"""Runs the audit's command on each host through Ansible, with one task and one connection."""

from __future__ import annotations

import json
import math
import os
import queue
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from ..base import pyz
from ..base.errors import InputError
from . import errand
from .errand import Reply

_FORKS = 128
_SLACK_SECONDS = 60  # For Ansible's own work, such as a dynamic inventory.
_PLUGIN = "rdmakit_audit"
_EVENT = b'{"rdmakit": '
_PREAMBLE = r"\A(?:Task failed: )?(?:Data could not be sent to .{0,400}? over ssh: )?"  # Before the words of ssh.
_HOSTS = "{{ groups['rdmakit_nodes'] if 'rdmakit_nodes' in groups else groups['all'] }}"
_PYTHONS = ["{{ rdmakit_python | default('', true) }}", "{{ ansible_python_interpreter | default('', true) }}"]
# These outrank ansible.cfg. Only the inventory's `ansible_become` outranks them.
_PLAY = {
    "gather_facts": False,
    "become": False,
    "strategy": "linear",
    "any_errors_fatal": False,
    "no_log": False,
    "debugger": "never",
    "tags": ["always"],
}


def _program() -> str:
    """pipx puts rdmakit on the PATH, but not the Ansible that came with it."""
    found = shutil.which("ansible-playbook", path=os.path.dirname(sys.executable)) or shutil.which("ansible-playbook")
    if found is None:
        raise InputError("--hosts and -i need ansible-playbook, which is not installed: pip install ansible-core")
    return found


def _prepare(folder: Path, seconds: float) -> None:
    plugins = pyz.sources()["rdmakit/audit/ansible_plugins.py"]
    for kind in ("action", "callback"):
        (folder / f"{kind}_plugins").mkdir()
        (folder / f"{kind}_plugins/{_PLUGIN}.py").write_bytes(plugins)
    (folder / "command").write_text(json.dumps(errand.command(seconds)))
    (folder / "package").write_bytes(errand.package())
    listing = {"name": "List the hosts", "ansible.builtin.debug": {"msg": _HOSTS}}
    audit = {"name": "Audit", _PLUGIN: {"pythons": _PYTHONS}, "timeout": math.ceil(seconds)}
    plays = [
        {"hosts": "localhost", **_PLAY, "tasks": [listing]},
        {"hosts": "{{ 'rdmakit_nodes' if 'rdmakit_nodes' in groups | default({}) else 'all' }}", **_PLAY},
    ]
    plays[1]["tasks"] = [audit]
    (folder / "audit.yml").write_text(json.dumps(plays))


def _environment(folder: Path) -> dict[str, str]:
    """The controller's home may be the nodes' too, so Ansible's own files go elsewhere."""
    return {
        "ANSIBLE_FORKS": str(_FORKS),
        "ANSIBLE_LOCAL_TEMP": str(folder / "tmp"),
        **os.environ,
        "ANSIBLE_STDOUT_CALLBACK": _PLUGIN,
        "ANSIBLE_CALLBACK_PLUGINS": str(folder / "callback_plugins"),
        "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
        "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true",
        "ANSIBLE_RETRY_FILES_ENABLED": "false",
        "ANSIBLE_ASK_PASS": "false",
        "ANSIBLE_ASK_VAULT_PASS": "false",
        "ANSIBLE_BECOME_ASK_PASS": "false",
        "ANSIBLE_VERBOSITY": "0",
        "ANSIBLE_NOCOLOR": "true",
        "ANSIBLE_FORCE_COLOR": "false",
        "SSH_ASKPASS_REQUIRE": "never",
    }


@contextmanager
def _running(folder: Path, inventory: str, errors: IO[bytes]) -> Iterator[IO[bytes]]:
    """Yield Ansible's output. In a session without a terminal, ssh cannot ask for a password or about a host key."""
    home = Path(os.path.expanduser("~/.ansible"))
    is_new = not os.path.lexists(home)
    ansible = subprocess.Popen(
        [_program(), f"--inventory={inventory}", folder / "audit.yml"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=errors,
        env=_environment(folder),
        start_new_session=True,
    )
    assert ansible.stdout
    try:
        yield ansible.stdout
    finally:
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(ansible.pid, number)
            with suppress(subprocess.TimeoutExpired):
                ansible.wait(5)
        if is_new:
            with suppress(OSError):
                home.rmdir()  # Ansible makes it whenever it starts.


def _events(output: IO[bytes], patience: float) -> Iterator[dict[str, Any]]:
    """Yield what the callback prints, until Ansible ends or has been silent for too long."""
    lines: queue.Queue[bytes] = queue.Queue()

    def read() -> None:
        with output:
            for line in output:
                if line.startswith(_EVENT):
                    lines.put(line)
        lines.put(b"")

    threading.Thread(target=read, daemon=True).start()
    with suppress(queue.Empty):
        while (line := lines.get(timeout=patience)).endswith(b"\n"):
            yield json.loads(line)


def _reply(event: dict[str, Any], seconds: float) -> Reply:
    if event["rdmakit"] == "ok":
        return Reply(*json.loads(event["reply"]))
    if event["rdmakit"] == "late":
        return errand.too_slow(seconds)
    problem = "it is unreachable" if event["rdmakit"] == "unreachable" else "Ansible could not run the audit there"
    return Reply(errors=re.sub(_PREAMBLE, "", str(event.get("msg", ""))), problem=problem)


def _last_words(errors: IO[bytes]) -> str:
    errors.seek(0)
    return " ".join(errors.read().decode(errors="replace").split())[-1500:] or "it said nothing"


def ask(
    hosts: Sequence[str], inventory: str | None, seconds: float, on_hosts: Callable[[list[str]], None]
) -> Iterator[tuple[str, Reply]]:
    """Yield a reply for each of `hosts`, or else of the inventory's. `on_hosts` first gets all their names."""
    with tempfile.TemporaryDirectory(prefix="rdmakit-audit-") as scratch, tempfile.TemporaryFile() as errors:
        folder = Path(scratch)
        _prepare(folder, seconds)
        if inventory is None:
            inventory = str(folder / "hosts.yml")
            Path(inventory).write_text(json.dumps({"all": {"hosts": dict.fromkeys(hosts)}}))
        with _running(folder, inventory, errors) as output:
            events = _events(output, seconds + _SLACK_SECONDS)
            first = next(events, {})
            if first.get("rdmakit") != "ok":
                raise InputError(f"Ansible could not list the hosts: {first.get('msg') or _last_words(errors)}")
            if not first["msg"]:
                raise InputError(f"the inventory {inventory} has no host, or none in its group rdmakit_nodes")
            waiting = dict.fromkeys(map(str, first["msg"]))
            on_hosts(list(waiting))
            for event in events:
                if event["host"] in waiting:
                    del waiting[event["host"]]
                    yield event["host"], _reply(event, seconds)
        left = Reply(errors=_last_words(errors), problem="Ansible stopped before it was done")
        yield from ((host, left) for host in waiting)

"""The audit through the real Ansible and ssh, against an sshd of the test's own on loopback."""

import ast
import base64
import io
import json
import os
import socket
import subprocess
import tempfile
import time
import zipfile
from importlib.util import resolve_name
from pathlib import Path

import pytest
from support import debian
from support.lab import BIN, run, succeed

from rdmakit.audit import errand
from rdmalab.ssh import free_ports

pytestmark = pytest.mark.integration

SSHD = """\
ListenAddress 127.0.0.1:{good}
ListenAddress 127.0.0.1:{hung}
HostKey {folder}/key
AuthorizedKeysFile {folder}/key.pub
StrictModes no
PidFile none
SetEnv TMPDIR={folder}/node
Match LocalPort {hung}
  ForceCommand cat >/dev/null; while echo; do sleep 1; done
"""
SSH = """\
Host hung
  Port {hung}
Host refused
  Port {refused}
Host stranger
  HostKeyAlias stranger
Host *
  HostName 127.0.0.1
  Port {good}
  User u
  HostKeyAlias known
  IdentityFile {folder}/key
  UserKnownHostsFile {folder}/known_hosts
"""


def prepare(folder, ports, uid):
    """Write the files of an sshd that runs as an ordinary user, whom nss_wrapper gives a shell and a home."""
    names = {**ports, "folder": folder}
    succeed("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
    (folder / "known_hosts").write_text(f"known {(folder / 'key.pub').read_text()}")
    (folder / "sshd_config").write_text(SSHD.format(**names))
    (folder / "ssh_config").write_text(SSH.format(**names))
    (folder / "passwd").write_text(f"u:x:{uid}:{uid}::{folder}/node:/bin/sh\n")
    (folder / "group").write_text(f"u:x:{uid}:\n")
    (folder / "node").mkdir()
    for path in (folder, folder / "key", folder / "node"):
        os.chown(path, uid, -1)
    root = debian.unpack(folder, "bookworm", "openssh-server", "libwrap0", "libnss-wrapper")
    preloaded = " ".join(str(next(root.glob(f"**/{name}"))) for name in ("libwrap.so.0", "libnss_wrapper.so"))
    users = {f"NSS_WRAPPER_{name.upper()}": str(folder / name) for name in ("passwd", "group")}
    return [root / "usr/sbin/sshd", "-De", "-f", folder / "sshd_config"], {"LD_PRELOAD": preloaded, **users}


@pytest.fixture(scope="module")
def site():
    """Yield a folder with `ssh_config`, under which any name leads to the sshd."""
    ports, uid = dict(zip(("good", "hung", "refused"), free_ports(3), strict=True)), os.geteuid() or 65534
    with tempfile.TemporaryDirectory() as scratch:  # Only its owner can enter pytest's.
        command, env = prepare(Path(scratch), ports, uid)
        with subprocess.Popen(command, env=env, user=uid) as sshd:
            try:
                while not is_listening(ports["hung"]):
                    assert sshd.poll() is None
                    time.sleep(0.1)
                yield Path(scratch)
            finally:
                sshd.terminate()


def is_listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def audit(work, *arguments, **env):
    (work / "home").mkdir()
    done = run(BIN / "rdmakit", "audit", "--format", "json", *arguments, cwd=work, env={"HOME": f"{work}/home", **env})
    return done, json.loads(done.stdout or "{}")


def why_unknown(document):
    return {
        host: found["observed"]
        for found in document["findings"]
        if (found["check"], found["status"]) == ("mesh.result", "unknown")
        for host in found["hosts"]
    }


def processes_with(word):
    return [line for line in succeed("ps", "-eo", "args", "-ww").splitlines() if word in line]


def test_hosts_that_answer_are_judged_the_others_have_their_cause_and_nothing_is_left(site, tmp_path):
    settings = "[defaults]\nask_pass=true\nforks=1\nno_log=true\nany_errors_fatal=true\nstdout_callback=oneline\n"
    become = "[privilege_escalation]\nbecome=true\nbecome_ask_pass=true\nbecome_user=nobody\nbecome_exe=false\n"
    (tmp_path / "ansible.cfg").write_text(settings + become)
    hosts = ("--hosts", "n[1-2],hung,refused,stranger", "--timeout", "15")
    done, document = audit(tmp_path, *hosts, ANSIBLE_SSH_COMMON_ARGS=f"-F {site}/ssh_config")
    unknown = why_unknown(document)
    assert set(unknown) == {"hung", "refused", "stranger"}, done
    assert "did not answer within 15 s" in unknown["hung"]
    assert "Connection refused" in unknown["refused"]
    assert "Host key verification failed" in unknown["stranger"]
    assert "5 of 5 done" in done.stderr
    (folder,) = tmp_path.glob("rdmakit-audit-*")
    result = json.loads((folder / "n2.check.json").read_text())
    assert result["profile"]["traits"]["kernel"] == os.uname().release
    assert any(words.startswith("what root would add") for words in result["not_tested"])
    again = run(BIN / "rdmakit", "report", folder, "--format", "json")
    assert (again.returncode, json.loads(again.stdout)["findings"]) == (done.returncode, document["findings"])
    assert [*(site / "node").iterdir(), *(tmp_path / "home").iterdir()] == []
    assert processes_with(f"{site}/ssh_config") == []


def test_an_inventory_gives_its_group_its_python_and_its_become(tmp_path):
    old = tmp_path / "python"
    old.write_text('#!/bin/sh\n[ "$1" = -V ] && echo Python 3.6.8\n')
    old.chmod(0o755)
    (tmp_path / "hosts").write_text(
        f"other\n[rdmakit_nodes]\nplain\nold rdmakit_python={old}\n"
        "asks ansible_become=true ansible_become_user=nobody ansible_become_exe=/no/such/sudo\n"
        "[all:vars]\nansible_connection=local\n"
    )
    done, document = audit(tmp_path, "-i", "hosts", "--output", "out")
    unknown = why_unknown(document)
    assert (set(document["nodes"]), set(unknown)) == ({"plain", "old", "asks"}, {"old", "asks"}), done
    assert "it has Python 3.6: install Python 3.9" in unknown["old"]
    assert "/no/such/sudo" in unknown["asks"]


@pytest.mark.parametrize(
    ("text", "words"), [("all: {hosts: {other: }}\nrdmakit_nodes: {hosts: {}}", "has no host"), ("a: [", "hosts.yml")]
)
def test_an_inventory_without_hosts_is_an_error(tmp_path, text, words):
    (tmp_path / "hosts.yml").write_text(text)
    done, _ = audit(tmp_path, "-i", "hosts.yml", ANSIBLE_TRANSPORT="local")
    assert (done.returncode, words in done.stderr, list(tmp_path.glob("rdmakit-*"))) == (2, True, []), done


def test_a_node_is_sent_every_folder_that_its_part_imports():
    with zipfile.ZipFile(io.BytesIO(base64.b64decode(errand.package()))) as archive:
        names = [name for name in archive.namelist() if name.endswith(".py")]
        sent = {name.split("/")[1] for name in names}
        needed = {
            resolve_name("." * line.level + line.module, name.rpartition("/")[0].replace("/", ".")).split(".")[1]
            for name in names
            if "/audit/" not in name or name.endswith("on_node.py")
            for line in ast.walk(ast.parse(archive.read(name)))
            if isinstance(line, ast.ImportFrom) and line.level and line.module
        }
    assert "node" in needed
    assert needed <= sent


def test_a_python_without_memfd_create_will_do():
    *start, script, name, seconds = errand.command(60)
    lacking = script.replace("import base64, os, sys;", "import base64, os, sys; del os.memfd_create;")
    done = run(*start, lacking, name, seconds, stdin=errand.package().decode())
    assert lacking != script
    assert errand.node_from("n1", errand.Reply(done.stdout, done.stderr)).case.facts.system.host == os.uname().nodename

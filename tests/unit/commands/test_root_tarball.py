"""--root with a tarball."""

import json
import os
import re
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from argparse import Namespace
from pathlib import Path

import pytest
from support import captures, debian
from support.captures import CHECKOUT, check, run

from rdmakit.commands.load_case import opened_case, tree_of
from rdmakit.facts import packed


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not os.listdir(folder)


def pack(root, top="sosreport-n1"):
    with tarfile.open(f"{root}.tar.gz", "w:gz") as archive:
        archive.add(root, top)
    return f"{root}.tar.gz"


@pytest.mark.parametrize("top", ["sosreport-n1", "."])
@pytest.mark.parametrize("command", ["check", "env", "expect", "history", "explain ibv_create_qp"])
def test_each_command_says_the_same_of_a_tarball_as_of_its_folder(tmp_path, command, top):
    root = captures.unplug(captures.node(tmp_path / "node"), 1)
    assert run(*command.split(), "--root", pack(root, top))[0] in (0, 1, 3)
    said = [run(*command.split(), "--root", source) for source in (root, f"{root}.tar.gz")]
    assert str(said[0]) == str(said[1]).replace(".tar.gz", "")


@pytest.mark.parametrize(
    "name",
    ["gpud-h100-sysfs/*.gz", "node-exporter-sysfs/*.gz", "procfs-sysfs/*.gz", "hwloc-sysfs/32*", "hwloc-sysfs/40*"],
)
def test_real_captures_are_judged_alike_packed_and_unpacked(tmp_path, name):
    root = captures.unpack(name, tmp_path / "node")
    root = root if (root / "sys").exists() else next(root.iterdir())
    assert check("--root", captures.shared(name)) == check("--root", root)


def test_absolute_and_upward_links_stay_inside(tmp_path):
    outside = captures.write(tmp_path, {"secret": "outside"}) / "secret"
    for name, target in {"absolute": outside, "upward": Path("../" * 20 + str(outside))}.items():
        root = captures.write(tmp_path / name, {"/etc/hostname": target, str(outside): "inside"})
        with opened_case(pack(root), time.monotonic() + 60) as (_, case):
            assert case.facts.system.host == "inside"


def test_logs_are_not_unpacked_and_the_rest_is_freed(tmp_path, scratch):
    unread = {"/var/log/messages": "x", "/sos_commands/logs/journalctl": "x", "/sos_commands/kernel/dmesg": ""}
    with opened_case(pack(captures.write(captures.node(tmp_path / "node"), unread)), time.monotonic() + 60) as (
        _,
        case,
    ):
        assert case.facts.links is not None
        assert {path.name for path in scratch.rglob("*")} & {"messages", "journalctl", "dmesg"} == {"dmesg"}
    assert not os.listdir(scratch)


def test_a_command_unpacks_once_and_a_bundle_has_no_tree(tmp_path):
    arguments = Namespace(root=pack(captures.node(tmp_path / "node")), snapshot=None)
    assert tree_of(arguments) is tree_of(arguments)
    assert tree_of(arguments).value("/proc/sys/kernel/hostname") == "n1"
    assert tree_of(Namespace(root=pack(captures.write(tmp_path / "b", {"bundle.json": ""})), snapshot=None)) is None


def test_no_reader_asks_for_a_plugin_that_is_not_unpacked():
    source = "".join(path.read_text() for path in (CHECKOUT / "verify/rdmakit").rglob("*.py"))
    assert set(re.findall(r'"/sos_commands/(\w+)', source)) == set(packed.SOS_PLUGINS)


def test_an_error_names_the_tarball(tmp_path):
    archive = pack(captures.write(tmp_path / "node", {"/etc/rdmakit/expect.json": "{"}))
    for command in ("check", "history"):
        code, _, errors = run(command, "--root", archive)
        assert code == 2
        assert f"{archive}:etc/rdmakit/expect.json is not JSON" in errors


def test_the_tarball_is_not_replaced_by_the_output(tmp_path):
    archive = pack(captures.node(tmp_path / "node"))
    assert run("snapshot", "--root", archive, "--output", archive)[0] == 2
    assert tarfile.is_tarfile(archive)


@pytest.mark.integration
def test_nothing_is_left_after_sigterm(tmp_path, scratch):
    with tarfile.open(tmp_path / "many.tar", "w") as archive:
        for number in range(20_000):
            archive.addfile(tarfile.TarInfo(f"sos/sys/{number}"))
    command = [sys.executable, "-m", "rdmakit", "check", "--root", tmp_path / "many.tar"]
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(scratch)}) as process:
        while not list(scratch.glob("*/sos/sys/9")):
            assert process.poll() is None
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 130


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="sos runs only as root")
def test_a_real_sosreport_is_judged_alike_packed_and_unpacked(tmp_path):
    needs = ("python3-pexpect", "python3-ptyprocess", "python3-yaml")
    sos = debian.unpack(tmp_path, "bookworm", "sosreport", *needs)
    options = ["--batch", "-o", "release,pci,pam,kernel", "--tmp-dir", tmp_path, "--config-file", os.devnull]
    environment = {**os.environ, "PYTHONPATH": str(sos / "usr/lib/python3/dist-packages")}
    subprocess.run(["/usr/bin/python3", sos / "usr/bin/sos", "report", *options], env=environment, check=True)
    (archive,) = tmp_path.glob("sosreport-*.tar.xz")
    (tmp_path / "plain").mkdir()
    subprocess.run(["tar", "-xf", archive, "-C", tmp_path / "plain"], check=True)
    (folder,) = (tmp_path / "plain").iterdir()
    facts = [json.loads(run("snapshot", "--root", source)[1])["facts"] for source in (archive, folder)]
    assert facts[0] == facts[1]
    assert (facts[0]["system"]["host"], facts[0]["system"]["kernel"]) == (os.uname().nodename, os.uname().release)
    assert facts[0]["system"]["os_ids"]  # /etc/os-release is a link.

"""`rdmakit bundle`, and reading what it wrote. tests/lab/test_bundle.py has it on nodes with RDMA devices."""

import json
import os
import re
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import captures, leaks
from support.captures import check, run

from rdmakit.base.frozen import replace
from rdmakit.commands import bundle as command
from rdmakit.commands.load_case import opened_case
from rdmakit.facts import raw_commands, raw_files, raw_output
from rdmakit.facts.raw_commands import Command
from rdmakit.facts.tree import Tree
from rdmakit.model import result_file
from rdmakit.model.facts import Facts, Module, System
from rdmakit.model.history import Flap
from rdmakit.model.history_listing import ListedPort
from rdmakit.node import bundle
from rdmakit.output.bundle import pack


@pytest.fixture
def no_tools(monkeypatch):
    """This machine's tools and log have nothing to say of a capture."""
    monkeypatch.setattr(raw_commands, "queues", lambda _: [])
    monkeypatch.setattr(raw_files, "kernel_messages", lambda: ["Command line: repo=http://me:hunter2@mirror/\n"])


def content_of(root, **changes):
    """Take a captured tree for a live node."""
    with opened_case(str(root), time.monotonic() + 60) as (_, case):
        return bundle.gather(Tree(str(root)), replace(case, captured=False, own_expectation=True, **changes))


def packed(content, path):
    with open(path, "wb") as stream:
        pack(stream, "top", command.members(content))
    return path


def statuses(findings):
    return sorted((found["check"], found["status"]) for found in findings)


@pytest.mark.integration
def test_the_bundle_of_this_machine_gives_its_findings_and_no_secret(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RDMAKIT_TOKEN", "hunter2")
    code, output, _ = run("bundle")
    path = Path(output.strip())
    assert (code, os.listdir(), path.stat().st_mode & 0o777) == (0, [path.name], 0o600)
    assert check("--root", path) == check("--level", "passive")
    texts = leaks.texts_of(path)
    assert os.uname().release in texts["tools/uname_-a.txt"]
    assert "exit 0      uname -a" in texts["README.txt"]
    assert "hunter2" not in str(texts)


@pytest.mark.integration
def test_an_ordinary_user_is_told_what_root_would_add(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    code, _, errors = run("bundle", "--redact", "--output", tmp_path / "b")
    texts = leaks.texts_of(tmp_path / "b")
    assert code == 0
    assert "Root would add" in errors
    assert "Root would add" in texts["README.txt"]
    assert os.uname().nodename not in texts["tools/uname_-a.txt"].split()[1:2]


@pytest.mark.parametrize("there", ["mine", Path("elsewhere")])
def test_no_file_is_replaced_and_no_link_followed(tmp_path, there):
    captures.write(tmp_path, {"b": there})
    code, _, errors = run("bundle", "--output", tmp_path / "b")
    assert (code, os.listdir(tmp_path)) == (2, ["b"])
    assert "replaces nothing" in errors
    assert (tmp_path / "b").is_symlink() or (tmp_path / "b").read_text() == "mine"


def test_an_interrupted_run_leaves_no_file(tmp_path, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(command, "_case", interrupt)
    assert (run("bundle", "--output", tmp_path / "b")[0], os.listdir(tmp_path)) == (130, [])


@pytest.mark.usefixtures("no_tools")
def test_a_waiver_that_held_then_holds_in_an_old_bundle(tmp_path):
    waiver = {"check": "port.state", "subject": "mlx5_0:1", "reason": "a cable is on order", "expires": "2020-01-31"}
    wanted = json.dumps({"ports": [{"device": "mlx5_0"}], "waivers": [waiver]})
    root = captures.write(captures.unplug(captures.node(tmp_path / "n"), 0), {"/etc/rdmakit/expect.json": wanted})
    content = content_of(root, today="2020-01-30")
    findings = check("--root", packed(content, tmp_path / "b"))
    assert ("port.state", "warn") in statuses(findings)
    assert ("port.state", "fail") in statuses(check("--root", root))
    assert findings == result_file.as_document(content.result)["findings"]
    assert "hunter2" not in str(leaks.texts_of(tmp_path / "b"))


@pytest.mark.usefixtures("no_tools")
def test_other_commands_read_a_bundle(tmp_path):
    content = content_of(captures.node(tmp_path / "n"))
    flaps = tuple(Flap(time="2026-01-01T00:00:00Z", age=age) for age in (90_000.0, 60.0))
    path = packed(replace(content, ports=(ListedPort("mlx5_0:1", drops=2, flaps=flaps),)), tmp_path / "b")
    for since, drops in (("1h", 1), ("7d", 2)):
        listed = json.loads(run("history", "--root", path, "--since", since, "--format", "json")[1])
        assert [port["drops"] for port in listed["ports"]] == [drops]
    assert "mlx5_0" in run("env", "--root", path)[1]
    assert json.loads(run("snapshot", "--root", path)[1])["facts"]["system"]["host"] == "n1"
    assert run("history", "--root", path, "--record", "--state", tmp_path)[0] == 2
    assert run("check", "--root", path, "--state", tmp_path)[0] == 2


def test_a_bundle_of_format_1_gives_its_findings_and_its_history():
    """The sample is redacted, and of a lab node whose interface was set down between two readings."""
    path = Path(__file__).parents[1] / "samples/bundle-1.tar.gz"
    findings, then = check("--root", path), json.loads(leaks.texts_of(path)["findings.json"])["findings"]
    assert captures.named(findings, "fail", "unknown") == {("port.state", "rxe0:1")}
    assert captures.named(then, "pass") <= captures.named(findings, "pass")
    (port,) = json.loads(run("history", "--root", path, "--format", "json")[1])["ports"]
    assert (port["port"], [flap["time"] for flap in port["flaps"]]) == ("rxe0:1", ["2027-01-01T03:56:16Z"])


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        ("[]", "is not as"),
        ('{"kind": "bundle", "schema": 9}', "format version 9"),
        ('{"kind": "bundle", "schema": 1, "manifest": {"day": "soon"}}', "is no day"),
        ('{"kind": "bundle", "schema": 1, "manifest": {"day": "2026-01-01"}}', "the bundle lacks"),
    ],
)
def test_a_damaged_bundle_is_refused(tmp_path, manifest, words):
    code, _, errors = run("check", "--root", captures.write(tmp_path, {"bundle.json": manifest}))
    assert code == 2
    assert words in errors


@pytest.mark.usefixtures("no_tools")
@pytest.mark.parametrize("name", ["gpud-h100-sysfs/*.gz", "hwloc-sysfs/40*", None])
def test_a_redacted_capture_keeps_its_statuses_and_loses_its_identifiers(tmp_path, name):
    root = captures.unpack(name, tmp_path / "n") if name else captures.node(tmp_path / "n")
    root = root if (root / "sys").exists() else next(root.iterdir())
    captures.write(
        root, {"/proc/sys/kernel/hostname": "gpu17.hpc.example", "/sys/class/dmi/id/board_serial": "Z9X8C7V6"}
    )
    files = [path for path in root.rglob("*") if path.name in ("node_guid", "sys_image_guid", "address")]
    cards = [text for path in files if len(text := path.read_text().strip()) in (17, 19) and text.strip("0:")]
    cards = [card for card in cards if not card.startswith("0200:0000:0000")]  # Made up, and mostly zeros.
    secrets = ["gpu17", "hpc", "Z9X8C7V6"], [] if name else ["10.0.1.1"], cards
    content = content_of(root)
    redacted = bundle.redacted(Tree(str(root)), content)
    plain, clean = packed(content, tmp_path / "plain"), packed(redacted, tmp_path / "clean")
    assert len(leaks.found_in(str(leaks.texts_of(plain)).replace("\\n", " "), *secrets)) >= 3
    assert not leaks.found_in(str(leaks.texts_of(clean)).replace("\\n", " "), *secrets)
    assert statuses(check("--root", clean)) == statuses(check("--root", plain))
    assert not bundle.judged_otherwise(redacted)
    assert bundle.judged_otherwise(replace(redacted, facts=replace(redacted.facts, devices=(), pci=None)))


@pytest.mark.usefixtures("no_tools")
def test_a_redacted_bundle_has_no_comment_of_the_expectation(tmp_path):
    wanted = json.dumps({"comment": ["From the audit of hopper[01-32]."], "ports": [{"device": "mlx5_0"}]})
    root = captures.write(captures.node(tmp_path / "n"), {"/etc/rdmakit/expect.json": wanted})
    content = content_of(root)
    assert "hopper" in command.members(content)["expect.json"]
    assert "hopper" not in str(command.members(bundle.redacted(Tree(str(root)), content)))


@pytest.mark.usefixtures("no_tools")
def test_a_redaction_that_does_not_end_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "_REDACTION_SECONDS", 0.2)
    monkeypatch.setattr(bundle.rewrite, "redaction", lambda *_: time.sleep(60))
    code, _, errors = run("bundle", "--redact", "--output", tmp_path / "b")
    assert (code, os.listdir(tmp_path)) == (2, [])
    assert "the redaction ran out of time" in errors


def outputs(*queues, seconds=30):
    found = raw_output.of_commands(queues, time.monotonic() + seconds)
    return [(entry.ending, entry.code, text[:20]) for entry, text in found]


def shell(script, **options):
    return Command(("sh", "-c", script), **options)


def test_a_tool_that_fails_hangs_floods_or_is_absent_costs_only_itself(monkeypatch):
    monkeypatch.setattr(raw_output, "COMMAND_SECONDS", 1)
    monkeypatch.setenv("RDMAKIT_TOKEN", "hunter2")
    assert outputs(
        [shell("echo no$RDMAKIT_TOKEN >&2; exit 3"), Command(("yes",)), Command(("rdmakit-no-such-tool",))],
        [shell("echo begun; exec sleep 60"), shell("exec sleep 60 >&- 2>&-"), Command(("true",))],
    ) == [
        ("done", 3, "no\n"),
        ("too-long", None, "y\n" * 10),
        ("absent", None, ""),
        ("timed-out", None, "begun\n"),
        ("timed-out", None, ""),
        ("not-run", None, ""),
    ]


def test_all_output_together_is_bounded(monkeypatch):
    monkeypatch.setattr(raw_output, "COMMAND_BYTES", 1000)
    monkeypatch.setattr(raw_output, "ALL_BYTES", 4500)
    found = raw_output.of_commands([[Command(("yes",))] * 3] * 5, time.monotonic() + 30)
    assert (len(found), sum(len(text) for _, text in found)) == (15, 4000)


def test_a_tool_that_holds_the_cards_lock_is_asked_to_end_and_not_killed(tmp_path, monkeypatch):
    monkeypatch.setattr(raw_output, "CARD_SECONDS", 1)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    script = f"trap 'sleep 0.5; echo done; touch {tmp_path}/released; exit' TERM; sleep 60 & wait"
    assert outputs([shell(script, asks_card=True)])[0][0] == "timed-out"
    deadline = time.monotonic() + 30
    while not (tmp_path / "released").exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert outputs([shell("true", asks_card=True)]) == [("needs-root", None, "")]


@pytest.mark.usefixtures("no_tools")
def test_a_sysfs_read_that_hangs_costs_only_its_device(tmp_path, monkeypatch):
    class Sick(Tree):
        def value(self, path):
            time.sleep(60 * path.endswith("mlx5_0/ports/1/state"))
            return super().value(path)

    facts = content_of(captures.node(tmp_path)).facts
    monkeypatch.setattr(raw_output, "READ_SECONDS", 1)
    found = {
        entry.file: (entry.ending, text)
        for entry, text in raw_output.of_files(Sick(str(tmp_path)), facts, time.monotonic() + 30)
    }
    assert [found[f"sysfs/mlx5_{index}.txt"][0] for index in (0, 1)] == ["timed-out", "done"]
    assert "fw_ver: 28.1.1000" in found["sysfs/mlx5_0.txt"][1]


def test_a_log_that_only_root_may_read_is_marked_so(tmp_path, monkeypatch):
    def refuse():
        raise PermissionError

    monkeypatch.setattr(raw_files, "kernel_messages", refuse)
    (log, _), _ = raw_output.of_files(Tree(str(tmp_path)), Facts(), time.monotonic() + 30)
    assert (log.command, log.ending, log.file) == ("the kernel's log", "needs-root", "")


def test_each_card_and_interface_is_asked_and_no_absent_driver(tmp_path):
    with opened_case(str(captures.node(tmp_path)), time.monotonic() + 60) as (_, case):
        lines = [" ".join(one.words) for queue in raw_commands.queues(case.facts) for one in queue]
    assert {"ibstat", "ethtool -m eth1", "dcb pfc show dev eth1", "ethtool -S ib0"} <= set(lines)
    assert sum(line.endswith(":00.0 -e query") for line in lines) == 2


@pytest.mark.parametrize(
    ("loaded", "asked"), [((), set()), (("ib_core",), {"rdma"}), (("ib_core", "ib_uverbs"), {"rdma", "ibv_devinfo"})]
)
def test_no_tool_is_run_that_would_load_a_module_or_change_a_device_file(loaded, asked):
    modules = tuple(Module(name, loaded=True) for name in loaded)
    facts = Facts(System(gpu_driver="NVRM version: 550.90.12"), modules=modules)
    programs = {one.words[0] for queue in raw_commands.queues(facts) for one in queue}
    assert programs & {"rdma", "ibv_devinfo", "devlink", "nvidia-smi"} == asked


VPD = b"\x82\x04\x00CX7 \x90\x11\x00PN\x03MCXV0\x01xSN\x04MT1 \x78"


def test_vital_product_data_is_read():
    assert dict(raw_files.vpd_fields(VPD)) == {"model": "CX7", "part number": "MCX", "serial number": "MT1"}


def test_vital_product_data_is_walked_as_the_kernel_does():
    writable = b"\x91\x05\x00SN\x02no"
    assert list(raw_files.vpd_fields(VPD[:7] + writable + VPD[7:])) == list(raw_files.vpd_fields(VPD))
    assert "serial number" not in dict(raw_files.vpd_fields(VPD[:-3]))
    assert not list(raw_files.vpd_fields(b"\xff" * 1024))  # A card without its EEPROM.


def test_the_fields_of_real_adapters_are_read():
    def resource(tag, body):
        return bytes([tag]) + len(body).to_bytes(2, "little") + body

    shown = re.findall(
        r"Product Name: (.*ConnectX.*)\n.*Read-only fields:\n((?:\t\t\t.*\n)+)",
        captures.shared("gpud-lspci/lspci-vvv").read_text(),
    )
    assert shown
    for model, lines in shown:
        fields = dict(re.findall(r"\[(..)\] [^:]+: (.*)", lines))
        body = b"".join(key.encode() + bytes([len(value)]) + value.encode() for key, value in fields.items())
        data = resource(0x82, model.encode()) + resource(0x90, body) + b"\x78"
        read = [value for _, value in raw_files.vpd_fields(data[: raw_files._VPD_BYTES])]
        assert read == [text.strip() for text in (model, fields["PN"], fields["EC"], fields["SN"])]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(0, len(VPD)), st.binary(max_size=20))
def test_damaged_vital_product_data_stays_text_on_one_line(place, junk):
    assert all(value.isprintable() for _, value in raw_files.vpd_fields(VPD[:place] + junk))

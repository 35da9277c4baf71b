"""Damage a host's files, and judge its next boot. kmod and systemd-analyze are the real ones."""

import gzip
import lzma
import random
import subprocess
import time
from pathlib import Path

import pytest
from support.boot_tree import FOLDER, KERNEL, MODULES, Host, archive, copy, depmod, module_file, soft_roce_host, write
from support.nodes import facts, having, judge, module, only, probed, roce

from rdmakit.base import programs
from rdmakit.base.frozen import replace
from rdmakit.checks.case import Case
from rdmakit.checks.module import failed_to_load
from rdmakit.facts import (
    boot,
    failed_loads,
    initramfs,
    modprobe,
    module_options,
    modules,
    next_boot,
    udev_events,
    unit_files,
)
from rdmakit.model.expectation import parse
from rdmakit.model.probes import Outcome
from rdmakit.node.module_causes import with_boot_flaws

pytestmark = pytest.mark.skipif(
    not all(map(programs.find, ("depmod", "systemd-analyze"))), reason="needs kmod and systemd"
)
EXPECT = {"ports": [{"device": "rxe0", "software": "rxe", "netdev": "eth1"}], "modules": ["rdma_cm", "ib_umad"]}
CONF, RULE = "etc/modprobe.d/site.conf", "etc/udev/rules.d/99-site.rules"
SOFT, SOFT_RULE = "etc/systemd/system/rdmakit-soft@.service", "etc/udev/rules.d/90-rdmakit-soft.rules"
DROP_IN, NETWORK = f"{SOFT}.d/site.conf", "etc/systemd/network/50-eth1.network"
CORE, LISTS = f"{FOLDER}/kernel/ib_core.ko", "etc/modules-load.d/rdmakit.conf"
NULL = Path("/dev/null")
GRUB = f"menuentry 'Debian' {{\n linux /vmlinuz-{KERNEL} ro %s\n%s\n}}\n"


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    root = tmp_path_factory.mktemp("host")
    soft_roce_host(root)
    return root


@pytest.fixture
def root(healthy, tmp_path):
    return copy(healthy, tmp_path / "root")


def judged(root):
    tree, now = Host(str(root)), facts(roce("rxe0", "rxe"), modules=map(module, MODULES))
    coming = with_boot_flaws(Case(now, parse(EXPECT, "test")), tree, next_boot.read(tree, MODULES, signatures=False))
    result = judge(replace(now, next_boot=coming), EXPECT, before_reboot=True)
    return replace(result, findings=tuple(found for found in result.findings if found.layer == "module"))


def test_a_healthy_host_passes(root):
    assert {found.status for found in judged(root).findings} <= {"pass", "skip"}


FATAL = {
    "a bool that is none": {CONF: "options ib_core netns_mode=maybe"},
    "continued, with dashes": {CONF: "options ib-core \\\n send-queue-size=4294967296"},
    "an int without a value": {CONF: "options ib_core send_queue_size"},
    "on the next command line": {"boot/grub/grub.cfg": GRUB % ("ib_core.netns_mode=2", "")},
    "blacklisted there": {"boot/grub/grub.cfg": GRUB % ("modprobe.blacklist=rdma_rxe", "")},
    "forbidden there": {"boot/grub/grub.cfg": GRUB % ("module_blacklist=udp_tunnel", "")},
    "a dependency is gone": {f"{FOLDER}/kernel/udp_tunnel.ko": None},
    "the checksum's module is empty": {f"{FOLDER}/kernel/crc32_generic.ko": ""},
    "cut short": {CORE: lambda data: data[:300]},
    "zeroed": {CORE: lambda data: data.replace(b"Share", bytes(5))},
    "another module": {CORE: module_file("udp_tunnel")},
    "of another kernel": {CORE: module_file("ib_core", "6.2", layout=2)},
    "no index": {f"{FOLDER}/modules.dep.bin": None},
    "half an index": {f"{FOLDER}/modules.dep.bin": lambda data: data[:100]},
    "no aliases": {f"{FOLDER}/modules.alias.bin": ""},
    "install of a dependency": {CONF: "install udp_tunnel /bin/true"},
    "install of another": {CONF: "install rdma_cm modprobe udp_tunnel"},
    "install after a failure": {CONF: "install rdma_cm modprobe nothing && modprobe -i rdma_cm"},
    "a blacklisted driver": {CONF: "blacklist rdma_rxe"},
    "a blacklisted checksum": {CONF: "blacklist crc32_generic"},
    "an alias for the checksum": {CONF: "alias crypto-crc32 off"},
    "locked": {"etc/sysctl.d/9.conf": "kernel.modules_disabled = 1"},
    "a closing rule": {RULE: 'KERNEL=="uverbs*", MODE="0600"'},
    "a broad rule": {RULE: 'SUBSYSTEM!="misc", GOTO="end"\nMODE="0660"\nLABEL="end"'},
    "chmod": {RULE: 'SUBSYSTEM=="infiniband", RUN+="/bin/chmod 700 /dev/infiniband"'},
    "a renamed interface": {RULE: 'SUBSYSTEM=="net", KERNEL=="eth1", NAME="data0"'},
    "a renamed device": {RULE: 'SUBSYSTEM=="infiniband", PROGRAM="rdma_rename %k NAME_FIXED other"'},
    "by a link file": {"etc/systemd/network/10-a.link": "[Match]\nOriginalName=eth*\n[Link]\nName=data0"},
    "no rule": {SOFT_RULE: None},
    "a masked rule": {SOFT_RULE: NULL},
    "a garbled rule": {SOFT_RULE: lambda data: data[:-3]},
    "tmpfiles": {"etc/tmpfiles.d/a.conf": "d /dev/infiniband 0700 root root"},
    "fstab": {"etc/fstab": "tmpfs /dev/infiniband tmpfs defaults 0 0"},
    "a masked unit": {SOFT: NULL},
    "a unit cut short": {SOFT: lambda data: data[:-30]},
    "a masked trigger": {"etc/systemd/system/systemd-udev-trigger.service": NULL},
    "no command": {DROP_IN: "[Service]\nExecStart="},
    "another command": {DROP_IN: "[Service]\nExecStart=\nExecStart=/bin/true"},
    "a condition": {DROP_IN: "[Unit]\nConditionPathExists=/no/such/file"},
    "a requirement": {DROP_IN: "[Unit]\nRequires=gone.service"},
    "a private network": {DROP_IN: "[Service]\nPrivateNetwork=yes"},
    "a user": {DROP_IN: "[Service]\nUser=nobody"},
    "a group": {DROP_IN: "[Service]\nGroup=no-such-group"},
    "a oneshot that restarts": {DROP_IN: "[Service]\nRestart=always"},
    "no capability": {DROP_IN: "[Service]\nCapabilityBoundingSet="},
    "an empty rdma": {"usr/bin/rdma": ""},
    "no network file": {NETWORK: None},
    "no address": {NETWORK: "[Match]\nName=eth1\n"},
    "an earlier file": {"etc/systemd/network/10-a.network": "[Match]\nName=eth*\n[Link]\nUnmanaged=yes"},
    "a small MTU": {f"{NETWORK}.d/a.conf": "[Link]\nMTUBytes=200\n[Network]\nLinkLocalAddressing=no"},
}


@pytest.mark.parametrize("name", FATAL)
def test_what_stops_rdma_fails_and_is_named(root, name):
    write(root, FATAL[name])
    assert f"/{next(iter(FATAL[name]))}" in only(judged(root), "fail").observed


HARMLESS = {
    "good options": {CONF: "options ib_core netns_mode=off send_queue_size=0x100 # as agreed"},
    "an unknown option": {CONF: "options ib_core colour=red"},
    "a blacklisted dependency": {CONF: "blacklist ib_core\nblacklist ib_uverbs\nblacklist rdma_cm"},
    "an alias for a dependency": {CONF: "alias ib_core off"},
    "an install that loads": {CONF: "install ib_core modprobe --ignore-install ib_core $CMDLINE_OPTS && echo"},
    "a soft dependency": {CONF: "softdep rdma_rxe pre: nothing"},
    "lost with /run": {"run/modprobe.d/a.conf": "blacklist rdma_rxe"},
    "ib_umad on RoCE": {f"{FOLDER}/kernel/ib_umad.ko": ""},
    "no signature": {CORE: lambda data: data[:-10]},
    "the index for people": {f"{FOLDER}/modules.dep": None},
    "no list": {LISTS: None},
    "the lists are not read": {"etc/systemd/system/systemd-modules-load.service": NULL},
    "a group alone": {RULE: 'KERNEL=="uverbs*", GROUP="rdma"'},
    "opened again": {RULE: 'KERNEL=="uverbs*", MODE="0600"\nKERNEL=="uverbs*", MODE="0666"'},
    "another's rule": {RULE: 'KERNEL=="umad*", MODE="0600"\nATTRS{idVendor}=="1234", MODE="0600"'},
    "a condition that holds": {DROP_IN: "[Unit]\nConditionPathExists=/\nWants=gone.service\n[Service]\nNice=5"},
    "an install in quotes": {CONF: "install ib_core /bin/sh -c 'modprobe -qi ib_core'"},
    "an install as rdma-core has for mlx4": {
        CONF: "install ib_core modprobe --ignore-install ib_core $CMDLINE_OPTS && (if [ -f /x ]; then /x < /y; fi)"
    },
    "signed by the site": {
        CORE: lambda data: data + bytes(48) + (40).to_bytes(4, "big") + b"~Module signature appended~\n"
    },
    "openibd is removed but active": {"run/systemd/units/invocation:openibd.service": Path("0f")},
    "a name from a number": {RULE: 'SUBSYSTEM=="infiniband", PROGRAM="rdma_rename %k NAME_FIXED rxe%n"'},
    "a name for the nameless": {RULE: 'KERNEL=="eth1", NAME="eth1"\nSUBSYSTEM=="net", NAME=="", NAME="spare"'},
    "the name of a bond's other member": {
        RULE: 'SUBSYSTEM=="net", ATTR{address}=="02:00:00:00:00:01", NAME="eth0"',
        "etc/systemd/network/10-a.link": "[Match]\nMACAddress=02:00:00:00:00:01\n[Link]\nName=eth0",
        "sys/class/net/eth0/address": "02:00:00:00:00:01",
        "sys/class/net/eth1/address": "02:00:00:00:00:01",
    },
    "a removal that no boot runs": {"etc/tmpfiles.d/a.conf": "R /dev/infiniband"},
    "an MTU that networkd raises": {f"{NETWORK}.d/a.conf": "[Link]\nMTUBytes=200"},
}


@pytest.mark.parametrize("name", HARMLESS)
def test_what_rdma_survives_at_most_warns(root, name):
    write(root, HARMLESS[name])
    assert [found for found in judged(root).findings if found.status in ("fail", "unknown")] == []


def test_a_module_that_depmod_has_forgotten_is_named_by_its_package(root):
    write(root, {f"{FOLDER}/kernel/udp_tunnel.ko": None})
    depmod(root)
    assert "kernel/udp_tunnel.ko is missing" in only(judged(root), "fail").observed


def test_a_unit_that_is_not_enabled_fails(root):
    write(root, {"etc/systemd/system/sysinit.target.wants/systemd-networkd.service": None})
    assert only(judged(root), "fail").commands == ("systemctl enable systemd-networkd.service",)


def test_an_unsigned_module_fails_under_enforcement(root):
    write(root, {CORE: lambda data: data[:-10], "boot/grub/grub.cfg": GRUB % ("module.sig_enforce=1", "")})
    assert only(judged(root), "fail").observed == f"/{CORE} has no signature"


def test_an_initramfs_that_the_entry_names_must_be_there(root):
    write(root, {"boot/grub/grub.cfg": GRUB % ("", f"initrd /initrd.img-{KERNEL}")})
    assert only(judged(root), "fail").check == "module.initramfs"


IMAGE = f"boot/initrd.img-{KERNEL}"
OLD_CORE = module_file("ib_core", more=("srcversion=1",))
OPENIBD = {
    "lib/systemd/system/openibd.service": "[Service]\nType=oneshot\nExecStart=/etc/init.d/openibd start bootid=%b",
    "etc/init.d/openibd": "#!/bin/bash",
    "etc/systemd/system/sysinit.target.wants/openibd.service": Path("/x"),
    "run/systemd/units/invocation:openibd.service": Path("0f"),
}


def objections(root):
    return [found for found in judged(root).findings if found.status in ("fail", "unknown")]


def test_an_initramfs_with_another_stack_or_old_options_is_told(root):
    write(root, {IMAGE: archive({CORE: OLD_CORE}) + gzip.compress(archive({CONF: b"options ib_core netns_mode=0"}))})
    found = initramfs.read(Host(str(root)), boot.Entry(KERNEL), {"ib_core"}, reloads=False)
    assert [(flaw.effect, flaw.seen.split()[0]) for flaw in found] == [("stops", "holds"), ("none", "still")]


def test_an_initramfs_may_hold_a_second_copy_and_lie_in_a_subvolume(root):
    packed = archive({f"{FOLDER}/updates/ib_core.ko.xz": lzma.compress(module_file("ib_core")), CORE: OLD_CORE})
    write(root, {IMAGE: packed, "boot/grub/grub.cfg": GRUB % ("", f"initrd /@/{IMAGE}")})
    assert {found.status for found in judged(root).findings} <= {"pass", "skip"}


def test_an_initramfs_that_is_cut_short_is_no_pass(root):
    write(root, {IMAGE: gzip.compress(archive({CORE: module_file("ib_core")}))[:-30]})
    assert only(judged(root), "unknown").check == "module.initramfs"


@pytest.mark.parametrize(("value", "checks"), [("yes", []), ("no", ["module.initramfs"])])
def test_openibd_replaces_old_modules_only_if_it_acts_at_boot(root, value, checks):
    write(root, {**OPENIBD, IMAGE: archive({CORE: OLD_CORE}), "etc/infiniband/openib.conf": f"ONBOOT={value}"})
    assert [found.check for found in objections(root)] == checks


def test_a_weak_update_may_name_a_dependency_that_is_built_in_now(root):
    built = "lib/modules/6.0/extra/rdma_rxe.ko"
    files = {built: module_file("rdma_rxe", "6.0"), f"{FOLDER}/modules.builtin": "kernel/udp_tunnel.ko\n"}
    files[f"{FOLDER}/weak-updates/kernel/rdma_rxe.ko"] = Path("../../../6.0/extra/rdma_rxe.ko")
    write(root, {**files, f"{FOLDER}/kernel/rdma_rxe.ko": None, f"{FOLDER}/kernel/udp_tunnel.ko": None})
    depmod(root)
    assert objections(root) == []


@pytest.mark.parametrize(("ending", "command"), [("xz", "xz"), ("zst", "zstd")])
def test_compressed_modules_pass_until_one_is_cut_short(root, ending, command):
    if not programs.find(command):
        pytest.skip(f"needs {command}")
    for path in list((root / FOLDER / "kernel").iterdir()):
        packed = subprocess.run([command, "-1c", path], check=True, capture_output=True).stdout
        write(path.parent, {path.name: None, f"{path.name}.{ending}": packed})
    depmod(root)
    assert objections(root) == []
    write(root, {f"{CORE}.{ending}": lambda data: data[:60]})
    assert f"/{CORE}.{ending}" in only(judged(root), "fail").observed


def test_a_file_that_networkd_chose_at_this_boot_still_matches(root):
    write(root, {NETWORK: "[Match]\nName=enp1s0\n[Network]\nAddress=10.0.0.1/24"})
    assert "no longer matches" in only(judged(root), "fail").observed
    write(root, {"proc/stat": f"btime {int(time.time()) + 5}"})
    assert objections(root) == []


@pytest.mark.parametrize(
    "line", ["options ib_core netns_mode=maybe", "options ib_core netns_mode=2+2", "blacklist rdma_rxe"]
)
def test_the_command_for_a_line_mends_it(root, line):
    write(root, {CONF: f"{line}\noptions ib_core netns_mode=1\n"})
    edit = only(judged(root), "fail").commands[-1]
    subprocess.run(edit.replace(f"/{CONF}", str(root / CONF)), shell=True, check=True)
    assert (having(judged(root), "fail"), (root / CONF).read_text().count("#")) == ([], 1)


def not_loaded(root, loaded=()):
    tree = Host(str(root))
    listed = [replace(found, loaded=found.name in loaded) for found in modules.read(tree, KERNEL, MODULES)]
    now = facts(modules=listed)
    names = failed_to_load(Case(now, parse(EXPECT, "test")))
    now = replace(now, modules=failed_loads.read(tree, KERNEL, listed, names, enforced=False))
    return having(judge(now, EXPECT), "fail")


def test_a_module_that_did_not_load_gets_its_cause_and_no_modprobe(root):
    write(root, {CONF: "options ib_core netns_mode=maybe"})
    (failure,) = not_loaded(root)
    assert (f"/{CONF}, line 1" in failure.observed, failure.commands) == (True, ())


@pytest.mark.parametrize("name", ["the checksum's module is empty", "a blacklisted checksum", "no aliases"])
def test_a_software_driver_without_its_checksum_module_gets_the_cause(root, name):
    write(root, FATAL[name])
    (failure,) = not_loaded(root, set(MODULES) - {"crc32_generic"})
    assert (f"/{next(iter(FATAL[name]))}" in failure.observed, failure.commands) == (True, ())


def test_a_damaged_driver_beneath_a_software_device_is_no_pass(root):
    write(root, {"sys/class/net/eth1/device/driver/module": Path("/sys/module/e1000")})
    write(root, {f"{FOLDER}/kernel/e1000.ko": module_file("udp_tunnel")})
    depmod(root)
    assert "e1000.ko" in only(judged(root), "unknown").observed


def test_a_load_that_failed_for_no_known_cause_gets_no_fix():
    now = facts(roce(), modules=[module("rdma_ucm", loaded=False)])
    failure = having(judge(now, **probed(Outcome("rdma_cm", "mlx5_0:1", "failed"))), "fail")[0]
    assert (failure.subject, failure.fix, failure.commands) == ("rdma_ucm", "", ())


def test_a_healthy_node_has_no_module_to_look_into():
    assert failed_to_load(Case(facts(roce()))) == []


def test_the_parsers_take_any_text(tmp_path):
    generator = random.Random(16)
    words = (
        "options",
        "install",
        "ib_core",
        "=",
        '"',
        "\\\n",
        "\n",
        " ",
        "[",
        "]",
        "\0",
        "MODE",
        "==",
        "&&",
        "0x",
        "-",
    )
    for _ in range(150):
        text = "".join(generator.choices(words, k=30))
        write(tmp_path, {CONF: text, RULE: text})
        tree = Host(str(tmp_path))
        lines = [one.line for one in (*modprobe.settings(tree, ["/etc"]), *unit_files.parse(tree, [f"/{CONF}"]))]
        lines += [line for file in udev_events.rules(tree) for line, _ in file]
        assert all(1 <= line.number <= text.count("\n") + 1 for line in lines)
        number = generator.randrange(-(1 << 32), 1 << 32)
        spelled = generator.choice((str(number), hex(number), oct(number).replace("o", "")))
        assert module_options.refuses("int", spelled) == (not -(1 << 31) <= number < 1 << 31)
        assert module_options.refuses("uint", text)

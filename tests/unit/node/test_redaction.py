"""Redaction: nothing that identifies stays, and all that the checks need does."""

import ipaddress
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import broken_nodes, captures, leaks, nodes

from rdmakit.base.frozen import replace
from rdmakit.checks import engine
from rdmakit.facts.tree import Tree
from rdmakit.model.expectation import Expectation
from rdmakit.model.facts import Facts, System
from rdmakit.node.redaction import names, rewrite
from rdmakit.node.redaction.numbers import Numbers

NAMES = [("host", "n1.hpc.example.org"), ("host", "c1"), ("user", "alice"), ("user", "j.doe")]
QUICK = settings(max_examples=100, derandomize=True, deadline=None)


def redact(*texts, facts=None):
    return rewrite.rewritten(texts, rewrite.redaction(texts, facts or Facts(), Expectation(), NAMES))


def test_all_spellings_of_one_card_still_agree():
    spellings = """b8:59:9f:{0}:{1}:{2} enxb8599f{0}{1}{2} 0xb8599f0300{0}{1}{2} b859:9f03:00{0}:{1}{2}
        fe80:0000:0000:0000:ba59:9fff:fe{0}:{1}{2} rocexba599ffffe{0}{1}{2} b8599f{0}{1}{2} {2}{1}{0}00039f59b8
        00:00:05:a9:fe:80:00:00:00:00:00:00:b8:59:9f:03:00:{0}:{1}:{2} ff02:0000:0000:0000:0000:0001:ff{0}:{1}{2}
        ff12:601b:8001:0000:0000:0001:ff{0}:{1}{2} 00:ff:ff:ff:ff:12:60:1b:ff:ff:00:00:00:00:00:01:ff:{0}:{1}:{2}
        MAC=ff:ff:ff:ff:ff:ff:b8:59:9f:{0}:{1}:{2}:08:00 0xfe80000000000000b8599f0300{0}{1}{2}"""
    old = spellings.format("f9", "8f", "86")
    lower, upper, short = redact(old, "B8-59-9F-F9-8F-86", "fe80::ba59:9fff:fef9:8f86/64")
    new = lower[:17].split(":")[3:]
    assert lower == spellings.format(*new) != old
    assert upper == "-".join(["b8", "59", "9f", *new]).upper()
    assert ipaddress.ip_interface(short) == ipaddress.ip_interface("fe80::ba59:9fff:fe{}:{}{}/64".format(*new))


def test_a_roce_gid_still_matches_its_address():
    address, gid, dotted = redact("10.3.71.1", "0000:0000:0000:0000:0000:ffff:0a03:4701", "::ffff:10.3.71.1")
    assert not address.startswith("10.")
    assert (str(ipaddress.ip_address(gid).ipv4_mapped), dotted) == (address, f"::ffff:{address}")


@pytest.mark.parametrize(
    "text",
    [
        "0000:0000:0000:0000:0000:0000:0000:0000 fe80:0000:0000:0000:0000:0000:0000:0000 fe80::/64 ::/0 ::1 ff02::1",
        "0.0.0.0/0 127.0.0.1/8 255.255.255.0 224.0.0.1 00:00:00:00:00:00 ff:ff:ff:ff:ff:ff",
        "00:ff:ff:ff:ff:12:40:1b:ff:ff:00:00:00:00:00:00:ff:ff:ff:ff",
        "0000:c1:00.0 c1:00.1 nvme0n1 12:34:56 pkey=0x8001 malice",
        "MLNX_OFED_LINUX-23.10-1.1.9.0: libmlx5.so.1.24.44.0 firmware-version: 218.0.153.0 28.41.1000",
        "port_xmit_data: 1234567890123456 rx_bytes: 123456789012 0x0000000100000000 ffffffff81000000",
        "timestamp_mask:\t\t\t0x7fffffffffffffff device_cap_flags_ex:\t\t0x30000051E97E1C36",
        "usb usb1: SerialNumber: 0000:00:14.0\nVendor SN : N/A",
    ],
)
def test_what_identifies_nothing_stays(text):
    assert redact(text) == (text,)


def test_an_address_of_the_node_is_replaced_even_where_it_looks_like_a_version():
    (text,) = redact("server: 10.0.0.1 version 10.0.0.1 10.0.0.1.4791", facts=nodes.facts(nodes.roce()))
    assert "10.0.0.1" not in text


def test_an_address_after_a_word_that_ends_like_a_label_is_replaced():
    assert "10.9.8.7" not in redact("nfs: server 10.9.8.7 not responding, receiver=10.9.8.7")[0]


def test_names_are_replaced_alike_in_every_place():
    text = "n1 N1 n1.hpc.example.org n1_mlx5_0 /home/alice/x j.doe c1 other.hpc.example.org /home/bob bob"
    new = redact(text)[0].split()
    assert not leaks.found_in(" ".join(new), ["n1", "hpc", "example", "alice", "doe", "c1", "other", "bob"])
    assert new[0] == new[1] == new[2].partition(".")[0] == new[3].removesuffix("_mlx5_0") != new[6]


def test_descriptions_serials_and_dumps_go():
    text = "/x/node_desc: rack7-u12 HCA-1\nrack7-u12\nVendor SN : AB12CD34\nit is AB12CD34"
    (new,) = redact(f"{text}\n0x00c0:\t41 42 31 32 43 44 33 34")
    assert not leaks.found_in(new, ["rack7", "AB12CD34", "41 42"])
    assert len(set(re.findall(r"serial-\w+", new))) == 1


@pytest.mark.parametrize(
    ("message", "private"),
    [
        ("cxgb4 0000:04:00.4: S/N: PT41160123, P/N: 110120750A0", "PT41160123"),
        ("sfp sfp0: module FS SFP-10G rev A sn F2030123456 dc 210101", "F2030123456"),
        ("scsi 0:0:0:0: serial_number(S3Z8NB0K123456)", "S3Z8NB0K123456"),
        ('nvme nvme0: new ctrl: NQN "nqn.2014-08.org.example.hpc:scratch"', "example"),
        ("FS-Cache: duplicate cookie for filer.example.org", "example"),
        ("Command line: ip=::10.71.72.73:255.255.255.0::ib0:dhcp", "71.72.73"),
    ],
)
def test_the_kernels_own_spellings_go(message, private):
    assert private not in redact(message)[0]


def test_each_bundle_has_its_own_key():
    assert redact("n1 b8:59:9f:f9:8f:86") != redact("n1 b8:59:9f:f9:8f:86")


def test_the_node_tells_its_names(tmp_path, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "carol")
    files = {
        "/etc/passwd": "daemon:x:1:1::/:\nalice:x:1000:1000::/:\n",
        "/etc/group": "adm:x:4:\nphysics:x:2000:\n",
        "/etc/hosts": "127.0.0.1 localhost\n10.0.0.9 head1 # old\n",
        "/etc/resolv.conf": "search lab.example\n",
        "/proc/self/mounts": "filer:/home /home nfs rw 0 0\n",
    }
    known = list(names.of_node(Tree(str(captures.write(tmp_path, files))), Facts(System("n7")), Expectation()))
    text = names.Names(b"key", [], known, []).redact(
        "daemon adm localhost old alice physics head1 lab.example filer n7 carol"
    )
    assert re.fullmatch(r"daemon adm localhost old( (user|group|host|domain)-[a-z]{4}){7}", text)


@pytest.mark.parametrize(
    "text",
    [
        "inst.repo=https://bob:hunter2@mirror/x",
        "netroot=iscsi:bob:hunter2@10.0.0.1::",
        "rd.iscsi.password=hunter2 quiet",
        'RDMAKIT_TOKEN="a hunter2"',
    ],
)
def test_secrets_go(text):
    assert "hunter2" not in rewrite.without_secrets("", text)


@pytest.mark.parametrize(
    "name",
    [
        "gpud-lspci/lspci-vvv",
        "gpud-ibstat/ibstat.47.0.h100.all.active.0",
        "gpud-ibstat/ibstatus*",
        "scorpio-ibv-devinfo/*.txt",
        "tool-outputs/flint-q-bluefield2.txt",
        "tool-outputs/ip-link-ib-vfs.txt",
        "tool-outputs/ethtool-m-sfp.txt",
        "tool-outputs/mlxlink-400g.json",
    ],
)
def test_real_output_keeps_its_lines_and_loses_its_identifiers(name):
    old = captures.shared(name).read_text()
    if len(old) > 100_000:  # Most of lspci's output is about bridges.
        old = "\n\n".join(block for block in old.split("\n\n") if "Ethernet" in block or "Mellanox" in block)
    serials = re.findall(r"(?i)(?:serial ?number|vendor sn|\[V3\] vendor specific)\W+([\w-]{8,})", old)
    cards = re.findall(r"(?i)(?:guid|mac|gid)\b.*?((?:[0-9a-f]{4}:){3}[0-9a-f]{4}(?!:)|[0-9a-f]{12,16})\b", old)
    cards += re.findall(r"(?:[0-9a-f]{2}:){5}[0-9a-f]{2}(?!:)", old)
    serials, cards = ([one for one in found if one.strip("0f:-")] for found in (serials, cards))
    (new,) = redact(old)
    assert leaks.found_in(old, serials, cards=cards) == [*serials, *cards] != []
    assert not leaks.found_in(new, serials, cards=cards)
    assert new.count("\n") == old.count("\n")


@pytest.mark.parametrize("user", ["alice", "rdma", "debian", "user", "link"])
def test_a_broken_node_keeps_its_statuses(user):
    for name, case in broken_nodes.cases(every=100_000):
        both = case.facts, case.expectation
        facts, wanted = rewrite.rewritten(both, rewrite.redaction(both, *both, [("user", user)]))
        old, new = (
            Counter((found.check, found.status) for found in engine.judge(one, []))
            for one in (case, replace(case, facts=facts, expectation=wanted))
        )
        assert old == new, name


@QUICK
@given(st.integers(1 << 24, (127 << 24) - 1), st.integers(8, 30), st.integers(0, 1 << 24), st.binary(max_size=8))
def test_a_subnet_stays_a_subnet(address, length, offset, key):
    subnet = ipaddress.ip_network((address, length), strict=False)
    numbers, inner = Numbers(key, [(address, length)]), int(subnet[offset % subnet.num_addresses])
    new = ipaddress.ip_network((numbers.ipv4(int(subnet[0])), length))
    assert ipaddress.ip_address(numbers.ipv4(inner)) in new
    assert ipaddress.ip_address(numbers.ipv4(address ^ subnet.num_addresses)) not in new
    assert numbers.ipv4(int(subnet[-1])) == int(new[-1])
    assert not new.overlaps(subnet)


@QUICK
@given(st.integers(0x2001 << 112, 0x2002 << 112), st.integers(16, 126))
def test_an_ipv6_subnet_stays_a_subnet(value, length):
    address, subnet = ipaddress.IPv6Address(value | 1), ipaddress.IPv6Network((value, length), strict=False)
    new_address, new_subnet = redact(str(address), str(subnet))
    assert ipaddress.ip_address(new_address) in ipaddress.ip_network(new_subnet)
    assert new_address != str(address)


@QUICK
@given(st.lists(st.sampled_from([*":.-/ \n@_", "::", "0", "ff", "ffff", "10", "999", "a1b2", "n1", "serial number"])))
def test_any_text_can_be_redacted(pieces):
    assert not leaks.found_in(redact("".join(pieces) + " n1 ")[0], ["n1"])

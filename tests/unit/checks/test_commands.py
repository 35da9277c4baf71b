"""A finding's commands can be typed: real programs run them here on folders, and the lab runs them on nodes."""

import os
import re
import subprocess

import pytest
from support import broken_nodes, scratch_nodes
from support.captures import write
from support.lab import run, succeed
from support.nodes import LIB, facts, having, judge, mlx5_gids, module, netdev, node_file, only, roce
from support.repositories import deb

from rdmakit.base.frozen import replace
from rdmakit.checks import engine, remedies
from rdmakit.checks.case import Case
from rdmakit.facts import modules
from rdmakit.facts.tree import Tree
from rdmakit.knowledge.paths import KEPT_BY_HAND
from rdmakit.model.facts import FirewallChain, IpAddress, Library, Line, MisplacedFile, Network, SharedObject, System
from rdmakit.model.findings import Finding

ROCKY, NOBLE = (("rocky", "rhel"), "9.4"), (("ubuntu", "debian"), "24.04")


def shell(lines, root=None):
    """Run lines twice. With `root`, the folders that they name are beneath it, and no module or cache is touched."""
    script = "\n".join(lines)
    if root:
        script = re.sub(r"(?m)^(ldconfig|modprobe .*)$", "", script)
        script = re.sub(r"(?<=[ '])(?=/(?:etc|usr|var)/)", str(root), script)
    succeed("sh", "-ec", f"{script}\n{script}")


def commands_of(result):
    return [line for status in ("fail", "warn") for found in having(result, status) for line in found.commands]


def kept(root):
    return sorted(path.read_text() for path in (root / KEPT_BY_HAND[1:]).rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def findings():
    return [found for _, case in broken_nodes.cases(every=11) for found in engine.judge(case)]


def test_all_that_site_mends_has_commands(findings):
    mendable = [found for found in findings if found.repair_tag]
    assert {found.repair_tag for found in mendable} == {"drivers", "modules", "limits", "userspace", "network"}
    assert [found for found in mendable if not found.commands] == []


def test_each_command_is_one_whole_line_of_shell_without_a_placeholder(findings):
    lines = {line for found in findings for line in found.commands}
    assert len(lines) > 30
    for line in lines:
        assert line.isprintable()
        assert not re.search(r"\b(ADDRESS|DEVICE|INTERFACE|NAME|None)\b", line)
        succeed("sh", "-nc", line)


def test_only_a_fault_with_advice_has_commands(findings):
    assert {(found.status, bool(found.fix)) for found in findings if found.commands} == {("fail", True), ("warn", True)}
    assert all(found.commands for found in findings if found.until_reboot)


@pytest.mark.parametrize("name", ["x.conf", "it's $(odd) *.conf"])
def test_every_blacklist_line_of_a_module_is_commented_out_and_the_file_is_kept(tmp_path, name):
    text = "blacklist nouveau\n  blacklist rdma-ucm # old\nblacklist rdma_ucm_x\nblacklist\trdma_ucm"
    write(tmp_path, {f"/etc/modprobe.d/{name}": text, "/etc/modprobe.d/z.conf": "blacklist rdma_ucm\n"})

    def blacklists(wanted):
        return modules.read(Tree(str(tmp_path)), "6.1", [wanted])[0].blacklists

    failure = only(
        judge(facts(roce(), modules=[module("rdma_ucm", loaded=False, blacklists=blacklists("rdma_ucm"))])), "fail"
    )
    write(tmp_path, {f"/etc/modprobe.d/{name}": f"blacklist pcspkr\n{text}"})  # The lines have moved since.
    shell(failure.commands, tmp_path)
    assert [len(blacklists(one)) for one in ("rdma_ucm", "rdma_ucm_x", "nouveau", "pcspkr")] == [0, 1, 1, 1]
    assert f"blacklist pcspkr\n{text}" in kept(tmp_path)
    assert (failure.commands[-1], failure.until_reboot) == ("modprobe rdma_ucm", False)


@pytest.mark.parametrize("at_boot", [True, False])
def test_loading_a_module_lasts_only_if_it_is_listed_for_the_boot(at_boot):
    found = facts(roce(), modules=[module("rpcrdma", loaded=False, at_boot=at_boot)])
    assert only(judge(found, {"modules": ["rpcrdma"]}), "fail").until_reboot != at_boot


def test_a_software_device_comes_back_with_its_blacklisted_driver():
    ban = Line("/etc/modprobe.d/x.conf", 1, "blacklist rdma_rxe")
    found = facts(modules=[module("rdma_rxe", loaded=False, blacklists=(ban,))])
    failure = only(judge(found, {"ports": [{"device": "rxe0", "netdev": "eth1", "software": "rxe"}]}), "fail")
    assert failure.commands[-1].endswith("|| rdma link add rxe0 type rxe netdev eth1")


def with_library(name, *copies, strays=()):
    found = facts(roce())
    libraries = tuple(Library(name, copies) if one.name == name else one for one in found.userspace.libraries)
    return replace(found, userspace=replace(found.userspace, libraries=libraries, strays=strays))


def test_a_shadowing_library_is_moved_aside_with_its_links_and_overwrites_no_earlier_copy(tmp_path):
    shadow = "/usr/local/lib/libibverbs.so.1"
    found = with_library("libibverbs", SharedObject(shadow, "is empty"), SharedObject(f"{LIB}/libibverbs.so.1"))
    for text in ("first", "second"):
        write(tmp_path, {shadow: text, f"{shadow}.14": "target", "/usr/local/lib/libother.so": ""})
        shell(commands_of(judge(found)), tmp_path)
    assert kept(tmp_path) == ["first", "second", "target", "target"]
    assert os.listdir(tmp_path / "usr/local/lib") == ["libother.so"]


def test_a_misplaced_library_and_a_header_are_moved_home_together(tmp_path):
    names, header = ("librdmacm.so.1", "librdmacm.so.1.3"), "/usr/local/include/infiniband/verbs.h"
    strays = [MisplacedFile(f"{LIB}/libibverbs/{name}", "library", f"{LIB}/{name}") for name in names]
    strays.append(MisplacedFile("/usr/local/include/verbs.h", "header", header))
    write(tmp_path, {strays[1].path: "library", strays[2].path: "header"})
    os.symlink(names[1], f"{tmp_path}{strays[0].path}")
    shell(commands_of(judge(with_library("librdmacm", strays=tuple(strays)))), tmp_path)
    assert [(tmp_path / path[1:]).read_text() for path in (strays[0].home, header)] == ["library", "header"]
    assert not os.listdir(f"{tmp_path}{LIB}/libibverbs")


def test_a_wrong_driver_file_is_kept_and_the_new_one_is_readable_under_any_umask(tmp_path):
    write(tmp_path, {"/etc/libibverbs.d/mlx5.driver": "drivr mlx5\n"})
    (failure,) = [
        one for one in engine.judge(broken_nodes.FAULTS["no driver file"](broken_nodes.healthy())) if one.commands
    ]
    shell(["umask 077", *failure.commands], tmp_path)
    new = tmp_path / "etc/libibverbs.d/mlx5.driver"
    assert (new.read_text(), new.stat().st_mode & 0o777) == ("driver mlx5\n", 0o644)
    assert "drivr mlx5\n" in kept(tmp_path)


def test_a_folder_in_the_place_of_a_file_is_moved_aside_with_what_it_holds(tmp_path):
    write(tmp_path, {f"{LIB}/libibverbs.so.1/notes": "the site's"})
    shell([*remedies.make_room(f"{LIB}/libibverbs.so.1"), f"printf new > {LIB}/libibverbs.so.1"], tmp_path)
    assert kept(tmp_path) == ["new", "the site's"]


def restoring(part, system, *, vendor=False, **changes):
    found = facts(
        roce(), modules=[module("mlx_compat")] if vendor else [], system=System("n1", "6.1", *system, **changes)
    )
    return remedies.from_package(Case(found), Finding("fail", part), part, maybe_absent=True).commands


@pytest.mark.parametrize(
    ("vendor", "version", "package"),
    [(False, None, "librdmacm1t64"), (True, "2410mlnx54-1.2410068", "librdmacm1"), (True, "50.0-2", "librdmacm1t64")],
)
def test_the_package_has_the_name_that_its_stack_gives_it(vendor, version, package):
    assert restoring("librdmacm", NOBLE, vendor=vendor, verbs_package=version)[-1].endswith(f" {package}=installed")


def test_apt_restores_a_package_at_its_version_and_adds_a_vendors_at_that_of_libibverbs(tmp_path, monkeypatch):
    scratch_nodes.need("apt-get", "dpkg-deb", "apt-ftparchive")
    folder, root = tmp_path / "debs", tmp_path / "node"
    folder.mkdir()
    for name in ("libibverbs1", "ibverbs-providers"):
        for version in ("2410mlnx54-1", "2504mlnx56-1"):
            deb(folder, name, version, "", {f"usr/lib/{name}.so": version})
    (folder / "Packages").write_text(succeed("apt-ftparchive", "packages", ".", cwd=folder))
    scratch_nodes.apt_node(root, folder, monkeypatch)
    succeed("sh", "-ec", "apt-get update; apt-get install -y libibverbs1=2410mlnx54-1")
    (root / "usr/lib/libibverbs1.so").unlink()
    shell([*restoring("libibverbs", NOBLE), *restoring("providers", NOBLE, vendor=True)])
    assert [path.read_text() for path in root.glob("usr/lib/*.so")] == ["2410mlnx54-1"] * 2


def test_dnf_restores_a_package_at_its_version_and_adds_a_vendors_at_that_of_libibverbs(tmp_path, monkeypatch):
    (tmp_path / "rpms").mkdir()
    root = tmp_path / "node"
    scratch_nodes.dnf_node(root, scratch_nodes.rpm_repository(tmp_path / "rpms"), monkeypatch)
    succeed("dnf", "install", "-y", "libibverbs-48.0-1")
    (root / "usr/lib/libibverbs.so").unlink()
    shell([*restoring("providers", ROCKY), *restoring("libibumad", ROCKY, vendor=True)])
    assert (root / "usr/lib/libibverbs.so").read_text() == "48.0-1"
    assert succeed("rpm", "-q", "--qf", "%{VERSION}", "libibumad") == "48.0"


def test_a_lost_folder_of_device_nodes_is_one_fault_whose_commands_make_them_all():
    lost = {"found": "missing", "error": None, "user_error": None}
    device = roce(uverbs=node_file(**lost), umad=node_file("umad0", "231:0", **lost))
    failure = only(judge(facts(device, cm_node=node_file("rdma_cm", "10:122", **lost))), "fail")
    assert re.findall("mknod -m (.*)", "\n".join(failure.commands)) == [
        "666 /dev/infiniband/uverbs0 c 231 192",
        "666 /dev/infiniband/rdma_cm c 10 122",
        "600 /dev/infiniband/umad0 c 231 0",
    ]


def test_a_new_device_node_is_no_more_open_than_its_siblings():
    found = facts(roce(uverbs=node_file(found="missing")), cm_node=node_file("rdma_cm", "10:122", mode=0o660, group=44))
    *_, make, give = only(judge(found), "fail").commands
    assert ("mknod -m 660 " in make, give) == (True, "chown 0:44 /dev/infiniband/uverbs0")


def test_firewalld_is_asked_itself_since_nobody_else_may_change_its_table():
    chain = FirewallChain("inet firewalld", "filter_INPUT", hook="input", policy="drop")
    failure = only(judge(facts(roce("rxe0", "rxe"), firewall=(chain,))), "fail")
    assert ([line.split()[0] for line in failure.commands], failure.until_reboot) == (["firewall-cmd"], True)


def test_an_interface_that_is_down_gets_the_address_and_mtu_that_its_state_hides():
    found = facts(roce(state="DOWN"), network=Network((netdev(up=False, state="down", addresses=()),)))
    failure = only(judge(found, {"interfaces": [{"name": "eth1", "address": "10.0.0.1/24", "mtu": 9000}]}), "fail")
    assert failure.commands == (
        "ip link set dev eth1 mtu 9000",
        "ip link set dev eth1 up",
        "ip address replace 10.0.0.1/24 dev eth1",
    )
    assert failure.until_reboot


def rails_on_one_subnet(numbers):
    devices = [roce(f"mlx5_{n}", netdev=f"rail{n}", gids=mlx5_gids(f"10.0.0.{n}", f"rail{n}")) for n in numbers]
    netdevs = [netdev(f"rail{n}", addresses=(IpAddress(f"10.0.0.{n}", 24, "rail1"),)) for n in numbers]
    return [found for found in judge(facts(*devices, network=Network(tuple(netdevs)))).findings if found.commands]


def test_each_rail_on_a_subnet_gets_a_table_of_its_own_whatever_the_other_rails_are():
    findings = rails_on_one_subnet(range(1, 9))
    tables = [set(re.findall("table ([0-9]+)", " ".join(found.commands))) for found in findings]
    assert ([len(own) for own in tables], len(set().union(*tables))) == ([1] * 8, 8)
    assert rails_on_one_subnet([1, 8])[1].commands == findings[7].commands
    assert all(found.until_reboot and "default" not in " ".join(found.commands) for found in findings)


def test_the_kernel_takes_the_routing_of_all_rails_twice_and_has_one_rule_for_each():
    scratch_nodes.need("unshare", "ip")
    if run("unshare", "--net", "true").returncode:
        pytest.skip("needs a network namespace of its own")
    lines = [re.sub("rail[0-9]", "lo", line) for found in rails_on_one_subnet([1, 2, 3]) for line in found.commands]
    routing = "\n".join(line for line in lines if line.startswith("ip "))
    script = f"ip link set lo up\n{routing}\n{routing}\nip rule show; ip route show table all"
    shown = subprocess.run(["unshare", "--net", "sh", "-ec", script], capture_output=True, text=True, check=True).stdout
    rules = re.findall(r"from 10\.0\.0\.[123] lookup ([0-9]+)", shown)
    assert sorted(rules) == sorted(set(rules)) == sorted(re.findall(r"10\.0\.0\.0/24 dev lo table ([0-9]+)", shown))
    assert len(rules) == 3


def test_a_default_route_on_a_management_card_warns_only_where_multicast_is_expected():
    found = facts(roce(), network=Network((netdev(), netdev("eno1", "192.0.2.1")), "eno1"))
    assert not having(judge(found), "warn")
    warning = only(judge(found, {"multicast": True}), "warn")
    assert (warning.check, warning.commands) == ("address.multicast", ("ip route replace 224.0.0.0/4 dev eth1",))
    assert not having(judge(facts(roce()), {"multicast": True}), "warn")


@pytest.mark.parametrize(
    ("changes", "other", "printed"),
    [
        ({}, IpAddress("10.0.0.9", 24), True),
        ({"master": "br0"}, IpAddress("10.0.0.9", 24), False),
        ({"state": "down"}, IpAddress("10.0.0.9", 24), False),
        ({}, IpAddress("10.0.0.1", 24), False),
        ({}, IpAddress("10.0.0.9", 32), False),
    ],
)
def test_no_routing_is_printed_that_could_stop_traffic_which_flows_now(changes, other, printed):
    network = Network((netdev(**changes), netdev("br0", addresses=(other,))))
    (warning,) = (one for one in judge(facts(roce(), network=network)).findings if one.check == "address.subnet")
    assert bool(warning.commands) == printed

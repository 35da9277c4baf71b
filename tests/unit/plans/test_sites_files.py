"""The plans leave what the site made, on made-up nodes."""

import json
from pathlib import Path

import pytest
from support.captures import write
from support.inventory import dpkg_status, settings, values
from support.nodes import LIB, facts, infiniband, judge, netdev, node_file, roce
from support.plans import RunningNode

from rdmakit.actions import verify
from rdmakit.actions.subnet import partition_keys
from rdmakit.checks.case import Case
from rdmakit.facts import misplaced
from rdmakit.facts.loader import Loader
from rdmakit.facts.tree import Tree
from rdmakit.knowledge.paths import COMMAND, MARK
from rdmakit.model import expectation
from rdmakit.model.facts import Account, LimitRule, Limits, Line, Network
from rdmakit.model.findings import Finding
from rdmakit.packages.apt import Apt
from rdmakit.packages.manager import Change
from rdmakit.plans import (
    expectation_file,
    expected,
    kernel,
    limits,
    naming,
    network,
    source_build,
    stacks,
    subnet_manager,
    userspace,
)

RXE = {"soft_devices": [{"name": "rxe0", "type": "rxe", "netdev": "eth1"}]}
ETH1 = {"interfaces": [{"name": "eth1", "address": "10.7.0.1/24", "mtu": 9000}]}
WAIVER = {"check": "port.state", "subject": "*", "reason": "ticket 7", "expires": "2999-01-01"}
HAND_WRITTEN = {"ports": [{"device": "mlx5_0"}], "waivers": [WAIVER], "min_memlock_kib": 131072}


@pytest.fixture
def tree(tmp_path):
    return lambda files=None: Tree(str(write(tmp_path, files or {"/etc/hostname": "n1"})))


def written(tree, **variables):
    wanted = settings(**variables)
    return expectation_file.as_document(expected.after_install(expectation_file.sites_own(tree, wanted), wanted))


def test_a_hand_written_expectation_keeps_each_key_that_the_inventory_does_not_state(tree):
    node = tree({expectation.DEFAULT_PATH: json.dumps(HAND_WRITTEN)})
    assert written(node).items() >= HAND_WRITTEN.items()
    stated = written(node, expect={"ports": [{"device": "mlx5_1"}]})
    assert (stated["ports"], stated["waivers"]) == ([{"device": "mlx5_1"}], [WAIVER])
    assert not expectation_file.is_written(node, settings())


def test_an_edit_after_the_install_stays_and_what_the_inventory_dropped_goes(tree):
    ours = written(tree(), **RXE, ipoib=True)
    record = {"schema": 1, "written": [ours], "edits": {}}
    node = tree(
        {
            "/var/lib/rdmakit/expectation.json": json.dumps(record),
            expectation.DEFAULT_PATH: json.dumps({**ours, "waivers": [WAIVER]}),
        }
    )
    now = written(node)
    assert (now["waivers"], "ports" in now, "ib_ipoib" in now["modules"]) == ([WAIVER], False, False)


def test_in_the_file_of_the_first_release_only_what_the_inventory_cannot_explain_is_the_sites(tree):
    released = json.loads((Path(__file__).parents[1] / "samples/installed-expectation-1.json").read_text())
    node = tree({COMMAND: MARK, expectation.DEFAULT_PATH: json.dumps({**released, "waivers": [WAIVER]})})
    assert expectation_file.sites_own(node, settings(**RXE)) == expectation.parse({"waivers": [WAIVER]}, "")


@pytest.mark.parametrize("ports", [None, [{"device": "mlx5_0"}], [{"device": "mlx5_0", "netdev": "eth1"}]])
@pytest.mark.parametrize("inventory_has_them", [True, False])
def test_verify_holds_a_node_to_what_site_set_up(tree, monkeypatch, ports, inventory_has_them):
    stated = {"expect": {"modules": [], **({"ports": ports} if ports else {})}}
    installed = expectation.parse(written(tree(), **ETH1, **stated), "")
    monkeypatch.setattr(expectation, "read", lambda _: installed)
    wanted = verify.expectation_for({"settings": values(**stated, **(ETH1 if inventory_has_them else {}))})
    failures = judge(facts(roce()), expectation_file.as_document(wanted)).findings
    assert {found.check for found in failures if found.status == "fail"} == {"address.ip", "port.mtu"}
    assert "ib_umad" in wanted.modules


def test_a_software_device_is_expected_beside_listed_ports(tree):
    ports = written(tree(), **RXE, expect={"ports": [{"device": "mlx5_0"}]})["ports"]
    assert [(port["device"], port.get("software")) for port in ports] == [("mlx5_0", None), ("rxe0", "rxe")]


@pytest.mark.parametrize(("name", "provider"), [("rxe_eth1", "rxe"), ("rxe0", "siw")])
def test_a_software_device_that_cannot_be_made_as_asked_is_refused(name, provider):
    (refusal,) = kernel.drivers_plan(facts(roce(name, provider)), settings(**RXE)).refusals
    assert f"`rdma link delete {name}`" in refusal


@pytest.mark.parametrize(("users", "lines"), [([], []), (["anna"], ["anna"]), (["bob", "guest"], ["guest"])])
def test_a_named_cap_is_lifted_only_for_an_expected_user(tree, users, lines):
    line = Line("/etc/security/limits.conf", 1, "")
    rules = (LimitRule("@students", "hard", 65536, line), LimitRule("guest", "-", 64, line))
    accounts = (Account("anna", 1000, {"students": 9}), Account("bob", 1001), Account("guest", 1002))
    node = facts(roce(), limits=Limits(rules), accounts=accounts)
    assert limits.plan(tree(), node, settings(), users).domains == ["*", "root", *lines]


LOST = {"found": "missing", "mode": 0}


@pytest.mark.parametrize(
    ("rule", "node", "afterwards"),
    [
        ("", {"mode": 0o600}, (0o666, 0, 0)),
        ("", {"mode": 0o640, "group": 7}, None),
        ("", {"mode": 0o600, "owner": 7}, None),
        ('KERNEL=="uverbs*", MODE="0600"', {"mode": 0o600}, None),
        ('KERNEL=="uverbs*", MODE="0600"', {}, None),
        ('KERNEL=="uverbs*", MODE="0666"', {"mode": 0o600}, (0o666, 0, 0)),
        ('KERNEL=="umad*", MODE="0600"', {"mode": 0o600}, (0o666, 0, 0)),
        ('SUBSYSTEM=="infiniband_verbs", \\\n  MODE="0640", GROUP="7", OWNER="8"', LOST, (0o640, 8, 7)),
        ('KERNEL=="uverbs*", MODE:="0660", GROUP="7"\nKERNEL=="uverbs*", MODE="0666"', LOST, (0o660, 0, 7)),
        ('KERNEL=="uverbs*", ATTR{ibdev}=="mlx5_0", MODE="0600"', {"mode": 0o600}, None),
        ('SUBSYSTEM!="infiniband_verbs", GOTO="end"\nMODE="0600"\nLABEL="end"', {"mode": 0o600}, None),
        ('SUBSYSTEM!="infiniband_mad", GOTO="end"\nMODE="0600"\nLABEL="end"', {"mode": 0o600}, (0o666, 0, 0)),
    ],
)
def test_device_nodes_are_mended_to_what_the_site_means_them_to_be(tree, rule, node, afterwards):
    found = facts(roce(uverbs=node_file(**node)))
    plan = limits.plan(tree({"/etc/udev/rules.d/70-site.rules": rule}), found, settings(), [])
    assert [(one["mode"], one["uid"], one["gid"]) for one in plan.nodes] == ([afterwards] if afterwards else [])


def test_a_group_in_the_inventory_does_not_outrank_the_sites_rule(tree):
    node = tree({"/etc/udev/rules.d/70-site.rules": 'KERNEL=="uverbs*", MODE="0660", GROUP="hpc"'})
    assert "70-site.rules" in limits.plan(node, facts(roce()), settings(device_group="root"), []).refusals[-1]


PACKAGED_RULE = 'ACTION=="add", SUBSYSTEM=="infiniband", PROGRAM="rdma_rename %k NAME_FALLBACK"'
PACKAGED = {"/lib/udev/rules.d/60-rdma-persistent-naming.rules": PACKAGED_RULE}
KERNELS = ['PROGRAM="rdma_rename %k NAME_KERNEL"']
FIXED = {"fixed_device_names": {"0000:3b:00.0": "rail0"}}


@pytest.mark.parametrize(
    ("files", "name", "variables", "change", "new", "rules"),
    [
        ({}, "mlx5_0", {}, True, False, KERNELS),
        (PACKAGED, "ibp59s0", {}, False, False, []),
        (PACKAGED, "ibp59s0", {}, True, False, [PACKAGED_RULE]),
        (PACKAGED, "ibp59s0", FIXED, False, False, [PACKAGED_RULE]),
        (PACKAGED, "mlx5_0", {}, False, True, KERNELS),
        (PACKAGED, "ibp59s0", {}, False, True, []),
        ({naming.PATH: "# The site's."}, "mlx5_0", {}, True, False, []),
    ],
)
def test_adapters_keep_their_present_names(tree, files, name, variables, change, new, rules):
    node = facts(infiniband(name))
    assert naming.plan(tree(files), node, settings(**variables), packages_change=change, rule_is_new=new).rules == rules


def test_the_sites_naming_rule_is_not_replaced(tree):
    node, wanted = tree({naming.PATH: PACKAGED_RULE}), settings(device_names="kernel")
    assert naming.PATH in naming.plan(node, facts(), wanted, packages_change=True, rule_is_new=False).refusals[0]


def network_plan(tree, files, backend="networkd"):
    wanted = settings(interfaces=[{"name": "eth1", "mtu": 9000}], network_backend=backend)
    return network.plan(tree(files), facts(roce(), network=Network((netdev(),))), wanted, pending=False)


def test_an_mtu_goes_into_a_drop_in_of_the_sites_file(tree):
    files = {
        "/etc/systemd/network/20-rail.network": "[Match]\nName=eth1\n[Network]\nDHCP=yes\n",
        "/etc/systemd/network/05-rdmakit-eth1.network": f"{MARK}[Match]\nName=eth1\n",
    }
    assert network_plan(tree, files).files == {
        "/etc/systemd/network/20-rail.network.d/90-rdmakit-eth1.conf": f"{MARK}[Link]\nMTUBytes=9000\n",
        "/etc/systemd/network/05-rdmakit-eth1.network": "",
    }


def test_what_a_file_for_many_interfaces_gives_goes_into_ours(tree):
    theirs = "[Network]\nDHCP=yes\n[Route]\nGateway=10.0.0.254\n"
    plan = network_plan(tree, {"/etc/systemd/network/20-all.network": f"[Match]\nName=eth*\n{theirs}"})
    text = plan.files["/etc/systemd/network/05-rdmakit-eth1.network"]
    assert (text.startswith(f"{MARK}{theirs}[Match]\nName=eth1\n"), "MTUBytes=9000" in text) == (True, True)


def test_under_netplan_we_add_to_the_sites_own_definition(tree):
    files = {
        "/etc/netplan/site.yaml": "network:\n  ethernets:\n    rail:\n      match: {name: eth1}\n",
        "/run/systemd/network/10-netplan-rail.network": "[Match]\nName=eth1\n",
    }
    (text,) = network_plan(tree, files, "netplan").private_files.values()
    assert json.loads(text.removeprefix(MARK))["network"]["ethernets"] == {"rail": {"mtu": 9000}}


def repairs(tree, findings, changes):
    node = tree({**dpkg_status(libibverbs1="", ibverbs_providers=""), "/var/lib/dpkg/info/libibverbs1.list": LIB})
    wanted, manager = settings(), Apt(node)
    return userspace.plan(
        node, Case(facts(roce())), findings, wanted, manager, changes, stacks.choose(node, wanted, manager)
    )


DRIVER = "/etc/libibverbs.d/mlx5.driver"
UNLISTED = Finding("fail", "mlx5_0", check="provider.listed", repair_tag="userspace", files=(DRIVER,))
EDITED = [Change("perftest", "/usr/bin/ib_write_bw", False), Change("ibverbs-providers", f"{LIB}/libefa.so", False)]


@pytest.mark.parametrize("missing", [True, False])
def test_a_repair_takes_only_the_file_that_is_at_fault(tree, missing):
    plan = repairs(tree, [UNLISTED], [*EDITED, Change("ibverbs-providers", DRIVER, missing)])
    assert (plan.reinstall, plan.damaged, plan.moves) == (["ibverbs-providers"], [DRIVER], [])


def test_only_a_folder_of_the_stack_is_opened_up(tree):
    closed = [Finding("fail", "", check="library.readable", repair_tag="userspace", files=(LIB, "/home/u"))]
    assert repairs(tree, closed, []).open_up == [LIB]


@pytest.mark.parametrize(
    ("name", "text", "wanted"),
    [("printer", "model 7", False), ("printer", "driver laser", False), ("x", "driver efa", True), ("mlx5", "", True)],
)
def test_a_driver_file_of_another_program_is_not_misplaced(tree, name, text, wanted):
    node = tree({f"/usr/local/lib/{name}.driver": text, f"{LIB}/libc.so.6": ""})
    assert bool(misplaced.read(node, Loader(node), facts(roce()).userspace.builds[0])) == wanted


def test_an_edited_file_of_the_source_build_is_kept(tree):
    marks = dict.fromkeys(("/usr/local/etc/edited", "/usr/local/etc/lost"), "0" * 64)
    manifest = {"schema": 1, "build": "b", "files": marks, "folders": []}
    node = tree({stacks.SOURCE_MANIFEST: json.dumps(manifest), "/usr/local/etc/edited": "x"})
    assert source_build.edits(node) == ["/usr/local/etc/edited"]


def test_our_opensm_reads_the_sites_settings_and_partitions(tree):
    files = {
        "/etc/opensm/opensm.conf": "routing_engine ftree\npartition_config_file /srv/p.conf # Ours.\n",
        "/srv/p.conf": "Default=0x7fff : ALL=limited ;\na=0x8011,ipoib,mtu=5 :\n  0x1234=full;\nb = 18 : ;\n",
    }
    node = tree({**files, **dpkg_status(opensm="")})
    plan = subnet_manager.plan(node, settings(manages_subnet=True), Apt(node), ())
    assert (plan.sites_settings, plan.sites_partitions) == tuple(files)
    assert partition_keys(plan.sites_partition_rules) == {0x7FFF, 0x11, 18}


@pytest.mark.parametrize("quote", ["", '"', "'"])
def test_the_sites_opensm_settings_are_read_with_or_without_quotes(tmp_path, quote):
    text = f"daemon {quote}TRUE{quote}\npartition_config_file\t{quote}/etc/site/p.conf{quote}  # Ours.\n"
    files = {"/etc/opensm/opensm.conf": text, "/etc/site/p.conf": "Default=0x7fff : ALL=limited ;"}
    plan = subnet_manager.Plan()
    subnet_manager.read_sites_files(plan, RunningNode(tmp_path, files))
    assert (plan.forks, plan.sites_partitions) == (True, "/etc/site/p.conf")

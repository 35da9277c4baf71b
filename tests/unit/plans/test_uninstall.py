"""The plan for `uninstall`, on made-up nodes."""

import json

from support.inventory import dpkg_status, settings
from support.lab import ROOT
from support.nodes import facts, netdev, roce
from support.plans import RunningNode

from rdmakit.knowledge.paths import COMMAND, MARK, QUARANTINE
from rdmakit.model.facts import Network
from rdmakit.packages.choose import manager_for
from rdmakit.plans import kernel, ledger, limits, naming, uninstall

DOCA_LIST = "/etc/apt/sources.list.d/rdmakit-doca.list"


def plan(folder, files, packages=None, found=None, **variables):
    tree = RunningNode(folder, {**dpkg_status(**packages or {}), **files})
    return uninstall.plan(tree, found or facts(), settings(**variables), manager_for(tree))


def added(*names, **more):
    return {ledger.PATH: json.dumps({"schema": 2, "added": names, **more})}


def test_only_files_with_our_mark_are_removed_and_no_link(tmp_path):
    files = {COMMAND: MARK, limits.LIMITS_FILE: "* - memlock 64", "/srv/ours": MARK}
    (tmp_path / "etc/udev/rules.d").mkdir(parents=True)
    (tmp_path / limits.ACCESS_RULES[1:]).symlink_to("/srv/ours")
    assert plan(tmp_path, files).files == [COMMAND]


def test_a_package_that_the_site_has_come_to_need_stays_with_the_rule_that_keeps_the_adapters_names(tmp_path):
    packages = {"rdma_core": "", "perftest": "", "site_mpi": "rdma-core"}
    found = plan(tmp_path, {**added("rdma-core", "perftest"), naming.PATH: MARK}, packages)
    assert (found.packages, found.files, found.refusals) == (["perftest"], [], [])


def test_half_of_doca_is_not_left_behind(tmp_path):
    files = {**added("libibverbs1"), DOCA_LIST: MARK}
    (refusal,) = plan(tmp_path, files, {"libibverbs1": "", "site_mpi": "libibverbs1"}).refusals
    assert "Half of DOCA would stay" in refusal


def test_doca_is_not_removed_where_what_it_replaced_cannot_be_had_again(tmp_path):
    (refusal,) = plan(tmp_path, added(replaced=["libibverbs-of-old"])).refusals
    assert "DOCA replaced libibverbs-of-old, and no repository has" in refusal


def test_the_modules_of_an_ipoib_interface_in_use_stay_at_boot_unless_it_may_be_cut_off(tmp_path):
    files = {kernel.BOOT_LISTS[0]: MARK, "/proc/self/environ": "SSH_CONNECTION=fd00::9 1 10.1.0.1 22"}
    node = facts(roce(), network=Network((netdev("ib0", "10.1.0.1", infiniband=True),)))
    assert "The modules of ib0 would not load" in plan(tmp_path, files, found=node).refusals[0]
    assert plan(tmp_path, files, found=node, disruptible_interfaces=["ib0"]).refusals == []


def test_what_repairs_changed_is_found_again(tmp_path):
    untouched = plan(tmp_path, {"/etc/modprobe.d/site.conf": "blacklist rdma_ucm"})
    assert (untouched.originals, untouched.blacklists) == (False, [])
    assert f"'{untouched.disabled_mark}\\1'" in (ROOT / "roles/modules/tasks/load.yml").read_text()
    files = {f"{QUARANTINE}/1/moves.jsonl": "", "/etc/modprobe.d/site.conf": f"{untouched.disabled_mark}blacklist x"}
    assert (plan(tmp_path, files).originals, plan(tmp_path, files).blacklists) == (True, ["/etc/modprobe.d/site.conf"])

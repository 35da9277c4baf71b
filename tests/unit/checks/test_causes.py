"""What an inquiry has found takes the place of a check's guess, and a guess that nothing confirms is taken back."""

import errno

import pytest
from support.nodes import LIB, facts, having, judge, netdev, node_file, only, probed, roce, userspace

from rdmakit.base.frozen import replace
from rdmakit.model.facts import Line, Network
from rdmakit.model.inquiry import CHANNEL, Defect, Inquiry, Suspect
from rdmakit.model.probes import Outcome

PORT = "mlx5_0:1"
REFUSED = Outcome("rc", PORT, "failed", "ibv_create_qp failed", errno=errno.EAGAIN)
PASSED = (Outcome("rc", PORT, "ok"), Outcome(CHANNEL, PORT, "ok"))
NODEV = Suspect("mount-option", "/dev/infiniband", "nodev")
RDMA_MAX = Suspect("cgroup", "/sys/fs/cgroup/a b/rdma.max", "mlx5_0 hca_handle=max hca_object=3")


def confirmed(*causes):
    return Inquiry(again=(REFUSED,), without=PASSED, causes=causes)


def refusing(mode=0o666):
    closed = {"error": "EACCES", "user_error": None, "mode": mode}
    return facts(roce(uverbs=node_file(**closed)), cm_node=node_file("rdma_cm", "10:122", **closed))


def not_loading():
    found = userspace(["mlx5"])
    verbs, *others = found.libraries
    copy = replace(verbs.copies[0], load_error=f"{LIB}/libibverbs.so.1: undefined symbol: nl_send_simple")
    return facts(roce(), userspace=replace(found, libraries=(replace(verbs, copies=(copy,)), *others)))


def test_a_node_that_is_open_to_all_gets_no_chmod():
    for finding in having(judge(refusing()), "fail"):
        assert (finding.fix, finding.commands, finding.repair_tag) == ("", (), "")
        assert "No cause was confirmed." in finding.cause


def test_one_confirmed_cause_is_one_failure_however_many_checks_see_it():
    finding = only(judge(refusing(), inquiry=confirmed(NODEV)), "fail")
    assert finding.cause == "The mount /dev/infiniband has the option nodev. A retry passed without it."
    assert (finding.check, finding.commands) == ("device.node", ("mount -o remount,bind,dev /dev/infiniband",))


def test_a_wrong_node_that_a_mount_supplies_is_unmounted_and_not_removed():
    cover = Suspect("mount", "/dev/infiniband/uverbs0", "udev, devtmpfs")
    found = facts(roce(uverbs=node_file(found="1:3")))
    (command,) = only(judge(found, inquiry=Inquiry(again=(REFUSED,), untried=(cover,))), "fail").commands
    assert command.endswith("umount -l /dev/infiniband/uverbs0")


def test_commands_are_offered_only_if_they_take_away_every_cause():
    alone = only(judge(facts(roce()), **probed(REFUSED), inquiry=confirmed(RDMA_MAX)), "fail")
    assert alone.commands == ("echo 'mlx5_0 hca_handle=max hca_object=max' > '/sys/fs/cgroup/a b/rdma.max'",)
    assert alone.until_reboot
    limit = Suspect("limit", "nofile", "6", Line("/etc/profile", 9, "ulimit -n 6"))
    both = only(judge(facts(roce()), **probed(REFUSED), inquiry=confirmed(RDMA_MAX, limit)), "fail")
    assert both.commands == ()
    assert "rdma.max" in both.cause
    assert "`ulimit -n 6` in /etc/profile, line 9" in both.cause


def test_a_cause_explains_only_the_ports_that_pass_without_it():
    other = replace(REFUSED, port="mlx5_1:1")
    inquiry = Inquiry(again=(REFUSED, other), without=(*PASSED, other), causes=(RDMA_MAX,))
    result = judge(facts(roce(), roce("mlx5_1")), **probed(REFUSED, other), inquiry=inquiry)
    assert {one.subject: bool(one.fix) for one in having(result, "fail")} == {PORT: True, "mlx5_1:1": False}


@pytest.mark.parametrize(("name", "shown"), [("LD_PRELOAD", True), ("HF_TOKEN", False)])
def test_only_the_value_of_a_variable_that_rdma_reads_is_shown(name, shown):
    variable = Suspect("variable", name, "s3cret", Line("/etc/environment", 2, f"{name}=s3cret"))
    finding = only(judge(facts(roce()), **probed(REFUSED), inquiry=confirmed(variable)), "fail")
    assert ("s3cret" in repr(finding), "/etc/environment, line 2" in finding.cause) == (shown, True)


def test_what_nothing_explains_has_its_evidence_and_no_fix():
    inquiry = Inquiry(
        again=(REFUSED,), cleared=(Suspect("limit", "nofile", "512"),), messages=("mlx5_core: CREATE_QP",)
    )
    finding = only(judge(facts(roce()), **probed(REFUSED), inquiry=inquiry), "fail")
    assert (finding.cause, finding.fix) == ("No cause was confirmed.", "")
    assert finding.observed.endswith("it also fails without nofile; the kernel logged: mlx5_core: CREATE_QP")


def test_a_library_that_is_whole_is_not_reinstalled_for_the_fault_of_another():
    intact = Inquiry(again=(REFUSED,), intact=(f"{LIB}/libibverbs.so.1",))
    assert only(judge(not_loading(), inquiry=intact), "fail").commands == ()
    altered = Defect("altered", f"{LIB}/libnl-3.so.200", "is a link to libz.so.1", "libnl-3-200")
    finding = only(judge(not_loading(), inquiry=replace(intact, defects=(altered,))), "fail")
    assert finding.commands[-1].endswith(" libnl-3-200=installed")


@pytest.mark.parametrize(("mtu", "failures"), [(351, ["port.mtu"]), (352, [])])
def test_roce_needs_room_for_its_smallest_packet(mtu, failures):
    result = judge(facts(roce(), network=Network((netdev(mtu=mtu),), "eth1")))
    assert [finding.check for finding in having(result, "fail")] == failures

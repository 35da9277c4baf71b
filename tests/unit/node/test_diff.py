import json
from pathlib import Path

import pytest
from support import broken_nodes
from support.captures import change, run, unpack
from support.nodes import facts, gid, infiniband, module, netdev, node_file, roce, userspace

from rdmakit import cli
from rdmakit.base.frozen import replace
from rdmakit.checks import engine
from rdmakit.checks.case import Case
from rdmakit.model import snapshot_file
from rdmakit.model.expectation import parse
from rdmakit.model.facts import Limits, Network, PciFunction, PKey
from rdmakit.node import diff

SLOT = "0000:1a:00.0"
SECOND = {"node_guid": "1070:fd03:0000:0002"}
MOVED = (gid(1, "10.9.9.9"), gid(3, "10.9.9.8"), gid(5, "10.0.0.1"))


def linked(speed):
    return facts(roce(pci=SLOT), pci=(PciFunction(SLOT, speed=speed, width=16),))


def driven(**changes):
    return facts(roce(), modules=(module("mlx5_ib", **changes),))


def compare(before, after, *accepted, **options):
    return diff.compare(Case(before), Case(after), accepted, **options)


def ipoib(**changes):
    return facts(infiniband(netdev="ib0"), network=Network((netdev("ib0", infiniband=True, **changes),), "ib0"))


def found(before, after, status):
    return [one.check for one in compare(before, after).findings[:-1] if one.status == status]


@pytest.mark.parametrize(
    ("before", "after", "checks"),
    [
        (facts(roce(), roce("mlx5_1", **SECOND)), facts(roce()), ["device"]),
        (facts(roce()), facts(roce("rocep1s0")), ["name"]),
        (facts(roce(), roce("mlx5_1", **SECOND)), facts(roce(**SECOND), roce("mlx5_1")), ["name", "name"]),
        (facts(infiniband()), facts(infiniband(rate=200.0)), ["rate"]),
        (facts(roce()), facts(roce(), network=Network((netdev(speed=25000),))), ["rate"]),
        (facts(roce()), facts(roce(), network=Network((netdev(mtu=1400),))), ["mtu"]),
        (facts(roce()), facts(roce(gids=MOVED)), ["gid_index"]),
        (facts(roce()), facts(roce(state="DOWN", gids=())), ["port"]),
        (facts(infiniband(pkeys=(PKey(0, 0xFFFF), PKey(1, 0x8001)))), facts(infiniband()), ["pkey"]),
        (facts(infiniband()), facts(infiniband(firmware="28.36.1010")), ["firmware"]),
        (ipoib(), ipoib(up=False, state="down", addresses=()), ["address"]),
        (ipoib(), ipoib(addresses=()), ["address"]),
        (linked(32.0), linked(16.0), ["pci"]),
        (driven(out_of_tree=True), driven(), ["stack"]),
        (driven(), driven(loaded=False, path=""), ["module"]),
        (facts(roce()), facts(roce(), userspace=replace(userspace(["mlx5"]), libraries=())), ["library"] * 3),
    ],
)
def test_a_regression_is_named_once(before, after, checks):
    assert found(before, after, "fail") == [f"diff.{check}" for check in checks]


def test_what_is_new_or_better_or_merely_other_is_harmless():
    before = facts(infiniband(rate=200.0))
    after = facts(
        infiniband(lid=9, firmware="28.43.1"), roce("mlx5_1", **SECOND), system=replace(before.system, kernel="6.12")
    )
    assert found(before, after, "pass") == ["diff.kernel", "diff.firmware", "diff.rate", "diff.lid", "diff.device"]
    assert compare(before, after).verdict == compare(before, before).verdict == "ready"


def test_what_can_no_longer_be_read_is_no_pass():
    assert compare(facts(infiniband()), facts(infiniband(rate=None))).verdict == "unknown"


@pytest.mark.parametrize(
    ("section", "empty", "check"),
    [
        ("userspace", None, "library"),
        ("devices", None, "device"),
        ("modules", (), "module"),
        ("pci", None, "pci"),
        ("network", Network(), "address"),
        ("limits", Limits(), "memlock"),
    ],
)
def test_a_section_that_one_of_the_two_lacks_is_no_pass(section, empty, check):
    whole = facts(roce())
    without = replace(whole, **{section: empty})
    for pair in ((whole, without), (without, whole)):
        assert (compare(*pair).verdict, f"diff.{check}" in found(*pair, "unknown")) == ("unknown", True)


def test_a_section_that_both_lack_is_named_as_not_tested():
    without = facts(roce(), userspace=None)
    assert "libraries, which neither of the two has" in compare(without, without).not_tested


@pytest.mark.parametrize(
    ("after", "check"),
    [
        (facts(infiniband(uverbs=node_file(found="missing"))), "device.node"),
        (facts(infiniband(uverbs=node_file(found="231:193"))), "device.node"),
        (facts(infiniband(), cm_node=node_file("rdma_cm", "10:122", found="missing")), "device.cm"),
        (facts(infiniband(uverbs=node_file(mode=0o600, user_error="EACCES"))), "device.access"),
        (facts(infiniband(node_guid="0000:0000:0000:0000")), "device.guid"),
    ],
)
def test_what_a_check_now_fails_is_a_regression_and_what_it_failed_before_a_warning(after, check):
    (failure,) = (one for one in compare(facts(infiniband()), after).findings if one.status == "fail")
    assert (failure.check, failure.observed.split()[0]) == ("diff.check", check)
    assert (compare(after, after).verdict, found(after, after, "warn")) == ("ready", ["diff.check"])


def test_no_fault_that_fails_a_check_of_the_facts_passes_the_diff():
    healthy = replace(broken_nodes.healthy(), level="passive")
    failing = {}
    for name, fault in broken_nodes.FAULTS.items():
        case = replace(fault(broken_nodes.healthy()), level="passive")
        if any(finding.status == "fail" for finding in engine.judge(case)):
            failing[name] = diff.compare(healthy, case).verdict
    assert (len(failing) > 30, set(failing.values())) == (True, {"not-ready"})


def test_an_accepted_change_still_fails_where_the_expectation_forbids_it():
    wanted = parse({"ports": [{"device": "mlx5_0", "min_rate": 400}]}, "test")
    before, after = (Case(facts(infiniband(rate=rate)), wanted) for rate in (400.0, 200.0))
    for accepted, check in (((), "diff.rate"), (("diff.rate",), "diff.check")):
        assert [one.check for one in diff.compare(before, after, accepted).findings if one.status == "fail"] == [check]


def test_a_raised_mtu_and_another_address_are_warnings():
    assert found(facts(roce()), facts(roce(), network=Network((netdev(mtu=9000),))), "warn") == ["diff.mtu"]
    assert found(ipoib(), ipoib(address="10.0.0.2"), "warn") == ["diff.address"]


def test_counters_that_grew_on_the_h100_node_are_a_regression(tmp_path):
    root = unpack("gpud-h100-sysfs/*.gz", tmp_path / "root")
    run("snapshot", "--root", root, "--output", tmp_path / "a")
    run("snapshot", "--root", change(root, 0, {"counters/symbol_error": 60000}), "--output", tmp_path / "b")
    assert "NO REGRESSION  (compared, with 0 changes)" in run("diff", tmp_path / "a", tmp_path / "a")[1]
    code, text, _ = run("diff", tmp_path / "a", tmp_path / "b")
    assert (code, "symbol_error grew by 60000" in text) == (1, True)


def test_counters_that_only_one_has_are_no_pass():
    assert found(facts(infiniband(counters={"symbol_error": 0})), facts(infiniband()), "unknown") == ["diff.counters"]


def test_a_reboot_with_reset_counters_and_modules_that_load_on_demand_is_no_regression():
    before = facts(roce(counters={"link_downed": 0, "symbol_error": 70, "port_rcv_data": 1 << 40}))
    after = facts(
        roce(counters={"link_downed": 12, "symbol_error": 0, "port_rcv_data": 0}),
        system=replace(before.system, kernel="6.12", boot_id="boot-2"),
    )
    before = replace(before, modules=(module("rdma_ucm", at_boot=False, depends=("ib_core",)), *before.modules[:2]))
    after = replace(after, modules=(replace(before.modules[0], loaded=False), *before.modules[1:]))
    assert {one.status for one in compare(before, after).findings} == {"pass"}


def test_after_a_full_check_the_checks_of_the_facts_and_new_errors_only_warn():
    before = facts(infiniband(counters={"symbol_error": 0}))
    after = facts(infiniband(counters={"symbol_error": 90}, uverbs=node_file(found="231:193")))
    assert (compare(before, after).verdict, compare(before, after, proven=True).verdict) == ("not-ready", "ready")
    assert compare(before, facts(infiniband(rate=100.0)), proven=True).verdict == "not-ready"


def test_accepting_the_stack_covers_all_that_goes_with_the_vendors_but_not_lustres_module():
    def node(*others, vendors):
        own = {"out_of_tree": True} if vendors else {"loaded": False, "path": ""}
        stack = [module(name, out_of_tree=vendors) for name in ("ib_core", "mlx5_ib")]
        return facts(roce(), modules=(*stack, *(module(name, depends=("ib_core",), **own) for name in others)))

    pair = node("ib_sdp", vendors=True), node("ib_sdp", vendors=False)
    assert (compare(*pair).verdict, compare(*pair, "diff.stack").verdict) == ("not-ready", "ready")
    assert compare(node("ko2iblnd", vendors=True), node("ko2iblnd", vendors=False), "diff.stack").verdict == "not-ready"


def test_a_snapshot_of_the_first_release_is_no_regression_from_itself():
    sample = Path(__file__).parents[1] / "samples" / "snapshot-1.json"
    assert run("diff", sample, sample)[0] == 0


def test_the_command_puts_regressions_first_and_exits_1_unless_they_are_accepted(tmp_path, capsys):
    paths = [str(tmp_path / name) for name in "ab"]
    for name, device in zip("ab", (infiniband(), infiniband(firmware="\x1b[2J", rate=100.0)), strict=True):
        (tmp_path / name).write_text(snapshot_file.as_json(facts(device), "live"))
    assert cli.main(["diff", *paths]) == 1
    text = capsys.readouterr().out
    assert text.index("was 400, and is 100") < text.index("firmware was 28.41.1000, and is \\x1b[2J")
    assert cli.main(["diff", *paths, "--accept", "diff.rate", "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["kind"] == "diff"
    assert cli.main(["diff", *paths, "--accept", "diff.rat"]) == cli.main(["diff", paths[0], "/dev/null"]) == 2


def test_counters_at_zero_need_no_earlier_reading():
    assert compare(facts(roce()), facts(roce(counters={"rx_crc_errors": 0}))).verdict == "ready"
    assert found(facts(roce()), facts(roce(counters={"rx_crc_errors": 3})), "unknown") == ["diff.counters"]


def test_a_default_memlock_limit_may_follow_the_kernels_count_of_memory():
    def node(kib, rules=()):
        return facts(roce(), limits=Limits(rules, True, kib, kib, True))

    assert compare(node(264_189_040), node(264_188_916), proven=True).verdict == "ready"
    assert found(node(264_189_040), node(8192), "fail") == ["diff.check"]
    assert found(node(264_189_040, facts().limits.rules), node(264_189_040), "fail") == ["diff.memlock"]

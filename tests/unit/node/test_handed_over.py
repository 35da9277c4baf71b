"""`check` on a container that has only some of the node's devices."""

import time

import pytest
from support import nodes

from rdmakit.base.frozen import replace
from rdmakit.checks import engine
from rdmakit.checks.case import Case
from rdmakit.model.expectation import parse
from rdmakit.model.findings import Result
from rdmakit.model.probes import Outcome, Probed, Pyverbs
from rdmakit.node.examine import examine
from rdmakit.node.process.judging import case_of
from rdmakit.node.workload import View

RAILS = [nodes.infiniband(f"mlx5_{number}") for number in range(4)]
LISTED = {"ports": [{"device": rail.name} for rail in RAILS]}
PATTERN = {"ports": [{"device": "mlx5_[0-3]", "count": 4}]}
FUNCTION = nodes.infiniband("mlx5_8", virtual_function=True)
DOWN = nodes.infiniband("mlx5_9", virtual_function=True, state="DOWN", phys_state="Disabled")
EXCLUSIVE = {"private_dev": True, "other_netns": True, "exclusive_netns": True}


def withheld(devices):
    return [replace(device, uverbs=nodes.node_file(found="missing", error="ENOENT")) for device in devices]


def judge(on_host, inside, expect, *, own=True, **system):
    facts = nodes.facts(*inside)
    moved = [Outcome("rc", f"{one.name}:1", "ok") for one in inside if one.ports[0].active and not one.uverbs.error]
    seen = View(replace(facts, system=replace(facts.system, **system)), Probed(Pyverbs("ok"), tuple(moved)))
    host = Case(nodes.facts(*on_host), parse(expect, "test"), "quick", own_expectation=own)
    return Result("check", "n1", "quick", "live", tuple(engine.judge(case_of(host, seen, 7))))


def subjects(result, status):
    return {found.subject.partition(":")[0] for found in nodes.having(result, status)}


@pytest.mark.parametrize("expect", [LISTED, PATTERN, {}])
def test_devices_that_enroot_hides_are_skipped(expect):
    result = judge(RAILS, RAILS[:2], expect)
    assert result.verdict == "ready", result
    assert {"mlx5_2", "mlx5_3"} <= subjects(result, "skip")


def test_a_hidden_device_fails_if_the_caller_expects_it():
    assert judge(RAILS, RAILS[:2], LISTED, own=False).verdict == "not-ready"


def test_a_device_that_the_host_has_lost_still_fails():
    assert subjects(judge(RAILS[:3], RAILS[:2], LISTED), "fail") == {"mlx5_3"}


def test_a_container_that_sees_no_device_is_told_why():
    assert nodes.only(judge(RAILS, [], LISTED, **EXCLUSIVE), "fail").check == "device.namespace"


def test_a_container_with_only_an_unlisted_adapter_is_not_ready():
    other = nodes.infiniband("mlx5_7")
    assert judge([*RAILS, other], [other], LISTED).verdict != "ready"


@pytest.mark.parametrize("expect", [LISTED, PATTERN, {}])
@pytest.mark.parametrize("exclusive", [True, False])
def test_a_pod_is_judged_by_each_of_its_virtual_functions(expect, exclusive):
    def with_functions(*given):
        if exclusive:
            return judge([*RAILS, replace(DOWN, name="mlx5_20")], given, expect, **EXCLUSIVE)
        others = [*RAILS, replace(DOWN, name="mlx5_20")]
        return judge([*others, *given], [*withheld(others), *given], expect, private_dev=True)

    assert with_functions(FUNCTION).verdict == "ready"
    assert subjects(with_functions(FUNCTION, DOWN), "fail") == {"mlx5_9"}


@pytest.mark.parametrize("expect", [{}, {"ignore": [rail.name for rail in RAILS]}])
def test_a_job_on_the_host_does_not_need_the_spare_functions(expect):
    devices = [*RAILS, FUNCTION, DOWN]
    assert judge(devices, devices, expect).verdict == "ready"


def test_a_check_inside_the_pod_fails_its_dead_virtual_function_too():
    facts = nodes.facts(*withheld(RAILS), FUNCTION, DOWN)
    facts = replace(facts, system=replace(facts.system, private_dev=True))
    result = examine(Case(facts, source="snapshot", own_expectation=True), time.monotonic() + 60)
    assert subjects(result, "fail") == {"mlx5_9"}


def test_a_container_needs_no_libibumad_although_its_host_must_have_it():
    facts = nodes.facts(*RAILS)
    libraries = tuple(replace(one, copies=()) if one.name == "libibumad" else one for one in facts.userspace.libraries)
    facts = replace(facts, userspace=replace(facts.userspace, libraries=libraries))
    host = Case(facts, parse({"modules": ["ib_umad"]}, "test"))

    def failed(case):
        return [found.subject for found in engine.judge(case) if found.status == "fail"]

    assert (failed(host), failed(case_of(host, View(facts, Probed()), 7))) == (["libibumad"], [])

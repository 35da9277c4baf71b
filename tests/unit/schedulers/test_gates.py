"""When a gate drains. The controller is simulated here; tests/lab/test_gates.py has the real one."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.gate_results import (
    BROKEN,
    DAMAGED,
    FLAPPING,
    HARMLESS,
    NO_MANAGER,
    NO_VERBS,
    READY,
    UNKNOWN,
)
from support.nodes import facts, having, infiniband, judge

from rdmakit.base.frozen import replace
from rdmakit.facts import limits
from rdmakit.facts.tree import Tree
from rdmakit.schedulers import drain_policy
from rdmakit.schedulers.interface import Node
from rdmakit.schedulers.memory import Memory
from rdmakit.schedulers.slurm import Slurm
from rdmakit.upgrade.scheduler import Scheduler

IDLE, DRAINED = frozenset({"IDLE"}), frozenset({"IDLE", "DRAIN"})


class Simulated(Slurm):
    def __init__(self, nodes, name):
        self.nodes, self.name, self.deadline = nodes, name, time.monotonic() + 20

    def everyone(self):
        time.sleep(random.random() / 100)
        return list(self.nodes.values())

    def own(self):
        return self.nodes[self.name]

    def update(self, State=None, **texts):
        time.sleep(random.random() / 100)
        changes = {"states": DRAINED if State == "DRAIN" else IDLE, "reason": ""} if State else {}
        self.nodes[self.name] = replace(self.own(), **{**changes, **{key.lower(): text for key, text in texts.items()}})


def after(results, reason="", gate="health"):
    """Return whether a node is held back after each of some results, and its reason in the end."""
    nodes, memory, held = {"a": Node("a", DRAINED if reason else IDLE, reason)}, Memory(), ""
    for result in results:
        memory = drain_policy.enforce(Simulated(nodes, "a"), result, memory, gate, "1").memory
        held += "D" if (memory.holds if gate == "nhc" else nodes["a"].drained) else "."
    return held, nodes["a"].reason


@pytest.mark.parametrize("gate", ["health", "nhc"])
@pytest.mark.parametrize(
    ("results", "held"),
    [
        ([UNKNOWN, HARMLESS, FLAPPING], "..."),
        ([NO_VERBS, UNKNOWN, READY], "DDD"),
        ([NO_VERBS, READY], "D."),
        ([NO_VERBS, HARMLESS], "D."),
        ([BROKEN, READY, READY, READY], "DDD."),
        ([BROKEN, READY, READY, BROKEN, READY], "DDDDD"),
        ([BROKEN, *[FLAPPING] * 4, READY, READY, READY], "DDDDDDD."),
        ([DAMAGED, *[READY] * 5], "DDDDDD"),
        ([BROKEN, DAMAGED, NO_VERBS, *[READY] * 3], "DDDDDD"),
        ([NO_MANAGER, READY, NO_MANAGER, NO_MANAGER], "...D"),
    ],
)
def test_what_drains_a_node_and_what_resumes_it(gate, results, held):
    assert after(results, gate=gate)[0] == held


def test_a_drain_gives_its_cause():
    assert after([BROKEN])[1].startswith("rdmakit: port.state mlx5_0:1: The port has no link")


def test_damage_that_found_the_cap_full_drains_once_there_is_room_and_not_after_the_admins_resume():
    nodes, memory = {"a": Node("a", IDLE), "b": Node("b", DRAINED, "rdmakit: x")}, Memory()
    for result, resumed, drained in (
        (DAMAGED, "a", False),
        (READY, "b", True),
        (READY, "a", False),
        (READY, "a", False),
    ):
        nodes[resumed] = Node(resumed, IDLE)
        memory = drain_policy.enforce(Simulated(nodes, "a"), result, memory, "health", "1").memory
        assert nodes["a"].drained == drained


def test_an_upgrade_keeps_nhc_from_resuming_the_node_and_then_gives_it_back():
    nodes = {"a": Node("a", DRAINED, "NHC: check_fs_mount failed")}
    upgrade = Scheduler({"timeout": 1, "slurm": False, "drain": None}, Tree())
    upgrade._slurm = Simulated(nodes, "a")
    for _ in range(2):
        upgrade.drain("in progress")
        assert nodes["a"].reason.startswith("rdmakit upgrade: ")
    upgrade.resume(False)
    assert nodes["a"] == Node("a", DRAINED, "NHC: check_fs_mount failed")


def test_a_reboot_does_not_forget_damaged_data():
    reason = after([DAMAGED])[1]
    for drain in (reason, "rdmakit: traffic.rc mlx5_0:1: Data was changed on its way: suspect the adapter"):
        assert after([READY] * 5, drain) == ("DDDDD", drain)


@pytest.mark.parametrize("reason", ["bad fan", "rdmakit upgrade: in progress", "NHC: check_fs_mount failed"])
def test_the_drain_of_another_is_left_as_it_is(reason):
    assert after([BROKEN, *[READY] * 4], reason) == ("DDDDD", reason)


def test_the_nhc_check_fails_on_a_broken_node_that_nhc_holds_for_another_reason():
    assert after([READY, BROKEN], "NHC: check_fs_mount failed", "nhc")[0] == ".D"
    assert after([BROKEN], "bad fan", "nhc")[0] == "."


@pytest.mark.parametrize(("count", "broken", "drained"), [(100, 100, 5), (20, 2, 1), (40, 2, 2)])
def test_nodes_that_fail_at_once_fill_the_cap_and_never_pass_it(count, broken, drained):
    for _ in range(3):
        nodes = {f"n{number}": Node(f"n{number}", IDLE, comment="rack 7") for number in range(count)}
        slurms = [Simulated(nodes, name) for name in list(nodes)[:broken]]
        with ThreadPoolExecutor(broken) as pool:
            list(pool.map(lambda slurm: drain_policy.enforce(slurm, BROKEN, Memory(), "health", "5%"), slurms))
        assert sum(node.drained for node in nodes.values()) == drained
        assert {node.comment for node in nodes.values()} == {"rack 7"}


@pytest.mark.parametrize("first", ["drained", "claiming"])
def test_a_broken_node_that_the_cap_has_no_room_for_asks_the_controller_once(first):
    class Counted(Simulated):
        def _scontrol(self, *words):
            calls.append(words)
            state = "IDLE+DRAIN\n   Reason=rdmakit: down" if first == "drained" else "IDLE"
            comment = f"[rdmakit wants to drain since {time.time():.0f}]" if first == "claiming" else "(null)"
            return f"NodeName=a\n   State={state}\n   Comment={comment}\nNodeName=b\n   State=IDLE\n"

        everyone, own, update = Slurm.everyone, Slurm.own, Slurm.update

    calls = []
    assert not drain_policy.enforce(Counted({}, "b"), BROKEN, Memory(), "health", "1").memory.holds
    assert calls == [("show", "node", "--all")]


def test_the_claim_of_a_run_that_was_killed_long_ago_takes_no_room():
    nodes = {"a": Node("a", IDLE, comment="[rdmakit wants to drain since 1700000000]"), "b": Node("b", IDLE)}
    assert drain_policy.enforce(Simulated(nodes, "b"), BROKEN, Memory(), "health", "1").memory.holds


@pytest.mark.parametrize(
    ("text", "warns"),
    [
        ("ClusterName=a", True),
        ("#PropagateResourceLimitsExcept=MEMLOCK", True),
        ("PropagateResourceLimitsExcept=CORE", True),
        ("PropagateResourceLimits=CORE,MEMLOCK", True),
        ("propagateresourcelimitsexcept = core,memlock  # RDMA", False),
        ("PropagateResourceLimits=NONE", False),
        ("Include more.conf", False),
    ],
)
def test_jobs_that_inherit_the_submitters_memlock_limit_are_warned_of(tmp_path, text, warns):
    folder = tmp_path / "etc/slurm"
    folder.mkdir(parents=True)
    (folder / "slurm.conf").write_text(text)
    (folder / "more.conf").write_text("PropagateResourceLimitsExcept=MEMLOCK")
    node = facts(infiniband())
    result = judge(replace(node, limits=replace(node.limits, slurm=limits.read(Tree(str(tmp_path))).slurm)))
    assert "limits.slurm" in [found.check for found in having(result, "warn" if warns else "pass")]

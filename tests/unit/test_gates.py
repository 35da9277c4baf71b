"""When a gate drains. The controller is simulated here; tests/lab/test_gates.py has the real one."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.nodes import facts, having, infiniband, judge

from rdmakit.facts import limits
from rdmakit.facts.tree import Tree
from rdmakit.frozen import replace
from rdmakit.gates import policy
from rdmakit.gates.slurm import Node, Slurm

READY, BROKEN, NO_MANAGER = (judge(facts(infiniband(state=state))) for state in ("ACTIVE", "DOWN", "INIT"))
UNKNOWN = judge(facts(infiniband()), level="quick")
IDLE, DRAINED = frozenset({"IDLE"}), frozenset({"IDLE", "DRAIN"})


class Simulated(Slurm):
    def __init__(self, nodes, name):
        super().__init__(name=name)
        self.nodes = nodes

    def everyone(self):
        time.sleep(random.random() / 100)
        return list(self.nodes.values())

    def own(self):
        return self.nodes[self.name]

    def update(self, State=None, **texts):
        time.sleep(random.random() / 100)
        changes = {"states": DRAINED if State == "DRAIN" else IDLE, "reason": ""} if State else {}
        self.nodes[self.name] = replace(self.own(), **{**changes, **{key.lower(): text for key, text in texts.items()}})


@pytest.mark.parametrize(
    ("result", "reason", "afterwards"),
    [
        (BROKEN, "", "rdmakit: port.state mlx5_0:1: The port has no link"),
        (NO_MANAGER, "", ""),
        (UNKNOWN, "", ""),
        (UNKNOWN, "rdmakit: earlier", "rdmakit: earlier"),
        (READY, "rdmakit: earlier", ""),
        (READY, "bad fan", "bad fan"),
        (BROKEN, "bad fan", "bad fan"),
        (READY, "rdmakit upgrade: in progress", "rdmakit upgrade: in progress"),
    ],
)
def test_only_a_nodes_own_fault_drains_and_only_our_own_drain_is_resumed(result, reason, afterwards):
    nodes = {"a": Node("a", DRAINED if reason else IDLE, reason)}
    policy.enforce(Simulated(nodes, "a"), result, "1", resume=True)
    assert (nodes["a"].drained, nodes["a"].reason[: len(afterwards)]) == (bool(afterwards), afterwards)


def test_a_hundred_nodes_that_fail_at_once_stay_within_the_cap():
    nodes = {f"n{number}": Node(f"n{number}", IDLE, comment="rack 7") for number in range(100)}

    def check(name):
        policy.enforce(Simulated(nodes, name), BROKEN, "5%", resume=True)

    for at_once in (100, 8, 4, 1):
        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(check, nodes))
        assert sum(node.drained for node in nodes.values()) <= 5
    assert sum(node.drained for node in nodes.values()) == 5
    assert {node.comment for node in nodes.values()} == {"rack 7"}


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

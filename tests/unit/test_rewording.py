"""The words of findings, probe outcomes and job problems are for people. Other words change no decision."""

import time
from contextlib import contextmanager
from itertools import count, product

import pytest
from support import broken_nodes
from support.captures import write
from support.inventory import dpkg_status, settings
from support.nodes import LIB, card, facts, having, infiniband, judge
from support.plans import RunningNode

from rdmakit.base.isolation import JobResult
from rdmakit.checks import engine, registry
from rdmakit.explain.context import Context
from rdmakit.explain.evidence import EVIDENCE
from rdmakit.facts import gather
from rdmakit.facts.tree import Tree
from rdmakit.mesh import local_ports, pair_findings
from rdmakit.mesh.lockstep import PairOutcome
from rdmakit.mesh.peers import Peer
from rdmakit.mesh.rails import Hello, MeshPort
from rdmakit.model import matrix
from rdmakit.model.expectation import Expectation
from rdmakit.model.facts import OUT_OF_TIME, Device
from rdmakit.model.findings import Finding, Result
from rdmakit.model.probes import Outcome, Pyverbs
from rdmakit.packages.apt import Apt
from rdmakit.packages.manager import Change
from rdmakit.plans import stacks, userspace
from rdmakit.schedulers import drain_policy, faults
from rdmakit.schedulers.memory import Memory

TEXTS = {Finding: ("observed", "cause", "fix"), Outcome: ("detail",), Pyverbs: ("detail",), Device: ("problem",)}
SERIAL = count()
WORDINGS = {
    "each its own": lambda: f"text {next(SERIAL)}",
    "all alike": lambda: f"only silence: a plugin folder ran out of time at {LIB}/libibverbs/librdmacm.so.1",
}
EDITED = [
    Change("libibverbs1", f"{LIB}/libibverbs.so.1", False),
    Change("ibverbs-providers", f"{LIB}/libibverbs/libmlx5-rdmav34.so", False),
    Change("ibverbs-providers", "/etc/libibverbs.d/mlx5.driver", False),
]


@contextmanager
def reworded(wording):
    """Replace each text as its record is made, so that not even the check that wrote it sees it again."""

    def rewording(initialise, names):
        def reword(self, *given, **named):
            initialise(self, *given, **named)
            vars(self).update({name: wording() for name in names if getattr(self, name) not in ("", OUT_OF_TIME)})

        return reword

    with pytest.MonkeyPatch.context() as patch:
        for kind, names in TEXTS.items():
            patch.setattr(kind, "__init__", rewording(kind.__init__, names))
        yield


def without_words(found):
    return found and {name: value for name, value in vars(found).items() if name not in TEXTS[Finding]}


def gate_decisions(result):
    drains = [bool(drain_policy.cause_to_drain_for(result, Memory(fabric_fault=seen))) for seen in (False, True)]
    memory = drain_policy.noting(result, Memory())
    return (
        (without_words(faults.stopping(result)), faults.is_fit(result), faults.keeps_flapping(result)),
        (drains, bool(memory.damage), memory.good_checks_to_go),
    )


def decisions(tree):
    """Return all that is decided about each broken node."""
    wanted, manager, decided = settings(), Apt(tree), {}
    stack = stacks.choose(tree, wanted, manager)
    for name, case in broken_nodes.cases(every=23):
        result = Result("check", "n1", case.level, case.source, tuple(engine.judge(case)))
        context = Context(case, result.findings, {})
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(local_ports, "probe", lambda case, _: case)  # Its probes have ended already.
            in_the_mesh = local_ports.local_ports_of(case, "quick")
        decided[name] = {
            "verdict": result.verdict,
            "findings": [without_words(found) for found in result.findings],
            "gates": gate_decisions(result),
            "plan": userspace.plan(tree, case, list(result.findings), wanted, manager, EDITED, stack),
            "explain": [EVIDENCE[cause](context).state for cause in ("library-broken", "library-misplaced")],
            "mesh": [without_words(found) for found in in_the_mesh.faults],
        }
    return decided


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    installed = dpkg_status(libibverbs1="", librdmacm1="", ibverbs_providers="", python3_pyverbs="")
    return Tree(str(write(tmp_path_factory.mktemp("node"), installed)))


@pytest.fixture(scope="module")
def as_written(tree):
    return decisions(tree)


def test_the_broken_nodes_fail_in_every_layer_and_lead_to_every_kind_of_decision(as_written):
    findings = [found for node in as_written.values() for found in node["findings"]]
    assert {found["check"].partition(".")[0] for found in findings if found["status"] == "fail"} == {*registry.LAYERS}
    assert {found["status"] for found in findings} == {"pass", "warn", "fail", "blocked", "skip", "unknown"}
    assert {found["effect"] for found in findings} == {"stops-jobs", "spares-jobs", "damages-data", "keeps-flapping"}
    assert {node["verdict"] for node in as_written.values()} == {"ready", "not-ready", "unknown"}
    assert as_written["a damaged plugin"]["plan"].reinstall == ["ibverbs-providers"]
    assert as_written["a misplaced librdmacm"]["explain"] == ["ruled-out", "confirmed"]


@pytest.mark.parametrize("wording", WORDINGS)
def test_other_words_change_no_verdict_no_root_cause_no_gate_and_no_plan(tree, as_written, wording):
    with reworded(WORDINGS[wording]):
        assert Finding("fail", "", observed="these words").observed != "these words"
        decided = decisions(tree)
    for name, expected in as_written.items():
        assert decided[name] == expected, name


@pytest.mark.parametrize("name", ["one line bans two modules", "the kernel lacks two modules"])
def test_one_obstacle_in_the_way_of_two_modules_is_one_cause(as_written, name):
    modules = [found for found in as_written[name]["findings"] if found["check"] == "module.loadable"]
    assert [found["status"] for found in modules if found["subject"] != "ib_umad"] == ["fail", "blocked"]


def test_two_narrow_slots_that_read_alike_are_two_causes():
    found = facts(infiniband(), pci=tuple(card(slot, width=8) for slot in broken_nodes.SLOTS))
    first, second = having(judge(found, captured=True), "fail")
    assert (first.observed, first.subject, second.subject) == (second.observed, *broken_nodes.SLOTS)


@pytest.mark.parametrize(("late", "status"), [(True, "unknown"), (False, "fail")])
def test_a_device_that_was_read_too_late_is_told_from_one_that_hangs_in_any_words(tmp_path, monkeypatch, late, status):
    def stopped(jobs, *_):
        return {name: JobResult([], "other words", late=late) for name in jobs}

    node = RunningNode(tmp_path, {"/sys/class/infiniband/mlx5_0/node_type": "1: CA"})
    monkeypatch.setattr(gather, "run_short_jobs", stopped)
    (device,) = gather.gather(node, Expectation(), time.monotonic() + 5).devices
    assert [found.status for found in judge(facts(device)).findings if found.check == "device.present"] == [status]


ENDINGS = {
    "ok": ("ok", None),
    "untested": ("untested", None),
    "failed": ("failed", None),
    **{failure: ("failed", failure) for failure in ("damage", "silence", "loss", "peer-gave-up")},
}


def between_two_nodes(here, there):
    """Return the findings and the mark for a rail on which a probe has ended so on each side."""
    own, theirs = (Outcome("delivery", "p", ENDINGS[end][0], end, failure=ENDINGS[end][1]) for end in (here, there))
    hello = Hello((MeshPort("p", probes=("delivery",)),))
    session = pair_findings.Evidence(session=JobResult([PairOutcome(own, theirs)]))
    peer = Peer("b", hello, True, (hello.offers * 2,))
    findings, marks = pair_findings.with_peer(pair_findings.Pair("a", "b", True), hello, peer, {"p": session})
    return [without_words(found) for found in findings], marks["p"][0]


@pytest.mark.parametrize("wording", WORDINGS)
def test_between_two_nodes_the_kind_of_failure_decides(wording):
    expected = {ends: between_two_nodes(*ends) for ends in product(ENDINGS, repeat=2)}
    with reworded(WORDINGS[wording]):
        assert {ends: between_two_nodes(*ends) for ends in expected} == expected
    marks = {ends: mark for ends, (_, mark) in expected.items()}
    assert (marks["silence", "ok"], marks["ok", "silence"]) == (matrix.NOT_RECEIVED, matrix.NOT_SENT)
    assert (marks["ok", "loss"], marks["loss", "damage"]) == (matrix.LOSS, matrix.DAMAGED)
    assert (marks["peer-gave-up", "untested"], marks["failed", "untested"]) == (matrix.UNKNOWN, matrix.FAILED)

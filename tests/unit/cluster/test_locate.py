"""Faults of the fabric in simulated results: they are named as such, and no healthy host is among the bad ones."""

import random
from functools import cache

import pytest
from support.clusters import GOOD
from support.nodes import facts, infiniband, roce

from rdmakit.base.frozen import replace
from rdmakit.checks.case import Case
from rdmakit.cluster.summary import NodeResults, summarise
from rdmakit.model.findings import Result
from rdmakit.model.matrix import Attachment, PortView, View
from rdmakit.node.profile import profile
from rdmakit.output import cluster, html

LEAF = 32
BAD_NODES = (70, 201)


@cache
def noise(count):
    """A number from 0 to 255 for each pair of hosts, the same from both sides."""
    draw = random.Random(count)
    rows = [draw.randbytes(count) for _ in range(count)]
    return [bytes(column[:one]) + rows[one][one:] for one, column in enumerate(zip(*rows, strict=True))]


def by_chance(count, one, rail, share, mark):
    table = bytes(ord(mark if (value + 37 * rail) % 256 < 256 * share else ".") for value in range(256))
    return bytearray(noise(count)[one].translate(table))


def overlay(row, marks, start, end):
    row[start:end] = bytes(
        new if new != ord(".") else old for old, new in zip(row[start:end], marks[start:end], strict=True)
    )


def spine(share=0.1, mark="l"):
    def apply(row, one, rail):
        lost, own = by_chance(len(row), one, rail, share, mark), one // LEAF * LEAF
        row[:own], row[own + LEAF :] = lost[:own], lost[own + LEAF :]

    return apply


def spine_by_destination(row, one, rail):
    for other in range(len(row)) if rail == 0 and one % LEAF == 5 else range(5, len(row) * (rail == 0), LEAF):
        row[other] = ord("x") if other // LEAF != one // LEAF else row[other]


def leaf(share=1, mark="x", *, inside=False):
    def apply(row, one, rail):
        if rail == 1:
            lost = by_chance(len(row), one, 5, share, mark)
            spans = [(0, 2 * LEAF), (3 * LEAF, len(row))] if one // LEAF == 2 else []
            for start, end in spans + [(2 * LEAF, 3 * LEAF)] * (inside or not spans):
                overlay(row, lost, start, end)

    return apply


def whole_rail(share=1, mark="x"):
    def apply(row, one, rail):
        if rail == 2:
            row[:] = by_chance(len(row), one, 6, share, mark)

    return apply


def nodes(share=1, mark="x"):
    def apply(row, one, rail):
        lost = by_chance(len(row), one, rail + 3, share, mark)
        for start, end in [(0, len(row))] if one in BAD_NODES else [(bad, bad + 1) for bad in BAD_NODES]:
            overlay(row, lost, start, end)

    return apply


def summary_of(faults, count=256, rails=3, *, cabled=False):
    hosts, results, cables = [f"gpu{number:04}" for number in range(count)], {}, {}
    for one, host in enumerate(hosts):
        ports = []
        for rail in range(rails):
            row, guid = bytearray(b"." * count), f"{one}.{rail}"
            for fault in faults:
                fault(row, one, rail)
            del row[one]
            ports.append(PortView(f"mlx5_{rail}:1", row.decode(), str(rail) * (count - 1), guid).as_stored())
            cables[guid] = Attachment(guid, f"leaf{rail}-{one // LEAF}", one % LEAF + 1)
        view = View((*hosts[:one], *hosts[one + 1 :]), tuple(ports))
        results[host] = NodeResults(mesh=Result("mesh", host, "full", "live", (), view=view))
    return summarise(results, cables if cabled else {})


def named(summary):
    return {found.check for found in summary.result.findings if found.status == "fail"}


def bad(summary):
    return tuple(int(host[3:]) for host in cluster.hosts_of(summary, good=False))


CASES = {
    "lossy spine": ([spine()], {"mesh.spine"}),
    "barely lossy spine": ([spine(1 / 256)], {"mesh.spine"}),
    "spine by path": ([spine(mark="n")], {"mesh.path"}),
    "spine by destination": ([spine_by_destination], {"mesh.spine"}),
    "all spines": ([spine(1, "x")], {"mesh.spine"}),
    "dead leaf": ([leaf(inside=True)], {"mesh.leaf"}),
    "leaf cut off": ([leaf()], {"mesh.partition"}),
    "lossy leaf": ([leaf(0.3, "l")], {"mesh.leaf"}),
    "dead rail": ([whole_rail()], {"mesh.rail"}),
    "lossy rail": ([whole_rail(0.4, "l")], {"mesh.rail"}),
    "dead nodes": ([nodes()], {"mesh.node"}),
    "lossy nodes": ([nodes(0.4, "l")], {"mesh.port"}),
    "together": (
        [spine(), leaf(inside=True), whole_rail(), nodes()],
        {"mesh.spine", "mesh.leaf", "mesh.rail", "mesh.node"},
    ),
    "together, all lossy": (
        [spine(0.05), leaf(0.5, "l"), whole_rail(0.4, "l"), nodes(0.6, "l")],
        {"mesh.spine", "mesh.leaf", "mesh.rail", "mesh.port"},
    ),
}


@pytest.mark.parametrize("cabled", [False, True], ids=["no topology", "topology"])
@pytest.mark.parametrize("size", [(256, 3), pytest.param((1024, 8), marks=pytest.mark.slow)], ids=["256", "1024"])
@pytest.mark.parametrize("case", CASES)
def test_a_fault_is_named_where_it_is_and_only_bad_nodes_are_bad_hosts(case, size, cabled):
    faults, checks = CASES[case]
    summary = summary_of(faults, *size, cabled=cabled)
    if cabled:
        checks = {"mesh.switch" if check in ("mesh.leaf", "mesh.partition") else check for check in checks}
    assert (named(summary), bad(summary)) == (checks, BAD_NODES if checks & {"mesh.node", "mesh.port"} else ())
    assert len(cluster.as_text(summary).splitlines()) < 300


def test_the_victims_of_a_leaf_are_in_neither_list_and_it_keeps_its_symptom():
    summary = summary_of([leaf(mark="m")])
    assert (len(cluster.hosts_of(summary, good=True)), bad(summary)) == (256 - LEAF, ())
    assert "smaller MTU" in summary.result.findings[0].cause
    assert "<summary>Rail mlx5_1:1: bad on gpu[" in (page := html.as_html(summary))
    assert "<summary>Rail mlx5_0:1</summary>" in page
    assert cluster.as_junit(summary_of([spine()])).count("<error") == 256


def test_bad_paths_that_all_begin_at_one_leaf_leave_the_other_hosts_ready():
    summary = summary_of([leaf(0.3, "n")])
    assert (named(summary), len(cluster.hosts_of(summary, good=True)), bad(summary)) == ({"mesh.path"}, 256 - LEAF, ())


def test_a_bad_port_is_named_with_its_switch_port():
    assert "leaf0-2 port 7" in summary_of([nodes()], cabled=True).result.findings[0].observed


def test_damaged_data_is_never_put_down_to_the_fabric():
    assert bad(summary_of([leaf(0.3, "d")])) == tuple(range(2 * LEAF, 3 * LEAF))


def test_128_infiniband_and_128_roce_nodes_with_like_names_are_all_ready():
    hosts, results = [f"gpu{number:03}" for number in range(256)], {}
    kinds = [profile(Case(facts(kind))) for kind in (infiniband(), roce(firmware="22.1"))]
    for one, host in enumerate(hosts):
        marks = "".join("." if other // 128 == one // 128 else "-" for other in range(256) if other != one)
        view = View((*hosts[:one], *hosts[one + 1 :]), (PortView("mlx5_0:1", marks, "0" * 255, expected=True),))
        check = Result("check", host, "full", "live", (GOOD,), profile=kinds[one // 128])
        results[host] = NodeResults(check, replace(check, kind="mesh", view=view))
    assert [found.observed for found in summarise(results, {}).result.findings] == ["256 of 256 are ready"]

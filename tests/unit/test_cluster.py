import socket
import time
from concurrent.futures import ProcessPoolExecutor

import pytest
from support.nodes import gid

from rdmakit.cluster.hostlist import expand
from rdmakit.cluster.judge import folded
from rdmakit.cluster.rendezvous import Meeting, join
from rdmakit.cluster.schedule import Offer, Source, leads, peers_of, rail_pairs, source_pair
from rdmakit.cluster.verdict import reasons_against
from rdmakit.errors import InputError
from rdmakit.findings import Finding, Result


def test_host_lists_expand_as_slurm_writes_them():
    assert expand("gpu[009-011],r[1-2]n[1,3] login") == [
        "gpu009",
        "gpu010",
        "gpu011",
        "login",
        "r1n1",
        "r1n3",
        "r2n1",
        "r2n3",
    ]


@pytest.mark.parametrize("text", ["n[1-", "n[3-1]", "n[a]", "n[]", "n[0-999999999]", "a[1-999]b[1-999]"])
def test_a_bad_host_list_is_refused(text):
    with pytest.raises(InputError, match="host list"):
        expand(text)


@pytest.mark.parametrize("count", [2, 3, 8, 9])
def test_every_pair_meets_once_with_one_leader_and_nobody_waits_in_a_circle(count):
    queues = {index: peers_of(index, count) for index in range(count)}
    met = 0
    while ready := [
        (a, peers[0]) for a, peers in queues.items() if peers and queues[peers[0]][0] == a and leads(a, peers[0])
    ]:
        for a, b in ready:
            assert not leads(b, a)
            del queues[a][0], queues[b][0]
            met += 1
    assert met == count * (count - 1) // 2


def offer(port, address=None, **options):
    return Offer(port, "Ethernet", sources=(Source(gid(1, address), 24),) if address else (), **options)


def names(pairs):
    return [(ours.port, theirs.port) for ours, theirs in pairs]


def test_ports_pair_by_declared_rail_then_by_subnet_and_never_by_name():
    assert names(
        rail_pairs((offer("a", rail="x"), offer("b", rail="y")), (offer("a", rail="y"), offer("b", rail="x")))
    ) == [("a", "b"), ("b", "a")]
    ours, theirs = (
        (offer("a", "10.1.0.1"), offer("b", "10.2.0.1")),
        (offer("a", "10.2.0.2"), offer("b", problem="down")),
    )
    assert names(rail_pairs(ours, theirs)) == [("a", "b"), ("b", "a")]
    assert not rail_pairs((Offer("a", "InfiniBand"),), (offer("a"),))


def test_of_several_addresses_the_one_on_the_peers_subnet_is_the_source():
    ours = Offer("a", sources=(Source(gid(3, "10.1.0.1"), 24), Source(gid(5, "10.2.0.1"), 24)))
    assert source_pair(ours, offer("b", "10.2.0.2"))[0].gid.index == 5


def meet(index, port, token, seconds):
    hosts = ["a", "b", "c"]
    addresses = {name: f"127.0.0.{number + 1}" for number, name in enumerate(hosts)}
    joined, absent = join(Meeting(hosts, index, token, port, addresses), time.monotonic() + seconds)
    return sorted(joined), absent


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_a_silent_or_babbling_stranger_does_not_keep_nodes_from_meeting(port):
    with ProcessPoolExecutor(3) as pool:
        first = pool.submit(meet, 0, port, b"t", 60)
        strangers = []
        for _ in range(600):
            try:
                strangers.append(socket.create_connection(("127.0.0.1", port)))
            except ConnectionRefusedError:
                time.sleep(0.05)
            if len(strangers) == 3:
                break
        strangers[1].sendall(b"GET / HTTP/1.0\r\n" * 100)
        strangers[2].sendall(b"rdmakit1" + (2).to_bytes(4, "big") + bytes(48))
        results = [first, *(pool.submit(meet, index, port, b"t", 60) for index in (1, 2))]
        assert [result.result() for result in results] == [([1, 2], {}), ([0, 2], {}), ([0, 1], {})]
    for stranger in strangers:
        stranger.close()


def test_a_stranger_with_an_endless_message_is_cut_off_and_changes_nothing(port):
    with ProcessPoolExecutor(3) as pool:
        first = pool.submit(meet, 0, port, b"t", 60)
        deadline = time.monotonic() + 30
        while (stranger := socket.socket()).connect_ex(("127.0.0.1", port)):
            stranger.close()
            assert time.monotonic() < deadline
            time.sleep(0.05)
        with stranger, pytest.raises(ConnectionError):
            stranger.sendall(b"rdmakit1" + bytes(256 << 20))
        results = [first, *(pool.submit(meet, index, port, b"t", 60) for index in (1, 2))]
        assert [result.result() for result in results] == [([1, 2], {}), ([0, 2], {}), ([0, 1], {})]


def test_a_node_with_another_token_is_kept_out_and_the_reason_is_given(port):
    with ProcessPoolExecutor(3) as pool:
        results = list(pool.map(meet, range(3), [port] * 3, [b"t", b"wrong", b"t"], [4] * 3))
    assert [joined for joined, _ in results] == [[2], [], [0]]
    assert "another token" in results[0][1][1]


def view(*findings):
    return Result("mesh", "", "full", "live", findings)


def test_one_bad_node_does_not_fail_the_nodes_that_reach_each_other():
    good = Finding("pass", "", check="mesh.rc")
    bad = {name: Finding("fail", "", check="mesh.rc", hosts=(name, "c")) for name in "ab"}
    meshes = {"a": view(good, bad["a"]), "b": view(good, bad["b"]), "c": view(*bad.values())}
    assert [bool(reasons_against(name, view(good), meshes)) for name in "abc"] == [False, False, True]


def test_a_host_that_exchanged_data_with_nobody_is_not_ready():
    meshes = {"a": view(Finding("unknown", "b", check="mesh.join", hosts=("b",))), "b": None}
    assert "could not tell" in reasons_against("a", view(Finding("pass", "")), meshes)[0]


def test_among_many_peers_passes_are_counted_and_failures_kept():
    findings = [Finding("fail" if peer == 3 else "pass", f"a <-> {peer}", check="mesh.rc") for peer in range(20)]
    assert [(found.status, found.observed or found.subject) for found in folded(findings, 20)] == [
        ("pass", "19 pairs of ports"),
        ("fail", "a <-> 3"),
    ]

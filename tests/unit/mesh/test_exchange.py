"""The real exchange between processes on loopback: with strangers, late nodes and dying ones."""

import json
import multiprocessing
import os
import random
import signal
import socket
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager

import pytest
from support import wire
from support.clusters import TOKEN
from support.nodes import facts, infiniband

from rdmakit import cli
from rdmakit.cluster.links import as_bits, connected
from rdmakit.mesh.exchange import Exchange, Watcher
from rdmakit.mesh.rendezvous import MeshRun, Rendezvous
from rdmakit.mesh.schedule import relays_of

FORK = multiprocessing.get_context("fork")


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def addresses_of(count):
    return {f"n{number:03}": f"127.0.{number // 200}.{number % 200 + 1}" for number in range(count)}


@contextmanager
def joined(index, port, count=3, token=b"t", watcher=None):
    addresses = addresses_of(count)
    mesh_run = MeshRun(list(addresses), index, token, port, addresses)
    with (
        closing(Rendezvous(mesh_run)) as rendezvous,
        closing(Exchange(mesh_run, rendezvous, watcher or Watcher())) as one,
    ):
        yield one


def meet(index, port, token=b"t", seconds=60, delay=0, watcher=None):
    time.sleep(delay)
    with joined(index, port, token=token, watcher=watcher) as exchange:
        heard = exchange.tell_all(int, 10 * index, time.monotonic() + seconds, "")
        return heard, dict(exchange.gone) if len(heard) < 2 else {}


ALL_MET = [({1: 10, 2: 20}, {}), ({0: 0, 2: 20}, {}), ({0: 0, 1: 10}, {})]


def stranger(port):
    deadline = time.monotonic() + 30
    while (link := socket.socket()).connect_ex(("127.0.0.1", port)):
        link.close()
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return link


def test_silent_or_babbling_strangers_do_not_keep_nodes_from_meeting(port):
    with ProcessPoolExecutor(3, FORK) as pool:
        first = pool.submit(meet, 0, port)
        strangers = [stranger(port) for _ in range(400)]
        strangers[-2].sendall(b"GET / HTTP/1.0\r\n" * 100)
        strangers[-1].sendall(b"rdmakit2" + (2).to_bytes(4, "big") + bytes(48))
        results = [first, *(pool.submit(meet, index, port) for index in (1, 2))]
        assert [result.result() for result in results] == ALL_MET
    for link in strangers:
        link.close()


def test_a_stranger_with_an_endless_message_is_cut_off_and_changes_nothing(port):
    with ProcessPoolExecutor(3, FORK) as pool:
        first = pool.submit(meet, 0, port)
        with stranger(port) as link, pytest.raises(ConnectionError):
            link.sendall(b"rdmakit2" + bytes(256 << 20))
        results = [first, *(pool.submit(meet, index, port) for index in (1, 2))]
        assert [result.result() for result in results] == ALL_MET


def test_a_node_with_another_token_is_kept_out_and_the_reason_is_given(port):
    with ProcessPoolExecutor(3, FORK) as pool:
        results = list(pool.map(meet, range(3), [port] * 3, [b"t", b"wrong", b"t"], [3] * 3))
    assert [heard for heard, _ in results] == [{2: 20}, {}, {0: 0}]
    assert "another token" in results[0][1][1]


def test_the_first_node_to_give_up_on_a_dead_one_ends_the_wait_for_all(port):
    with ProcessPoolExecutor(2, FORK) as pool:
        results = list(pool.map(meet, (0, 1), [port] * 2, [b"t"] * 2, (3, 3600), (0, 1), timeout=120))
    assert [(heard, list(gone)) for heard, gone in results] == [({1: 10}, [2]), ({0: 0}, [2])]


class Controller(Watcher):
    def not_started(self):
        return {"n002"}


def test_nobody_waits_for_a_host_of_which_one_node_was_told_that_it_did_not_start(port):
    with ProcessPoolExecutor(2, FORK) as pool:
        done = [
            pool.submit(meet, 0, port, seconds=3600, watcher=Controller()),
            pool.submit(meet, 1, port, seconds=3600),
        ]
        assert [list(one.result(120)[1]) for one in done] == [[2], [2]]


def three_rounds(index, port):
    with joined(index, port) as exchange:
        exchange.barrier(time.monotonic() + 60, "")
        time.sleep(4 * (index == 1))
        letters = exchange.tell_each(str, {(index + 2) % 3: [f"from {index}"]}, time.monotonic() + 2, "")
        last = exchange.tell_all(int, index, time.monotonic() + 60, "")
        return letters if index != 1 else None, last


@pytest.mark.integration
def test_a_node_that_hangs_is_waited_for_once_and_puts_nobody_else_out_when_it_wakes(port):
    with ProcessPoolExecutor(3, FORK) as pool:
        results = list(pool.map(three_rounds, range(3), [port] * 3))
    assert results == [({2: ()}, {2: 2}), (None, {}), ({0: ("from 0",)}, {0: 0})]


@pytest.mark.parametrize("count", [2, 3, 13, 14, 64, 256, 1024])
def test_relays_are_mutual_and_few_and_keep_the_survivors_connected(count):
    relays = [relays_of(index, count) for index in range(count)]
    assert all(index in relays[other] for index in range(count) for other in relays[index])
    assert len(relays[0]) in (11, 12) if count > 13 else len(relays[0]) == count - 1
    draw = random.Random(count)
    for dead in (*(draw.sample(range(count), count // 4) for _ in range(5)), range(count // 2)):
        alive = as_bits(set(range(count)) - set(dead))
        assert connected(as_bits([one, *relays[one]]) & alive for one in range(count) if one not in dead) == [alive]


def node(host, folder, port):
    os.environ["RDMAKIT_TOKEN"] = TOKEN
    wire.connect(host, facts(infiniband()))
    addresses = json.loads((folder / "addresses").read_text())
    options = ["--hosts", ",".join(addresses), "--self", host, "--addresses", folder / "addresses", "--port", port]
    options += [
        "--merge",
        "--format",
        "json",
        "--output",
        folder / f"{host}.json",
        "--join-timeout",
        20 + len(addresses) / 3,
    ]
    os._exit(cli.main(["mesh", *map(str, options)]))


def run_and_kill(folder, port, count, moments):
    """Return the exit codes, and the seconds that the run took."""
    folder.mkdir()
    (folder / "addresses").write_text(json.dumps(addresses_of(count)))
    processes = {host: FORK.Process(target=node, args=(host, folder, port)) for host in addresses_of(count)}
    start = time.monotonic()
    for process in processes.values():
        process.start()
    for host in sorted(moments, key=moments.get):
        time.sleep(max(0, start + moments[host] - time.monotonic()))
        if processes[host].is_alive():
            os.kill(processes[host].pid, signal.SIGKILL)
    for process in processes.values():
        process.join(900)
    return {host: process.exitcode for host, process in processes.items()}, time.monotonic() - start


@pytest.mark.integration
@pytest.mark.parametrize("count", [30, pytest.param(256, marks=pytest.mark.slow)])
def test_with_a_tenth_of_the_nodes_killed_at_random_moments_every_survivors_result_arrives(tmp_path, port, count):
    codes, seconds = run_and_kill(tmp_path / "whole", port, count, {})
    assert set(codes.values()) == {0}
    draw, hosts = random.Random(count), list(addresses_of(count))
    doomed = [hosts[0], *draw.sample(hosts[1:], count // 10 - 1)]  # The first host would have printed the verdict.
    codes, _ = run_and_kill(tmp_path / "hit", port, count, {host: draw.uniform(0.1, 0.8) * seconds for host in doomed})
    survivors = [host for host in hosts if host not in doomed]
    assert {codes[host] for host in survivors} == {3}
    nodes = json.loads((tmp_path / "hit" / f"{survivors[0]}.json").read_text())["nodes"]
    assert [host for host in survivors if nodes[host]["verdict"] != "ready"] == []
    assert "not-ready" not in {node["verdict"] for node in nodes.values()}


def with_one_reset(index, port):
    with joined(index, port, count=6) as exchange:
        for _ in range(3):
            exchange.barrier(time.monotonic() + 60, "")
            time.sleep(0.3)
        if index == 0:
            next(iter(exchange._relays.values())).link.shutdown(socket.SHUT_RDWR)
        exchange.barrier(time.monotonic() + 60, "")
        return len(exchange.tell_all(int, index, time.monotonic() + 60, ""))


@pytest.mark.integration
def test_the_end_of_one_connection_puts_nobody_out(port):
    with ProcessPoolExecutor(6, FORK) as pool:
        assert list(pool.map(with_one_reset, range(6), [port] * 6)) == [5] * 6

"""What is made of the datagrams that arrive, and how many flows cover the paths."""

import random

import pytest

from rdmakit.mesh import arrivals, paths
from rdmakit.mesh.arrivals import COPIES, Arrivals, datagram

NONCE = b"12345678"


def mark_after(arrives, flows=327, *, many_paths=True):
    """Go through the passes. `arrives` is asked for each datagram, with its flow and whether it is large."""
    log, probes = Arrivals(NONCE), arrivals.probes_of(flows, large=True)
    for number, copies in enumerate(COPIES):
        for probe in log.missing(7, probes, number) * copies:
            if arrives(arrivals.flow_of(probe), arrivals.is_large(probe)):
                log.add(datagram(NONCE, 7, probe, number, 256))
    return log.mark(7, probes, many_paths=many_paths)


@pytest.mark.parametrize(
    ("loss", "marks"),
    [
        (lambda flow, large: 0, "."),
        (lambda flow, large: 0.002, "."),
        (lambda flow, large: 1, "<"),
        (lambda flow, large: large, "m"),
        (lambda flow, large: 0.2, "l"),
        (lambda flow, large: 0.9, "l"),
        (lambda flow, large: 0.4 if large else 0.02, "l"),
        (lambda flow, large: flow % 2, "n"),
        (lambda flow, large: flow % 16 == 0, "n"),
        (lambda flow, large: flow == 5, "n"),
        (lambda flow, large: large and flow % 8 == 0, "n"),
        (lambda flow, large: 0.5 * (flow % 8 == 0), "n"),
    ],
    ids=[
        *("whole", "a stray drop", "silence", "small MTU", "bad cable", "very bad cable", "bit errors"),
        *("one of two paths", "one of 16 paths", "one flow", "a path with a small MTU", "a lossy path"),
    ],
)
def test_loss_on_some_paths_is_told_from_loss_on_all(loss, marks):
    draw = random.Random(1)
    assert {mark_after(lambda *datagram: draw.random() >= loss(*datagram)) for _ in range(10)} == set(marks)


def test_where_there_is_one_path_no_loss_is_a_bad_path():
    assert mark_after(lambda flow, _: flow, flows=2, many_paths=False) == "l"


def test_a_changed_byte_is_damage_or_at_least_no_arrival_and_a_strangers_datagram_is_nothing():
    draw, whole = random.Random(2), datagram(NONCE, 7, 0, 0, 1024)
    for at in (*range(24), *draw.sample(range(24, 1024), 50)):
        log = Arrivals(NONCE)
        log.add(whole[:at] + bytes([whole[at] ^ 1 << draw.randrange(8)]) + whole[at + 1 :])
        log.add(datagram(b"87654321", 7, 0, 0, 1024))
        log.add(draw.randbytes(draw.randrange(40)))
        log.add(whole[: draw.randrange(21)])
        assert log.mark(7, [0], many_paths=False) == ("<" if at < 21 else "d")


@pytest.mark.parametrize(
    ("inward", "outward", "mark"),
    [*zip("..<<ln?pd.", ".<.<nl<<pp", ".><xnn?pdq", strict=True)],
)
def test_both_directions_make_one_mark(inward, outward, mark):
    assert arrivals.both_ways(inward, outward) == mark


@pytest.mark.parametrize("count", [2, 8, 32])
def test_the_flows_cover_each_path_as_often_as_is_stated(count):
    draw, flows = random.Random(count), paths.flows_to_cover(count)
    missed = sum(len(set(draw.choices(range(count), k=flows))) < count for _ in range(3000))
    assert (missed <= 9, paths.coverage(count, flows) >= 0.999 > paths.coverage(count, flows - 1)) == (True, True)


def test_every_flow_of_a_port_has_a_source_port_of_its_own_and_few_reach_each_sixteenth_of_the_range():
    ports = [paths.udp_port_of_label(paths.label_of(flow)) for flow in range(paths.flows_to_cover(1024))]
    assert (len(set(ports)), min(ports) > 0xC000, max(ports) <= 0xFFFF) == (len(ports), True, True)
    assert len({port >> 10 for port in ports[:100]}) == len({port % 16 for port in ports[:100]}) == 16

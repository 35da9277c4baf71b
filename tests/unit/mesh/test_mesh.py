import pytest
from support.nodes import gid

from rdmakit.base.errors import InputError
from rdmakit.base.hostlist import expand
from rdmakit.mesh.pair_findings import folded
from rdmakit.mesh.pair_probes import SCRIPTS
from rdmakit.mesh.rails import MeshPort, Source, rail_pairs, source_pair
from rdmakit.mesh.schedule import few_peers_of, leads, peers_of, round_of
from rdmakit.mesh.session import probes_between
from rdmakit.model.findings import Finding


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


@pytest.mark.parametrize("count", [2, 3, 4, 5, 16, 127, 1024])
@pytest.mark.parametrize("sample", [2, 4, 7, 16])
def test_a_sample_is_mutual_covers_every_node_and_takes_rounds_of_disjoint_pairs_that_do_not_grow(count, sample):
    peers = [peers_of(index, count, sample) for index in range(count)]
    rounds = [[round_of(index, peer, count) for peer in peers[index]] for index in range(count)]
    for index, own in enumerate(peers):
        assert min(count - 1, sample - 1) <= len(own) <= sample + 1
        assert (index + 1) % count in own
        assert all(index in peers[peer] for peer in own)
        assert set(few_peers_of(index, count, sample)) <= set(own)
        assert len(set(rounds[index])) == len(own)
    assert len(set().union(*rounds)) <= 3 * (sample + 1) // 2


def test_what_loads_a_subnet_manager_or_a_switch_is_sampled():
    def left_out(ours, theirs, sampled):
        return set(SCRIPTS) - set(probes_between(ours, theirs, sampled=sampled))

    infiniband = MeshPort("a", "InfiniBand", probes=tuple(SCRIPTS))
    one, near, far = (
        roce_port("a", address, probes=tuple(SCRIPTS)) for address in ("10.1.0.1", "10.1.0.2", "10.2.0.1")
    )
    assert left_out(infiniband, infiniband, False) == {"rdma_cm", "multicast"}
    assert left_out(infiniband, infiniband, True) == left_out(one, near, True) == set()
    assert left_out(one, near, False) == left_out(one, far, True) == {"multicast"}


def roce_port(port, address=None, **options):
    return MeshPort(port, "Ethernet", sources=(Source(gid(1, address), 24),) if address else (), **options)


def names(pairs):
    return [(ours.port, theirs.port) for ours, theirs in pairs]


def test_ports_pair_by_declared_rail_then_by_subnet_and_never_by_name():
    assert names(
        rail_pairs(
            (roce_port("a", rail="x"), roce_port("b", rail="y")), (roce_port("a", rail="y"), roce_port("b", rail="x"))
        )
    ) == [("a", "b"), ("b", "a")]
    ours, theirs = (
        (roce_port("a", "10.1.0.1"), roce_port("b", "10.2.0.1")),
        (roce_port("a", "10.2.0.2"), roce_port("b", problem="down")),
    )
    assert names(rail_pairs(ours, theirs)) == [("a", "b"), ("b", "a")]
    assert not rail_pairs((MeshPort("a", "InfiniBand"),), (roce_port("a"),))


def test_of_several_addresses_the_one_on_the_peers_subnet_is_the_source():
    ours = MeshPort("a", sources=(Source(gid(3, "10.1.0.1"), 24), Source(gid(5, "10.2.0.1"), 24)))
    assert source_pair(ours, roce_port("b", "10.2.0.2"))[0].gid.index == 5


def test_among_many_peers_passes_are_counted_and_failures_kept():
    findings = [Finding("fail" if peer == 3 else "pass", f"a <-> {peer}", check="mesh.rc") for peer in range(20)]
    assert [(found.status, found.observed or found.subject) for found in folded(findings, 20)] == [
        ("pass", "19 pairs of ports"),
        ("fail", "a <-> 3"),
    ]

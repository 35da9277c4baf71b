"""All-pairs reachability of four lab nodes, against ibv_rc_pingpong pair by pair over open SSH connections."""

import statistics
import sys
import time
from itertools import combinations

from support.lab import Lab, kept_or_new

ROUNDS = 5
NODES = ("n1", "n2", "n3", "n4")
STOCK = "ibv_rc_pingpong -d rxe0 -g 1 -s 1024 -n 100 -e"


def stock(lab: Lab) -> float:
    start = time.monotonic()
    for server, client in combinations(NODES, 2):
        done = lab.together({server: STOCK, client: f"for _ in $(seq 50); do {STOCK} {server} && exit; done; false"})
        if any(one.returncode for one in done.values()):
            sys.exit(f"ibv_rc_pingpong failed: {done}")
    return time.monotonic() - start


def ours(lab: Lab) -> tuple[float, float]:
    """Return the seconds of the whole command, and of its part after the nodes have met."""
    start = time.monotonic()
    reports = lab.mesh(nodes=NODES, arguments="--level quick").values()
    whole = time.monotonic() - start
    if any(report.code for report in reports):
        sys.exit(f"the mesh failed: {reports}")
    return whole, max(report.document["view"]["seconds"] for report in reports)


def floor(lab: Lab) -> float:
    start = time.monotonic()
    lab.together(dict.fromkeys(NODES, "python3 -I -c 'import pyverbs.qp, pyverbs.device'"))
    return time.monotonic() - start


def main() -> None:
    with kept_or_new(nodes=4) as lab:
        rounds = [(stock(lab), floor(lab), *ours(lab)) for _ in range(ROUNDS)]
    theirs, least, whole, met = (statistics.median(times) for times in zip(*rounds))
    print(f"ibv_rc_pingpong, six pairs in turn: {theirs:.1f} s")
    print(f"only importing pyverbs on the four: {least:.1f} s, ratio {least / theirs:.2f}")
    print(f"mesh, once the nodes have met: {met:.1f} s, ratio {met / theirs:.2f}")
    print(f"mesh, with its start-up and checks: {whole:.1f} s, ratio {whole / theirs:.2f}")


if __name__ == "__main__":
    main()

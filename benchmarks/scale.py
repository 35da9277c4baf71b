"""One node's cost in a large mesh against release 0.1.0's, the cost of a peer on soft-RoCE, and a model from both.

With the argument `simulated` it leaves out the lab and the model.
"""

import sys
import tempfile
from pathlib import Path

from support.lab import ROOT, export_verifier, kept_or_new, succeed

RELEASE = "1beacf4"
SMALL, LARGE, RAILS = 103, 1024, 8


def simulated(count: int, verifier: Path) -> tuple[float, float]:
    """Return the CPU seconds and the megabytes of one node among so many."""
    path = {"PYTHONPATH": f"{verifier}:{ROOT / 'tests'}"}
    seconds, megabytes = succeed(sys.executable, "-S", "-m", "support.simulated_peers", count, env=path).split()
    return float(seconds), float(megabytes)


def on_soft_roce() -> tuple[float, float]:
    """Return the seconds for one more peer of a port, and for the whole traffic between two nodes on one rail."""
    with kept_or_new(nodes=2) as lab:
        peer = float(lab.sh("n1", lab.put("n1", "sweep_itself.py")))
        return peer, max(report.document["view"]["seconds"] for report in lab.mesh().values())


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        verifiers = {"today": ROOT / "verify", RELEASE: export_verifier(Path(scratch) / "old", RELEASE)}
        figures = {name: [simulated(count, path) for count in (SMALL, LARGE)] for name, path in verifiers.items()}
    for name, (small, large) in figures.items():
        print(f"{name}: {LARGE - 1} peers take {large[0]:.1f} s of CPU and {large[1]:.0f} MB", end="; ")
        print(f"against a tenth of them, {large[0] / small[0]:.1f} and {large[1] / small[1]:.1f} times as much")
    if sys.argv[1:] == ["simulated"]:
        return
    peer, pair = on_soft_roce()
    print(f"on soft-RoCE: {1000 * peer:.1f} ms for a peer of a port; {pair:.1f} s for two nodes with one rail")
    for count in (LARGE, 10_000):
        # The node's own code runs in one process, and its ports side by side. Only a session takes the rails in turn.
        growing = figures["today"][1][0] * count / LARGE + peer * count
        print(f"model for {count} nodes with {RAILS} rails: {growing + pair:.0f} to {growing + pair * RAILS:.0f} s")


if __name__ == "__main__":
    main()

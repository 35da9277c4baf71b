"""`rdmakit report` on simulated results of all pairs on 8 rails, at two sizes with ten times as many pairs."""

import os
import sys
import tempfile
import time
from pathlib import Path

from support.clusters import write_cluster

SIZES = (324, 1024)


def outcome(one: int, other: int, rail: int) -> str:
    """Plant a bad node, a bad port, a bad pair, and a group of 32 ports that is cut off."""
    pair = (one, other)
    split = rail == 5 and (64 <= one < 96) != (64 <= other < 96)
    return (
        "x"
        if 7 in pair or (rail == 3 and 100 in pair) or (rail == 0 and pair in ((9, 200), (200, 9))) or split
        else "."
    )


def measure(size: int, folder: Path) -> tuple[float, float]:
    """Return the seconds and the peak megabytes of writing the page."""
    write_cluster(folder, [f"gpu{number:04}" for number in range(size)], 8, outcome)
    command = [sys.executable, "-m", "rdmakit", "report", str(folder), "--format=html", f"--output={folder}/page.html"]
    start = time.monotonic()
    _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.executable, command), 0)
    seconds = time.monotonic() - start
    page = (folder / "page.html").read_text()
    named = [page.count(f"<td>mesh.{kind}<") for kind in ("node", "port", "pair", "partition")]
    if os.waitstatus_to_exitcode(status) != 1 or named != [1, 1, 1, 1]:
        sys.exit(f"the planted faults were not each named once: {named}")
    return seconds, usage.ru_maxrss / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        small, large = (measure(size, Path(folder) / str(size)) for size in SIZES)
    print(f"report on {SIZES[1]} nodes: {large[0]:.1f} s, {large[1]:.0f} MB")
    print(f"for 10 times the pairs: {large[0] / small[0]:.1f} times the time, {large[1] / small[1]:.1f} the memory")


if __name__ == "__main__":
    main()

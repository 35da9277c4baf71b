"""The controller's CPU time for the `verify` playbook over a stub connection, with ten times as many hosts."""

import resource
import sys
import tempfile
from pathlib import Path

from support.clusters import answers, play_verify


def seconds(count: int) -> float:
    hosts = [f"gpu{number:04}" for number in range(count)]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with tempfile.TemporaryDirectory() as work:
        output = play_verify(Path(work), hosts, answers(hosts)).succeeded().output
    if f"({count} ready" not in output:
        sys.exit(output[-3000:])
    return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


def main() -> None:
    fewer = int(sys.argv[1]) if sys.argv[1:] else 100
    small, large = seconds(fewer), seconds(10 * fewer)
    print(f"{fewer} hosts: {small:.0f} s; {10 * fewer} hosts: {large:.0f} s; ratio {large / small:.1f}, target 12")


if __name__ == "__main__":
    main()

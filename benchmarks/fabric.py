"""`rdmakit fabric` against the diagnostic tools that it calls, on a simulated fat tree of 2,048 hosts."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from support.ibsim import simulated

ROUNDS = 5


def seconds(commands: list[list[str]]) -> float:
    start = time.monotonic()
    for command in commands:
        subprocess.run(command, capture_output=True, check=True)
    return time.monotonic() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as name, simulated(Path(name)) as subnet:
        folder, ours = Path(name), [subnet.command()]
        (folder / "calls").write_text("")
        seconds(ours)
        theirs = [f"{folder}/bin/{line}".split() for line in (folder / "calls").read_text().splitlines()]
        rounds = [(seconds(ours), seconds(theirs)) for _ in range(ROUNDS)]
    whole, tools = (statistics.median(times) for times in zip(*rounds))
    print(f"fabric {whole:.2f} s, its {len(theirs)} tool calls {tools:.2f} s, ratio {whole / tools:.2f}")


if __name__ == "__main__":
    main()

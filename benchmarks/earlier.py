"""`rdmakit check` on a healthy lab node, against the same at an earlier commit: `earlier.py COMMIT`."""

import shlex
import statistics
import sys
import tempfile
from pathlib import Path

from check import seconds, show
from startup import COMMAND
from support.lab import export_verifier, kept_or_new

ROUNDS = 15
TARGETS = {"quick": 1.0, "full": 1.1}


def main(commit: str) -> None:
    with kept_or_new(nodes=1) as lab, tempfile.TemporaryDirectory() as work:
        for name, version in (("new", None), ("old", commit)):
            lab.send_folder("n1", export_verifier(Path(work, name), version), f"/opt/{name}")
        for level, target in TARGETS.items():
            commands = [
                f"python3 -I -c {shlex.quote(COMMAND)} /opt/{name} check --level {level}" for name in ("new", "old")
            ]
            rounds = [[seconds(lab, command) for command in commands] for _ in range(ROUNDS)]
            now, before = map(statistics.median, zip(*rounds))
            show(f"check --level {level}", now, f"at {commit}", before, target)


if __name__ == "__main__":
    main(*sys.argv[1:])

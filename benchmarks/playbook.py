"""`site` with nothing to change and without verification, against a play of 25 pings on the same nodes."""

import json
import statistics
import time

from support.lab import BIN, kept_or_new, succeed

ROUNDS = 3
PINGS = [{"hosts": "all", "gather_facts": False, "become": True, "tasks": [{"ansible.builtin.ping": None}] * 25}]


def main() -> None:
    with kept_or_new(nodes=2) as lab:
        (lab.home / "pings.yml").write_text(json.dumps(PINGS))
        start = (BIN / "ansible-playbook", "-i", lab("inventory").strip())
        site, pings = (*start, "rdmakit.stack.site", "--skip-tags=verify"), (*start, lab.home / "pings.yml")

        def seconds(command: tuple[object, ...]) -> float:
            began = time.monotonic()
            if succeed(*command).count(" changed=0 ") != 2:
                raise SystemExit("the play changed something: remove the saved lab")
            return time.monotonic() - began

        succeed(*site)  # A kept lab may be older than the roles.
        rounds = [(seconds(site), seconds(pings)) for _ in range(ROUNDS)]
    ours, theirs = (statistics.median(times) for times in zip(*rounds))
    print(f"site with nothing to change: {ours:.0f} s; 25 pings: {theirs:.0f} s; ratio {ours / theirs:.2f}, target 1.5")


if __name__ == "__main__":
    main()

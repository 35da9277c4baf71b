"""The CPU time of `rdmakit validate` for eight templated rails a host, against the playbooks' task that validates."""

import resource
import tempfile
from pathlib import Path

from support.lab import BIN, ROOT, succeed

PLAY = "- {hosts: all, gather_facts: false, tasks: [rdmakit.stack.validate: ]}\n"


def seconds(*command: object) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    succeed(*command)
    return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


def main() -> None:
    example = (ROOT / "inventory/routed-roce.yml").read_text()
    with tempfile.TemporaryDirectory() as name:
        few, many, play = (Path(name, file) for file in ("few.yml", "many.yml", "play.yml"))
        few.write_text(example.replace("001:128", "001:100"))
        many.write_text(example.replace("001:128", "0001:1000"))
        play.write_text(PLAY)
        small, large = (seconds(BIN / "rdmakit", "validate", path) for path in (few, many))
        played = seconds(BIN / "ansible-playbook", "-i", few, play)
    print(f"100 hosts: validate {small:.1f} s, the play {played:.1f} s, ratio {small / played:.2f}")
    print(f"1000 hosts: validate {large:.1f} s, ratio to 100 hosts {large / small:.1f}")


if __name__ == "__main__":
    main()

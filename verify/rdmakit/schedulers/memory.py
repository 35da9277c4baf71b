"""What a gate remembers from one check to the next."""

import json
from contextlib import suppress

from ..base import files, records
from ..base.errors import InputError
from ..base.frozen import frozen

PATH = "/var/lib/rdmakit/gate.json"
GOOD_CHECKS = 3


@frozen
class Memory:
    """Slurm's reason for a drain tells of damage too, for a node that keeps no files over a reboot."""

    holds: bool = False  # The node is out of service on our account.
    damage: str = ""  # The finding, if it has damaged data. It is forgotten once an admin has resumed the node.
    good_checks_to_go: int = GOOD_CHECKS
    fabric_fault: bool = False  # The last check saw a fault outside the node.


def read(path: str = PATH) -> Memory:
    with suppress(InputError):
        return records.load(Memory, files.parse_json(files.read_text(path, "gate's memory", 4096), path), path)
    return Memory()


def write(memory: Memory, path: str = PATH) -> None:
    files.write(path, json.dumps(records.dump(memory)), make_folders=True)

"""What a fresh Python of root's does for `check --pid`: it becomes like the target, and only then looks around."""

from __future__ import annotations

import importlib
import json
import os
import pkgutil
import sys
from contextlib import suppress

from ...base import records
from ...base.errors import InputError
from ...facts.tree import Tree
from ...knowledge.processes import RDMA_VARIABLES
from ...model.probes import LARGE_REGION_BYTES
from .. import workload
from . import target
from .becoming import become
from .python_copy import PythonCopy

_PACKAGE = workload.__name__.rpartition(".node.")[0]
FOLDERS = ("base", "knowledge", "model", "facts", "probes", "checks")
# What code in those folders imports only when it needs it, and what the standard library then imports in its turn.
LATE_IMPORTS = (
    *("_ctypes", "ctypes", "datetime", "difflib", "grp", "hashlib", "ipaddress", "json", "lzma", "pkgutil", "pwd"),
    *("shutil", "subprocess", "tempfile", "zlib", "inspect", "locale", "warnings", "encodings.ascii"),
)
_NOT_NEEDED = ".through_pyverbs"  # The host's pyverbs would bring the host's libraries.
_MEMORY_BYTES = 96 << 20  # For Python and its children.
_MEMORY_FOR_A_PORT = LARGE_REGION_BYTES + (16 << 20)  # For its probes' buffers and process.


def import_all_that_may_be_needed() -> None:
    """Nothing can be imported from the host once it is out of sight."""
    for name in LATE_IMPORTS:
        with suppress(ImportError):  # A Python can be built without lzma.
            importlib.import_module(name)
    importlib.import_module(f"{_PACKAGE}.node.neighbours")
    for folder in FOLDERS:
        package = importlib.import_module(f"{_PACKAGE}.{folder}")
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not found.name.endswith(_NOT_NEEDED):
                importlib.import_module(found.name)


def _require_memory(found: target.Target, level: str) -> None:
    """Under Kubernetes, a cgroup that runs out of memory loses all of its processes."""
    tree = Tree()
    ports = 0 if level == "passive" else len(tree.unsorted("/sys/class/infiniband_verbs"))
    needed, spare = _MEMORY_BYTES + ports * _MEMORY_FOR_A_PORT, target.spare_memory(tree, found.given.cgroups)
    if spare is not None and spare < needed:
        raise InputError(
            f"its cgroup has {spare >> 20} MiB of memory to spare, and the check may take {needed >> 20} MiB, "
            "which could get the job killed"
        )


def _visit(request: str) -> int:
    asked = records.load(workload.Request, json.loads(request), "the request")
    import_all_that_may_be_needed()
    python, found = PythonCopy(), target.read(int(asked.workload.name))
    _require_memory(found, asked.level)
    become(found)
    variables = {name: value for name, value in found.given.variables.items() if name.startswith(RDMA_VARIABLES)}
    child = os.fork()
    if child == 0:
        python.run(workload.__name__, request, variables)
    return int(os.waitpid(child, 0)[1] != 0)


def answer(request: str) -> None:
    """Print what the target sees, or end with the reason why that cannot be found out."""
    try:
        code = _visit(request)
    except (InputError, OSError, ValueError) as error:
        code = 1
        print(error, file=sys.stderr, flush=True)
    os._exit(code)  # A proper end could import a module, and would now take the target's.

"""Looks at the node as a user or a systemd unit does, with its real limits, device access and sandbox.

Dropping privileges would keep the caller's limits. So a user gets a fresh PAM session, and a unit a
transient twin with its effective settings. The unit itself is never started or touched.
"""

import json
import os
import re
import resource
import shlex
import sys
import time
from collections.abc import Iterator
from functools import partial
from typing import Optional, Union

from ..base import isolation, programs, pyz, records
from ..base.errors import InputError
from ..base.frozen import frozen, replace
from ..checks.case import Case
from ..facts.gather import gather
from ..facts.tree import Tree
from ..facts.units import SANDBOX_SETTINGS
from ..model.expectation import Expectation
from ..model.facts import Facts, Unit
from ..model.probes import Probed
from ..model.workload import Workload
from ..probes import binding
from .probing import probe

_UNSET = ("", "~", "no", "default", "[unprintable]", "2147483646")
_SERVICE_DEFAULT_BYTES = 8 << 20

# Runs in the other identity, which may be unable to read our files. Then the package comes on standard input.
_START = """\
import os, sys
request, _, archive = sys.stdin.buffer.read().partition(b"\\n")
folder = sys.argv[1]
if not os.access(folder + "/rdmakit/node/workload.py", os.R_OK):
    memory = os.memfd_create("rdmakit")
    os.write(memory, archive)
    folder = "/proc/%d/fd/%d" % (os.getpid(), memory)
sys.path.insert(0, folder)
from rdmakit.node.workload import answer
answer(request)
"""


@frozen
class _Request:
    expectation: Expectation
    level: str
    selection: tuple[str, ...]
    workload: Workload
    seconds: float
    verbs: str  # The implementation that the caller demands, if any.


@frozen
class _View:
    facts: Facts
    probed: Probed


def answer(request: bytes) -> None:
    """Gather and probe in this identity, and print what was seen."""
    isolation.stay_in_this_group()
    asked = records.load(_Request, json.loads(request), "the request")
    deadline = time.monotonic() + asked.seconds
    os.environ[binding.VARIABLE] = asked.verbs
    wanted = replace(asked.expectation, users=(), units=())
    case = Case(
        gather(Tree(), wanted, deadline), wanted, asked.level, selection=asked.selection, workload=asked.workload
    )
    case = probe(case, deadline) if asked.level != "passive" else case
    print(json.dumps(records.dump(_View(case.facts, case.probed))))


def _unit_options(unit: Unit) -> Iterator[str]:
    for key in SANDBOX_SETTINGS:
        yield from (f"{key}={value}" for value in unit.properties.get(key, ()) if value not in _UNSET)
    one = {key: values[0] for key, values in unit.properties.items() if values}
    yield f"LimitMEMLOCK={one['LimitMEMLOCKSoft']}:{one['LimitMEMLOCK']}"
    yield f"CapabilityBoundingSet={one.get('CapabilityBoundingSet', '')}"
    for assignment in shlex.split(one.get("Environment", "")):
        yield f"Environment={shlex.quote(assignment)}"
    for entry in unit.properties.get("EnvironmentFiles", ()):
        yield f"EnvironmentFile=-{re.sub(r' [(]ignore_errors=.*', '', entry)}"


def _launcher(case: Case, workload: Workload, twin: str, seconds: float) -> list[str]:
    if workload.kind == "user":
        return ["runuser", "-u", workload.name, "--"] if os.geteuid() == 0 else []
    unit = next(unit for unit in case.facts.units if unit.name == workload.name)
    options = [f"--property={option}" for option in (*_unit_options(unit), f"RuntimeMaxSec={seconds + 2:.0f}")]
    return ["systemd-run", "--quiet", "--pipe", "--wait", "--collect", f"--unit={twin}", *options, "--"]


def _launch(command: list[str], request: bytes, seconds: float) -> Iterator[tuple[Optional[int], str, str]]:
    if os.geteuid() == 0:  # A login starts from sshd's limit and environment, not from ours.
        hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
        limit = _SERVICE_DEFAULT_BYTES if hard == resource.RLIM_INFINITY else min(hard, _SERVICE_DEFAULT_BYTES)
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit, limit))
        os.environ.clear()
    yield programs.run(command, seconds, request + b"\n" + pyz.zipapp())


def view(case: Case, workload: Workload, level: str, deadline: float) -> Union[Case, str]:
    """Return the case as a user or a unit has it, or why that could not be found out."""
    seconds = max(0.0, deadline - time.monotonic())
    request = json.dumps(
        records.dump(_Request(case.expectation, level, case.selection, workload, seconds * 0.8, binding.forced()))
    ).encode()
    twin = f"rdmakit-check-{os.urandom(4).hex()}.service"
    here = os.path.dirname(pyz.FOLDER)
    command = [
        *_launcher(case, workload, twin, seconds),
        os.path.realpath(sys.executable),
        "-I",
        "-B",
        "-c",
        _START,
        here,
    ]
    code: Optional[int] = None
    try:
        job_result = isolation.run_job(partial(_launch, command, request, seconds), deadline)
        code, output, errors = job_result.items[0] if job_result.items else (None, "", f"it {job_result.problem}")
    finally:
        if code is None and workload.kind == "unit":  # The twin is systemd's child, not ours.
            programs.run(["systemctl", "kill", "--signal=KILL", twin], 2)
    try:
        seen = records.load(_View, json.loads(output.strip().rpartition("\n")[2]), "its answer")
    except (ValueError, InputError):
        return "".join(errors.splitlines()[-1:]) or f"it ended with status {code} and no answer"
    # What a sandbox hides of the kernel and the configuration is still true of the node.
    limits = replace(case.facts.limits, own=seen.facts.limits.own, exempt=seen.facts.limits.exempt)
    facts = replace(
        seen.facts,
        modules=case.facts.modules,
        limits=limits,
        accounts=case.facts.accounts,
        units=case.facts.units,
        starters=case.facts.starters,
    )
    return replace(case, facts=facts, probed=seen.probed, level=level, workload=workload)

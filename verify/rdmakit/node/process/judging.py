"""Judges the node by what a running process sees of it. The host's own libraries and limits do not matter then."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from ...base.frozen import replace
from ...checks import engine
from ...checks.case import Case
from ...facts.tree import Tree
from ...model.facts import DETAILS
from ...model.findings import Finding, Result
from ...model.workload import Workload
from .. import handed_over, launch, workload
from ..examine import result_of
from .python_copy import copy_of

# What a container hides of these is still true of the node.
_OF_THE_HOST = ("modules", "kernel_log", "managers", "manager_guids", *DETAILS)
_NOT_TAKEN = "the process's seccomp filter and its AppArmor or SELinux profile"


def _look(case: Case, process: Workload, deadline: float) -> workload.View | str:
    # The target can open the program of any process beside it, so that must not be the host's own file.
    program = copy_of(sys.executable)

    def start(command: Sequence[str], stdin: bytes, deadline: float) -> launch.Ended:
        return launch.run(command, stdin, deadline, executable=f"/proc/{os.getpid()}/fd/{program}")

    try:
        return workload.look(
            start, "node.process.visit", workload.request(case, process, case.level, deadline), deadline
        )
    finally:
        os.close(program)


def _of_process(finding: Finding, process: Workload, *, in_container: bool) -> Finding:
    """Commands are for root on the host. These would be made of what the target said, and mend the wrong files."""
    fix = finding.fix
    if fix and in_container and finding.layer in ("library", "provider"):
        fix = f"in the container's image: {fix}"
    return replace(finding, workload=str(process), fix=fix, commands=(), repair_tag="", until_reboot=False)


def root_mount(tree: Tree, process: str) -> list[str]:
    """Return the device and folder that a process has as its root. Asking that file system itself could hang."""
    mounts = map(str.split, (tree.text(f"/proc/{process}/mountinfo", 16 << 20) or "").splitlines())
    return next((fields[2:4] for fields in reversed(list(mounts)) if fields[4:5] == ["/"]), [])


def case_of(host: Case, seen: workload.View, pid: int) -> Case:
    """Return the case as a process has it, with what only the host can see of the node."""
    system = replace(seen.facts.system, host=host.facts.system.host)
    facts = replace(seen.facts, system=system, **{name: getattr(host.facts, name) for name in _OF_THE_HOST})
    facts = handed_over.with_hidden_devices(facts, host.facts)
    # What the node must offer to others is not this process's affair.
    wanted = replace(host.expectation, users=(), units=(), subnet_manager=False, library_folder=None)
    case = replace(host, facts=facts, probed=seen.probed, expectation=wanted, focused=True, pid=pid, for_monitor=False)
    return handed_over.expecting_its_functions(case, host.facts)


def examine_process(host: Case, pid: int, deadline: float, *, strict: bool = False) -> Result:
    """Return the result that `check` would give in a process's place."""
    process = Workload("process", str(pid))
    in_container = root_mount(Tree(), str(pid)) != root_mount(Tree(), "self")
    seen = _look(host, process, deadline)
    if isinstance(seen, str):
        cause = f"The verifier could not be run in the place of {process}."
        unknown = Finding(
            "unknown", str(process), observed=seen, cause=cause, check="traffic.any", workload=str(process)
        )
        return Result("check", host.facts.system.host, host.level, "live", (unknown,), strict=strict)
    case = case_of(host, seen, pid)
    result = result_of(case, [_of_process(found, process, in_container=in_container) for found in engine.judge(case)])
    return replace(result, not_tested=(*result.not_tested, _NOT_TAKEN), strict=strict)

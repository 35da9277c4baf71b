"""`rdmakit expect`: an expectation, written from a good node."""

from __future__ import annotations

import json
import time
from argparse import Namespace

from .. import expectation, files, records
from ..checks import engine
from ..checks.case import Case
from ..derive import derive
from ..frozen import replace
from ..report.text import complain
from .source import GATHER_SECONDS, case_from


def _failures(case: Case) -> list[str]:
    return [
        f"{finding.check} {finding.subject}: {finding.observed}. {finding.cause}"
        for finding in engine.judge(case)
        if finding.status == "fail"
    ]


def _refuse(reasons: list[str]) -> int:
    for line in ("no expectation is written from a node that is not ready", *reasons):
        complain(line)
    return 1


def run(arguments: Namespace) -> int:
    case = case_from(arguments, time.monotonic() + GATHER_SECONDS, expectation.Expectation())
    found = derive(case)
    if failures := _failures(case) or ([] if found.ports else ["no port is known to be ACTIVE"]):
        return _refuse(failures)
    document = {"schema": found.schema, **records.dump(found, sparse=True)}
    if failures := _failures(replace(case, expectation=expectation.parse(document, "this node's expectation"))):
        return _refuse(failures)  # Such as a PCIe link that cannot carry its port's rate.
    for _, port in case.ports:
        if not port.active:
            complain(f"left out {port.name}, which is {port.state or 'in an unknown state'}")
    for device in case.devices:
        if not device.ports:
            complain(f"left out {device.name}, whose ports cannot be read")
    for finding in engine.judge(case):
        if finding.status == "warn" and finding.check in ("port.rate", "port.pkeys", "device.firmware"):
            complain(
                f"expected as it is now, despite a warning: {finding.subject}: {finding.observed}. {finding.cause}"
            )
    files.write(arguments.output, json.dumps(document, indent=2) + "\n")
    return 0

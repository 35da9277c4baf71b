"""`rdmakit expect`: an expectation, written from a good node."""

from __future__ import annotations

import json
import os
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from ..base import files, records
from ..base.errors import InputError
from ..base.frozen import replace
from ..checks import engine
from ..checks.case import Case
from ..model import expectation
from ..model.expectation import Expectation
from ..model.findings import Finding
from ..node.expect import as_variable, derive, successor, with_earlier
from ..output.text import complain
from . import options
from .load_case import GATHER_SECONDS, case_from, detailed

_DEGRADED = ("port.bond", "pci.link")  # A warning of theirs may well be a fault.
_NOTED = ("port.rate", "port.pkeys", "address.gid", "device.firmware")  # What they find is written down as it is.
_WORN = (("warn", "port.counters"), ("warn", "port.errors"))
_OF_KEPT_KEYS = ("device.count", "device.firmware", "device.firmware_settings", "device.expectation", "port.qos")


def add_options(parser: ArgumentParser) -> None:
    parser.epilog = "Exit codes: 0 written, 1 the node is no good example, 2 bad usage or input."
    options.add_sources(parser.add_mutually_exclusive_group())
    parser.add_argument(
        "--format",
        dest="syntax",  # `format` is for the formats of a verdict.
        choices=("json", "yaml"),
        default="json",
        help="yaml writes the variable rdmakit_expect, for an inventory's group_vars",
    )
    options.add_output(parser)


def _earlier(path: str | None, form: str) -> Expectation:
    """Return the expectation that the output will replace."""
    if path is None or not os.path.isfile(path) or not os.path.getsize(path):
        return Expectation()
    if form == "yaml":
        raise InputError(f"--output is left as it is: with --format yaml, {path} must be a new file")
    try:
        return expectation.read(path)
    except InputError as error:
        raise InputError(f"--output is left as it is, since its keys cannot be carried over: {error}") from error


def _words(finding: Finding) -> str:
    return f"{finding.check} {finding.subject}: {finding.observed}. {finding.cause}"


def _is_fault(case: Case, finding: Finding, found: Expectation, earlier: Expectation) -> bool:
    if finding.status == "warn" and finding.check == "port.rate":  # Slower than its like, which may be meant.
        meant = any(port.name == finding.subject and port.min_rate for port in earlier.ports)
        return not meant and not finding.advisory
    if finding.status == "fail" and finding.check == "address.gid":
        # Link-local addresses are a design where all RoCE ports go by them, and a fault where one does.
        roce = [port for port in found.ports if port.link_layer == "Ethernet" and case.counts(port.name)]
        meant = any(port.name == finding.subject and port.address is False for port in earlier.ports)
        return not meant and any(port.address is not False for port in roce)
    if finding.status == "warn" and finding.check in _DEGRADED:
        return not finding.advisory
    return finding.status == "fail"


def _losses(found: Expectation, earlier: Expectation) -> Iterator[str]:
    """Yield what the node lacks of the ports that the earlier file expects."""
    for old in earlier.ports:
        port = successor(found, old)
        if port is None:
            yield f"--output expects {old.name}, which does not work. If it is gone for good, take it out of the file"
        elif old.min_rate and port.min_rate and port.min_rate < old.min_rate:
            yield f"--output expects {old.min_rate:g} Gb/s of {old.name}, which has {port.min_rate:g}"
        elif old.address and port.address is False:
            yield f"--output expects an address on {old.name}, which has none"


def _refuse(reasons: list[str]) -> int:
    for line in ("no expectation is written from a node that is not ready", *reasons):
        complain(line)
    return 1


def _spare_ports(case: Case, earlier: Expectation) -> list[str]:
    """Return the ports that are not meant for RDMA. If one were expected, its faults would drain the node."""
    stated = {old.name for old in earlier.ports}
    return [port.name for _, port in case.ports if not case.counts(port.name) and port.name not in stated]


def _as_text(document: dict[str, object], form: str) -> str:
    if form == "yaml":
        return as_variable(document)
    return json.dumps(document, indent=2) + "\n"


def run(arguments: Namespace) -> int:
    written = _earlier(arguments.output, arguments.syntax)
    deadline = time.monotonic() + GATHER_SECONDS
    known = Expectation(ignore=written.ignore, traffic_class=written.traffic_class)
    case = detailed(case_from(arguments, deadline, known), arguments, deadline)
    earlier = replace(written, ports=replace(case, expectation=written).listed.ports)
    findings = engine.judge(case)
    spare = _spare_ports(case, earlier)
    found = derive(case, spare)
    faults = [_words(finding) for finding in findings if _is_fault(case, finding, found, earlier)]
    if faults := faults or list(_losses(found, earlier)) or ([] if found.ports else ["no port is known to be ACTIVE"]):
        return _refuse(faults)
    held_to_it = replace(case, expectation=replace(found, ignore=earlier.ignore, traffic_class=earlier.traffic_class))
    if faults := [_words(finding) for finding in engine.judge(held_to_it) if finding.status == "fail"]:
        return _refuse(faults)
    merged = with_earlier(found, written, case)
    of_kept_keys = [one for one in engine.judge(replace(case, expectation=merged)) if one.check in _OF_KEPT_KEYS]
    if faults := [_words(finding) for finding in of_kept_keys if finding.status == "fail"]:
        return _refuse(faults)
    document = {"schema": found.schema, **records.dump(merged, sparse=True)}
    expectation.parse(document, "this node's expectation")
    for _, port in case.ports:
        if not port.active:
            complain(f"left out {port.name}, which is {port.state or 'in an unknown state'}")
        elif port.name in spare:
            complain(f"left out the management port {port.name}: {case.purposes[port.name].reason}")
    if any(port.active and port.name in spare and not case.purposes[port.name].unfit for _, port in case.ports):
        complain("to expect a management port too, put its `device` into the `ports` of --output, and run this again")
    if worn := [one.subject for one in findings if (one.status, one.check) in _WORN and one.subject not in spare]:
        names = ", ".join(dict.fromkeys(worn))
        complain(f"error counters are high or saturated on {names}: `rdmakit check` shows them")
    for device in case.devices:
        if not device.ports:
            complain(f"left out {device.name}, whose ports cannot be read")
    for finding in findings:
        if finding.status in ("warn", "fail") and finding.check in _NOTED and not finding.advisory:
            complain(f"expected as it is now: {_words(finding)}")
    for finding in of_kept_keys:
        if finding.status == "unknown" and not finding.advisory:
            complain(f"kept as it is in --output: {_words(finding)} To mend it: {finding.fix}")
    if found.qos and found.qos.interfaces and not written.qos:
        complain(
            f"`qos` is only about {', '.join(found.qos.interfaces)}: the other RoCE interfaces are set up otherwise"
        )
    if found.qos and found.qos.lossless is False and not written.qos:
        complain(f"traffic class {known.traffic_class} gets no PFC: state the jobs' `traffic_class`, and `lossless`")
    files.write(arguments.output, _as_text(document, arguments.syntax))
    return 0

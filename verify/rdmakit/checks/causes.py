"""Puts what an inquiry has confirmed in place of a check's own explanation, and takes back what it has disproved."""

from __future__ import annotations

import re
from collections.abc import Sequence
from shlex import quote

from ..base.frozen import replace
from ..knowledge.processes import RDMA_VARIABLES, RESOURCES
from ..model.facts import Line
from ..model.findings import UNCONFIRMED, Finding, Label
from ..model.inquiry import CHANNEL, Defect, Inquiry, Suspect
from ..model.probes import Outcome
from . import labels, remedies, traffic
from .case import Case
from .module import where

_LONGEST_VALUE = 200
_SHOWN = 6


class _Advice:
    """What to say of one cause. `lasts` tells whether its commands outlast a reboot."""

    def __init__(self, cause: str, fix: str, commands: Sequence[str] = (), *, lasts: bool = True) -> None:
        self.cause, self.fix, self.commands, self.lasts = cause, fix, tuple(commands), lasts


def _set_by(origin: Line | None) -> str:
    return f", by {where(origin)}" if origin else ""


def _of_limit(suspect: Suspect) -> _Advice:
    resource = RESOURCES[suspect.name]
    amount = suspect.value if resource.unit == 1 else f"{int(suspect.value) >> 10} KiB"
    cause = f"The limit on {resource.words} ({suspect.name}, ulimit -{resource.option}) is {amount}"
    fix = "raise the limit in that line" if suspect.origin else "raise the limit where this process was started"
    return _Advice(cause + _set_by(suspect.origin), fix)


def _of_cgroup(suspect: Suspect) -> _Advice:
    if not suspect.value:
        cause = f"The device policy of the cgroup {suspect.name}, or of one above it, forbids the device nodes"
        return _Advice(cause, "allow char-infiniband_verbs and /dev/infiniband/rdma_cm for that cgroup")
    cause = f"The cgroup's limit {suspect.name} is `{suspect.value}`"
    if not suspect.name.endswith("/rdma.max"):  # systemd or the scheduler would set it again.
        return _Advice(cause, "raise that limit where the cgroup is made, as with MemoryMax=")
    lifted = f"{suspect.value.split()[0]} hca_handle=max hca_object=max"
    command = f"echo {quote(lifted)} > {quote(suspect.name)}"
    return _Advice(cause, "lift that limit, and mend whatever writes it", [command], lasts=False)


def _of_suspect(case: Case, suspect: Suspect) -> _Advice:
    name, value, by = suspect.name, suspect.value[:_LONGEST_VALUE], _set_by(suspect.origin)
    if suspect.kind == "limit":
        return _of_limit(suspect)
    if suspect.kind == "cgroup":
        return _of_cgroup(suspect)
    if suspect.kind == "variable":
        fix = "take it out of that line" if suspect.origin else f"unset {name} where this process was started"
        if not name.startswith(RDMA_VARIABLES):  # Its value may be a secret.
            by = _set_by(suspect.origin and replace(suspect.origin, text=name))
            return _Advice(f"The variable {name} is set{by}", fix)
        return _Advice(f"The variable {name} is {value!r}{by}", fix)
    if suspect.kind == "setting":
        fix = f"take {name} out of the unit or loosen it, run systemctl daemon-reload, and restart the unit"
        return _Advice(f"The unit has {name}={value}{by}", fix)
    if suspect.kind == "mount-option":
        command = f"mount -o remount,bind,{value.removeprefix('no')} {quote(name)}"
        cause = f"The mount {name} has the option {value}{by}"
        return _Advice(cause, f"mount it without {value}", [command], lasts=suspect.origin is None)
    if suspect.kind == "mount":
        command = f"! mountpoint -q {quote(name)} || umount -l {quote(name)}"
        cause = f"A mount ({value}) covers {name}{by}"
        return _Advice(cause, "unmount it", [command], lasts=suspect.origin is None)
    if suspect.kind == "shadow":
        cause = f"{name} shadows the system's {value}, and does not work"
        if not name.startswith("/usr/"):  # It may be an application's own.
            return _Advice(cause, "take its folder out of the loader's path, and run ldconfig")
        return _Advice(
            cause,
            "move that copy aside",
            [*remedies.set_aside(re.sub(r"(\.so)[.0-9]*$", r"\1", name), endings="*"), "ldconfig"],
        )
    if suspect.value:
        cause = f"{name}, which every RDMA program loads, is not as the package {suspect.value} has it"
        return _Advice(cause, f"reinstall the package {suspect.value}", remedies.reinstall(case, suspect.value, name))
    return _Advice(f"Every RDMA program loads {name if '-rdmav' in name else 'a library'}{by}", "take that line out")


def _of_defect(case: Case, defect: Defect) -> _Advice:
    cause = f"{defect.name} {defect.words}{_set_by(defect.origin)}"
    if defect.package:
        commands = remedies.reinstall(case, defect.package, defect.name)
        return _Advice(cause, f"reinstall the package {defect.package}", commands)
    fixes = {
        "mode": "let the user in, by its mode or its group",
        "acl": f"take the entry out that getfacl {quote(defect.name)} shows",
        "security": "allow it in that policy",
        "sysctl": "set it back to the kernel's default",
        "route": "set it up" if defect.name == "lo" else "mend what `ip rule` and `ip route show table local` show",
    }
    return _Advice(cause, fixes[defect.kind])


def _with(finding: Finding, advice: Sequence[_Advice], proof: str = "") -> Finding:
    """Commands for some of the causes would not mend the fault."""
    commands = [line for one in advice for line in one.commands] if all(one.commands for one in advice) else []
    cause = " ".join([*(f"{one.cause}." for one in advice), proof]).strip()
    return replace(
        finding,
        cause=cause,
        fix="; ".join(dict.fromkeys(one.fix for one in advice)),
        commands=tuple(dict.fromkeys(commands)),
        until_reboot=bool(commands) and not all(one.lasts for one in advice),
        repair_tag="",
        files=(),
        parts=(),
        obstacle=cause,
    )


def with_causes(case: Case, finding: Finding, inquiry: Inquiry) -> Finding:
    """Return a finding that names the causes which a retry has confirmed."""
    proof = f"A retry passed without {'it' if len(inquiry.causes) == 1 else 'these'}."
    return _with(finding, [_of_suspect(case, suspect) for suspect in inquiry.causes], proof)


def _working(case: Case, outcomes: Sequence[Outcome]) -> set[Label]:
    working: set[Label] = set()
    for device, port in case.ports:
        passed = {outcome.probe for outcome in outcomes if outcome.port == port.name and outcome.result == "ok"}
        working.update(traffic.needs_of(device, port) if passed - {CHANNEL} else ())
        working.update(traffic.CM_NEEDS if CHANNEL in passed else ())
    return working


def _is_cured(case: Case, finding: Finding, inquiry: Inquiry) -> bool:
    """Tell whether a finding is about something that works once the causes are gone, and not before."""
    if finding.layer != "traffic":
        # What fails for a workload alone may be the verifier's own reading, which the same cause has tripped.
        cured = _working(case, inquiry.without) - _working(case, () if case.workload else inquiry.again)
        return not cured.isdisjoint(finding.breaks) or (labels.DEVICES in finding.breaks and not case.devices)
    step = (finding.check.partition(".")[2], finding.owner)
    before, after = (
        any((one.probe, one.port) == step and one.result == "ok" for one in outcomes)
        for outcomes in (inquiry.again, inquiry.without)
    )
    return after and not before


def _bears_on(finding: Finding, name: str, kind: str) -> bool:
    """Tell whether a defect or an untried suspect is in the way of what a finding is about."""
    if finding.layer == "traffic":
        return True
    if kind in ("sysctl", "route", "cgroup", "limit"):
        return False
    if finding.layer == "device":
        about_a_node = name.startswith("/dev") and finding.check in ("device.node", "device.cm")
        return about_a_node and (kind == "mount" or not finding.commands)
    if finding.check == "provider.listed":
        return "libibverbs.d" in name
    return not name.startswith("/dev") and (finding.layer == "provider" or "-rdmav" not in name)


def _unconfirmed(finding: Finding, inquiry: Inquiry) -> Finding:
    evidence, retried = [finding.observed], {f"traffic.{one.probe}" for one in inquiry.again}
    again = next((one for one in inquiry.again if one.port == finding.owner and one.result != "ok"), None)
    if again and again.detail not in finding.observed:
        evidence.append(f"in a fresh process: {again.detail}")
    elif finding.check in retried and all(one.result == "ok" for one in inquiry.again):
        evidence.append("in a fresh process it passed")
    if inquiry.cleared:
        names = [suspect.name for suspect in inquiry.cleared]
        more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
        evidence.append(f"it also fails without {', '.join(names[:_SHOWN])}{more}")
    evidence += [f"the kernel logged: {message}" for message in inquiry.messages]
    return replace(finding, observed="; ".join(evidence))


def _without_advice(finding: Finding, reason: str, inquiry: Inquiry) -> Finding:
    cause = f"{finding.cause} {reason} {UNCONFIRMED}"
    return _unconfirmed(replace(finding, cause=cause, fix="", commands=(), repair_tag="", parts=(), files=()), inquiry)


def is_about_software(finding: Finding) -> bool:
    """Tell whether a finding is a failure that a program's files or surroundings may have caused."""
    about_access = finding.check in ("device.node", "device.cm", "device.namespace", "device.present")
    about_files = finding.check in ("library.loadable", "provider.listed", "provider.loadable")
    of_a_probe = finding.layer == "traffic" and finding.effect != "damages-data"
    return finding.status == "fail" and (about_access or about_files or of_a_probe)


def explained(case: Case, finding: Finding) -> Finding:
    """Return a finding as the case's inquiry leaves it."""
    inquiry = case.inquiry
    if inquiry is None or not is_about_software(finding):
        return finding
    if inquiry.causes and _is_cured(case, finding, inquiry):
        if [suspect.name for suspect in inquiry.causes] == [finding.obstacle]:
            return finding
        return with_causes(case, finding, inquiry)
    if finding.check in ("device.namespace", "device.present"):
        return finding
    untried = [one for one in inquiry.untried if _bears_on(finding, one.name, one.kind)]
    defects = [defect for defect in inquiry.defects if _bears_on(finding, defect.name, defect.kind)]
    # Such a check has found the damage itself, and knows how `site` mends it.
    own = finding.repair_tag and finding.sure and not untried
    if (untried or defects) and not own:
        advice = [*(_of_suspect(case, one) for one in untried), *(_of_defect(case, defect) for defect in defects)]
        reinstalled = {defect.package if defect.kind == "altered" else "" for defect in defects}
        if finding.parts and not untried and reinstalled == remedies.packages(case, finding):
            return replace(finding, cause=f"{finding.cause} {_with(finding, advice).cause}")
        return _with(finding, advice)
    if case.workload and finding.layer != "device" and finding.commands:
        return _without_advice(finding, "The same files work for root.", inquiry)
    if finding.parts and not finding.sure and set(finding.files) <= set(inquiry.intact):
        return _without_advice(finding, "The file is as its package has it.", inquiry)
    return finding if finding.fix else _unconfirmed(finding, inquiry)

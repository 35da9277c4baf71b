"""Turns what a node saw of each peer into findings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ..checks.traffic import diagnosis
from ..findings import Finding, Status
from ..isolation import Harvest
from . import view
from .schedule import Offer
from .session import Crossing, Greeting, pairs_of

KINDS = ("rc", "uc", "ud")
_MOST_PEERS_IN_FULL = 16


def not_joined(peer: str, why: str, port: int) -> Finding:
    cause = f"{peer} is down, has not started `rdmakit mesh`, or cannot be reached on TCP port {port}."
    return Finding(
        "unknown",
        peer,
        f"{peer} did not join: {why}",
        cause,
        "start it there, or raise --join-timeout",
        check="mesh.join",
        hosts=(peer,),
    )


def _crossed(host: str, peer: str, subject: str, crossing: Crossing) -> Finding:
    sides = [(host, crossing.own), (peer, crossing.theirs)]
    failed = sorted(
        ((name, outcome) for name, outcome in sides if outcome.result not in ("ok", "unsupported")),
        key=lambda side: (not side[1].detail.startswith("payload damaged"), side[1].detail.startswith("only"), side[0]),
    )
    if not failed:
        refused = [f"{name}: {outcome.detail}" for name, outcome in sides if outcome.result == "unsupported"]
        return (
            Finding("skip", subject, refused[0])
            if refused
            else Finding("pass", subject, max(crossing.own.detail, crossing.theirs.detail))
        )
    name, first = failed[0]
    observed = "; ".join(f"{side}: {outcome.detail}" for side, outcome in failed)
    both = tuple(sorted((host, peer)))
    if first.result == "untested":
        return Finding("unknown", subject, observed, hosts=(name,))
    if first.detail.startswith("payload damaged"):
        return Finding("fail", subject, observed, *diagnosis(first), hosts=both)
    if first.errno or first.result == "unlisted":
        return Finding(
            "fail",
            subject,
            observed,
            f"{name} could not set up a queue pair for this path.",
            f"rdmakit check, on {name}",
            hosts=both,
        )
    cause = (
        "Both ports are up, but packets do not get through: a link, switch, route, MTU, "
        "partition or firewall between them."
    )
    return Finding(
        "fail", subject, observed, cause, "rdmakit check, on both nodes; then look at the switch", hosts=both
    )


def _unusable(name: str, offer: Offer) -> Finding:
    status: Status = "fail" if offer.required else "warn"
    observed = f"{offer.port} on {name} cannot move data"
    return Finding(
        status,
        f"{name} {offer.port}",
        observed,
        offer.problem,
        f"rdmakit check, on {name}",
        check="mesh.port",
        hosts=(name,),
    )


def _rail(host: str, peer: str, ours: Offer, theirs: Offer, harvest: Harvest[object]) -> Iterator[Finding]:
    subject = " <-> ".join(sorted((f"{host} {ours.port}", f"{peer} {theirs.port}")))
    faults = [_unusable(name, offer) for name, offer in ((host, ours), (peer, theirs)) if offer.problem]
    yield from faults
    blockers = tuple((fault.check, fault.subject) for fault in faults)
    crossings = {
        item.own.probe: item for item in harvest.items if isinstance(item, Crossing) and item.own.port == ours.port
    }
    for kind in KINDS:
        if kind in crossings:
            finding = _crossed(host, peer, subject, crossings[kind])
            blockers = blockers or ((f"mesh.{kind}", subject),) * (finding.status == "fail")
        elif blockers:
            finding = Finding("blocked", subject, blocked_by=blockers)
        elif kind in ours.probes and kind in theirs.probes:
            finding = Finding("unknown", subject, f"the session with {peer} {harvest.problem}", hosts=(peer,))
        else:
            finding = Finding("skip", subject, f"one of the ports has no {kind.upper()}")
        yield replace(finding, check=f"mesh.{kind}")


def with_peer(host: str, peer: str, own: Greeting, leader: bool, harvest: Harvest[object]) -> list[Finding]:
    """Return the findings of one session."""
    theirs = next((item for item in harvest.items if isinstance(item, Greeting)), None)
    if theirs is None:
        return [
            Finding("unknown", peer, f"the session with {peer} {harvest.problem}", check="mesh.join", hosts=(peer,))
        ]
    pairs = pairs_of(own, theirs, leader)
    findings = [finding for ours, other in pairs for finding in _rail(host, peer, ours, other, harvest)]
    for name, greeting, paired in (
        (host, own, [pair[0] for pair in pairs]),
        (peer, theirs, [pair[1] for pair in pairs]),
    ):
        if greeting.problem:
            findings.append(
                Finding(
                    "fail",
                    name,
                    f"{name} has no port to offer",
                    greeting.problem,
                    f"rdmakit check, on {name}",
                    check="mesh.port",
                    hosts=(name,),
                )
            )
        for offer in greeting.offers:
            if offer not in paired and offer.problem:
                findings.append(_unusable(name, offer))
            elif offer not in paired and pairs:
                observed = f"{peer if name == host else host} has no port on its rail, so it was not tested"
                findings.append(Finding("warn", f"{name} {offer.port}", observed, check="mesh.rail", hosts=(name,)))
    if not any(finding.status in ("pass", "fail", "unknown") for finding in findings):
        subject = " <-> ".join(sorted((host, peer)))
        fix = "give the ports that belong together the same `rail` in the expectation"
        findings.append(
            Finding(
                "unknown",
                subject,
                "no data moved",
                "The nodes share no rail that can be probed.",
                fix,
                check="mesh.rail",
                hosts=(host, peer),
            )
        )
    return findings


def marks(own: Greeting, leader: bool, harvest: Harvest[object]) -> dict[str, tuple[str, int]]:
    """Return how each of our ports fared in a session, with the position of the peer's port."""
    theirs = next((item for item in harvest.items if isinstance(item, Greeting)), None)
    if theirs is None:
        return {offer.port: (view.UNKNOWN, 0) for offer in own.offers}
    pairs = pairs_of(own, theirs, leader)
    found = {} if pairs or theirs.problem else {offer.port: (view.UNKNOWN, 0) for offer in own.offers}
    for ours, other in pairs:
        statuses = {finding.status for finding in _rail("", "", ours, other, harvest)}
        worst = (("fail", view.FAILED), ("unknown", view.UNKNOWN), ("pass", view.PASSED))
        mark = next((mark for status, mark in worst if status in statuses), view.UNTESTED)
        found[ours.port] = (view.UNUSABLE if ours.problem or other.problem else mark, theirs.offers.index(other))
    return found


def folded(findings: list[Finding], peers: int) -> tuple[Finding, ...]:
    """Return the findings with, among many peers, only a count of those that pass. The view has each pair."""
    distinct = tuple(dict.fromkeys(findings))
    if peers <= _MOST_PEERS_IN_FULL:
        return distinct
    quiet = Counter((found.check, found.status) for found in distinct if found.status in ("pass", "skip"))
    counts = [
        Finding(status, "peers", f"{count} pairs of ports", check=check) for (check, status), count in quiet.items()
    ]
    return (*counts, *(found for found in distinct if (found.check, found.status) not in quiet))

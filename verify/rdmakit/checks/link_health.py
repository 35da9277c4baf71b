"""Does a link damage, lose or hold up packets? Rates and ratios are judged. docs/links.md explains the limits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from shlex import join

from ..base.frozen import replace
from ..knowledge.counters import (
    COUNTERS,
    ETHERNET_COUNTERS,
    KEPT,
    PAUSE_RECEIVED,
    PAUSE_SENT,
    RECEIVE_DISCARDS,
    STORM_TIMEOUTS,
    Kind,
)
from ..model.facts import Device, Port
from ..model.findings import Finding
from ..model.link_health import BitErrors, Cable
from . import labels, remedies
from .case import Case
from .growth import HOUR, Span, duration, link_of, spans, the_cable, totals
from .registry import check

# Errors in an hour that warn and that fail. 120 symbol errors are what InfiniBand's bit error rate of 1e-12 allows.
_ERRORS = (10, 120)
_RECOVERIES = (1, 10)  # The same for the narrow counters, each step of which is a disturbance of the whole link.
_LARGE_TOTAL = 1000
_LARGE_TOTAL_OF_EVENTS = 5  # Booting and cabling cost a link a few.
_LASTING_READINGS = 3  # Plugging a cable in causes a burst, which shows in one reading or two.

_MOST_RESIDUAL_BER = 1e-12
_MOST_RAW_BER = 1e-5  # RS-FEC gives out at about 2e-4.
_LEAST_BIT_ERRORS = 100
_LEAST_BER_MINUTES = 10  # A shorter average is ruled by the errors of the link's training.

_LEAST_GAPS = 50
_LOSS_READINGS = 2
_LOSS_HELD_SECONDS = 6 * HOUR  # The fault may be another node's, and a drained node has no traffic to prove it gone.
# The share of packets with a gap that warns and that fails.
_LOSS_IF_LOSSLESS = (1e-5, 1e-3)
_LOSS_IF_LOSSY = (1e-3, 1e-2)

_MANY = 1000  # Timeouts or discards.
_MANY_PER_HOUR = 100
_MOST_PAUSED = 0.5
_LEAST_PAUSED_SECONDS = 60
_STORMS = 3

Rule = Callable[[Case, Device, Port, Span], Iterable[Finding]]


def _judged(case: Case, device: Device, port: Port, rule: Rule) -> Iterator[Finding]:
    state = case.facts.history.state if case.facts.history else ""
    mended = join(["rdmakit", "history", *(("--state", state) if state else ()), "--mended", port.name])
    for span in spans(case, device, port):
        for found in rule(case, device, port, span):
            is_held = found.status == "fail" and span.source == "history"
            yield replace(found, fix=f"{found.fix}; after the repair, run `{mended}`") if is_held else found


def _worst(port: Port, findings: Iterable[Finding]) -> Iterator[Finding]:
    """Yield the first of the worst findings, if there is any."""
    for found in sorted(findings, key=lambda one: ("fail", "warn", "pass").index(one.status))[:1]:
        found = replace(found, effect="spares-jobs") if found.status == "warn" else found
        yield replace(found, needs=(labels.link(port.name),), owner=port.name)


def _counted(case: Case) -> list[tuple[Device, Port]]:
    return [(device, port) for device, port in case.ports if case.counts(port.name)]


def _is_saturated(name: str, value: int) -> bool:
    return name in COUNTERS and value == (1 << COUNTERS[name]) - 1


def _clean(case: Case, port: Port, kinds: tuple[Kind, ...], words: str) -> list[Finding]:
    """A port passes only if it has counters of these kinds, and they can still grow."""
    if case.facts.links is None and not case.facts.history and kinds != ("physical",):
        return []  # The port's own facts have too few of them.
    own = {name: value for name, value in totals(case.facts, port).items() if name in KEPT and KEPT[name].kind in kinds}
    shows_them = bool(own) and not any(_is_saturated(name, value) for name, value in own.items())
    return [Finding("pass", port.name, observed=words)] if shows_them else []


def _on_each_port(case: Case, rule: Rule, kinds: tuple[Kind, ...], words: str) -> Iterator[Finding]:
    for device, port in _counted(case):
        yield from _worst(port, [*_judged(case, device, port, rule), *_clean(case, port, kinds, words)])


def _bad_cable(case: Case, port: Port, fails: bool, observed: str, what: str) -> Finding:
    cables = link_of(case.facts, port.name).cables
    without_fec = any(cable.fec.lower() in ("off", "none", "no fec", "no-fec") for cable in cables)
    first = "the link runs without FEC: turn it on at both ends if the cable needs it; else " if without_fec else ""
    found = Finding(
        "fail" if fails else "warn",
        port.name,
        observed=observed,
        cause=f"{what}: suspect the cable, a transceiver or the switch port, not the host.",
        fix=f"{first}clean, reseat or replace {the_cable(case, port)}, and look at the switch port's counters",
        scope="fabric",
    )
    return remedies.for_link(case, port, found)


def _is_narrow(name: str) -> bool:
    return COUNTERS.get(name, 64) <= 8 or KEPT[name].kind == "link_down"


def _large_totals(case: Case, device: Device, port: Port, span: Span) -> Iterator[Finding]:
    # The reboot that spoiled a baseline has cost the link some drops. A soft device counts each `ip link set down`.
    found = span.of("physical") if case.baseline or device.soft else span.of("physical", "link_down")
    for name, value in found.items():
        is_saturated = _is_saturated(name, value)  # port.counters says that.
        if value >= (_LARGE_TOTAL_OF_EVENTS if _is_narrow(name) else _LARGE_TOTAL) and not is_saturated:
            yield Finding(
                "warn",
                port.name,
                observed=span.told(found),
                cause="The link has had many errors or drops. Totals do not tell whether that is over.",
                fix="save a snapshot, and check again under load with --baseline; "
                f"if they grow, clean, reseat or replace {the_cable(case, port)}",
                look=remedies.link_queries(case.facts, device, port),
                scope="fabric",
            )


def _fec_mended_all(span: Span) -> bool:
    return bool(span.total("corrected")) and not span.total("uncorrected")


def _damaged_elsewhere(port: Port, observed: str) -> Finding:
    return Finding(
        "warn",
        port.name,
        observed=f"{observed}, while FEC left no error on this link",
        cause="Frames arrive damaged from the network: a cut-through switch passes on those of another bad link.",
        fix="look for the switch port on which the CRC errors begin",
        scope="fabric",
    )


def _errors(case: Case, device: Device, port: Port, span: Span) -> Iterator[Finding]:
    if span.source == "boot":
        yield from _large_totals(case, device, port, span)
    elif span.source == "history":  # port.counters judges growth since a baseline.
        found = span.of("physical")
        for name, gain in found.items():
            warns, fails = _RECOVERIES if _is_narrow(name) else _ERRORS
            if span.per_hour(gain) < warns:
                continue
            if name in ETHERNET_COUNTERS and _fec_mended_all(span):
                yield _damaged_elsewhere(port, span.told(found))
                continue
            # The worst cables fill a counter at once, and it then grows in no further reading.
            lasted = span.lasted([name], _LASTING_READINGS) or _is_saturated(name, port.counters.get(name, 0))
            is_bad = span.per_hour(gain) >= fails and lasted
            yield _bad_cable(case, port, is_bad, span.told(found), "The link has physical errors")


@check("port.errors")
def errors(case: Case) -> Iterator[Finding]:
    """No hour of the last day's history has 120 symbol, receive or CRC errors, or 10 recoveries of the link.

    Fewer warn. Without a history or `--baseline`, large totals warn.
    """
    yield from _on_each_port(case, _errors, ("physical",), "few physical errors or none")


def _counted_bit_errors(case: Case, device: Device, port: Port, span: Span) -> Iterator[Finding]:
    """Not every driver counts all bits. The link's speed gives them too, since an idle link carries as many."""
    netdev = case.facts.network.netdev(port.netdev)
    gigabits = netdev.speed / 1000 if netdev and netdev.speed and netdev.speed > 0 else port.rate or 0
    bits = max(span.total("bits"), gigabits * 1e9 * (span.seconds or 0))
    if bits <= 0:
        return
    left, mended = span.of("uncorrected"), span.of("corrected")
    residual, raw = max(left.values(), default=0) / bits, sum(mended.values()) / bits
    if residual > _MOST_RESIDUAL_BER and max(left.values()) >= _LEAST_BIT_ERRORS:
        observed = f"a bit error rate of {residual:.0e} after FEC: {span.told(left)}"
        yield _bad_cable(case, port, span.lasted(left, _LASTING_READINGS), observed, "Bit errors damage packets")
    elif raw > _MOST_RAW_BER:
        observed = f"a bit error rate of {raw:.0e} before FEC: {span.told(mended)}"
        yield _bad_cable(case, port, False, observed, "FEC still mends the link's bit errors, with little margin")
    else:
        yield Finding("pass", port.name, observed=f"bit error rate {raw:.0e} before FEC, {residual:.0e} after it")


def _measured_bit_errors(case: Case, port: Port, cable: Cable, rates: BitErrors) -> Finding:
    named = {"raw": rates.raw, "effective": rates.effective, "symbol": rates.symbol}
    observed = ", ".join(f"{name} BER {rate:g}" for name, rate in named.items() if rate is not None)
    if rates.minutes is not None:
        observed += f" over {duration(rates.minutes * 60)}"
    if cable.fec:
        observed += f", with FEC {cable.fec}"
    if cable.name not in (port.name, port.netdev):
        observed = f"{cable.name}: {observed}"
    # InfiniBand sends again what FEC could not mend, so only what is left after that reaches a job.
    residual = rates.effective if rates.symbol is None else rates.symbol
    if (residual or 0) > _MOST_RESIDUAL_BER:
        fails = (rates.minutes or 0) >= _LEAST_BER_MINUTES
        found = _bad_cable(case, port, fails, observed, "Bit errors damage packets")
        return replace(found, fix=f"{found.fix}; after the repair, start a new average with mlxlink's --pc")
    if (rates.effective or 0) > _MOST_RESIDUAL_BER or (rates.raw or 0) > _MOST_RAW_BER:
        return _bad_cable(case, port, False, observed, "The link still mends its bit errors, with little margin")
    return Finding("pass", port.name, observed=observed)


@check("port.bit_errors")
def bit_errors(case: Case) -> Iterator[Finding]:
    """The bit error rate after FEC is at most 1e-12. More than 1e-5 before FEC warns."""
    for device, port in _counted(case):
        cables = link_of(case.facts, port.name).cables
        found = [_measured_bit_errors(case, port, one, one.bit_errors) for one in cables if one.bit_errors]
        from_counters = list(_judged(case, device, port, _counted_bit_errors))
        if not _has_fec_counters(case, port):
            from_counters = [one for one in from_counters if one.status != "pass"]
        yield from _worst(port, [*found, *from_counters])


def _has_fec_counters(case: Case, port: Port) -> bool:
    return any(KEPT[name].kind == "uncorrected" for name in totals(case.facts, port) if name in KEPT)


def _is_many(span: Span, count: int) -> bool:
    return count >= _MANY and span.per_hour(count) >= _MANY_PER_HOUR


def _gaps(span: Span) -> int:
    """Count the losses that a living peer took part in.

    A timeout alone may be a dead peer, and a duplicate alone a slow one. Both together are loss in both directions.
    A receiver without a buffer drops a message, which leaves a gap although the network lost nothing.
    """
    both_ways = min(span.total("timeout"), span.total("duplicate"))
    return span.total("retransmission") + both_ways - span.total("not_ready")


def _packets_meanwhile(span: Span, losses: dict[str, int]) -> float:
    """Estimate the packets of the readings with loss, so that the rest of an hour does not water it down."""
    busy = span.readings(span.of("traffic"))
    return span.total("traffic") * (min(1.0, span.readings(losses) / busy) if busy else 1.0)


def _loss_limits(case: Case, device: Device, port: Port) -> tuple[float, float]:
    if device.soft:  # It sends a whole window again for each gap, so that heavy loss shows as a small share.
        return _LOSS_IF_LOSSY[0], _LOSS_IF_LOSSLESS[1]
    qos = case.expectation.qos
    expects_pfc = qos is not None and (bool(qos.pfc) if qos.lossless is None else qos.lossless)
    is_lossless = port.link_layer == "InfiniBand" or expects_pfc
    return _LOSS_IF_LOSSLESS if is_lossless else _LOSS_IF_LOSSY


def _loss(case: Case, device: Device, port: Port, span: Span) -> Iterator[Finding]:
    losses = span.of("retransmission", "timeout", "duplicate")
    gaps, packets = _gaps(span), _packets_meanwhile(span, losses)
    warns, fails = _loss_limits(case, device, port)
    if gaps >= _LEAST_GAPS and packets and gaps / packets >= warns:
        is_bad = gaps / packets >= fails and span.lasted(losses, _LOSS_READINGS) and span.age <= _LOSS_HELD_SECONDS
        if span.total("physical", "uncorrected") * 10 >= gaps and not _fec_mended_all(span):
            observed = span.told({**losses, **span.of("physical", "uncorrected")})
            yield _bad_cable(case, port, is_bad, observed, "Packets are lost while this link has physical errors")
            return
        lossy = "compare PFC and ECN on the nodes and switches, and " if port.link_layer == "Ethernet" else ""
        yield Finding(
            "fail" if is_bad else "warn",
            port.name,
            observed=f"a gap for 1 in {max(1, round(packets / gaps))} packets: {span.told(losses)}",
            cause="Packets are lost and sent again, which slows jobs: suspect the network, or the link of a peer.",
            fix=f"{lossy}look for discards and errors on the switch ports; rdmakit mesh finds the bad path",
            scope="fabric",
        )
    elif _is_many(span, span.total("timeout")):
        yield Finding(
            "warn",
            port.name,
            observed=span.told(losses),
            cause="Many requests got no answer in time: the network loses packets, or a peer or its job died.",
            fix="if no peer or job died then, look for discards and errors on the switch ports; "
            "rdmakit mesh finds the bad path",
            scope="fabric",
        )


@check("port.loss")
def loss(case: Case) -> Iterator[Finding]:
    """Fewer than 1 in 1,000 packets show a gap, or 1 in 100 on lossy RoCE. Many ACK timeouts alone only warn."""
    yield from _on_each_port(case, _loss, ("retransmission", "timeout"), "few retransmissions or none")


def _discards(case: Case, device: Device, port: Port, span: Span) -> Iterator[Finding]:
    found = span.of("discard")
    most = max(found, key=found.__getitem__, default="")
    if not most or not _is_many(span, found[most]):
        return
    if most in RECEIVE_DISCARDS:
        cause = "The adapter dropped packets that it had received: the host took them too slowly, and no pause helped."
        fix = "look at the adapter's PCIe link and NUMA placement, and at PFC for the jobs' priority"
        yield Finding("warn", port.name, observed=span.told(found), cause=cause, fix=fix)
    else:
        cause = "The port dropped packets that it could not send: the network was congested, or the link was down."
        fix = "look for congestion, and for a slow or flapping link behind this port"
        yield Finding("warn", port.name, observed=span.told(found), cause=cause, fix=fix, scope="fabric")


@check("port.discards")
def discards(case: Case) -> Iterator[Finding]:
    """Warns if the port has dropped 1,000 packets or more, at 100 an hour or more."""
    yield from _on_each_port(case, _discards, ("discard",), "few discards or none")


def _paused(case: Case, port: Port, span: Span, names: tuple[str, ...]) -> str:
    """Return how much of the time a priority was paused, if that is too much."""
    netdev = case.facts.network.netdev(port.netdev)
    links = max(1, len(netdev.slaves)) if netdev else 1
    name = max(names, key=lambda one: span.growth.get(one, 0))
    seconds = span.growth.get(name, 0) / 1e6 / links
    if not span.seconds or seconds < max(_LEAST_PAUSED_SECONDS, span.seconds * _MOST_PAUSED):
        return ""
    return f"paused for {min(1.0, seconds / span.seconds):.0%} of the time: {span.told({name: span.growth[name]})}"


def _pauses(case: Case, device: Device, port: Port, span: Span) -> Iterator[Finding]:
    host = "look at the adapter's PCIe link, at the IOMMU and NUMA placement, and for stalls in the kernel's log"
    if storms := span.of("pause_storm"):
        fails = storms.get(STORM_TIMEOUTS, 0) >= _STORMS and span.lasted([STORM_TIMEOUTS], _LASTING_READINGS)
        cause = "A pause storm: the host stopped taking packets, so the adapter held up the switch, and others with it."
        yield Finding("fail" if fails else "warn", port.name, observed=span.told(storms), cause=cause, fix=host)
    if observed := _paused(case, port, span, PAUSE_SENT):
        cause = "The adapter keeps pausing the switch: the host takes packets more slowly than they come."
        yield Finding("warn", port.name, observed=observed, cause=cause, fix=host)
    if observed := _paused(case, port, span, PAUSE_RECEIVED):
        cause = "The switch keeps pausing this port: the network is congested, or another host holds it up."
        fix = "look for the node that sends pauses, and check that ECN is on along the path"
        yield Finding("warn", port.name, observed=observed, cause=cause, fix=fix, scope="fabric")


@check("port.pause")
def pause(case: Case) -> Iterator[Finding]:
    """The adapter causes no pause storms: three that time out fail. Being paused for half of the time warns."""
    yield from _on_each_port(case, _pauses, ("pause", "pause_storm"), "no pause storm, and no lasting pause")


def _unread(case: Case, port: Port) -> Iterator[tuple[str, str]]:
    link = link_of(case.facts, port.name)
    if link.counters_unread:
        yield "pauses and discards" if link.cables else "the link's health", link.counters_unread
    for cable in link.cables:
        if cable.bit_errors_unread and port.active and not _has_fec_counters(case, port):
            yield "the bit error rate", cable.bit_errors_unread
        if cable.transceiver_unread:
            yield "the transceiver", cable.transceiver_unread
        elif cable.transceiver and cable.transceiver.garbled:
            yield "the transceiver", "its readings make no sense"


def not_tested(case: Case) -> Iterator[str]:
    real = [port for device, port in _counted(case) if not device.soft and device.provider != "efa"]
    if case.facts.links is None:
        if real:
            why = "--level full reads them" if case.level == "quick" else "they were not read"
            also = "" if case.facts.history else "loss, discards, pauses, "
            yield f"{also}bit error rates and transceivers ({why})"
        return
    things: dict[str, dict[str, None]] = defaultdict(dict)
    ports: dict[str, dict[str, None]] = defaultdict(dict)
    for port in real:
        for thing, why in _unread(case, port):
            things[why][thing] = ports[why][port.name] = None
    for why in things:
        yield f"{' and '.join(things[why])} of {', '.join(ports[why])} ({why})"

"""Judges the bandwidth and latency of each port against those of its like in the cluster."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import median, median_high

from ..model.findings import Finding
from ..model.matrix import Speed, View

_LEAST_OF_MEDIAN = 0.5
_MOST_TIMES_MEDIAN = 3
_FEWEST_FOR_A_MEDIAN = 3
SLOW_PORT_FIX = "look at its PCIe link, cable and switch port, and for other traffic or a rate limit on it"


def in_words(speed: Speed) -> str:
    latency = f", latency {speed.latency:g} us" if speed.latency else ""
    memory = "GPU" if speed.gpu else "host"
    return f"at best it sent {speed.sent:.3g} and received {speed.received:.3g} Gb/s with {memory} memory{latency}"


def _medians(group: list[tuple[str, str, Speed]]) -> tuple[float, float]:
    """Return the usual rate and latency. A host has one voice, however many ports it reports."""
    rates: dict[str, list[float]] = defaultdict(list)
    latencies: dict[str, list[float]] = defaultdict(list)
    for host, _, speed in group:
        rates[host].append(min(speed.sent, speed.received))
        if speed.latency:
            latencies[host].append(speed.latency)
    voices = [median(own) for own in rates.values()]
    rate = median_high(voices) if len(voices) >= _FEWEST_FOR_A_MEDIAN else min(voices)  # No one host sets the bar.
    return rate, median_high([median(own) for own in latencies.values()] or [0])


def against_the_median(views: Mapping[str, View]) -> Iterator[Finding]:
    """Compare the ports that have the same line rate and kind of memory."""
    groups: dict[tuple[float | None, bool], list[tuple[str, str, Speed]]] = defaultdict(list)
    for host, view in views.items():
        for port in view.ports:
            if port.speed:
                groups[port.speed.line_rate, port.speed.gpu].append((host, f"{host} {port.name}", port.speed))
    for group in groups.values():
        if len(group) < _FEWEST_FOR_A_MEDIAN:
            continue
        rate, latency = _medians(group)
        for host, subject, speed in group:
            if min(speed.sent, speed.received) < rate * _LEAST_OF_MEDIAN:
                observed = f"{in_words(speed)}; the median is {rate:.3g} Gb/s"
                cause = "The port has under half the bandwidth of its like."
                yield Finding(
                    "fail",
                    subject,
                    observed=observed,
                    cause=cause,
                    fix=SLOW_PORT_FIX,
                    check="mesh.bandwidth",
                    hosts=(host,),
                )
            elif speed.latency and speed.latency > latency * _MOST_TIMES_MEDIAN:
                observed = f"{speed.latency:g} us at best; the median is {latency:g} us"
                yield Finding("warn", subject, observed=observed, check="mesh.latency", hosts=(host,))

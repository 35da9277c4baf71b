"""How many flows cover a network's equal-cost paths, and which UDP source port each has.

A switch picks a path by a hash over a packet's addresses and UDP ports. Of those, only the source port can be varied.
"""

from __future__ import annotations

import math

COVERAGE = 0.999
FEWEST_FLOWS = 3  # For a pair, so that a bad path is seldom all that it tries.
_FIRST_UDP_PORT = 0xC000
_LABELS = 0x3FFF  # The labels from 1 to this each have a source port of their own.
_STRIDE = 10007  # It has no factor in common with _LABELS, and spreads any few labels over the whole range.
_GOLDEN_RATIO_32 = 0x61C88647


def flows_to_cover(paths: int) -> int:
    """Return the number of random flows of which, with the probability COVERAGE, each path gets one."""
    return math.ceil(math.log(1 - COVERAGE ** (1 / paths)) / math.log(1 - 1 / paths)) if paths > 1 else 1


def coverage(paths: int, flows: int) -> float:
    """Return the probability that each path gets one of so many flows."""
    return float((1 - (1 - 1 / paths) ** flows) ** paths)


def flows_for_each(paths: int, peers: int) -> int:
    """Return the flows that a port sends to each of its peers, which share the work."""
    return max(FEWEST_FLOWS, math.ceil(flows_to_cover(paths) / peers))


def label_of(flow: int) -> int:
    return 1 + flow * _STRIDE % _LABELS


def udp_port_of_label(label: int) -> int:
    """As ibv_flow_label_to_udp_sport has it, for the labels that we use."""
    return _FIRST_UDP_PORT | label


def udp_port_of_queue_pair(number: int) -> int:
    """Soft-RoCE takes 14 bits of the kernel's hash_32 of the queue pair's number."""
    return _FIRST_UDP_PORT | (number * _GOLDEN_RATIO_32 & 0xFFFFFFFF) >> 18

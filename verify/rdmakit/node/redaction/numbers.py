"""Replaces addresses, as numbers. Two that share a prefix get replacements that share one of the same length.

Each bit is flipped, or not, by a keyed hash of the bits before it. So subnets stay subnets. A MAC, the GUID made
from it and the link-local address made from that end in the same three bytes, and these are replaced alike.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

_LOW = (1 << 24) - 1
_IDENTIFIER = (1 << 64) - 1
_LOCAL_BIT = 0x020000  # EUI-64 inverts it.
_FILLERS = (0x0000, 0x0300, 0xFFFE)  # What stands in the middle of a GUID that was made from a MAC.
_MULTICAST_VENDORS = (0x01005E, 0x0180C2, 0x333300)
_SOLICITED_NODE = 0xFF0200000000000000000001FF
# On IPoIB the same group has a GID, with a scope and a P_Key of its own (RFC 4391).
_IPOIB_SOLICITED_NODE, _WITHOUT_SCOPE_AND_PKEY = 0xFF00601B0000000000000001FF, 0xFF00FFFF0000FFFFFFFFFFFFFF
_LINK_LOCAL_V4 = 0xA9FE
_UNICAST_OCTETS = [octet for octet in range(1, 224) if octet not in (127, 169)]


def card_of(value: int, bits: int) -> tuple[int, int]:
    """Return what all spellings of a MAC or GUID have in common."""
    return value >> bits - 24 & ~_LOCAL_BIT, value & _LOW


class Numbers:
    """The replacements under one key. `ipv4` has the addresses that will be asked for, each with its prefix length."""

    def __init__(self, key: bytes, ipv4: Iterable[tuple[int, int]]) -> None:
        self._key, seen = key, set(ipv4)
        # The ways to each subnet's first and last address are not flipped, so these stay its first and last.
        self._pinned = {
            ("ipv4", depth, end >> 32 - depth)
            for address, length in seen
            for hosts in [(1 << 32 - length) - 1]
            for end in (address & ~hosts, address | hosts)
            for depth in range(max(length, 8), 32)
        }
        # First octets go to ones that are not in use, so that no replacement is another of the node's addresses.
        used = {address >> 24 for address, _ in seen}
        ordinary = [octet for octet in range(1, 224) if octet != 127]
        targets = sorted(_UNICAST_OCTETS, key=lambda octet: (octet in used, self.digest(f"octet {octet}")))
        self._octets = dict(zip(sorted(ordinary, key=lambda octet: octet not in used), [*targets, 169]))

    def digest(self, text: str, size: int = 16) -> bytes:
        return hashlib.blake2b(text.encode(errors="replace"), key=self._key, digest_size=size).digest()

    def _flipped(self, space: str, value: int, bits: int, kept: int = 0) -> int:
        """Return a value with all but its first `kept` bits replaced."""
        flips = 0
        for depth in range(kept, bits):
            before = (space, depth, value >> bits - depth)
            flips = flips << 1 | (before not in self._pinned and self.digest(str(before), 1)[0] & 1)
        return value ^ flips

    def _low_bytes(self, value: int) -> int:
        return value & ~_LOW | self._flipped("card", value & _LOW, 24)

    def mac(self, value: int) -> int:
        """The vendor's three bytes stay."""
        is_common = value in (0, (1 << 48) - 1) or value >> 24 in _MULTICAST_VENDORS
        return value if is_common else self._low_bytes(value)

    def guid(self, value: int) -> int:
        if value in (0, _IDENTIFIER):
            return value
        middle = value >> 24 & 0xFFFF
        if middle not in _FILLERS:
            value ^= (middle ^ self._flipped("middle", middle, 16)) << 24
        return self._low_bytes(value)

    def ipv4(self, value: int) -> int:
        """Loopback, multicast, masks and 0.0.0.0 stay."""
        if value >> 16 == _LINK_LOCAL_V4:
            return self._flipped("ipv4", value, 32, kept=16)
        if value >> 24 not in self._octets:
            return value
        return self._octets[value >> 24] << 24 | self._flipped("ipv4", value, 32, kept=8) & _LOW

    def ipv6(self, value: int) -> int:
        """This serves GIDs too. The first byte tells the kind of address, and stays, as does a link-local prefix."""
        prefix, identifier, first = value >> 64, value & _IDENTIFIER, value >> 120
        if value >> 32 == 0xFFFF:
            return 0xFFFF << 32 | self.ipv4(value & 0xFFFFFFFF)
        if value >> 24 == _SOLICITED_NODE or value >> 24 & _WITHOUT_SCOPE_AND_PKEY == _IPOIB_SOLICITED_NODE:
            return self._low_bytes(value)
        if value <= 1 or first == 0xFF:
            return value
        if first in (0, 0xFE):
            return prefix << 64 | self.guid(identifier)
        is_numbered = identifier <= _LOW  # By hand, as ::1. It names no card, and may share a small subnet with ::0.
        return self._flipped("ipv6", prefix, 64, kept=8) << 64 | (identifier if is_numbered else self.guid(identifier))

"""Finds addresses, MACs, GUIDs and GIDs in text, and writes their replacements in the same spelling."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address

from .numbers import Numbers, card_of

_HEX = "[0-9a-fA-F]"
_GROUP = f"{_HEX}{{1,4}}"
_GROUPS = f"{_GROUP}(?::{_GROUP}){{0,6}}"
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_DOTTED = rf"{_OCTET}(?:\.{_OCTET}){{3}}"
_LENGTH = "(?:/[0-9]{1,3}(?![0-9]))?"
# A host may be called c1 or db1. Names are not looked for in these.
WITH_COLONS = re.compile(
    rf"(?<![0-9A-Za-z])(?:(?P<slot>(?:{_HEX}{{4}}:)?{_HEX}{{2}}:{_HEX}{{2}}\.[0-7](?![0-9]))"
    rf"|(?P<uuid>{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}})"
    rf"|(?P<octets>{_HEX}{{2}}(?:[:-]{_HEX}{{2}}){{5,31}})(?!:?{_HEX}|::)"
    rf"|(?P<ipv6>(?:(?:::|(?:0{{1,4}}:){{5}})(?i:ffff):{_DOTTED}|{_GROUP}(?::{_GROUP}){{7}}"
    rf"|(?:{_GROUPS})?::(?:{_GROUPS})?)(?![0-9A-Za-z]|\.[0-9]+\.[0-9]){_LENGTH})"
    rf"|(?P<guid>{_HEX}{{4}}(?::{_HEX}{{4}}){{3}})(?!{_HEX})"
    rf"|(?P<short>{_HEX}{{1,2}}(?::{_HEX}{{1,2}}){{5}})(?!{_HEX}))"
)
_ANY = re.compile(
    rf"{WITH_COLONS.pattern}"
    rf"|(?<![0-9])(?<![0-9]\.)(?P<ipv4>{_DOTTED}(?![0-9]){_LENGTH})"
    rf"|(?<!{_HEX})(?P<digits>{_HEX}{{12,40}})(?!{_HEX})"
)
_LABEL = re.compile(r"(?i)(?:guid|gid|\bmac|\benx|\bwlx|rocex|\bibx)[^\n0-9]{0,24}(?:0x)?\Z")
_VERSION = re.compile(
    r"(?i)(?:(?:version|firmware|\bfw|(?<![a-z])ver|bios|\.so)[^\w\n]{1,24}|(?<![0-9.])[0-9]+\.[0-9]+-)\Z"
)
_BITS = re.compile(r"(?i)(?:mask|flags?|caps?|features)\w{0,8}[^\w\n]{1,8}(?:0x)?\Z")
_LOOK_BACK = 40
_MAC, _GUID, _GID, _IPOIB = 12, 16, 32, 40  # Hexadecimal digits.
_ETHERNET_HEADER = 28  # As a firewall logs it: two MACs and the type.


def _before(match: re.Match[str]) -> str:
    return match.string[max(0, match.start() - _LOOK_BACK) : match.start()]


def _in_place_of(spelling: str, digits: str) -> str:
    """Return new digits with the separators and the case of the old ones."""
    new = iter(digits.upper() if spelling.isupper() else digits)
    return re.sub(_HEX, lambda _: next(new), spelling)


def _is_version(match: re.Match[str]) -> bool:
    goes_on = re.match(r"\.[0-9]", match.string[match.end() : match.end() + 2])
    return bool(goes_on or _VERSION.search(_before(match)))


def _address_and_length(text: str, bits: int) -> tuple[str, int]:
    address, _, length = text.partition("/")
    return address, min(int(length or bits), bits)


def _backwards(value: int) -> int:
    return int.from_bytes(value.to_bytes(8, "big"), "little")


class Addresses:
    """It first reads all texts, since a bare number is an address only if another place shows it to be one.

    `own` are the node's addresses with their prefix lengths, and `versions` are texts that only look like addresses.
    """

    def __init__(self, key: bytes, texts: Iterable[str], own: Collection[str], versions: Collection[str]) -> None:
        self._own, self._versions = {address.partition("/")[0] for address in own}, versions
        self._cards: set[tuple[int, int]] = set()
        self._ipv4: set[tuple[int, int]] = set()
        self._replaced: dict[str, str] = {}
        for text in (*own, *texts):
            for match in _ANY.finditer(text):
                self._learn(match)
        self._cards -= {(0, 0), card_of((1 << 48) - 1, 48)}
        self._numbers = Numbers(key, self._ipv4)

    def _learn(self, match: re.Match[str]) -> None:
        kind, digits = match.lastgroup, re.sub("[:-]", "", match[0])
        if kind == "ipv4":
            address, length = _address_and_length(match[0], 32)
            self._ipv4.add((int(IPv4Address(address)), length))
        elif kind == "ipv6":
            with suppress(ValueError):
                full = IPv6Address(match[0].partition("/")[0])
                if full.ipv4_mapped:
                    self._ipv4.add((int(full.ipv4_mapped), 32))
                elif int(full) >> 32 & 0xFFFFFFFF:
                    self._cards.add(card_of(int(full) & (1 << 64) - 1, 64))
        elif kind in ("octets", "guid") or (kind == "digits" and _LABEL.search(_before(match))):
            self._cards.add(card_of(int(digits[-_GUID:], 16), 48 if len(digits) == _MAC else 64))

    def _hexadecimal(self, digits: str) -> str:
        size, numbers = len(digits), self._numbers
        if size == _IPOIB:  # The flags and the queue pair, and then a GID.
            return digits[:-_GID] + self._hexadecimal(digits[-_GID:])
        if size == _ETHERNET_HEADER:
            return self._hexadecimal(digits[:_MAC]) + self._hexadecimal(digits[_MAC : 2 * _MAC]) + digits[2 * _MAC :]
        replace = {_MAC: numbers.mac, _GUID: numbers.guid, _GID: numbers.ipv6}.get(size)
        return f"{replace(int(digits, 16)):0{size}x}" if replace else self._opaque(digits)

    def _opaque(self, digits: str) -> str:
        return self._numbers.digest(digits.lower(), 32).hex()[: len(digits)] if int(digits, 16) else digits

    def _bare(self, digits: str) -> str:
        """Sixteen digits may also be a counter, a mask or a place in memory."""
        value, size = int(digits, 16), len(digits)
        if size == _MAC:
            return self._hexadecimal(digits) if card_of(value, 48) in self._cards else digits
        if size > _GUID:
            is_gid = size == _GID and digits.lower().startswith(("fe80", "0" * 20 + "ffff"))
            return self._hexadecimal(digits) if is_gid else digits if digits.isdecimal() else self._opaque(digits)
        if card_of(_backwards(value), 64) in self._cards:  # As `ip link` shows the ID of an adapter's switch.
            return f"{_backwards(self._numbers.guid(_backwards(value))):0{size}x}"[-size:]
        has_vendor = size == _GUID and not digits.isdecimal() and value >> 48 not in (0, 0xFFFF)
        is_guid = has_vendor or card_of(value, 64) in self._cards
        return f"{self._numbers.guid(value):0{size}x}" if is_guid else digits

    def _of_ipv6(self, text: str) -> str:
        address, length = _address_and_length(text, 128)
        try:
            old = int(IPv6Address(address))
        except ValueError:
            return text
        new, hosts = self._numbers.ipv6(old), (1 << 128 - length) - 1
        if length < 127 and not old & hosts:  # A subnet's own address.
            new &= ~hosts
        if new == old:
            return text
        if "." in address:
            written = f"{address.rpartition(':')[0]}:{IPv4Address(new & 0xFFFFFFFF)}"
        else:
            written = _in_place_of(address, f"{new:032x}") if len(address) == _GID + 7 else str(IPv6Address(new))
        return written + text[len(address) :]

    def _replacement(self, kind: str | None, text: str) -> str:
        if kind == "ipv4":
            address = text.partition("/")[0]
            return f"{IPv4Address(self._numbers.ipv4(int(IPv4Address(address))))}{text[len(address) :]}"
        if kind == "ipv6":
            return self._of_ipv6(text)
        if kind == "short":  # A MAC without leading zeros.
            value = self._numbers.mac(int("".join(part.zfill(2) for part in text.split(":")), 16))
            return ":".join(f"{byte:x}" for byte in value.to_bytes(6, "big"))
        replace = {"digits": self._bare, "uuid": self._opaque}.get(kind or "", self._hexadecimal)
        return _in_place_of(text, replace(re.sub("[:-]", "", text)))

    def _replace(self, match: re.Match[str]) -> str:
        text, kind = match[0], match.lastgroup
        is_doubted = kind == "ipv4" and text.partition("/")[0] not in self._own
        is_bits = kind == "digits" and len(text) == _GUID and _BITS.search(_before(match))
        if kind == "slot" or is_bits or (is_doubted and (text in self._versions or _is_version(match))):
            return text
        if text not in self._replaced:
            self._replaced[text] = self._replacement(kind, text)
        return self._replaced[text]

    def redact(self, text: str) -> str:
        return _ANY.sub(self._replace, text)

"""Host lists as Slurm writes them: `n1,n2`, `gpu[001-128]`, `r[1-2]n[1,3-4]`."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection

from .errors import InputError

MOST_HOSTS = 65536
NO_HOST = "!all"  # To Ansible, an empty list means every host.

_NAME = re.compile(r"\w[\w.+-]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*(?:%\w+)?")  # Or an IPv6 address.
_SLOTS = re.compile(r"[ \t](?:max[_-])?slots=[0-9]+")  # As in the host files of MPI.


def _numbers(ranges: str) -> list[str]:
    found: list[str] = []
    for part in ranges.split(","):
        match = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", part)
        if match is None or int(match[2] or match[1]) < int(match[1]):
            raise InputError(f"the host list has the range [{ranges[:60]}]; ranges look like [001-128] or [1,3-5]")
        span = range(int(match[1]), int(match[2] or match[1]) + 1)
        _limit(len(found) + len(span))
        found += [str(number).zfill(len(match[1])) for number in span]
    return found


def _limit(count: int) -> None:
    if count > MOST_HOSTS:
        raise InputError(f"the host list names more than the limit of {MOST_HOSTS} hosts")


def _without_remarks(text: str) -> str:
    """Return a host file's text without what names no host."""
    lines = text.replace("\ufeff", "").strip().splitlines()
    if len(lines) == 1 and "#" in text:  # If a file's lines were joined, nothing tells where the comment ends.
        raise InputError("the host list is one line with a comment: keep its line breaks, or delete the comment")
    return "\n".join(_SLOTS.sub("", line.partition("#")[0]) for line in lines)


def _require_name(name: str) -> None:
    if name.startswith("@"):
        raise InputError(f'the host list has {name[:60]!r}. To give a file, write --hosts "$(cat FILE)"')
    if name != NO_HOST and not _NAME.fullmatch(name):
        raise InputError(f"the host list has {name[:60]!r}, which is no host name. Put commas or blanks between names")


def expand(text: str) -> list[str]:
    """Return the hosts in sorted order, so that every node agrees however the list was written."""
    text = _without_remarks(text)
    if re.search(r"[][]", re.sub(r"\[[^][]*\]", "", text)):
        raise InputError(f"the host list {text[:60]!r} has an unmatched bracket")
    hosts: list[str] = []
    for item in dict.fromkeys(re.findall(r"(?:[^\s,[]|\[[^]]*\])+", text)):
        names = [""]
        for index, part in enumerate(re.split(r"[][]", item)):
            endings = _numbers(part) if index % 2 else [part]
            _limit(len(names) * len(endings))
            names = [name + ending for name in names for ending in endings]
        _require_name(names[0])
        hosts += names
        _limit(len(hosts))
    return sorted(set(hosts) - {NO_HOST})


def spelt_as(listed: Collection[str], known: Collection[str]) -> list[str]:
    """Return the listed hosts, each by its known name if just one differs from it only in case or by a domain."""
    by_spelling, by_short_name = defaultdict(list), defaultdict(list)
    for host in set(known) - set(listed):
        by_spelling[host.lower()].append(host)
        by_short_name[host.lower().partition(".")[0]].append(host)
    meant = {}
    for name in set(listed) - set(known):
        short, _, domain = name.lower().partition(".")
        alike = by_spelling[name.lower()] or (by_spelling if domain else by_short_name)[short]
        if len(alike) == 1:
            meant[name] = alike[0]
    claims = Counter(meant.values())  # One result must not stand for two listed hosts.
    return [meant[name] if claims[meant.get(name, "")] == 1 else name for name in listed]


def selects_itself(host: str) -> bool:
    """Tell whether a name selects that host and no other, for Ansible and for a shell."""
    return host not in ("all", "ungrouped") and re.fullmatch(r"\w[\w.:@%+=/-]*", host) is not None


def group_of(host: str) -> str:
    """Return what like hosts share: their names differ in the digits only."""
    return re.sub("[0-9]+", "#", host)

"""Finds the names of hosts, domains, users and groups, and serial numbers, and replaces them in text."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from string import ascii_lowercase

from ...facts.tree import Tree
from ...knowledge.drivers import KNOWN_MODULES
from ...model.expectation import Expectation
from ...model.facts import Facts
from .addresses import WITH_COLONS

Name = tuple[str, str]  # Its kind, with which its replacement begins, and the name.

_FIRST_PERSON = 1000  # Lower IDs are the system's own accounts, which every node has.
_COMMON = re.compile(r"(?i)localhost.*|localdomain.*|local|ip6-.*|root|nobody|nogroup|unknown|\(none\)|[0-9.]*")
# These tell nothing of a site, and the checks would not know a module or a setting without them.
_FIELDS_OWN = {
    *("infiniband", "link", "port", "up", "down", "user", "group", "unit"),
    *(word for name in KNOWN_MODULES for word in name.split("_")),
}
_WORDS = re.compile(r"[^\W_]+(?:[-._@\\$]+[^\W_]+)*")
_SEPARATORS = re.compile(r"([-._@\\$]+)")
_IN_TEXT = (
    ("user", re.compile(r'(?:/home/|\bacct=")(\w[\w.-]{0,63})')),
    (
        "host",
        re.compile(r"(?:\b(?:nfs|NFS): server |\bhostname=|Hostname set to <|CIFS: .{0,30}?\\\\)(\w[\w.-]{0,253})"),
    ),
    # rdma-ndd and the vendors' scripts describe an adapter by its host's name and its own.
    ("host", re.compile(r"/node_desc: (\w[\w.-]{0,63}) (?:HCA-[0-9]|[a-z0-9]{1,12}_[0-9])")),
)
_SERIAL = re.compile(
    r"(?i)((?:serial[ _]?(?:number|num|no)\b|\bs/?n\b|\basset tag\b|\bswitchid\b|\bportid\b)"
    r"""["']?(?:[ \t]{0,80}[:=][ \t]{0,80}["']?(?P<rest>[^\s"'][^\n"']{0,127})"""
    r"""|[ \t(](?P<word>[\w-]{0,64}[0-9][\w-]{0,64})))"""
)
_DESCRIPTION = re.compile(r"(?i)(node[ _]desc(?:ription)?[ \t]*:[ \t.]*)(\S.*)")
_PLACEHOLDER = re.compile(
    r"(?i)[0 .:-]*|n/a|none|unknown|not \w+|default string|to be filled.*|system serial number"
    r"|[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"  # A USB controller gives its PCI address.
)
_SHORTEST_SERIAL = 6  # A shorter one is replaced only after its label, since it could be any number.


def _accounts(tree: Tree, path: str) -> dict[str, bool]:
    """Return the names in passwd or group, and whether each is the site's own."""
    found = re.findall(r"(?m)^([^:\n]+):[^:\n]*:([0-9]{1,10}):", tree.text(path, 16 << 20) or "")
    return {name: int(number) >= _FIRST_PERSON for name, number in found}


def of_node(tree: Tree, facts: Facts, wanted: Expectation) -> Iterator[Name]:
    """Yield the names that the node knows. No name service is asked."""
    yield from (("host", name) for name in (facts.system.host, tree.value("/etc/hostname") or ""))
    users, groups = _accounts(tree, "/etc/passwd"), _accounts(tree, "/etc/group")
    named = [*users, *wanted.users, *(os.environ.get(name, "") for name in ("USER", "LOGNAME", "SUDO_USER"))]
    named_groups = [*groups, *(group for account in facts.accounts for group in account.groups)]
    for rule in facts.limits.rules or ():
        (named_groups if rule.domain.startswith(("@", "%")) else named).append(rule.domain.lstrip("@%"))
    for unit in (*facts.units, *facts.starters):
        named += unit.properties.get("User", ())
        named_groups += (*unit.properties.get("Group", ()), *unit.properties.get("SupplementaryGroups", ()))
    yield from (("user", name) for name in named if users.get(name, True) and ":" not in name)
    yield from (("group", name) for name in " ".join(named_groups).split() if groups.get(name, True))
    yield "domain", tree.value("/proc/sys/kernel/domainname") or ""
    for line in tree.lines(["/etc/resolv.conf"]):
        key, *values = line.text.split()
        yield from (("domain", name) for name in values if key in ("search", "domain"))
    for line in tree.lines(["/etc/hosts"]):
        yield from (("host", name) for name in line.text.partition("#")[0].split()[1:])
    for mount in tree.mounts():
        if server := re.match(r"//([\w.-]+)/|([\w.-]+):/", "".join(mount[:1])):
            yield "host", server[1] or server[2]


def _labelled(match: re.Match[str]) -> str:
    return (match["rest"] or match["word"]).strip()


class Names:
    """A name is replaced as a whole word, in any case. Whatever stands before a known domain is a host's name."""

    def __init__(self, key: bytes, texts: Iterable[str], names: Iterable[Name], serials: Iterable[str]) -> None:
        self._key, names, known = key, list(names), set(serials)
        for text in texts:
            names += [(kind, name) for kind, pattern in _IN_TEXT for name in pattern.findall(text)]
            known.update(map(_labelled, _SERIAL.finditer(text)))
        self._names: dict[str, str] = {}
        self._given: dict[str, str] = {}
        for kind, name in names:
            self._add(kind, name.lower())
        self._most_pieces = max((len(_SEPARATORS.split(name)) for name in self._names), default=0)
        self._domains = tuple(f".{name}" for name, kind in self._names.items() if kind == "domain" and "." in name)
        long = [one for one in known if len(one) >= _SHORTEST_SERIAL and not _PLACEHOLDER.fullmatch(one)]
        patterns = [rf"(?<!\w){one}(?!\w)" if one.isdecimal() else re.escape(one) for one in long]
        self._serials = re.compile("|".join(sorted(patterns, key=len, reverse=True)) or "(?!)", re.IGNORECASE)

    def _add(self, kind: str, name: str) -> None:
        word = _WORDS.search(name)
        if word is None or _COMMON.fullmatch(name) or name in _FIELDS_OWN:
            return
        short, _, domain = word[0].partition(".")
        if kind == "host" and domain and not short.isdecimal():
            self._add("host", short)
            self._add("domain", domain)
        else:
            self._names.setdefault(word[0], kind)
        if kind == "domain" and domain:
            # The names of iSCSI and NVMe have it backwards. The domain above it tells the site as well.
            self._names.setdefault(".".join(reversed(word[0].split("."))), kind)
            if "." in domain:
                self._add(kind, domain)

    def _pseudonym(self, kind: str, name: str) -> str:
        """It is short, since it may be part of an interface's name. No two names get the same."""
        name, attempt = name.lower(), 0
        while True:
            digest = hashlib.blake2b(f"{attempt} {name}".encode(errors="replace"), key=self._key).digest()
            new = f"{kind}-{''.join(ascii_lowercase[byte % 26] for byte in digest[:4])}"
            if self._given.setdefault(new, name) == name:
                return new
            attempt += 1

    def _in_word(self, match: re.Match[str]) -> str:
        pieces, start, done = _SEPARATORS.split(match[0]), 0, []
        while start < len(pieces):
            for end in range(min(len(pieces), start + self._most_pieces), start, -2):
                name = "".join(pieces[start:end]).lower()
                if name in self._names:
                    done.append(self._pseudonym(self._names[name], name))
                    break
            else:
                end = start + 1
                done.append(pieces[start])
            done += pieces[end : end + 1]
            start = end + 1
        return "".join(done)

    def _in_name(self, match: re.Match[str]) -> str:
        word = match[0].lower()
        if word.endswith(self._domains) and word not in self._names:
            domain = max((domain for domain in self._domains if word.endswith(domain)), key=len)
            labels = _WORDS.finditer(re.sub("[.@]", " ", word[: -len(domain)]))
            hosts = [self._pseudonym(self._names.get(label[0], "host"), label[0]) for label in labels]
            return ".".join([*hosts, self._pseudonym("domain", domain[1:])])
        return self._in_word(match)

    def _after_label(self, match: re.Match[str]) -> str:
        serial = _labelled(match)
        if _PLACEHOLDER.fullmatch(serial) or serial in self._given:
            return match[0]
        label, _, rest = match[0].rpartition(serial)
        return label + self._pseudonym("serial", serial) + rest

    def serial(self, text: str) -> str:
        """Replace a text that is known to be a serial number."""
        return text if _PLACEHOLDER.fullmatch(text) else self._pseudonym("serial", text)

    def without_serials(self, text: str) -> str:
        text = _SERIAL.sub(self._after_label, text)
        return self._serials.sub(lambda match: self.serial(match[0]), text)

    def redact(self, text: str) -> str:
        text = _DESCRIPTION.sub(lambda match: match[1] + self._pseudonym("description", match[2]), text)
        done, start = [], 0
        for address in WITH_COLONS.finditer(text):
            done += [_WORDS.sub(self._in_name, text[start : address.start()]), address[0]]
            start = address.end()
        return "".join([*done, _WORDS.sub(self._in_name, text[start:])])

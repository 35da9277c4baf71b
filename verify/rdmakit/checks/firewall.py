"""Does the packet filter let soft-RoCE through? Loopback never meets it, so only its rules can tell."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from shlex import join, quote

from ..base.frozen import frozen, replace
from ..model.facts import FirewallChain, FirewallRule, FirewallTest
from ..model.findings import Finding
from . import labels
from .case import Case
from .registry import check

ROCE_PORT = 4791
FIREWALLD = "inet firewalld"
_HOOKS = {"iif": ("ingress", "prerouting", "input"), "oif": ("output", "postrouting", "egress")}
_DEEPEST_JUMP = 16
_MULTICAST, _PRIVATE_GROUPS = "224.0.0.0/4", "239.0.0.0/8"

Packet = Mapping[str, str]
# What may become of a packet: "accept", "return", or the rule that drops it.
Fates = set["str | FirewallRule"]


def _covers(key: str, value: str, actual: str) -> bool | None:
    if key in ("saddr", "daddr"):
        from ipaddress import ip_network

        ends = [ip_network(end, strict=False) for end in value.split("-")]
        low, high, ours = int(ends[0][0]), int(ends[-1][-1]), ip_network(actual, strict=False)
        first, last = int(ours[0]), int(ours[-1])
        if low <= first and last <= high:
            return True
        return False if last < low or high < first else None
    if key == "dport":
        ports = value.split("-")
        return int(ports[0]) <= ROCE_PORT <= int(ports[-1])
    return fnmatchcase(actual, value) or (key, value) == ("protocol", "17")


def _holds(test: FirewallTest, packet: Packet) -> bool | None:
    """Tell whether a condition holds for all such packets or for none. None means for some."""
    try:
        answers = (
            {_covers(test.key, value, packet[test.key]) for value in test.values} if test.key in packet else {None}
        )
    except ValueError:
        return None
    if True not in answers and None in answers:
        return None
    return (True in answers) != test.negated


def _walk(
    chains: Mapping[tuple[str, str], FirewallChain], chain: FirewallChain, packet: Packet, depth: int = 0
) -> Fates:
    fates: Fates = set()
    for rule in chain.rules:
        answers = {_holds(test, packet) for test in rule.tests}
        if False in answers or not rule.verdict:
            continue
        taken: Fates = {rule if rule.verdict == "drop" else rule.verdict}
        if rule.verdict in ("jump", "goto"):
            target = chains.get((chain.table, rule.target))
            taken = _walk(chains, target, packet, depth + 1) if target and depth < _DEEPEST_JUMP else {"accept"}
        comes_back = rule.verdict == "jump" and "return" in taken
        fates |= taken - {"return"} if comes_back else taken
        if None not in answers and not comes_back:
            return fates
    return fates | {"return"}


def _verdicts(
    all_chains: tuple[FirewallChain, ...], packet: Packet, direction: str
) -> Iterator[tuple[bool, FirewallChain, FirewallRule | None]]:
    """Yield (certain, chain, rule) for each chain that drops such packets. No rule means its policy does."""
    chains = {(chain.table, chain.name): chain for chain in all_chains}
    for chain in all_chains:
        if chain.hook in _HOOKS[direction]:
            fates = _walk(chains, chain, packet)
            rules = sorted(
                (fate for fate in fates if isinstance(fate, FirewallRule)), key=lambda rule: -len(rule.tests)
            )
            by_policy = "return" in fates and chain.policy == "drop"
            aimed = [
                rule
                for rule in rules
                if all(_holds(test, packet) for test in rule.tests) or any(test.key == "dport" for test in rule.tests)
            ]
            certain = "accept" not in fates and ("return" not in fates or by_policy)
            if aimed or by_policy or (certain and rules):
                yield certain, chain, next(iter(aimed or ([] if by_policy else rules)), None)


@frozen
class Opening:
    """A rule of ours that lets RoCE pass a chain."""

    table: str
    chain: str
    inward: bool
    netdev: str
    peers: str = ""  # A network. Empty in the rules of release 0.1.0, which were for all.
    last: bool = False  # It goes after all rules of the chain, not before them.

    @property
    def match(self) -> list[str]:
        """The rule, in the words of its table's program."""
        port = str(ROCE_PORT)
        if self.table.startswith("iptables"):
            side = "-s" if self.inward else "-d"
            peers = [side, self.peers] if self.peers else []
            return ["-i" if self.inward else "-o", self.netdev, *peers, "-p", "udp", "--dport", port, "-j", "ACCEPT"]
        side = "saddr" if self.inward else "daddr"
        peers = ["ip", side, self.peers] if self.peers else []
        return ["iifname" if self.inward else "oifname", f'"{self.netdev}"', *peers, "udp", "dport", port, "accept"]

    @property
    def command(self) -> list[str]:
        program, _, table = self.table.partition(" ")
        if program.startswith("iptables"):
            return [program, "-t", table, "-A" if self.last else "-I", self.chain, *self.match]
        return ["nft", "add" if self.last else "insert", "rule", program, table, self.chain, *self.match]


def _packets(netdev: str, address: str) -> dict[str, Packet]:
    own = address.partition("/")[0]
    # Each sender has a source port of its own, so connection tracking sees no packet as a reply.
    shared = {"family": "ipv4", "protocol": "udp", "dport": str(ROCE_PORT), "state": "new"}
    return {
        "iif": {**shared, "iif": netdev, "oif": "", "saddr": address, "daddr": own},
        "oif": {**shared, "iif": "", "oif": netdev, "saddr": own, "daddr": address},
    }


def _without_side_doors(chain: FirewallChain) -> FirewallChain:
    """Leave out the rules that let something else in, such as by `ct status dnat`, and cannot be decided here."""

    def is_side_door(rule: FirewallRule) -> bool:
        keys = {test.key for test in rule.tests}
        return rule.verdict == "accept" and "?" in keys and not keys & {"dport", "saddr", "daddr"}

    return replace(chain, rules=tuple(rule for rule in chain.rules if not is_side_door(rule)))


def _reachable(chains: tuple[FirewallChain, ...], start: FirewallChain, packet: Packet) -> Iterator[FirewallRule]:
    """Yield the rules that some such packets could meet, in a chain and in those that it jumps to."""
    by_name, pending, seen = {chain.name: chain for chain in chains if chain.table == start.table}, [start], set()
    for chain in pending:
        for rule in chain.rules:
            if False not in {_holds(test, packet) for test in rule.tests}:
                yield rule
                if rule.target in by_name and rule.target not in seen:
                    seen.add(rule.target)
                    pending.append(by_name[rule.target])


def _peers(rules: Iterable[FirewallRule], address: str, key: str) -> list[str]:
    """Return the subnet without the peers that a rule shuts out. Return none if such a rule cannot be decided."""
    from ipaddress import ip_network

    left = [ip_network(address, strict=False)]
    for rule in rules:
        for test in rule.tests if rule.verdict in ("drop", "jump", "goto") else ():
            if test.key == "?" or (test.key == key and (test.negated or any("-" in one for one in test.values))):
                return []
            for shut in (ip_network(one, strict=False) for one in test.values if test.key == key):
                apart = [net for net in left if not net.overlaps(shut)]
                around = [net for net in left if net.overlaps(shut) and net.prefixlen < shut.prefixlen]
                left = [*apart, *(part for net in around for part in net.address_exclude(shut))]  # type: ignore[arg-type]
    return [str(net) for net in sorted(left, key=lambda net: int(net[0]))]


def _openings(chains: tuple[FirewallChain, ...], netdev: str, packet: Packet, direction: str) -> Iterator[Opening]:
    from ipaddress import ip_network

    inward = direction == "iif"
    key = "saddr" if inward else "daddr"
    for certain, chain, _ in _verdicts(chains, packet, direction):
        rules = list(_reachable(chains, chain, packet))
        by_policy = "return" in _walk({(one.table, one.name): one for one in chains}, chain, packet)
        peers = [str(ip_network(packet[key], strict=False))]
        if not by_policy and chain.table != FIREWALLD:  # firewalld puts what denies before what allows itself.
            peers = _peers(rules, packet[key], key)
        yield from (Opening(chain.table, chain.name, inward, netdev, net, by_policy) for net in peers if certain)


def openings(all_chains: tuple[FirewallChain, ...], netdev: str, address: str) -> list[Opening]:
    """Return the rules that open the chains which drop all RoCE. They outrank no rule that names a peer."""
    chains, packets = tuple(map(_without_side_doors, all_chains)), _packets(netdev, address)
    found = [one for direction, packet in packets.items() for one in _openings(chains, netdev, packet, direction)]
    # Multicast comes in from the subnet, but goes out to a group's address.
    closed = {(one.table, one.chain) for one in found if not one.inward and one.table != FIREWALLD}
    to_groups = _openings(chains, netdev, {**packets["oif"], "daddr": _MULTICAST}, "oif")
    return found + [one for one in to_groups if (one.table, one.chain) in closed]


def rich_rule(opening: Opening) -> str:
    """Return an opening in firewalld's words. It lets nobody else change its table."""
    return f"rule family=ipv4 source address={opening.peers} port port={ROCE_PORT} protocol=udp accept"


def _typed(opening: Opening) -> str:
    """A second run adds the rule again, which does no harm. The same rule further down would prove nothing."""
    if opening.table != FIREWALLD:
        return join(opening.command)
    zone = f"firewall-cmd --get-zone-of-interface={quote(opening.netdev)} || firewall-cmd --get-default-zone"
    return f'firewall-cmd --zone="$({zone})" --add-rich-rule={quote(rich_rule(opening))}'


def _words(chain: FirewallChain, rule: FirewallRule | None) -> str:
    return rule.text if rule else f"the policy of chain {chain.name} in {chain.table}"


def _finding(
    subject: str, netdev: str, ways: list[Opening], certain: bool, chain: FirewallChain, rule: FirewallRule | None
) -> Finding:
    what = _words(chain, rule)
    cause = (
        f"The firewall {'drops' if certain else 'may drop'} UDP port {ROCE_PORT} on {netdev}, "
        "so RoCE cannot reach other nodes, although ping and loopback work."
    )
    return Finding(
        "fail" if certain else "warn",
        subject,
        observed=f"dropped by {what}",
        cause=cause,
        fix=f"let the peers that need RoCE past {what}",
        commands=tuple(dict.fromkeys(map(_typed, ways))),
        until_reboot=bool(ways),
        repair_tag="network" if ways else "",
        breaks=(labels.firewall(subject),) if certain else (),
        owner=subject,
    )


def drops(
    chains: tuple[FirewallChain, ...], netdev: str, address: str
) -> list[tuple[bool, FirewallChain, FirewallRule | None]]:
    """Return what drops RoCE packets between an interface's address, given with its prefix, and its subnet."""
    return [found for way, packet in _packets(netdev, address).items() for found in _verdicts(chains, packet, way)]


def multicast_drop(chains: tuple[FirewallChain, ...], netdev: str, own: str) -> str:
    """Return what is certain to drop a node's RoCE packets to a private group, on their way out or back in."""
    for way, packet in _packets(netdev, own).items():
        for certain, chain, rule in _verdicts(chains, {**packet, "daddr": _PRIVATE_GROUPS}, way):
            if certain:
                return _words(chain, rule)
    return ""


@check("address.firewall")
def firewall(case: Case) -> Iterator[Finding]:
    """nftables and iptables let UDP port 4791 in and out on a soft-RoCE interface. Adapters bypass them."""
    for device, port in case.ports:
        netdev, own = case.facts.network.netdev(port.netdev), case.ip(device, port)
        if device.provider != "rxe" or netdev is None or own is None or ":" in own:
            continue
        address = next((f"{own}/{found.prefix}" for found in netdev.addresses or () if found.address == own), own)
        if case.facts.firewall is None:
            observed = "the firewall's rules cannot be read; that needs root, and nft"
            yield Finding("unknown", port.name, observed, advisory=True)
        elif found := drops(case.facts.firewall, netdev.name, address):
            ways = openings(case.facts.firewall, netdev.name, address)
            yield _finding(port.name, netdev.name, ways, *max(found, key=lambda drop: drop[0]))
        else:
            yield Finding("pass", port.name, f"UDP {ROCE_PORT} is open")

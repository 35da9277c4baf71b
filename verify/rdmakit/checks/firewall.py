"""Does the packet filter let soft-RoCE through? Loopback never meets it, so only its rules can tell."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from shlex import join

from ..facts.model import FirewallChain, FirewallRule, FirewallTest
from ..findings import Finding
from .case import Case
from .registry import check

ROCE_PORT = 4791
_HOOKS = {"iif": ("ingress", "prerouting", "input"), "oif": ("output", "postrouting", "egress")}
_DEEPEST_JUMP = 16

Packet = Mapping[str, str]
# What may become of a packet: "accept", "return", or the rule that drops it.
Fates = set["str | FirewallRule"]


def _covers(key: str, value: str, actual: str) -> bool | None:
    if key in ("saddr", "daddr"):
        from ipaddress import ip_network

        ends = [ip_network(end, strict=False) for end in value.split("-")]
        low, high, ours = int(ends[0][0]), int(ends[-1][-1]), ip_network(actual, strict=False)
        first, last = int(ours[0]), int(ours[-1])
        return True if low <= first and last <= high else False if last < low or high < first else None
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


def opening_command(chain: FirewallChain, netdev: str) -> list[str]:
    """Return the command that lets RoCE pass a chain, on one interface only."""
    program, _, table = chain.table.partition(" ")
    inward, port = chain.hook in _HOOKS["iif"], str(ROCE_PORT)
    if program.startswith("iptables"):
        return [
            program,
            "-t",
            table,
            "-I",
            chain.name,
            "-i" if inward else "-o",
            netdev,
            "-p",
            "udp",
            "--dport",
            port,
            "-j",
            "ACCEPT",
        ]
    return [
        "nft",
        "insert",
        "rule",
        program,
        table,
        chain.name,
        "iifname" if inward else "oifname",
        f'"{netdev}"',
        "udp",
        "dport",
        port,
        "accept",
    ]


def _finding(subject: str, netdev: str, certain: bool, chain: FirewallChain, rule: FirewallRule | None) -> Finding:
    fix = join(opening_command(chain, netdev))
    what = rule.text if rule else f"the policy of chain {chain.name} in {chain.table}"
    cause = (
        f"The firewall {'drops' if certain else 'may drop'} UDP port {ROCE_PORT} on {netdev}, "
        "so RoCE cannot reach other nodes, although ping and loopback work."
    )
    return Finding(
        "fail" if certain else "warn",
        subject,
        f"dropped by {what}",
        cause,
        fix,
        "network",
        breaks=(f"firewall:{subject}",) if certain else (),
        owner=subject,
    )


def drops(
    chains: tuple[FirewallChain, ...], netdev: str, address: str
) -> list[tuple[bool, FirewallChain, FirewallRule | None]]:
    """Return what drops RoCE packets between an interface's address, given with its prefix, and its subnet."""
    own = address.partition("/")[0]
    # Each sender has a source port of its own, so connection tracking sees no packet as a reply.
    shared = {"family": "ipv4", "protocol": "udp", "dport": str(ROCE_PORT), "state": "new"}
    inward = {**shared, "iif": netdev, "oif": "", "saddr": address, "daddr": own}
    outward = {**shared, "iif": "", "oif": netdev, "saddr": own, "daddr": address}
    return [*_verdicts(chains, inward, "iif"), *_verdicts(chains, outward, "oif")]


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
            yield _finding(port.name, netdev.name, *max(found, key=lambda drop: drop[0]))
        else:
            yield Finding("pass", port.name, f"UDP {ROCE_PORT} is open")

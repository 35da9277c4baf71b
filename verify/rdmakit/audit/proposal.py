"""The expectation and the inventory that an audit proposes, with comments that say where each came from."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from ..base import records
from ..base.errors import InputError
from ..base.frozen import frozen
from ..base.host_ranges import fold
from ..base.text import natural, printable
from ..model import expectation, firmware
from ..model.expectation import Expectation, ExpectedPort
from ..node.expect import as_variable, derive
from .majority import Node
from .votes import Votes, floor, most

_LONGEST_HOST_LIST = 200
# Ansible takes a text with `{`, or after `#jinja2:`, for a template. YAML refuses long keys and JSON's surrogates.
_PLAIN = re.compile(r"(?:(?![{#])[ -~]){0,200}")
_BY_VOTE = ("link_layer", "mtu", "pci", "netdev", "address", "pkeys", "rail")
_MEANINGS = {
    "ports": "Each must work. min_rate is in Gb/s, and mtu is that of its interface. No other port can fail a node.",
    "modules": "Kernel modules that must be loaded.",
    "firmware": "The oldest firmware that passes, by board_id.",
    "gpudirect": "The adapters must reach GPU memory.",
}


@frozen
class Proposal:
    """What to expect of a group of like nodes."""

    name: str  # For its file, and for its group in the inventory.
    hosts: tuple[str, ...]
    remarks: tuple[str, ...]
    keys: dict[str, Any]  # Those of the expectation. Empty if there is nothing to propose.


def _some(hosts: Collection[str]) -> str:
    folded = fold(hosts)
    return folded if len(folded) <= _LONGEST_HOST_LIST else f"{len(hosts)} nodes"


def _example(node: Node) -> Expectation:
    """Return what a node shows, without the ports on which it found a fault, so that no fault comes to be expected."""
    faults = [found for found in node.result.findings if found.status == "fail" or found.check == "port.rate"]
    troubled = {found.subject for found in faults if found.status in ("fail", "warn") and found.layer != "traffic"}
    ports = (port.name for _, port in node.case.ports)
    return derive(node.case, [name for name in ports if name in troubled or not node.case.counts(name)])


def _port(name: str, examples: Sequence[ExpectedPort]) -> ExpectedPort:
    device, _, number = name.rpartition(":")
    keys: dict[str, Any] = {key: most([getattr(port, key) for port in examples]) for key in _BY_VOTE}
    keys.update({key: floor(getattr(port, key) for port in examples) for key in ("min_rate", "min_width")})
    return ExpectedPort(device, int(number), **{key: value for key, value in keys.items() if value is not None})


def _odd_texts(value: object) -> Iterator[str]:
    """Yield the keys and values that would not stay text wherever an expectation may be put."""
    if isinstance(value, (dict, list, tuple)):
        for part in value.items() if isinstance(value, dict) else value:
            yield from _odd_texts(part)
    elif isinstance(value, str) and not _PLAIN.fullmatch(value):
        yield value


def _proposal(name: str, group: Mapping[str, Node]) -> Proposal:
    examples = [_example(node) for node in group.values()]
    users: dict[str, list[str]] = defaultdict(list)  # A port that is meant for use counts, even if it is down.
    for host, node in group.items():
        for _, port in node.case.ports:
            if node.case.counts(port.name):
                users[port.name].append(host)
    ports, remarks = [], [f"From `rdmakit audit`: what most of {_some(group)} have. Compare it with your design."]
    for port_name, hosts in sorted(users.items(), key=lambda item: natural(item[0])):
        if 2 * len(hosts) > len(group):
            ports.append(_port(port_name, [one for found in examples for one in found.ports if one.name == port_name]))
        else:
            remarks.append(f"Left out: {port_name}, which only {_some(hosts)} use. Add it if it is a rail.")
    if len(group) < 3:
        remarks.append("So few nodes make no majority: a fault of theirs may stand here as what is expected.")
    modules = dict.fromkeys(module for found in examples for module in found.modules)
    versions = Votes([node.case for node in group.values()]).firmware
    wanted = Expectation(
        ports=tuple(ports),
        modules=tuple(module for module in modules if most([module in found.modules for found in examples])),
        firmware={
            board: f">={version}" if firmware.can_hold(f">={version}", version) else version
            for board, version in versions.items()
            if version
        },
        gpudirect=bool(most([found.gpudirect for found in examples])),
    )
    keys = records.dump(wanted, sparse=True) if ports else {}
    try:
        expectation.parse(keys, "what the nodes said")
    except InputError as error:
        return Proposal(name, tuple(group), (f"No expectation is proposed, because of {error}",), {})
    if odd := next(_odd_texts(keys), None):
        return Proposal(name, tuple(group), (f"No expectation is proposed: {odd!a:.80} is no name or version.",), {})
    if not ports:
        remarks[0] = f"No expectation is proposed: no port is in use on most of {_some(group)}."
    return Proposal(name, tuple(group), tuple(remarks), keys)


def of(groups: Sequence[Mapping[str, Node]]) -> list[Proposal]:
    """Return a proposal for each group, under a name that is like its first host's."""
    found: list[Proposal] = []
    for group in groups:
        stem = re.match(r"[A-Za-z]{0,30}", next(iter(group)))
        name = stem[0].lower() if stem and stem[0] else "node"
        taken = sum(one.name.partition("_")[0] == name for one in found)
        found.append(_proposal(f"{name}_{taken + 1}" if taken else name, group))
    return found


def _meanings(proposal: Proposal) -> list[str]:
    return [f"{key}: {words}" for key, words in _MEANINGS.items() if key in proposal.keys]


def as_expectation(proposal: Proposal) -> str:
    usage = f"Try it with `rdmakit check --expect FILE`, and adopt it as {expectation.DEFAULT_PATH}."
    comment = [*proposal.remarks, usage, *_meanings(proposal)]
    return json.dumps({"schema": 1, "comment": comment, **proposal.keys}, indent=2) + "\n"


def _group_lines(proposal: Proposal) -> Iterator[str]:
    yield from (f"# {printable(remark)}" for remark in proposal.remarks)
    yield f"like_{proposal.name}:"
    if proposal.keys:
        yield "  vars:"
        yield from (f"    # {meaning}" for meaning in _meanings(proposal))
        yield from (f"    {line}" for line in as_variable(proposal.keys).splitlines())
    yield from ("  hosts:", *(f"    {json.dumps(host)}:" for host in proposal.hosts))


def as_inventory(proposals: Sequence[Proposal], silent: Collection[str]) -> str:
    lines = [
        "---",
        "# From `rdmakit audit`. It holds no connection settings: give your own inventory too, with a second -i.",
        "# This tests the traffic between the nodes, and installs nothing:",
        "#   ansible-playbook -i THIS_FILE rdmakit.stack.verify",
        "rdmakit_nodes:",
    ]
    if silent:
        lines += ["  hosts:  # These gave no answer. Move each into the group of its like."]
        lines += [f"    {json.dumps(host)}:" for host in sorted(silent, key=natural)]
    if proposals:
        lines += ["  children:", *(f"    {line}" for proposal in proposals for line in _group_lines(proposal))]
    return "\n".join(lines) + "\n"

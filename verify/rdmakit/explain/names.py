"""Picks hosts and RDMA devices out of a line."""

from __future__ import annotations

import re

from ..knowledge.drivers import BY_PCI_DRIVER, PCI_ADDRESS

_NAME = r"([^\W_][\w.-]{0,99})"
_WRITERS = (
    re.compile(rf"(?<![\w.-]){_NAME}:\d{{1,8}}:\d{{1,8}} \[\d"),  # NCCL
    re.compile(rf"\[{_NAME}(?::\d{{1,8}} {{0,8}}(?::\d[\d: ]{{0,20}})?\]|\]\[\[\d)"),  # UCX and Open MPI
    re.compile(rf":\d\d:\d\d[\d.+:Z-]{{0,16}} {_NAME} (?:kernel|[\w.@-]{{1,40}}\[\d{{1,8}}\]): "),  # syslog
    re.compile(r"^([a-z][a-z-]{0,40}\d[a-z0-9.-]{0,60}): "),  # pdsh and clush
    re.compile(rf"mlx5: {_NAME}: got completion"),
)
_PEER = re.compile(r"(?:from peer| to:) ([A-Za-z0-9:][\w.:%-]{0,99})(?=<| |$)")
_DEVICE = re.compile(
    r"\b(?:(?:mlx[45]|mlx5_bond|hfi1|efa|erdma|hns|mana|ionic|cxgb4)_\d{1,3}"
    r"|(?:rxe|siw|bnxt_re|irdma|qedr|mthca|qib)_?\d{1,3}|(?:rxe|siw)_e\w{1,15}|(?:ib|roce|rdma|iw)[pos]\d\w{0,15})\b"
    r"|(?<= hca )[a-z]\w{0,30}\d\b",
    re.ASCII,
)
# A site may call a device anything, so its place in a message tells too. The digit keeps "the device" out.
_DEVICE_BY_PLACE = re.compile(
    r"(?:get context for |ibv_open_device\(|IB device '?|network device '|on dev |for device "
    r"| on (?=\w{1,63}:\d{1,3}/))"
    r"(?=[A-Za-z_]{1,40}\d)(\w{1,63})"
)
_NODE_OR_FUNCTION = re.compile(rf"\b(uverbs\d{{1,4}})\b|\b(?:{'|'.join(BY_PCI_DRIVER)}) ({PCI_ADDRESS})")
# Ranks, times, source files, interfaces and drivers stand where hosts do.
_NO_HOST = re.compile(
    r"(?:rank|default|task|worker|thread|pid|tid|line|main|info|warn|warning|error|debug|eth|ib|bond|mlx|hfi|python|ipv)"
    r"[\d.]*|localhost.*|[\d.-]+|[\d-]+T\d+|.*\.(?:c|cc|cpp|cu|h|py|go|rs)|en[ops]\d\w*|i40e|cxgb4|be2net|hns3",
    re.IGNORECASE,
)


def writers(line: str) -> list[str]:
    """Return the hosts that a line's prefix says it came from."""
    found = (match[1] for writer in _WRITERS for match in writer.finditer(line))
    return [name for name in found if not _NO_HOST.fullmatch(name) and not _DEVICE.fullmatch(name)]


def peers(line: str) -> list[str]:
    """Return the hosts that a line names as the other end."""
    return _PEER.findall(line)


def devices(line: str) -> list[str]:
    return list(dict.fromkeys([*_DEVICE.findall(line), *_DEVICE_BY_PLACE.findall(line)]))


def adapters(line: str, named: list[str]) -> list[str]:
    """Return what a line is about: the `named` devices or their ports, or else a uverbs node or a PCI function."""
    found = []
    for device in named:
        number = line.partition(f"{device}:")[2][:4]
        port = re.match(r"[1-9][0-9]{0,2}\b", number)
        found.append(f"{device}:{port[0]}" if port else device)
    return found or [node or function for node, function in _NODE_OR_FUNCTION.findall(line)]


def short(host: str) -> str:
    """Return a host's name as it is compared."""
    return host.partition(".")[0].lower()

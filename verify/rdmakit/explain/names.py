"""Picks hosts and RDMA devices out of a line."""

from __future__ import annotations

import re

_NAME = r"([A-Za-z0-9][\w.-]{0,99})"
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
    r"|(?<= hca )[a-z]\w{0,30}\d\b"
)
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
    return _DEVICE.findall(line)


def short(host: str) -> str:
    """Return a host's name as it is compared."""
    return host.partition(".")[0].lower()

"""`rdmakit mesh`: traffic between nodes."""

from __future__ import annotations

import os
import time
from argparse import Namespace

from .. import expectation, files, records
from ..checks.case import Case
from ..cluster import hostlist, mesh
from ..cluster.rendezvous import Meeting
from ..errors import InputError
from ..facts.gather import gather
from ..facts.tree import Tree
from .output import emit

_ADDRESSES_LIMIT = 8 * files.MIB
_TOKEN_LIMIT = 4096
_GATHER_SECONDS = 60


def _own_index(hosts: list[str], given: str | None) -> int:
    name = given or os.uname().nodename
    short = [host for host in hosts if not given and host.partition(".")[0] == name.partition(".")[0]]
    if name not in hosts and len(short) != 1:
        raise InputError(f"this node, {name}, is not in the host list: name it with --self")
    return hosts.index(name if name in hosts else short[0])


def _token(path: str | None) -> bytes:
    token = (files.read_text(path, "token file", _TOKEN_LIMIT) if path else os.environ.get("RDMAKIT_TOKEN", "")).strip()
    if not token:
        problem = f"the token file {path} is empty" if path else "there is no token"
        raise InputError(f"{problem}: give every node the same secret, with --token-file or in RDMAKIT_TOKEN")
    return os.fsencode(token)


def _addresses(path: str | None) -> dict[str, str]:
    if path is None:
        return {}
    where = f"the address file {path}"
    return records.load(
        dict[str, str], files.parse_json(files.read_text(path, "address file", _ADDRESSES_LIMIT), where), where
    )


def run(arguments: Namespace) -> int:
    hosts = hostlist.expand(arguments.hosts)
    if len(hosts) < 2:
        raise InputError("a mesh needs two hosts or more; `rdmakit check` tests one")
    index = _own_index(hosts, arguments.own_name)
    meeting = Meeting(hosts, index, _token(arguments.token_file), arguments.port, _addresses(arguments.addresses))
    wanted = expectation.read(arguments.expect)
    facts = gather(Tree(), wanted, time.monotonic() + _GATHER_SECONDS)
    case = Case(facts, wanted, "full", selection=tuple(arguments.device), own_expectation=not arguments.expect)
    return emit(mesh.run(case, meeting, arguments.join_timeout, arguments.timeout, strict=arguments.strict), arguments)

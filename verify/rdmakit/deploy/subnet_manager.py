"""The `subnet_manager` role's view of a node and its subnet. It asks through infiniband-diags, as opensm's peers do."""

from __future__ import annotations

import os
import re
import time
from typing import Any

from .. import programs, records
from ..checks.module import obstacle
from ..errors import InputError
from ..fabric.diags import LocalPort, as_guid, ask_manager, local_ports
from ..facts import managers, modules
from ..facts.model import Facts
from ..facts.system import kernel_release
from ..facts.tree import Tree
from ..frozen import frozen
from . import settings as variables
from .packages import Database
from .settings import Settings

UNIT = "/etc/systemd/system/rdmakit-opensm.service"
CONFIGURATION = ("/etc/rdmakit/opensm.conf", "/etc/rdmakit/partitions.conf")
DROP_IN = "/etc/systemd/system/opensm.service.d/rdmakit.conf"
OWNED = (UNIT, *CONFIGURATION, DROP_IN)
LOG = "/var/log/opensm.log"

_SECONDS = 20
_WAIT_SECONDS = 180


@frozen
class Plan:
    """What the role needs to know before it looks at the subnet."""

    install: list[str]
    ours_is_here: bool
    owned: tuple[str, ...] = (UNIT, *CONFIGURATION)


def plan(tree: Tree, settings: Settings, database: Database) -> Plan:
    missing = settings.manages_subnet and "opensm" not in database.versions and not programs.find("opensm")
    return Plan(["opensm"] if missing else [], tree.exists(UNIT))


def _choose(settings: Settings) -> LocalPort:
    """Return the port to manage from, or raise with what would make opensm's bind fail."""
    ports = local_ports()
    listing = ", ".join(f"{port.device}:{port.number} ({port.link_layer}, {port.guid})" for port in ports) or "none"
    named = [port for port in ports if settings.sm_guid is None or port.guid == as_guid(settings.sm_guid)]
    if settings.sm_guid and not named:
        raise InputError(f"rdmakit_sm_guid {settings.sm_guid} is not a local port's GUID. The ports are: {listing}.")
    infiniband = [port for port in named if port.link_layer != "Ethernet"]
    if not infiniband:
        raise InputError(f"opensm needs an InfiniBand port; RoCE has no subnet manager. The ports are: {listing}.")
    kept = re.search(r"(?m)^guid (\S+)", Tree().text(CONFIGURATION[0]) or "")
    port = min(infiniband, key=lambda port: (not kept or port.guid != kept[1], port.physical_state != "LinkUp"))
    code, _, errors = programs.run(["smpquery", *port.options, "-D", "nodeinfo", "0"], _SECONDS)
    if code != 0:
        tree = Tree()
        facts = Facts(modules=modules.read(tree, kernel_release(tree), ["ib_umad"]))
        blocked = None if facts.module("ib_umad").loaded else obstacle(facts, "ib_umad")
        why = (
            f"{blocked.cause} Seen: {blocked.observed}"
            if blocked
            else f"{errors[-300:]}; `rdmakit check` names the cause"
        )
        raise InputError(f"opensm could not open {port.device}:{port.number}. {why}.")
    return port


def _unit() -> dict[str, str]:
    output = programs.run(
        ["systemctl", "show", "-p", "MainPID,ExecMainStartTimestampMonotonic", os.path.basename(UNIT)], _SECONDS
    )[1]
    return dict(re.findall(r"(\w+)=(.*)", output))


def _inspect(settings: Settings) -> dict[str, Any]:
    port, unit = _choose(settings), _unit()
    for other in managers.running(Tree()) or ():
        if str(other.pid) != unit.get("MainPID") and other.name != "nvlsm" and other.guid in (None, port.guid):
            raise InputError(
                f"Another {other.name} runs here as process {other.pid}, so ours could not bind. Stop it first."
            )
    started = time.time() - time.monotonic() + int(unit.get("ExecMainStartTimestampMonotonic", "0")) / 1e6
    newer = any(os.path.exists(path) and os.stat(path).st_mtime > started for path in (UNIT, *CONFIGURATION))
    return {
        "guid": port.guid,
        "master": records.dump(ask_manager(port)),
        "stale": newer or unit.get("MainPID", "0") == "0",
    }


def _wait(settings: Settings) -> dict[str, Any]:
    """Wait until the subnet is up. opensm exits 0 when it fails, so its unit's success says nothing."""
    deadline, port = time.monotonic() + _WAIT_SECONDS, _choose(settings)
    while time.monotonic() < deadline:
        if _unit().get("MainPID", "0") == "0":
            said = re.findall(
                r"(?m)ERR [0-9A-F]{4}: .*",
                (Tree().data(LOG, 8192, -8192) or Tree().data(LOG) or b"").decode(errors="replace"),
            )
            raise InputError(
                f"opensm stopped. Its log says: {' | '.join(said[-5:]) or 'nothing'}. "
                f"`rdmakit explain {LOG}` names the cause."
            )
        port = next((now for now in local_ports() if now.guid == port.guid), port)
        own = ask_manager(port, "-D", "0") if port.state == "Active" else None
        master = own and own.state in ("MASTER", "STANDBY") and ask_manager(port)
        if own and master and master.state == "MASTER":
            return {"msg": f"The subnet is up. This node is {own.state.lower()}; the master is {master.guid}."}
        time.sleep(1)
    raise InputError(
        f"opensm runs, but after {_WAIT_SECONDS} s {port.device}:{port.number} is {port.state}, "
        f"{port.physical_state}, with no master. See {LOG}."
    )


def answer(request: dict[str, Any]) -> dict[str, Any]:
    settings = variables.parse(request["settings"])
    os.environ.update(settings.sm_environment)
    return _wait(settings) if request["step"] == "wait" else _inspect(settings)

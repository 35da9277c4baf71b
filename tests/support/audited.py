"""Made-up nodes for the audit and for `report` on snapshots."""

import json

from rdmakit.base.frozen import replace
from rdmakit.model import snapshot_file
from rdmakit.model.expectation import parse
from rdmakit.model.facts import Limits, Network, PciFunction

from . import captures
from . import nodes as made

DARK = {"state": "DOWN", "phys_state": "Polling", "lid": 0xFFFF, "sm_lid": 0, "rate": 10.0}


def node(host, rails=4, *, roce=False, gpus=0, model="MT4129", mtu=9000, memlock=None, lost=(), odd=None, **of_all):
    """Return a node's facts. `lost` are rails whose adapter is gone, and `odd` has changes by rail."""
    devices, netdevs = [], []
    for rail in (rail for rail in range(rails) if rail not in lost):
        changes = {"model": model, "pci": f"0000:{rail + 1:02x}:00.0", **of_all, **(odd or {}).get(rail, {})}
        name, own_mtu = f"mlx5_{len(devices)}", changes.pop("mtu", mtu)  # Names shift when a card is lost.
        if roce:
            netdevs.append(made.netdev(f"eth{rail}", f"10.{rail}.0.1", mtu=own_mtu))
            gids = made.mlx5_gids(f"10.{rail}.0.1", f"eth{rail}")
            devices.append(made.roce(name, netdev=f"eth{rail}", gids=gids, **changes))
        else:
            devices.append(made.infiniband(name, **changes))
    bus = [made.card(device.pci) for device in devices]
    bus += [PciFunction(f"0000:{0x80 + number:02x}:00.0", "10de", "2330", gpu=True) for number in range(gpus)]
    facts = made.facts(*devices, pci=tuple(bus), network=Network(tuple(netdevs), netdevs[0].name if roce else ""))
    facts = replace(facts, system=replace(facts.system, host=host))
    if memlock is not None:
        facts = replace(facts, limits=Limits(own=memlock), system=replace(facts.system, uid=1000))
    return facts


def write_snapshots(folder, nodes, expectations=None):
    folder.mkdir(exist_ok=True)
    for facts in nodes:
        wanted = parse((expectations or {}).get(facts.system.host, {}), "test")
        (folder / f"{facts.system.host}.json").write_text(snapshot_file.as_json(facts, "live", wanted))
    return folder


def said(document, *statuses):
    """Return a report's findings with these statuses, as (host, check, subject)."""
    findings = [found for found in document["findings"] if found["status"] in statuses]
    return {(host, found["check"], found["subject"]) for found in findings for host in found.get("hosts", ())}


def report(folder, *arguments):
    code, out, err = captures.run("report", folder, "--format", "json", *arguments)
    assert not err
    return code, json.loads(out)

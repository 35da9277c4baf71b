"""Simulated results of a cluster, in the form in which nodes write them."""

from rdmakit.cluster.view import PortView, Profile, View
from rdmakit.findings import Finding, Result
from rdmakit.report.document import as_json

GOOD = Finding("pass", "mlx5_0:1", check="traffic.rc")


def write_cluster(folder, hosts, rails=1, outcome=lambda one, other, rail: ".", own=None, kernels=None, absent=()):
    """`outcome` gives the mark of two hosts' numbers on a rail. `own` has findings of a host's check."""
    folder.mkdir(exist_ok=True)
    for number, host in enumerate(hosts):
        peers = [other for other in range(len(hosts)) if other != number]
        ports = tuple(
            PortView(
                f"mlx5_{rail}:1",
                "".join("?" if hosts[peer] in absent else outcome(number, peer, rail) for peer in peers),
                str(rail) * len(peers),
                f"0x{number * rails + rail + 1:016x}",
                expected=True,
            )
            for rail in range(rails)
        )
        profile = Profile({"kernel": (kernels or {}).get(host, "6.1")}, {"NCCL_IB_HCA": "=mlx5_0:1"})
        results = (
            Result("check", host, "full", "live", (own or {}).get(host, (GOOD,)), profile=profile),
            Result("mesh", host, "full", "live", (), view=View(tuple(hosts[peer] for peer in peers), ports)),
        )
        for result in () if host in absent else results:
            (folder / f"{number}.{result.kind}.json").write_text(as_json(result))
    return folder

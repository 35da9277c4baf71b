"""Simulated clusters: results in the form in which nodes write them, and nodes without adapters."""

import json
import multiprocessing
import os
import socket
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from rdmakit.model.findings import Finding, Result
from rdmakit.model.matrix import PortView, Profile, View
from rdmakit.model.result_file import as_document, as_json

from . import captures, wire
from .lab import BIN, Play, run

GOOD = Finding("pass", "mlx5_0:1", check="traffic.rc")
TOKEN = "0123456789abcdef"


def passes(one, other, rail):
    return "."


def results_of(hosts, number, peers, rails=1, outcome=passes, findings=(GOOD,), kernel="6.1"):
    """Return the check and the mesh result of one host. It and its peers are given by number."""
    ports = tuple(
        PortView(
            f"mlx5_{rail}:1",
            "".join(outcome(number, peer, rail) for peer in peers),
            str(rail) * len(peers),
            f"0x{number * rails + rail + 1:016x}",
            expected=True,
        )
        for rail in range(rails)
    )
    profile = Profile({"kernel": kernel}, {"NCCL_IB_HCA": "=mlx5_0:1"})
    return (
        Result("check", hosts[number], "full", "live", findings, profile=profile),
        Result("mesh", hosts[number], "full", "live", (), view=View(tuple(hosts[peer] for peer in peers), ports)),
    )


def write_cluster(folder, hosts, rails=1, outcome=passes, own=None, kernels=None, absent=(), only=None):
    """`outcome` gives the mark of two hosts' numbers on a rail. `own` has findings of a host's check.

    With `only`, the run is of those hosts alone.
    """
    folder.mkdir(exist_ok=True)
    present = [number for number, host in enumerate(hosts) if only is None or host in only]

    def mark(one, other, rail):
        return "?" if hosts[other] in absent else outcome(one, other, rail)

    for number in present:
        host, peers = hosts[number], [other for other in present if other != number]
        findings, kernel = (own or {}).get(host, (GOOD,)), (kernels or {}).get(host, "6.1")
        for result in () if host in absent else results_of(hosts, number, peers, rails, mark, findings, kernel):
            (folder / f"{number}.{result.kind}.json").write_text(as_json(result))
    return folder


def edit(paths, **changes):
    for path in paths:
        path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def hours_ago(hours):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - hours * 3600))


def verdicts(folder, *arguments):
    """Return the hosts that `report` does not call ready."""
    _, out, err = captures.run("report", folder, "--format", "json", *arguments)
    assert not err
    return {host: node["verdict"] for host, node in json.loads(out)["nodes"].items() if node["verdict"] != "ready"}


def _take_part(host, facts, arguments, environment, faults):
    os.environ.update(environment)
    wire.connect(host, facts, **faults)
    return captures.run("mesh", *(str(word).replace("HOST", host) for word in arguments))


def run_mesh(nodes, *arguments, srun=False, **faults):
    """Run `rdmakit mesh` on loopback for hosts with made-up facts. `faults` are for `wire.connect`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.NamedTemporaryFile("w") as addresses:
        json.dump({host: f"127.0.0.{number}" for number, host in enumerate(nodes, 1)}, addresses)
        addresses.flush()
        words = ["--addresses", addresses.name, "--port", port, "--format", "json", *arguments]
        words += [] if srun else ["--hosts", ",".join(nodes)]
        environment = {"RDMAKIT_TOKEN": TOKEN, **({"SLURM_STEP_NODELIST": ",".join(nodes)} if srun else {})}
        with ProcessPoolExecutor(len(nodes), multiprocessing.get_context("fork")) as pool:
            done = {
                host: pool.submit(_take_part, host, facts, words, {**environment, "SLURMD_NODENAME": host}, faults)
                for host, facts in nodes.items()
            }
        return {host: one.result() for host, one in done.items()}


def answers(hosts, only=None, outcome=passes, meets=lambda one, other: True):
    """Return what each host of a run answers to the playbook's two requests."""
    present = [number for number, host in enumerate(hosts) if only is None or host in only]
    found = {}
    for number in present:
        peers = [other for other in present if other != number and meets(number, other)]
        check, seen = map(as_document, results_of(hosts, number, peers, outcome=outcome))
        found[hosts[number]] = [{"check": check, "ticket": "rdmakit-0"}, {"mesh": seen}]
    return found


def play_verify(work, hosts, said, *arguments, asked=None):
    """Run the playbook in a folder, on hosts that execute nothing and say what they are given, or are unreachable.

    `asked` is a folder in which to keep what they are sent.
    """
    variables = {"ansible_connection": "canned", "ansible_become": False, "ansible_python_interpreter": "/nowhere"}
    variables["rdmakit_results_dir"] = "results"
    (work / "hosts.yml").write_text(json.dumps({"all": {"hosts": dict.fromkeys(hosts), "vars": variables}}))
    with tempfile.TemporaryDirectory() as scratch:
        for host, own in said.items():
            Path(scratch, f"{host}.json").write_text(json.dumps(own))
        environment = {
            "ANSIBLE_CONNECTION_PLUGINS": str(Path(__file__).parent / "connections"),
            "CANNED_ANSWERS": scratch,
            "CANNED_ASKED": str(asked or scratch),
        }
        command = (BIN / "ansible-playbook", "-i", "hosts.yml", "rdmakit.stack.verify", *arguments)
        done = run(*command, cwd=work, env=environment)
    return Play(done.returncode, done.stdout + done.stderr)

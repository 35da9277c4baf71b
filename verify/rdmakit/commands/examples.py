"""The examples in each command's --help and man page."""

from __future__ import annotations

import os

# By command, what each example does and its shell line. Those under "" are for `rdmakit` itself.
EXAMPLES: dict[str, dict[str, str]] = {
    "": {
        "Find what is wrong with a cluster, and change nothing": "rdmakit audit --hosts 'gpu[001-256]'",
        "Test this node": "rdmakit check",
        "Learn why a job failed": "rdmakit explain job.log",
    },
    "audit": {
        "Audit 256 nodes over SSH": "rdmakit audit --hosts 'gpu[001-256]'",
        "Audit an inventory's nodes, and keep the results in a folder": "rdmakit audit -i hosts.yml --output audit",
        "Inside a Slurm allocation, audit its nodes": "rdmakit audit",
    },
    "check": {
        "Test this node": "rdmakit check",
        "Test it with the limits that Slurm's jobs inherit": "rdmakit check --unit slurmd",
        "Test a running container or job, from its host": "rdmakit check --pid PID",
        "Learn whether RDMA will survive a reboot": "rdmakit check --before-reboot",
        "Judge another node by its sosreport": "rdmakit check --root sosreport-gpu044",
    },
    "explain": {
        "Explain one message": "rdmakit explain 'NCCL error 12'",
        "Find the node that a job's log points at": "rdmakit explain job.log --no-node --results results",
        "Explain the kernel's messages": "dmesg | rdmakit explain -",
    },
    "env": {
        "Print the settings as export lines": "rdmakit env",
        "Print NCCL's, as nccl.conf has them": "rdmakit env --for nccl --format conf",
    },
    "snapshot": {
        "Save this node's facts before a change": "rdmakit snapshot --output before.json",
        "Save those in a sosreport": "rdmakit snapshot --root sosreport-gpu044 --output gpu044.json",
    },
    "expect": {
        "On a good node, write what its like should have": "rdmakit expect --output expect.json",
        "Write it from a good node's snapshot": "rdmakit expect --from gpu001.json",
    },
    "diff": {
        "Compare this node with its earlier self": "rdmakit diff before.json",
        "Compare two snapshots, between which the stack was changed on purpose": (
            "rdmakit diff before.json after.json --accept diff.stack"
        ),
    },
    "history": {
        "List the links that flapped this week": "rdmakit history --since 7d",
        "Add one reading of the counters": "rdmakit history --record",
        "Start afresh after replacing a cable": "rdmakit history --mended mlx5_3:1",
    },
    "bundle": {
        "Pack what a vendor's support asks for": "rdmakit bundle --output gpu044.tar.gz",
        "The same, with names, addresses and serial numbers replaced": "rdmakit bundle --redact",
    },
    "gate": {
        "See what Slurm's health check would do": "rdmakit gate health",
        "Let it drain this node, while fewer than 8 are drained": "rdmakit gate health --enforce --most-drained 8",
        "Set this node's conditions in Kubernetes, and taint it if it is broken": "rdmakit gate kubernetes --enforce",
    },
    "mesh": {
        "Test the traffic between 16 of Slurm's nodes": "srun --nodes 16 --ntasks-per-node 1 rdmakit mesh",
        "Without Slurm, run this on both nodes, with one secret in the file": (
            "rdmakit mesh --hosts gpu001,gpu002 --token-file token"
        ),
    },
    "fabric": {
        "Scan the subnet, and watch its error counters for a minute": "rdmakit fabric --interval 60",
        "Compare a saved scan with the cabling as it should be": "rdmakit fabric --topology now.txt --expect good.txt",
    },
    "report": {
        "Say what to do, worst first": "rdmakit report results",
        "Print every finding in full": "rdmakit report results --verbose",
        "Write a page for a browser": "rdmakit report results --format html --output report.html",
    },
    "validate": {
        "Check an inventory, with the group_vars and host_vars beside it": "rdmakit validate hosts.yml",
        "Check one that uses Ansible Vault": "ANSIBLE_VAULT_PASSWORD_FILE=password.txt rdmakit validate inventory",
    },
}


def _places() -> list[str]:
    """Return the lines that say where the manual is, if it is here. A node has none."""
    packages = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    for top in (f"{packages}/ansible_collections/rdmakit/stack", os.path.dirname(packages)):  # Installed, or a clone.
        if os.path.isfile(f"{top}/docs/concepts.md"):
            return ["", f"The manual:          {top}/README.md", f"Example inventories: {top}/inventory"]
    return []


def for_help(command: str) -> str:
    """Return what follows the options in the help of a command, or without one in that of `rdmakit`."""
    lines = ["", "examples:"]
    for purpose, line in EXAMPLES[command].items():
        lines += [f"  # {purpose}", f"  {line}"]
    return "\n".join(lines if command else lines + _places()) + "\n"

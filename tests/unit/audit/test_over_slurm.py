"""The audit through the real srun. Debian's Slurm runs unpacked, on loopback and as an ordinary user."""

import json
import os
import pwd
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from support import debian
from support.lab import run, succeed

from rdmakit.base import pyz
from rdmalab.ssh import free_ports

pytestmark = pytest.mark.slow

PACKAGES = ("slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins", "libhwloc15", "libnuma1", "liblua5.1-0")
CONF = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/none
CredType=cred/none
PluginDir={plugins}
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
MailProg=/bin/true
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs=2
NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]} CPUs=2
NodeName=n3 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[3]} CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture
def allocation():
    """Yield how to start a program, the variables of a job whose CPUs are all in use, each slurmd, and a folder."""
    uid = os.geteuid() or 65534
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:  # Only its owner can enter pytest's.
        folder = Path(scratch)
        root = debian.unpack(folder, "bookworm", *PACKAGES)
        plugins = next(root.glob("usr/lib/*/slurm-wlm"))
        names = {"host": socket.gethostname().partition(".")[0], "user": pwd.getpwuid(uid).pw_name}
        (folder / "slurm.conf").write_text(CONF.format(**names, ports=free_ports(4), folder=folder, plugins=plugins))
        os.chown(folder, uid, -1)
        env = {
            "PATH": f"{root}/usr/bin:/usr/bin:/bin",
            "LD_LIBRARY_PATH": f"{plugins}:{plugins.parent}",
            "SLURM_CONF": f"{folder}/slurm.conf",
        }

        def start(*command, **options):
            as_user = {} if os.geteuid() else {"user": uid, "group": pwd.getpwuid(uid).pw_gid, "extra_groups": []}
            process = stack.enter_context(subprocess.Popen(command, env=env, cwd=folder, **as_user, **options))
            stack.callback(process.terminate)
            stack.callback(process.send_signal, signal.SIGCONT)
            return process

        controller = start(root / "usr/sbin/slurmctld-wlm", "-D")
        slurmd = (root / "usr/sbin/slurmd-wlm", "-D", "-d", root / "usr/sbin/slurmstepd-wlm", "-N")
        daemons = {node: start(*slurmd, node) for node in ("n1", "n2", "n3")}
        deadline = time.monotonic() + 60
        while run("sinfo", "-ho", "%t", env=env).stdout.split() != ["idle"]:
            assert controller.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.5)
        busy = "env | grep ^SLURM_; srun sh -c 'echo; exec cat >/dev/null'"
        job = start("salloc", "-N3", "-n6", "sh", "-c", busy, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        stack.callback(job.wait, 60)
        stack.callback(job.stdin.close)
        variables = dict(line.rstrip("\n").split("=", 1) for line in iter(job.stdout.readline, "\n"))
        yield start, {**variables, "SLURM_LABELIO": "1", "SLURM_STDOUTMODE": "none"}, daemons, folder


def test_each_node_of_the_allocation_is_judged_and_one_that_hangs_costs_no_other(allocation):
    start, variables, daemons, folder = allocation
    (folder / "rdmakit.pyz").write_bytes(pyz.zipapp())  # The system's Python has no Ansible.
    daemons["n2"].send_signal(signal.SIGSTOP)
    command = ("/usr/bin/python3", "-I", "rdmakit.pyz", "audit", "--format", "json", "--timeout", "25")
    audit = start("env", *map("=".join, variables.items()), *command, stdout=subprocess.PIPE)
    nodes = json.loads(audit.communicate(timeout=120)[0])["nodes"]
    daemons["n2"].kill()  # Else it would now start the step for which nobody waits.
    kernels = {host: node.get("traits", {}).get("kernel") for host, node in nodes.items()}
    assert kernels == {"n1": os.uname().release, "n2": None, "n3": os.uname().release}
    assert nodes["n2"]["verdict"] == "unknown"
    assert "rdmakit-audit" not in succeed("ps", "-o", "args", "-ww", "-C", "srun")

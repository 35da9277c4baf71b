"""Which of a node's schedulers a drain must still. The nodes are made-up trees."""

import pytest
from support.captures import write

from rdmakit.base.errors import InputError
from rdmakit.facts.tree import Tree
from rdmakit.schedulers import slurm
from rdmakit.upgrade.scheduler import Scheduler

OPTIONS = {"timeout": 1, "slurm": False, "slurm_name": None, "drain": None, "kubeconfig": "admin.conf"}


def running(folder, *daemons):
    files = {}
    for pid, name in enumerate(daemons, 9):
        files.update({f"/proc/{pid}/comm": name, f"/proc/{pid}/status": "Uid:\t0\t0\t0\t0\n"})
    return Tree(str(write(folder, files)))


def test_kubectl_stills_a_kubelet_and_no_other_scheduler(tmp_path):
    scheduler = Scheduler(OPTIONS, running(tmp_path, "kubelet"))
    scheduler.check()
    assert scheduler.way == "by kubectl"
    with pytest.raises(InputError, match=r"It runs pbs_mom \(10\) too"):
        Scheduler(OPTIONS, running(tmp_path, "kubelet", "pbs_mom")).check()


def test_a_node_in_slurm_and_kubernetes_is_drained_in_both(tmp_path, monkeypatch):
    monkeypatch.setattr(slurm.programs, "find", lambda name: f"/usr/bin/{name}")
    monkeypatch.setattr(slurm.Slurm, "own", lambda self: None)
    scheduler = Scheduler({**OPTIONS, "slurm": True}, running(tmp_path, "kubelet", "slurmd"))
    scheduler.check()
    assert scheduler.way == "in Slurm and by kubectl"

"""The process that stays on a node for a mesh, after the task that started it has ended."""

import json
import multiprocessing
import os
import socket
import sys
import time

import pytest
from support.lab import succeed

from rdmakit.actions import collect, verify
from rdmakit.base import pyz
from rdmakit.checks.case import Case
from rdmakit.facts.gather import gather
from rdmakit.facts.tree import Tree
from rdmakit.model.expectation import Expectation

START = """
import json, os, socket, sys, time
vars(os).pop("memfd_create", None)  # As in conda's Python.
sys.path.insert(0, sys.argv[1])
from rdmakit.actions import verify

wanted = verify.expectation.Expectation()
case = verify.Case(verify.gather_in_detail(verify.Tree(sys.argv[3]), wanted, time.monotonic() + 60), wanted)

def work():
    with socket.create_connection(("127.0.0.1", int(sys.argv[2])), timeout=60) as test:
        meeting = verify.Meeting(json.loads(test.recv(1000)))
        test.sendall(json.dumps(meeting.take_part(case, verify.Watcher())).encode())

verify.start_detached(work)
"""
MESH = {
    "self": "n2",
    "addresses": {"n1": "127.0.0.1", "n2": "127.0.0.1"},
    "token": "0" * 32,
    "port": 0,
    "open_firewall": False,
    "join_timeout": 0.1,
    "timeout": 10,
    "sample": None,
    "paths": 32,
    "exhaustive": False,
    "bandwidth": True,
    "min_share": 0.8,
    "middleware": [],
    "job_user": None,
    "nccl_test": "all_reduce_perf",
    "min_bus_bandwidth": None,
}


def test_it_does_its_part_once_the_temporary_copy_of_the_package_is_gone(tmp_path):
    copy = tmp_path / "rdmakit.zip"
    copy.write_bytes(pyz.zipapp())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        succeed(sys.executable, "-I", "-S", "-c", START, copy, listener.getsockname()[1], tmp_path)
        copy.unlink()
        with listener.accept()[0] as child:
            child.sendall(json.dumps(MESH).encode())
            answer = json.load(child.makefile())
    assert "mesh.join" in {found["check"] for found in answer.get("mesh", {}).get("findings", ())}, answer


@pytest.mark.parametrize("news", [{"not_started": ["n1"]}, {"join_seconds": 0}], ids=["not started", "cut off"])
def test_the_call_to_collect_ends_the_wait_for_a_host_that_will_not_come_and_may_ask_for_progress(tmp_path, news):
    ticket, wanted = f"rdmakit-test-{os.getpid()}", Expectation()
    case = Case(gather(Tree(str(tmp_path)), wanted, time.monotonic() + 60), wanted)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"\0{ticket}")
        listener.listen()
        meeting = verify.Meeting({**MESH, "join_timeout": 600})
        child = multiprocessing.get_context("fork").Process(target=meeting.serve, args=(listener, case))
        child.start()
    call = {"ticket": ticket, "not_started": [], "join_seconds": 600}
    assert collect.answer({**call, "patience": 0.1}) == {"progress": "joining: 1 of 2 nodes"}
    answer = collect.answer({**call, **news, "patience": 60})
    assert "n1 did not join" in str(answer["mesh"]["findings"])
    child.join()

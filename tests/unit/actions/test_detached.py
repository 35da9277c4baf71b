"""The process that stays on a node for a mesh, after the task that started it has ended."""

import json
import socket
import sys

from support.lab import succeed

from rdmakit.base import pyz

START = """
import json, socket, sys, time
sys.path.insert(0, sys.argv[1])
from rdmakit.actions import verify

wanted = verify.expectation.Expectation()
case = verify.Case(verify.gather(verify.Tree(sys.argv[3]), wanted, time.monotonic() + 60), wanted)

def work():
    with socket.create_connection(("127.0.0.1", int(sys.argv[2])), timeout=60) as test:
        test.sendall(json.dumps(verify.take_part(case, json.loads(test.recv(1000)))).encode())

verify.start_detached(work)
"""
MESH = {
    "self": "n2",
    "addresses": {"n1": "127.0.0.1", "n2": "127.0.0.1"},
    "token": "0" * 32,
    "port": 0,
    "join_timeout": 0.1,
    "timeout": 10,
    "sample": None,
    "paths": 32,
    "exhaustive": False,
    "bandwidth": True,
    "min_share": 0.8,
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

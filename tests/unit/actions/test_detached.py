"""The process that stays on a node for a mesh, after the task that started it has ended."""

import socket
import sys

from support.lab import succeed

from rdmakit.base import pyz

START = """
import importlib, socket, sys
sys.path.insert(0, sys.argv[1])
from rdmakit.actions.verify import start_detached

def work():
    with socket.create_connection(("127.0.0.1", int(sys.argv[2])), timeout=60) as test:
        name = test.recv(100).decode()
        assert name not in sys.modules
        test.sendall(importlib.import_module(name).__name__.encode())

start_detached(work)
"""


def test_it_still_imports_once_the_temporary_copy_of_the_package_is_gone(tmp_path):
    copy, late = tmp_path / "rdmakit.zip", b"rdmakit.output.junit"
    copy.write_bytes(pyz.zipapp())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        succeed(sys.executable, "-I", "-S", "-c", START, copy, listener.getsockname()[1])
        copy.unlink()
        with listener.accept()[0] as child:
            child.sendall(late)
            assert child.recv(100) == late

"""Starting a program with its input, and reading its answer."""

import time

import pytest

from rdmakit.node import launch


def run(script, stdin=b""):
    return launch.run(["/bin/sh", "-c", script], stdin, time.monotonic() + 60)


def test_input_arrives_whole_although_no_pipe_can_hold_it():
    assert run("sleep 0.3; wc -c", bytes(5 << 20)) == (0, f"{5 << 20}\n", "")


def test_a_program_need_not_read_its_input():
    assert run("echo done", bytes(5 << 20)) == (0, "done\n", "")


def test_a_program_that_writes_without_end_is_stopped():
    assert run("exec cat /dev/zero").errors == "it wrote without end"


@pytest.mark.integration
def test_the_package_reaches_a_python_whose_os_lacks_memfd_create():
    def start(command, stdin, deadline):
        like_conda = "import os; vars(os).pop('memfd_create', None); os.access = lambda *_: False; "
        return launch.run([*command[:-1], like_conda + command[-1]], stdin, deadline)

    ended = launch.ask(start, "node.workload", "no JSON", time.monotonic() + 60)
    assert "/fd/" in ended.errors
    assert ended.errors.splitlines()[-1].startswith("json.decoder.JSONDecodeError")

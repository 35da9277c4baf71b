"""What somebody on call types or pastes first, and the commands that they get back."""

import json
import os
import shlex
import subprocess

import pytest
from support.captures import run, shared

from rdmakit import cli
from rdmakit.explain import catalog


def matches(text):
    return json.loads(run("explain", "--no-node", "--format", "json", text)[1])["matches"]


@pytest.mark.parametrize("text", ["NCCL error 12", "nccl error code: 12", "we get NCCL error 12 on gpu7"])
def test_nccls_error_12_is_the_completion_status(text):
    assert [match["id"] for match in matches(text)] == ["retry-exceeded"]


@pytest.mark.parametrize("text", ["NCCL error 2", "NCCL error 120", "NCCL error 12.4", "NCCL error: 12 ranks failed"])
def test_nccls_own_result_codes_and_other_numbers_are_no_status(text):
    assert [words for match in matches(text) for words in match["decoded"] if "IBV_WC" in words] == []


def test_an_ibstat_that_stops_after_eight_devices_is_not_put_down_to_having_none():
    (match,) = matches(shared("gpud-ibstat/*ibpanic*"))
    assert (match["causes"][0]["id"], match["causes"][0]["test"]) == ("ibstat-ethernet-vf", "ibstatus mlx5_8")
    (match,) = matches("ibpanic: [1] main: stat of IB device 'mthca0' failed: No such file or directory")
    assert match["causes"][0]["id"] == "no-device"


def test_a_hot_transceiver_leads_with_the_heat():
    (match,) = matches("mlx5_core 0000:5c:00.0: Port module event[error]: module 0, Cable error, High Temperature")
    assert ("too hot" in match["causes"][0]["cause"], match.get("remarks", [])) == (True, [])


def test_pasted_ibstat_output_given_as_a_snapshot_is_sent_to_explain():
    code, _, said = run("check", "--from", shared("gpud-ibstat/*polling*"))
    assert (code, "rdmakit explain" in said) == (2, True)


def test_the_catalog_starts_no_mesh_without_its_token():
    known = catalog.load()
    commands = [*(entry.next for entry in known.entries), *(cause.test for cause in known.causes.values())]
    assert [command for command in commands if "rdmakit mesh" in command] == []


def test_the_next_step_gives_each_host_the_same_token_and_a_command_that_parses(tmp_path):
    (tmp_path / "ssh").write_text('#!/bin/sh\nexec sh -c "$2"\n')
    (tmp_path / "rdmakit").write_text('#!/bin/sh\necho "$RDMAKIT_TOKEN $*"\n')
    for program in tmp_path.iterdir():
        program.chmod(0o755)
    step = matches("NCCL error 12")[0]["next"]
    said = subprocess.check_output(["sh", "-c", step], env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}, text=True)
    (token, *first), (same, *second) = map(shlex.split, said.splitlines())
    assert (token, len(token) >= 16) == (same, True)
    assert {cli.parser_for(argv).parse_args(argv).own_name for argv in (first, second)} == {"HOST", "PEER"}

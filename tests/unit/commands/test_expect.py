"""What `rdmakit expect` leaves out, remarks on, and writes for an inventory."""

import json

import pytest
import yaml
from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar
from hypothesis import given, settings
from hypothesis import strategies as st
from support.captures import node, rails, run, unpack

from rdmakit.node.expect import as_variable


def devices(text):
    return [port["device"] for port in json.loads(text)["ports"]]


def test_a_healthy_management_port_is_left_out_until_the_file_names_it(tmp_path):
    root, path = node(tmp_path / "root"), tmp_path / "e.json"
    code, _, said = run("expect", "--root", root, "--output", path)
    assert (code, devices(path.read_text()), "management port mlx5_1:1" in said) == (0, ["mlx5_0"], True)
    path.write_text('{"ports": [{"device": "mlx5_1"}]}')
    assert run("expect", "--root", root, "--output", path) == (0, "", "")
    assert devices(path.read_text()) == ["mlx5_0", "mlx5_1"]


def test_the_h100_node_gets_rails_and_a_word_on_its_counters(tmp_path):
    code, out, said = run("expect", "--root", unpack("gpud-h100-sysfs/*.gz", tmp_path))
    assert (code, [port["rail"] for port in json.loads(out)["ports"][:8]]) == (0, [f"ib-{n}" for n in range(8)])
    assert ("saturated on" in said, "mlx5_1:1" in said) == (True, True)


def test_the_variable_holds_what_the_file_does(tmp_path):
    root = rails(tmp_path)
    written = json.loads(run("expect", "--root", root)[1])
    del written["schema"]
    assert yaml.safe_load(run("expect", "--root", root, "--format", "yaml")[1]) == {"rdmakit_expect": written}


def test_the_variable_replaces_no_file(tmp_path):
    root, path = rails(tmp_path / "root"), tmp_path / "gpu.yml"
    assert run("expect", "--root", root, "--format", "yaml", "--output", path)[0] == 0
    path.write_text("rdmakit_history: true\n")
    assert run("expect", "--root", root, "--format", "yaml", "--output", path)[0] == 2
    assert path.read_text() == "rdmakit_history: true\n"


def test_a_devices_text_is_no_template(tmp_path):
    path = tmp_path / "gpu.yml"
    path.write_text(as_variable({"firmware": {"board": "{{ 6 * 7 }}"}}))
    loader = DataLoader()
    loaded = loader.load_from_file(str(path), trusted_as_template=True)
    assert Templar(loader).template(loaded) == {"rdmakit_expect": {"firmware": {"board": "{{ 6 * 7 }}"}}}


WORDS = st.text(st.characters(max_codepoint=0x2FFF, exclude_characters="{")) | st.sampled_from(["on", "No", "1", "~"])


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.dictionaries(WORDS, WORDS | st.booleans() | st.integers() | st.lists(WORDS), max_size=3))
def test_any_keys_and_values_read_back(settings_by_board):
    document = {"firmware_settings": settings_by_board}
    assert yaml.safe_load(as_variable(document)) == {"rdmakit_expect": document}


@pytest.mark.parametrize("text", ["{{ 7 * 7 }}", "#jinja2:variable_start_string:'<'\n<7 * 7}}"])
def test_a_devices_text_is_no_template_in_the_variable(text):
    assert f"firmware: !unsafe {json.dumps(text)}" in as_variable({"ports": [{"firmware": text}]})

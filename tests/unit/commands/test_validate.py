"""`rdmakit validate`, with the real Ansible."""

import json
import socket
import sys
from itertools import pairwise

import pytest
from support.captures import write
from support.lab import BIN, ROOT, run, succeed

pytestmark = pytest.mark.integration

NODES = "rdmakit_nodes:\n  hosts:\n    gpu[01:08]:\n"
GROUP = "group_vars/rdmakit_nodes.yml"
SEAT = "{{ inventory_hostname[3:] | int }}"


@pytest.fixture
def validate(tmp_path):
    def validate(files, path="hosts.yml", **env):
        texts = {name: text if isinstance(text, str) else json.dumps(text) for name, text in files.items()}
        write(tmp_path, {"hosts.yml": NODES, **texts})
        done = run(BIN / "rdmakit", "validate", path, cwd=tmp_path, env=env)
        assert "Traceback" not in done.stderr
        return done

    return validate


def remarks(done, label="INVALID"):
    """Return the hosts of each remark, by its words."""
    lines = done.stdout.splitlines()
    return {
        line.removeprefix(label).strip(): after.split()[1] if after.startswith("  hosts") else ""
        for line, after in pairwise(lines)
        if line.startswith(label)
    }


def assert_only(done, wanted):
    """Each of the wanted words is in one problem, which has the wanted hosts, and there is no other problem."""
    found = remarks(done)
    assert {words: [hosts for said, hosts in found.items() if words in said] for words in wanted} == {
        words: [hosts] for words, hosts in wanted.items()
    }, done.stdout
    assert (done.returncode, len(found)) == (2, len(wanted)), done.stdout


@pytest.mark.parametrize("example", sorted(ROOT.glob("inventory/*.yml")), ids=lambda path: path.stem)
def test_the_examples_are_valid(validate, example):
    done = validate({}, example)
    assert (done.returncode, done.stderr, done.stdout.startswith(f"{example} is valid: ")) == (0, "", True)


def test_every_problem_is_named_once_with_its_hosts(validate):
    done = validate(
        {
            "hosts.yml": NODES + "  var: {rdmakit_ipoib: true}\nrdmakit_subnet_managers:\n  hosts:\n    head1:\n",
            GROUP: {
                "rdmakit_roce_pfc": 3,
                "rdmakit_interfaces": [{"name": "rail0", "address": f"10.0.0.{SEAT}"}],
                "rdmakit_expect": {"prots": []},
                "rdmakit_stack": "doca",
            },
            "host_vars/gpu03.yml": {"rdmakit_interfaces": [{"name": "rail0", "gatway": "10.0.0.254"}]},
            "host_vars/gpu04.yml": {"rdmakit_modules": ["{{ nowhere }}"], "rdmakit_\x1b[2J": 1},
            "host_vars/gpu08.yml": "a: [",
            "host_vars/head1.yml": {"rdmakit_sm_priority": 16},
        }
    )
    assert_only(
        done,
        {
            "unexpected key (var)": "",
            "rdmakit_roce_pfc is not a variable": "gpu[01-07]",
            "the address '10.0.0.1'; write it as": "gpu[01-02,04-07]",
            "did you mean 'ports'": "gpu[01-07]",
            "rdmakit_doca_url must be set": "gpu[01-07]",
            "unknown key rdmakit_interfaces.gatway": "gpu03",
            "'nowhere' is undefined": "gpu04",
            "rdmakit_\\x1b[2J is not": "gpu04",
            "host_vars/gpu08.yml": "gpu08",
            "rdmakit_sm_priority must be from 0 to 15": "head1",
        },
    )


def test_it_says_what_the_playbook_says_and_contacts_no_host(validate, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as node:
        reach = {"ansible_host": "127.0.0.1", "ansible_port": node.getsockname()[1]}
        (problem,) = remarks(validate({GROUP: {**reach, "rdmakit_gated_units": ["slurmd"]}}))
        node.setblocking(False)
        with pytest.raises(BlockingIOError):
            node.accept()
    played = run(BIN / "ansible-playbook", "-i", "hosts.yml", "rdmakit.stack.site", "-l", "gpu01", cwd=tmp_path)
    assert problem in played.stdout


def test_an_address_on_two_hosts_is_refused_however_it_is_spelt(validate):
    interfaces = [{"name": "ib0", "address": f"fd00::{SEAT}/64"}, {"name": "ib1", "address": "fe80::1/64"}]
    done = validate(
        {
            GROUP: {"rdmakit_interfaces": interfaces, "rdmakit_mesh_address": f"10.0.0.{SEAT}"},
            "host_vars/gpu02.yml": {"rdmakit_interfaces": [{"name": "ib0", "address": "FD00:0::0001/48"}]},
            "host_vars/gpu07.yml": {"rdmakit_expect": {"ports": [{"device": "mlx5_0", "address": "10.0.0.5/24"}]}},
        }
    )
    assert_only(done, {"same address: fd00::1": "gpu[01-02]", "same address: 10.0.0.5": "gpu[05,07]"})


def test_what_needs_facts_is_left_open_and_fails_nothing(validate):
    variables = {
        "management": "{{ hostvars[inventory_hostname]['ansible_' ~ 'eth0'].ipv4.address }}",
        "rdmakit_mesh_address": "{{ management }}",
        "rdmakit_interfaces": [{"name": "ib0", "address": "{{ ansible_local.ib | default('10.0.0.1/24') }}"}],
        "rdmakit_stack": "doca",
        "rdmakit_doca_url": "file:///doca/{{ ansible_facts.distribution }}",
        "rdmakit_link_wait": "{{ rdmakit_mesh_port // 100 + ansible_play_hosts | length + ansible_host | length }}",
        "rdmakit_expect": {"$schema": "expectation.schema.json", "users": ["{{ ansible_user | default('root') }}"]},
    }
    done = validate({GROUP: variables})
    left_open = {words.split()[0].strip(":,") for words in remarks(done, "NOT JUDGED")}
    assert left_open == {"rdmakit_mesh_address", "rdmakit_interfaces", "rdmakit_doca_url"}
    assert (done.returncode, "as far as it was judged: 8 hosts" in done.stdout) == (0, True), done.stdout


def test_a_path_on_the_controller_may_not_depend_on_facts(validate):
    done = validate({GROUP: {"rdmakit_results_dir": "/tmp/{{ ansible_hostname }}"}})
    assert_only(done, {"must not depend on facts": "gpu[01-08]"})


def test_a_plain_text_or_a_plays_own_variable_is_no_fact(validate):
    folder = "{{ ['/tmp', 'ansible_results', ansible_play_name, ansible_limit | default('all')] | path_join }}"
    done = validate({GROUP: {"rdmakit_results_dir": folder}})
    assert (done.returncode, done.stdout) == (0, "hosts.yml is valid: 8 hosts.\n")


def test_without_the_group_all_hosts_are_judged_as_the_playbooks_run_on_them(validate):
    assert validate({"hosts": "n1\nn2\n"}, "hosts").returncode == 0
    done = validate({"hosts": "n1\nn2 rdmakit_memlock=8G\n"}, "hosts")
    assert_only(done, {"rdmakit_memlock holds '8G'": "n2"})


def test_vault_asks_for_its_password_only_where_it_is_needed(validate, tmp_path):
    write(tmp_path, {"password": "secret\n", "host_vars/gpu01.yml": "rdmakit_memlock: 8G\n", "whole.yml": NODES})
    vault = (BIN / "ansible-vault",)
    key = ("--vault-password-file", "password")
    succeed(*vault, "encrypt", *key, "host_vars/gpu01.yml", "whole.yml", cwd=tmp_path)
    value = succeed(*vault, "encrypt_string", *key, "unlimited", cwd=tmp_path)
    files = {"host_vars/gpu02.yml": f"rdmakit_memlock: {value}", "host_vars/gpu03.yml": f"other: {value}"}
    found = remarks(validate(files))
    assert sorted(found.values()) == ["gpu01", "gpu02"]
    assert all("ANSIBLE_VAULT_PASSWORD_FILE" in words for words in found)
    assert_only(validate({}, "whole.yml"), {"ANSIBLE_VAULT_PASSWORD_FILE": ""})
    assert_only(validate({}, ANSIBLE_VAULT_PASSWORD_FILE="password"), {"rdmakit_memlock holds '8G'": "gpu01"})


@pytest.mark.parametrize(
    ("files", "path", "words"),
    [
        ({}, "gone.yml", "no file or folder"),
        ({}, "gpu01,", "no file or folder"),
        ({"hosts.yml": "rdmakit_nodes: ["}, "hosts.yml", "cannot parse"),
        ({"site/good.yml": NODES, "site/torn.yml": "a: ["}, "site", "torn.yml"),
        ({"hosts.yml": "rdmakit_nodes:\n  hosts:\n"}, "hosts.yml", "no host in rdmakit_nodes"),
        ({"hosts": "[rdmakit_node]\nn1\n"}, "hosts", "did you mean 'rdmakit_nodes'"),
        ({"hosts": "# n1\n"}, "hosts", "no host in rdmakit_nodes"),
        ({GROUP: "rdmakit_expect: &all {ports: [*all]}"}, "hosts.yml", "recurs"),
        ({"ansible.cfg": "[defaults"}, "hosts.yml", "Ansible does not start"),
    ],
)
def test_an_inventory_that_cannot_be_used_is_invalid(validate, files, path, words):
    done = validate(files, path)
    assert (done.returncode, words in done.stdout + done.stderr) == (2, True), done.stdout + done.stderr


def test_group_vars_of_the_working_folder_count_no_more_than_for_the_playbooks(validate):
    assert validate({"site/hosts.yml": NODES, GROUP: {"rdmakit_wrong": 1}}, "site/hosts.yml").returncode == 0


def test_a_node_without_ansible_is_told_so():
    command = (sys.executable, "-S", "-m", "rdmakit", "validate", ROOT / "inventory/roce.yml")
    done = run(*command, env={"PYTHONPATH": str(ROOT / "verify")})
    assert (done.returncode, "needs Ansible" in done.stderr) == (2, True), done.stderr

"""Each role acts on the variables that it is given. Real Ansible runs the real roles; the node executes nothing."""

import hashlib
import json
import re

import pytest
from support.lab import BIN, ROOT, run
from support.plans import idle_survey

LIMITS, GIVEN = "rdmakit.stack.limits", {"rdmakit_memlock": "1048576", "rdmakit_device_group": "hpc"}
MODULES = {"roles": ["rdmakit.stack.modules"]}
FORMS = {
    "include_role": {**MODULES, "tasks": [{"ansible.builtin.include_role": {"name": LIMITS}, "vars": GIVEN}]},
    "import_role": {**MODULES, "tasks": [{"ansible.builtin.import_role": {"name": LIMITS}, "vars": GIVEN}]},
    "roles with vars": {"roles": [*MODULES["roles"], {"role": LIMITS, "vars": GIVEN}]},
    "role parameters": {"roles": [*MODULES["roles"], {"role": LIMITS, **GIVEN}]},
}


def run_playbook(folder, playbook, plans, *options, changed=()):
    """Run a playbook on the hosts of `plans`, whose surveys give those answers. Each task changes `changed`."""
    answers = {host: {"plan": plan, "paths": changed, "changed": bool(changed)} for host, plan in plans.items()}
    for host, answer in answers.items():
        (folder / f"{host}.json").write_text(json.dumps(answer))
    connection = {"ansible_connection": "canned", "ansible_python_interpreter": "python", "ansible_become": False}
    environment = {
        "ANSIBLE_CONNECTION_PLUGINS": str(ROOT / "tests/support/connections"),
        "ANSIBLE_INJECT_FACT_VARS": "false",
        "CANNED_ANSWERS": str(folder),
        "CANNED_ASKED": str(folder),
    }
    arguments = ("-i", f"{','.join(plans)},", "-e", json.dumps(connection), *options, playbook)
    done = run(BIN / "ansible-playbook", *arguments, env=environment, cwd=folder)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def written(folder, play):
    (folder / "play.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, **play}]))
    return folder / "play.yml"


def modules_sent(folder, play):
    """Return the text of each module that Ansible sent to the node, with its arguments."""
    run_playbook(folder, written(folder, play), {"n1": idle_survey()})
    return [(folder / f"n1.{number}").read_text() for number in range((folder / "n1").stat().st_size)]


def surveys(sent):
    return [text for text in sent if re.search(r"task\W+survey\b", text)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.integration
def test_a_role_that_follows_another_obeys_its_own_variables(tmp_path, form):
    sent = modules_sent(tmp_path, FORMS[form])
    (files,) = (text for text in sent if "* - memlock " in text)
    assert "* - memlock 1048576" in files
    assert re.search(r"GROUP:=\W+hpc", files)
    assert re.search(r"device_group\W+hpc", surveys(sent)[-1])


@pytest.mark.integration
def test_roles_with_the_same_variables_share_one_survey(tmp_path):
    roles = ("userspace", "drivers", "modules", "limits", "network", "subnet_manager", "verifier")
    assert len(surveys(modules_sent(tmp_path, {"roles": [f"rdmakit.stack.{name}" for name in roles]}))) == 1


@pytest.mark.integration
def test_the_site_playbook_ends_well_for_an_image_and_verifies_nothing(tmp_path):
    image = ("-e", "rdmakit_image_kernel=6.1.0-28-amd64")
    run_playbook(tmp_path, ROOT / "playbooks/site.yml", {"n1": idle_survey()}, *image)
    assert [path for path in tmp_path.glob("n1.*") if re.search(r"task\W+verify\b", path.read_text())] == []


@pytest.mark.integration
def test_a_role_with_a_python_of_its_own_surveys_the_node_under_that_one(tmp_path):
    verifier = {"role": "rdmakit.stack.verifier", "rdmakit_python": "/opt/site/python3"}
    sent = modules_sent(tmp_path, {"roles": [*MODULES["roles"], verifier]})
    assert ["/opt/site/python3" in text for text in surveys(sent)] == [False, True]


@pytest.mark.integration
def test_a_host_that_skips_the_userspace_role_is_not_asked_to_build_for_the_others(tmp_path):
    (tmp_path / "core.tar").write_bytes(b"source")
    source = {
        "rdmakit_stack": "source",
        "rdmakit_source_tarball": str(tmp_path / "core.tar"),
        "rdmakit_source_sha256": hashlib.sha256(b"source").hexdigest(),
        "rdmakit_source_cache": str(tmp_path / "cache"),
    }
    plan = idle_survey()
    plan["source"].update(build="rdma-core.tar.gz", system="debian12", machine="x86_64")
    play = {
        "vars": source,
        "roles": [*MODULES["roles"], {"role": "rdmakit.stack.userspace", "when": "inventory_hostname == 'n2'"}],
    }
    output = run_playbook(tmp_path, written(tmp_path, play), {"n1": plan, "n2": plan}, "--check", "-v")
    assert '"builder": "n2"' in output


@pytest.mark.parametrize(
    ("gate", "path", "reloads"),
    [("npd", "/etc/rdmakit/npd.json", False), ("boot", "/etc/systemd/system/rdmakit-ready.service", True)],
)
@pytest.mark.integration
def test_systemd_is_reloaded_only_for_a_gate_that_is_a_unit(tmp_path, gate, path, reloads):
    play = written(tmp_path, {"roles": [{"role": "rdmakit.stack.verifier", "rdmakit_gates": [gate]}]})
    run_playbook(tmp_path, play, {"n1": idle_survey()}, changed=[path])
    assert any(re.search(r"daemon_reload\W+true", sent.read_text()) for sent in tmp_path.glob("n1.*")) == reloads


def test_no_task_or_template_counts_on_facts_being_variables():
    files = [*ROOT.glob("roles/*/tasks/*"), *ROOT.glob("roles/*/templates/*"), *ROOT.glob("playbooks/*")]
    assert [path for path in files if re.search(r"(?<!ansible_facts\.)__rdmakit_plan\b", path.read_text())] == []

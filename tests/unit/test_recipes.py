"""Each recipe's commands are ones that the command line takes, and those that need no node do what it shows."""

import re
import shlex

import pytest
from support.captures import CHECKOUT, run, unpack

from rdmakit import cli
from rdmakit.checks.registry import LAYERS
from rdmakit.explain.describe import is_check

PAGE = (CHECKOUT / "docs/recipes.md").read_text()
RECIPES = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])
JOB_LOG = "tests/unit/explain/lab_logs/four-nodes-silent-cable.log"


def fenced(kind, text):
    return "".join(re.findall(rf"(?s)```{kind}\n(.*?)```", text))


def commands(text):
    """Return each rdmakit command, also one behind sudo or srun, in Ansible's quotes, or in running text."""
    lines = [*fenced("sh", text).splitlines(), *re.findall(r"`([^`\n]+)`", re.sub(r"(?s)```.*?```", "", text))]
    found = []
    for line in lines:
        quoted = re.search(r"""(?:'/usr/local/bin/|\$\()rdmakit ([^')]*)""", line)
        if match := quoted or re.search(r"(?:^| )rdmakit ([^#|]*)", line):
            found.append(shlex.split(match[1]))
    return found


@pytest.mark.parametrize("question", RECIPES)
def test_a_recipe_has_commands_that_parse_some_output_and_a_link(question):
    text = RECIPES[question]
    assert fenced("text", text)
    assert re.search(r"\]\(\w+\.md", text)
    assert len(commands(text)) >= len(re.findall(r"\brdmakit [a-z]", fenced("sh", text))) > 0
    for argv in commands(text):
        assert cli.parser_for(argv).parse_args(argv).command == argv[0]


def test_the_checks_that_the_recipes_name_exist():
    names = set(re.findall(rf"\b(?:{'|'.join((*LAYERS, 'mesh', 'drift'))})\.(?!md\b)[a-z_]+", PAGE))
    assert (len(names) > 4, [name for name in names if not is_check(name)]) == (True, [])


def test_the_labs_log_names_its_suspect_and_its_transport_as_shown():
    said = run("explain", CHECKOUT / JOB_LOG, "--no-node")[1]
    assert (JOB_LOG in PAGE, said.split()[:2]) == (True, ["SUSPECT", "n3"])
    assert fenced("text", RECIPES["Do NCCL, UCX and MPI really use RDMA?"]) in said


def test_the_h100_node_gets_the_variables_that_are_shown(tmp_path):
    said = run("env", "--for", "nccl", "--root", unpack("gpud-h100-sysfs/*.gz", tmp_path))[1]
    assert fenced("text", RECIPES["Which NCCL variables does this node need?"]) == said

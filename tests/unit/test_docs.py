import ast
import re
import runpy
import shlex

import pytest
import yaml
from support.lab import ROOT
from support.nodes import facts, roce

from rdmakit import cli
from rdmakit.checks.case import Case
from rdmakit.mesh.pair_probes import SCRIPTS
from rdmakit.node.profile import profile
from rdmalab import cli as lab_cli

PACKAGE = ROOT / "verify/rdmakit"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("roles/*/README.md"))]


def test_the_reference_pages_are_current():
    for page, text in runpy.run_path(str(ROOT / "scripts/reference.py"))["pages"]().items():
        assert page.read_text() == text, f"{page} is stale: run `make docs`"


def test_every_json_field_has_a_meaning():
    rows = re.findall(r"(?m)^\| `(\w+)` \| [^|]* \|(.*)\|$", (ROOT / "docs/formats.md").read_text())
    assert len(rows) > 250
    assert [name for name, meaning in rows if not meaning.strip()] == [], "comment the field, then run `make docs`"


@pytest.mark.parametrize("role", sorted(ROOT.glob("roles/*/")), ids=lambda role: role.name)
def test_a_roles_readme_and_defaults_show_all_its_variables(role):
    options = yaml.safe_load((role / "meta/argument_specs.yml").read_text())["argument_specs"]["main"]["options"]
    assert re.findall(r"(?m)^\| `(\w+)`", (role / "README.md").read_text()) == list(options)
    defaults = "".join(path.read_text() for path in role.glob("defaults/main.yml"))
    assert re.findall(r"(?m)^# .*\n(?:# )?(rdmakit_\w+):", defaults) == list(options)


def syntax_of(pattern):
    paths = [path for path in PACKAGE.glob(pattern) if path.name != "check_names.py"]
    return [node for path in paths for node in ast.walk(ast.parse(path.read_text()))]


def test_the_reference_has_exactly_the_checks_that_the_code_can_name():
    texts = {node.value for node in syntax_of("**/*.py") if isinstance(node, ast.Constant) and type(node.value) is str}
    calls = [node for node in syntax_of("node/diff.py") if isinstance(node, ast.Call)]
    kinds = [call.args[0] for call in calls if ast.unparse(call.func) in ("_changed", "_amount")]
    in_code = {
        *(text for text in texts if re.fullmatch(r"(mesh|fabric|diff)\.(?!json)\w+", text)),
        *(f"mesh.{probe}" for probe in SCRIPTS),
        *(f"drift.{trait.split()[0]}" for trait in profile(Case(facts(roce()))).traits),
        *("drift.stack", "drift.qos", "drift.firmware_settings", "drift.gpus"),  # This node has none of those.
        *(f"diff.{kind.value}" for kind in kinds if isinstance(kind, ast.Constant)),
    }
    listed = re.findall(r"(?m)^\| `((?:mesh|drift|fabric|diff)\.\w+)`", (ROOT / "docs/checks.md").read_text())
    assert in_code == set(listed)


def test_the_architecture_page_lists_each_part_of_the_package():
    layout = (ROOT / "docs/architecture.md").read_text().split("```")[1]
    listed = {name for line in re.findall(r"(?m)^  ((?:\S+ )+)", layout) for name in line.split()}
    assert listed == {path.name + "/" * path.is_dir() for path in PACKAGE.glob("[a-z]*") if path.name != "py.typed"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    def anchors(path):
        titles = re.findall(r"(?m)^#+ (.*)", path.read_text())
        return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]

    links = [
        (page.parent / (file or page.name), part)
        for file, part in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert [(path, part) for path, part in links if not path.exists() or (part and part not in anchors(path))] == []


def test_the_manuals_commands_and_variables_exist():
    text = "".join(page.read_text() for page in PAGES)
    shell = re.sub(r'"\$\(.*\)"', "1", "".join(re.findall(r"(?s)```sh\n(.*?)```", text)).replace("\\\n", ""))
    commands = re.findall(r"(?<![\w/=])rdma(kit|lab) ([^#&|)\n]*)", shell)
    assert len(commands) > 25
    for program, words in commands:
        argv = shlex.split(words)
        (cli.parser_for(argv) if program == "kit" else lab_cli._parser()).parse_args(argv)
    known = set(re.findall(r"`(rdmakit_\w+)`", (ROOT / "docs/variables.md").read_text()))
    metrics_and_groups = {f"rdmakit_{name}" for name in ("ready", "verdict", "finding", "nodes", "subnet_managers")}
    assert set(re.findall(r"\brdmakit_[a-z_]*[a-z]\b", text)) - known <= metrics_and_groups

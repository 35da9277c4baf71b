import os
import sys
import tarfile
import zipfile
from pathlib import Path

import yaml
from support.lab import ROOT, succeed

import rdmakit


def test_the_playbooks_load_with_all_their_roles_from_each_artefact(installation, tmp_path):
    _, commands, env = installation
    for playbook, task in (
        ("site", "Judge the cluster"),
        ("verify", "Judge the cluster"),
        ("upgrade", "Drain the node"),
    ):
        inventory = ROOT / "inventory/soft-roce.yml"
        arguments = ("-i", inventory, "--list-tasks", f"rdmakit.stack.{playbook}")
        assert task in succeed(commands / "ansible-playbook", *arguments, env=env, cwd=tmp_path)


def test_both_commands_come_with_the_wheel_and_with_git(installation, tmp_path):
    way, commands, _ = installation
    assert (commands / "rdmakit").exists() == (way != "galaxy")
    if way != "galaxy":
        assert succeed(commands / "rdmakit", "--version", cwd=tmp_path).split() == ["rdmakit", rdmakit.__version__]
        assert "restore" in succeed(commands / "rdmalab", "--help", cwd=tmp_path)


def test_the_wheel_leaves_the_collections_parents_open_to_other_collections(dist):
    names = zipfile.ZipFile(next(dist.glob("*.whl"))).namelist()
    assert {"rdmalab/guest/init", "ansible_collections/rdmakit/stack/verify/rdmakit/cli.py", "rdmakit/cli.py"} <= set(
        names
    )
    assert not {"ansible_collections/__init__.py", "ansible_collections/rdmakit/__init__.py"} & set(names)


def test_the_galaxy_tarball_holds_no_working_files(dist):
    with tarfile.open(next(dist.glob("*.tar.gz"))) as archive:
        assert not [name for name in archive.getnames() if name.startswith((".", "tests")) or "__pycache__" in name]


def test_each_roles_readme_is_in_the_wheel_and_in_the_galaxy_tarball(dist):
    readmes = {f"roles/{role.name}/README.md" for role in ROOT.glob("roles/*/")}
    names = zipfile.ZipFile(next(dist.glob("*.whl"))).namelist()
    assert readmes <= {name.removeprefix("ansible_collections/rdmakit/stack/") for name in names}
    with tarfile.open(next(dist.glob("*.tar.gz"))) as archive:
        assert readmes <= set(archive.getnames())


def test_the_zipapp_runs(dist):
    assert succeed(dist / "rdmakit.pyz", "--version").split() == ["rdmakit", rdmakit.__version__]


def test_the_collection_and_the_package_have_one_version():
    assert yaml.safe_load((ROOT / "galaxy.yml").read_text())["version"] == rdmakit.__version__


def test_the_manual_the_man_pages_and_the_completion_land_where_the_docs_say(installation, tmp_path):
    way, commands, env = installation
    if way == "galaxy":
        collection = commands.parents[1] / "collections/ansible_collections/rdmakit/stack"
    else:
        readme = succeed(commands / "rdmakit", "--help", cwd=tmp_path).split("The manual:")[1].split()[0]
        collection = Path(readme).parent
        assert collection.is_relative_to(commands.parent)
        on_path = {"PATH": f"{commands}:{os.environ['PATH']}", "MANPATH": ""}
        assert "--before-reboot" in succeed("man", "rdmakit", "check", env=on_path)
        for name in ("bash-completion/completions/rdmakit", "zsh/site-functions/_rdmakit"):
            assert "--before-reboot" in (commands.parent / "share" / name).read_text()
        assert "is valid" in succeed(commands / "rdmakit", "validate", collection / "inventory/roce.yml", env=env)
    for name in ("README.md", "docs/install.md", "docs/schemas/expectation.schema.json", "inventory/roce.yml"):
        assert (collection / name).read_bytes() == (ROOT / name).read_bytes()


def test_the_sdist_builds_the_same_wheel(dist, tmp_path):
    succeed(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, cwd=ROOT)
    ours, through_sdist = (zipfile.ZipFile(next(folder.glob("*.whl"))).namelist() for folder in (dist, tmp_path))
    assert sorted(through_sdist) == sorted(ours)

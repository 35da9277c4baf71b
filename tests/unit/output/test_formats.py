"""The table of output formats, and the command line that is built from it and from the commands' modules."""

import json
import sys

import pytest
from support.captures import run
from support.clusters import write_cluster
from support.lab import ROOT, succeed
from support.nodes import facts, infiniband

from rdmakit import cli
from rdmakit.model import snapshot_file
from rdmakit.output import formats
from rdmakit.output.formats import FORMATS, Format


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.json").write_text(snapshot_file.as_json(facts(infiniband()), "live"))
    return tmp_path


@pytest.mark.parametrize("name", FORMATS)
def test_a_format_has_the_renderers_that_its_commands_need(name):
    form = FORMATS[name]
    assert set(form.commands) <= set(cli.COMMANDS)
    assert bool(form.render) == bool(set(form.commands) - {"report"})
    assert bool(form.render_cluster) == bool({"report", "mesh"} & set(form.commands))


@pytest.mark.parametrize("name", formats.offered_by("check"))
def test_a_result_is_recognised_as_its_own_format(name):
    assert formats.format_of(run("check", "--from", "s.json", "--format", name)[1].encode()) == name


@pytest.mark.parametrize("name", formats.offered_by("report"))
def test_a_report_is_recognised_and_a_users_file_is_not(here, name):
    run("report", write_cluster(here / "results", ["n1", "n2"]), "--format", name, "--output", "out")
    assert FORMATS[name].recognises((here / "out").read_bytes())
    assert not formats.is_report(b"my own notes\n", name)


def test_a_list_of_names_is_an_earlier_report_only_where_a_list_is_asked_for():
    assert [name for name in FORMATS if formats.is_report(b"n1\nn2\n", name)] == ["good-hosts", "bad-hosts"]


def test_a_new_format_is_one_entry(here, monkeypatch, capsys):
    word = Format(
        commands=("check",),
        recognises=lambda content: content.startswith(b"verdict="),
        render=lambda result, _: f"verdict={result.verdict}\n",
        exit_code=lambda result: 40,
        usage_code=41,
        timeout=7,
        makes_folders=True,
    )
    monkeypatch.setitem(FORMATS, "word", word)
    words, output = ["check", "--format", "word", "--output", "new/out", "--from"], here / "new/out"
    assert (run(*words, "s.json")[0], output.read_text()) == (40, "verdict=ready\n")
    assert (run(*words, "lost.json")[0], output.read_text()) == (41, "verdict=unknown\n")
    run(*words, "s.json")
    with pytest.raises(SystemExit) as leaving:
        run(*words, "s.json", "--no-such-option")
    assert (leaving.value.code, output.read_text()) == (41, "verdict=unknown\n")
    with pytest.raises(SystemExit):
        cli.main(["check", "--help"])
    assert "; word 7)" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(("argv", "imported"), [(["--help"], []), (["check", "--from", "s.json"], ["check"])])
def test_only_the_chosen_command_is_imported(argv, imported):
    script = f"import sys, rdmakit.cli; rdmakit.cli.parser_for({argv}); print(*sys.modules)"
    loaded = succeed(sys.executable, "-S", "-c", script, env={"PYTHONPATH": str(ROOT / "verify")}).split()
    assert [name for name in cli.COMMANDS if f"rdmakit.commands.{name}" in loaded] == imported
    assert {"rdmakit.output.cluster", "rdmakit.output.html", "rdmakit.output.junit"} & set(loaded) == set()


@pytest.mark.parametrize("name", cli.COMMANDS)
def test_each_command_is_listed_and_has_its_own_help(name, capsys):
    assert cli.COMMANDS[name] in cli.parser_for([]).format_help()
    with pytest.raises(SystemExit) as leaving:
        cli.main([name, "--help"])
    said = capsys.readouterr().out
    assert (leaving.value.code, said.count("\n  --") > 1 or "\n  INVENTORY" in said) == (0, True)


@pytest.mark.parametrize(("source", "code"), [("raise KeyboardInterrupt", 130), ("import no_such_module", 3)])
def test_a_command_whose_import_does_not_end_leaves_no_old_ready(here, monkeypatch, source, code):
    words = ["check", "--from", "s.json", "--format", "json", "--output", "out"]
    assert run(*words)[0] == 0
    (here / "check.py").write_text(source)
    package = sys.modules["rdmakit.commands"]
    monkeypatch.setattr(package, "__path__", [str(here), *package.__path__])
    monkeypatch.delitem(sys.modules, "rdmakit.commands.check")
    assert (run(*words)[0], json.loads((here / "out").read_text())["verdict"]) == (code, "unknown")

"""--help, the man pages and the completion, with the real parser, man and bash."""

import re
import shlex
import sys

import pytest
import shell_files
from support.lab import BIN, run, succeed

from rdmakit import cli
from rdmakit.commands.examples import EXAMPLES

LINES = [(command, line) for command, examples in EXAMPLES.items() for line in examples.values()]


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    folder = tmp_path_factory.mktemp("share")
    shell_files.main(folder)
    return folder


def help_of(command, capsys):
    argv = [*command.split(), "--help"]
    with pytest.raises(SystemExit, match="0"):
        cli.parser_for(argv).parse_args(argv)
    return capsys.readouterr().out


def test_every_command_has_examples():
    assert {command for command, _ in LINES} == {"", *cli.COMMANDS}


@pytest.mark.parametrize(("command", "line"), LINES)
def test_an_example_is_in_the_help_and_parses(command, line, capsys):
    assert f"\n  {line}\n" in help_of(command, capsys)
    words = shlex.split(line.replace("PID", "4242"))
    argv = words[words.index("rdmakit") + 1 :]
    assert cli.parser_for(argv).parse_args(argv).command == (command or argv[0])


@pytest.mark.parametrize("command", ["bundle", "env", "expect", "explain", "gate", "history", "snapshot", "validate"])
def test_a_command_that_gives_no_verdict_has_exit_codes_of_its_own(command, capsys):
    text = help_of(command, capsys)
    assert ("Exit codes: 0 " in text, "0 ready" in text) == (True, False)


def test_a_bare_rdmakit_prints_the_help_and_does_not_pass():
    done = run(BIN / "rdmakit")
    assert (done.returncode, done.stdout, done.stderr) == (2, "", succeed(BIN / "rdmakit", "--help"))


def test_a_command_does_not_load_the_examples_to_run():
    code = "import sys; from rdmakit import cli; cli.parser_for(['check']).parse_args(['check']); print(*sys.modules)"
    loaded = succeed(sys.executable, "-c", code).split()
    assert ("rdmakit.commands.check" in loaded, "rdmakit.commands.examples" in loaded) == (True, False)


@pytest.mark.integration
@pytest.mark.parametrize("command", EXAMPLES)
def test_man_shows_each_option_and_example_without_a_warning(share, command, capsys):
    name = f"rdmakit-{command}".rstrip("-")
    done = run("man", "--warnings", "-M", share / "man", name, env={"MANWIDTH": "200", "LC_ALL": "C.UTF-8"})
    assert (done.returncode, done.stderr) == (0, "")
    options = set(re.findall(r"(?m)^  (?:-\w(?: \S+)?, )?(--[\w-]+)", help_of(command, capsys))) - {"--help"}
    wanted = [*options, *EXAMPLES[command].values(), "EXIT STATUS"]
    assert [text for text in wanted if text not in done.stdout] == []


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("rdmakit va", ["validate"]),
        ("rdmakit check --bef", ["--before-reboot"]),
        ("rdmakit check --level ", ["passive", "quick", "full"]),
        ("rdmakit gate ku", ["kubernetes"]),
        ("rdmakit validate ho", ["hosts.yml"]),
        ("rdmakit check --expect ho", ["hosts.yml"]),
        ("rdmakit history --state ", ["results"]),
        ("rdmalab up --no", ["--nodes"]),
    ],
)
def test_bash_completes_commands_options_choices_and_paths(share, tmp_path, typed, offered):
    (tmp_path / "hosts.yml").touch()
    (tmp_path / "results").mkdir()
    script = """
        source "$0/bash-completion/completions/$1"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        $(complete -p "$1" | sed 's/.*-F //')
        echo "${COMPREPLY[@]}"
    """
    assert succeed("bash", "-c", script, share, *typed.split(" "), cwd=tmp_path).split() == offered

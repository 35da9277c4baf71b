"""Writes the man pages and the shell completion into a folder, laid out as share/ is. The wheel's build runs it."""

import argparse
import sys
from pathlib import Path

import shtab
from argparse_manpage.manpage import Manpage

from rdmakit import __version__, cli
from rdmakit.commands.examples import EXAMPLES
from rdmalab import cli as lab_cli

_FOLDERS = {"DIR"}
_PATHS = {"FILE", "PATH", "SNAPSHOT", "INVENTORY", "BEFORE", "AFTER", "PROGRAM"}
_MANUAL = (
    r"The manual is README.md and docs/ in the collection rdmakit.stack, and the example inventories are in its "
    r"inventory/. \fBrdmakit \-\-help\fR prints where they are."
)


def _commands(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    (action,) = (action for action in parser._actions if isinstance(action, argparse._SubParsersAction))
    return dict(action.choices)


def _roff(text: str) -> str:
    """Return text that can be copied from the page: roff would print other quotes and hyphens."""
    return r"\&" + text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")


def _page(parser: argparse.ArgumentParser, sections: dict[str, str]) -> str:
    if parser.epilog:
        sections = {"exit status": _roff(parser.epilog.removeprefix("Exit codes: ")), **sections}
        parser.epilog = None
    page = Manpage(parser, format="single-commands-section")
    page.prog = parser.prog.replace(" ", "-")
    page.source, page.manual, page.description = f"rdmakit {__version__}", "rdmakit", parser.description
    for heading, text in sections.items():
        page.add_section(heading, "=", text)
    return str(page)


def _examples(command: str) -> str:
    shown = (f".PP\n{_roff(purpose)}:\n.IP\n.EX\n{_roff(line)}\n.EE" for purpose, line in EXAMPLES[command].items())
    return "\n".join(shown)


def man_pages() -> dict[str, str]:
    """Return the pages by their names: one for each program, and one for each of rdmakit's commands."""
    lab = lab_cli._parser()
    lab._positionals.title = "commands"
    pages = {"rdmalab": _page(lab, {"see also": r"\fBrdmakit\fR(1)"})}
    for name, parser in _commands(cli.parser_for([], complete=True)).items():
        pages[f"rdmakit-{name}"] = _page(parser, {"examples": _examples(name), "see also": r"\fBrdmakit\fR(1)"})
    top = cli.parser_for([])
    listed = "\n".join(f".TP\n\\fBrdmakit\\-{name}\\fR(1)\n{_roff(words)}" for name, words in cli.COMMANDS.items())
    alone = argparse.ArgumentParser(top.prog, "%(prog)s [--version] COMMAND ...", top.description, top.epilog)
    sections = {"commands": listed, "examples": _examples(""), "see also": _MANUAL}
    return {**pages, "rdmakit": _page(alone, sections)}


def completion(parser: argparse.ArgumentParser, shell: str) -> str:
    """Return a program's completion script. An argument's metavar tells whether it is a path."""
    for command in _commands(parser).values():
        for action in command._actions:
            words = set(str(action.metavar).replace("|", " ").split())
            if words & _PATHS:
                action.complete = shtab.FILE  # type: ignore[attr-defined]
            elif words & _FOLDERS:
                action.complete = shtab.DIRECTORY  # type: ignore[attr-defined]
    return str(shtab.complete(parser, shell))


def main(folder: Path) -> None:
    files = {f"man/man1/{name}.1": text for name, text in man_pages().items()}
    for parser in (cli.parser_for([], complete=True), lab_cli._parser()):
        files[f"bash-completion/completions/{parser.prog}"] = completion(parser, "bash")
        files[f"zsh/site-functions/_{parser.prog}"] = completion(parser, "zsh")
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

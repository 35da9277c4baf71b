"""`rdmakit bundle`: one tarball for a vendor's support."""

from __future__ import annotations

import json
import os
import re
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

from ..base import files, places, records
from ..base.errors import InputError, OutputError
from ..base.frozen import replace
from ..checks.case import Case
from ..facts.tree import Tree
from ..knowledge.paths import BUNDLE_MANIFEST
from ..model import expectation, result_file, snapshot_file
from ..model.bundle import HISTORY, SNAPSHOT
from ..node import bundle
from ..output import bundle as page
from ..output import history, text
from .load_case import case_from, detailed

_FACTS_SECONDS = 90


def add_options(parser: ArgumentParser) -> None:
    parser.epilog = "Exit codes: 0 written, whatever the node's state; 2 bad usage or input."
    parser.add_argument(
        "--output", metavar="FILE", help="a new file, or - for standard output (default rdmakit-HOST-TIME.tar.gz)"
    )
    parser.add_argument("--redact", action="store_true", help="replace names, addresses, GUIDs and serial numbers")


@contextmanager
def _new_file(path: str) -> Iterator[BinaryIO]:
    """Take the name first, so that a bad one is refused before the long work. Give it back if that fails."""
    if path == "-":
        if sys.stdout.isatty():
            raise InputError("--output -: standard output is a terminal; redirect it to a file")
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    try:
        with places.find(path, follow=False) as place:
            opened = os.open(place.name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=place.folder)
    except FileExistsError:
        raise OutputError(f"{path} exists, and a bundle replaces nothing: name another file with --output") from None
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from error
    try:
        with open(opened, "wb") as stream:
            yield stream
    except BaseException as error:
        files.remove(path)
        if isinstance(error, OSError):
            raise OutputError(f"cannot write {path}: {error.strerror}") from error
        raise


def _case() -> tuple[Case, list[str]]:
    """A node whose expectation is broken needs a bundle as much as any."""
    source, deadline, remarks = Namespace(snapshot=None, root=None), time.monotonic() + _FACTS_SECONDS, []
    try:
        wanted = expectation.read(None)
    except InputError:
        wanted = expectation.Expectation()
        remarks.append(f"{expectation.DEFAULT_PATH} cannot be used, and was left out. `rdmakit check` says why.")
    case = replace(case_from(source, deadline, wanted), own_expectation=True)
    return detailed(case, source, deadline), remarks


def members(content: bundle.Content, remarks: Sequence[str] = ()) -> dict[str, str]:
    """Return the texts of a bundle's files, by their names."""
    result, wanted = content.result, content.expectation
    manifest = {**result_file.header("bundle", result.host, result.time), "manifest": records.dump(content.manifest)}
    found = {
        "README.txt": page.readme(result, content.manifest, remarks),
        BUNDLE_MANIFEST: json.dumps(manifest, indent=1) + "\n",
        "findings.txt": text.as_text(result),
        "findings.json": result_file.as_json(result),
        SNAPSHOT: snapshot_file.as_json(content.facts, "live", wanted),
        "history.txt": files.TERMINAL_CODES.sub("", history.as_text(content.history, content.ports)),
        HISTORY: history.as_json(content.history, content.ports, bundle.HISTORY_SECONDS),
    }
    if wanted != expectation.Expectation():
        found["expect.json"] = json.dumps(records.dump(wanted, sparse=True), indent=1) + "\n"
    return {**found, **content.texts}


def run(arguments: Namespace) -> int:
    host = "redacted" if arguments.redact else re.sub(r"[^\w-]", "_", os.uname().nodename.partition(".")[0])
    name = f"rdmakit-{host}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}"
    path = f"{name}.tar.gz" if arguments.output is None else arguments.output
    with _new_file(path) as stream:
        case, remarks = _case()
        content = bundle.gather(Tree(), case)
        if arguments.redact:
            content = bundle.redacted(Tree(), content)
        if os.geteuid() != 0:
            remarks.append(page.ROOT_WOULD_ADD)
        if checks := bundle.judged_otherwise(content):
            remarks.append(f"`check --root` judges {', '.join(checks)} otherwise than the node did: see findings.txt.")
        page.pack(stream, name, members(content, remarks))
    for remark in remarks:
        text.complain(remark)
    if path != "-":
        files.write(None, f"{path}\n")
    return 0

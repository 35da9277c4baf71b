"""The one command that each node runs, what it gets as input, and what to make of its output."""

from __future__ import annotations

import base64
import io
import re
import zipfile
import zlib

from ..base import files, pyz
from ..base.errors import InputError
from ..base.frozen import frozen, replace
from ..checks.case import Case
from ..model import snapshot_file
from ..model.findings import Result
from ..model.result_file import sound_result
from .majority import Node
from .on_node import ANSWER

_FOLDERS = ("base", "knowledge", "model", "facts", "probes", "checks", "packages", "node", "audit")
_NO_PYTHON = "rdmakit-audit-no-python:"
_CHECKING_SHARE = 2 / 3  # Of a host's time. The rest is for the login, and for Python's start.
_LONGEST_CAUSE = 400
# The package is never written to a disk. Children find it by this process's number.
_START = (
    "import base64, os, sys; memory = os.memfd_create('rdmakit') if hasattr(os, 'memfd_create') "
    "else os.open('/dev/shm', os.O_TMPFILE | os.O_RDWR, 0o600); "  # As with conda's Python. The file has no name.
    "os.write(memory, base64.b64decode(sys.stdin.buffer.read())); "
    "sys.path.insert(0, '/proc/%d/fd/%d' % (os.getpid(), memory)); "
    "from rdmakit.audit.on_node import main; main(float(sys.argv[1]))"
)
_IS_NEW_ENOUGH = "import sys; sys.exit(sys.version_info < (3, 9))"
# The system's Python comes first, since that of a conda environment may load its own libraries.
_PYTHONS = " ".join(["/usr/bin/python3", *(f"/usr/bin/python3.{minor}" for minor in range(9, 16)), '"$3"', "python3"])
# One line without `!`, which any login shell passes on. $2 is the only Python to use, and $3 one more to try.
_SCRIPT = (
    f'cd /; seconds=$1; if [ -n "$2" ]; then set -- "$2"; else set -- {_PYTHONS} /usr/libexec/platform-python; fi; '
    f'for python; do "$python" -I -B -c "{_IS_NEW_ENOUGH}" </dev/null >/dev/null 2>&1 '
    f'&& exec "$python" -I -B -c "{_START}" "$seconds"; done; '
    f'cat >/dev/null; echo; echo {_NO_PYTHON} $(for python; do "$python" -V 2>&1; done)'
)


@frozen
class Reply:
    """What came back from a host."""

    output: str = ""
    errors: str = ""
    problem: str = ""  # Why the command did not run to its end, if that is known.


def command(seconds: float) -> list[str]:
    """Return the command for a host that has this long. Two more words may name Pythons."""
    return ["/bin/sh", "-c", _SCRIPT, "rdmakit-audit", f"{seconds * _CHECKING_SHARE:g}"]


def package() -> bytes:
    """Return the command's input: as much of rdmakit as it needs."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in pyz.sources().items():
            if name.split("/")[1] in (*_FOLDERS, "__init__.py"):
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return base64.encodebytes(packed.getvalue())


def too_slow(seconds: float) -> Reply:
    return Reply(problem=f"it did not answer within {seconds:g} s: its login, a file system or a driver hangs")


def _last_words(text: str) -> str:
    lines = [line.strip() for line in text[-8 * _LONGEST_CAUSE :].splitlines() if line.strip()]
    return " ".join(lines[-3:])[-_LONGEST_CAUSE:]


def _after(mark: str, output: str) -> str | None:
    _, found, rest = output.rpartition(f"\n{mark}")
    return rest.partition("\n")[0].strip() if found else None


def _why_no_answer(reply: Reply) -> str:
    if (tried := _after(_NO_PYTHON, reply.output)) is not None:
        found = re.search(r"Python [0-9]\.[0-9]{1,2}\b", tried)
        has = f"it has {found[0]}" if found else "no Python was found on it"
        return f"{has}: install Python 3.9 or newer, or name one with rdmakit_python in an inventory"
    words = _last_words(reply.errors) or _last_words(reply.output)
    return ": ".join(filter(None, (reply.problem or "it gave no answer", words)))


def _unpacked(line: str) -> object:
    try:
        stream = zlib.decompressobj()
        text = stream.decompress(base64.b64decode(line), snapshot_file.SIZE_LIMIT).decode()
    except (ValueError, zlib.error) as error:
        raise InputError("its answer is damaged") from error
    if not stream.eof:
        raise InputError(f"its answer is cut short, or larger than {snapshot_file.SIZE_LIMIT // files.MIB} MiB")
    return files.parse_json(text, "its answer")


def _result(document: object) -> Result:
    try:
        return sound_result(document)
    except ValueError as error:
        raise InputError(f"its answer is damaged: {error}") from error


def node_from(host: str, reply: Reply) -> Node:
    """Return what a host said, or raise why it said nothing. Its name and its time are not for the node to say."""
    line = _after(ANSWER, reply.output)
    if line is None:
        raise InputError(_why_no_answer(reply))
    answer = _unpacked(line)
    if not isinstance(answer, dict):
        raise InputError("its answer is damaged")
    if "problem" in answer:
        raise InputError(_last_words(str(answer["problem"])) or "it did not say what went wrong")
    facts, _, wanted = snapshot_file.from_document(answer.get("snapshot"), "in its answer")
    said = _result(answer.get("check"))
    result = Result("check", host, said.level, "live", said.findings, said.not_tested, verbs=said.verbs)
    return Node(Case(facts, wanted, source="snapshot", own_expectation=True), replace(result, profile=said.profile))

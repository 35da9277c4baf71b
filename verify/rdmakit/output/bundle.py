"""A bundle's page for its reader, and the tarball itself."""

from __future__ import annotations

import io
import tarfile
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO

from .. import __version__
from ..base.text import printable
from ..model.bundle import Entry, Manifest
from ..model.findings import Result

ROOT_WOULD_ADD = (
    "Root would add serial numbers, cable data, firmware settings and the details of PCI devices, "
    "and the kernel's log where only root may read it."
)
_GUIDE = """\
findings.txt, findings.json   what `rdmakit check --level passive` found; no traffic was tested
snapshot.json                 the facts behind the findings
expect.json                   what the node should have, if it has an expectation
history.txt, history.json     link flaps and error rates, if the node records them
serials.txt                   models and serial numbers of the machine, its adapters and their cables
dmesg.txt                     the kernel's messages
sysfs/                        the attributes and counters of each RDMA device
tools/                        the output and errors of each command below
bundle.json                   the list below, as JSON

`rdmakit check --root THIS_TARBALL` gives the findings again, on any machine."""
_REDACTED = (
    "Names, addresses, MACs, GUIDs, GIDs and serial numbers were replaced, each in the same way in all files.\n"
    "The first three bytes of a MAC or GUID, which name the vendor, are real."
)
_ENDINGS = {"timed-out": "timed out", "too-long": "cut short", "needs-root": "needs root", "not-run": "not run"}


def _line(entry: Entry) -> str:
    ending = f"exit {entry.code}" if entry.code is not None else _ENDINGS.get(entry.ending, entry.ending)
    notes = ", ".join(filter(None, (entry.file, entry.problem)))
    return printable(f"{ending:<11} {entry.command}" + (f"  ({notes})" if notes else ""))


def _paragraphs(result: Result, manifest: Manifest, remarks: Sequence[str]) -> Iterator[str]:
    yield printable(f"RDMA support bundle of {result.host}, made at {result.time} by rdmakit {__version__}.")
    if manifest.redacted:
        yield _REDACTED
    yield from remarks
    yield _GUIDE
    yield "\n".join(map(_line, manifest.entries))


def readme(result: Result, manifest: Manifest, remarks: Sequence[str]) -> str:
    return "\n\n".join(_paragraphs(result, manifest, remarks)) + "\n"


def pack(stream: BinaryIO, top: str, members: Mapping[str, str]) -> None:
    """Write texts as a gzipped tarball, in one folder. No header names an owner."""
    with tarfile.open(fileobj=stream, mode="w|gz") as archive:
        for name, text in members.items():
            data, member = text.encode(errors="backslashreplace"), tarfile.TarInfo(f"{top}/{name}")
            member.size, member.mode, member.mtime = len(data), 0o600, int(time.time())
            archive.addfile(member, io.BytesIO(data))

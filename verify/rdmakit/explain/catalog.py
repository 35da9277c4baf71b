"""Loads the catalog: common.json, and one file in families/ for each family. docs/explain.md says how to add to it.

A `match` maps a lower-case keyword to a pattern that the same line must fit too, or to "" if the keyword is enough.

A sign is a piece of evidence, in one word:
    ENOMEM          an errno that one of the entry's lines gives
    nccl, library   who printed the line: a key of `programs`; `library` stands for any that is no test tool
    link-local      a key of `signs` that one of the entry's lines fits
    gpu             a key of `clues` that any line of the log fits
    several:guid    a clue that has more than one value
    mid-run         the job had been running; `start-up` if the log shows that it had not
    one-suspect     several hosts wrote the message, and their failures point at one
    with:link-down  the log has that entry too
"""

import pkgutil
from collections.abc import Iterable
from functools import cache
from typing import TypeVar

from ..base import files, records
from ..base.errors import InputError
from ..base.frozen import field, frozen, replace

# The order counts: of the fallbacks that fit a line only the first applies, and a line's entries are shown in order.
FAMILIES = (
    "completions",
    "connection_manager",
    "libraries",
    "devices",
    "memory",
    "queue_pairs",
    "subnet",
    "modules",
    "adapters",
    "peer_memory",
    "installers",
    "sriov",
    "ipoib",
    "software_devices",
    "firmware_tools",
    "nvme",
    "spdk",
    "dpdk",
    "nfs",
    "lustre",
    "beegfs",
    "scsi_smb",
    "kubernetes",
    "daemons",
    "perftest",
    "offload",
    "storage_services",
    "gpu_runtime",
    "nccl",
    "libfabric",
    "ucx",
    "mpi",
    "nvshmem",
    "pytorch",
    "transfer_engines",
    "gpudirect",
    "middleware",
    "guesses",
)

Record = TypeVar("Record")


@frozen
class Cause:
    """Something that can be wrong, and how a node shows it."""

    cause: str
    fix: str
    test: str = ""  # The one command that confirms or excludes it. It takes the placeholders of Entry.next.
    checks: tuple[str, ...] = ()  # CHECK or CHECK/SUBJECT. A failure confirms it, and passing rules it out.
    faults: tuple[str, ...] = ()  # The same, but silence or a pass rules nothing out.
    warnings: bool = False  # A warning confirms it too.
    evidence: str = ""  # A function of evidence.py that decides instead, from `checks` and more.


@frozen
class Hint:
    """What a clue anywhere in the log adds to an entry."""

    clue: str
    says: str
    value: str = ""  # Empty for any.
    causes: tuple[str, ...] = ()  # The only ones that fit it. With none, it is a remark.


@frozen
class Preference:
    """Evidence that puts some of an entry's causes first."""

    when: tuple[str, ...]  # Signs that must all be there.
    first: tuple[str, ...]
    because: str  # Shown as their evidence.
    unless: tuple[str, ...] = ()  # Signs of which none may be there.


@frozen
class Entry:
    """One kind of message."""

    id: str
    title: str
    examples: tuple[str, ...]
    next: str = ""  # {device} is " --device NAME" or nothing; {name}, {peer} and {mesh} come from the log too.
    causes: tuple[str, ...] = ()  # The commonest first.
    prefer: tuple[Preference, ...] = ()  # The strongest evidence first.
    match: dict[str, str] = field(default_factory=dict)
    statuses: tuple[int, ...] = ()
    vendor_errors: tuple[int, ...] = ()  # They stand in for the status where a line has none.
    events: tuple[int, ...] = ()
    async_events: tuple[int, ...] = ()
    calls: tuple[str, ...] = ()  # Keys of `calls`. They count only on a line that no entry takes by its wording.
    guess: str = ""  # A pattern for errors about RDMA that no entry takes. The first guess that fits applies.
    errnos: tuple[str, ...] = ()  # The line must name one of these as well.
    when: tuple[str, ...] = ()  # The line must show these signs as well: its program, or keys of `signs`.
    fallback: bool = False  # It applies only to a line that no other entry takes.
    consequence: bool = False  # It never leads.
    follows: tuple[str, ...] = ()  # It is a consequence when the log has one of these entries.
    minor: bool = False  # Often a side line: it leads only if nothing else does.
    optional: bool = False  # Noted at an info level, it is harmless if an error that is not understood follows.
    harmless: bool = False  # It raises no alarm.
    # The next three name entries. They look only at lines of the same host and adapter, where both lines name one.
    harmless_before: tuple[str, ...] = ()  # A line is harmless once one of these follows it: the job went on.
    harmless_unless_after: tuple[str, ...] = ()  # A line is harmless unless one came before, in a boot or a long log.
    harmless_unless_others: tuple[str, ...] = ()  # Harmless unless other hosts, and not its own, log one of these.
    chain: bool = False  # Its causes are steps, and the first one that fails hides the rest.
    probe: bool = False  # A live node sends the inline message.
    remarks: tuple[str, ...] = ()
    hints: tuple[Hint, ...] = ()


@frozen
class Family:
    """A file in families/: the messages of one part of the stack, and the causes that only they have."""

    entries: tuple[Entry, ...]
    causes: dict[str, Cause] = field(default_factory=dict)
    signs: dict[str, dict[str, str]] = field(default_factory=dict)
    clues: dict[str, dict[str, str]] = field(default_factory=dict)


@frozen
class Catalog:
    """All that `explain` knows. common.json holds the part that several families share."""

    numbers: dict[str, dict[str, str]]  # A kind of number, such as status -> a match whose one group is the value.
    status_texts: dict[str, int]
    async_texts: dict[str, int]
    calls: dict[str, dict[str, str]]  # A kind of call -> a match for its names, and for the ways to say it in words.
    programs: dict[str, dict[str, str]]  # Name -> a match for its lines. The first that fits has printed the line.
    tools: tuple[str, ...]  # The programs that only test RDMA.
    clues: dict[str, dict[str, str]]  # Name -> a match, with one group if the clue has a value.
    causes: dict[str, Cause]
    signs: dict[str, dict[str, str]] = field(default_factory=dict)  # Name -> a match.
    entries: tuple[Entry, ...] = ()


def _read(kind: type[Record], path: str) -> Record:
    data = pkgutil.get_data(__name__.rpartition(".")[0], path) or b""  # This also works inside a zipapp.
    return records.load(kind, files.parse_json(data.decode(), path), path)


def _add(known: dict[str, Record], added: Iterable[tuple[str, Record]], family: str, kind: str) -> None:
    for name, value in added:
        if name in known:
            raise InputError(f"families/{family}.json: the catalog already has {kind} {name!r}")
        known[name] = value


def with_families(common: Catalog, families: dict[str, Family]) -> Catalog:
    """Return the whole catalog. Each id of an entry, a cause, a sign or a clue may stand only once in it."""
    causes, signs, clues = dict(common.causes), dict(common.signs), dict(common.clues)
    entries = {entry.id: entry for entry in common.entries}
    for name, family in families.items():
        _add(causes, family.causes.items(), name, "a cause")
        _add(signs, family.signs.items(), name, "a sign")
        _add(clues, family.clues.items(), name, "a clue")
        _add(entries, ((entry.id, entry) for entry in family.entries), name, "an entry")
    return replace(common, causes=causes, signs=signs, clues=clues, entries=tuple(entries.values()))


@cache
def load() -> Catalog:
    families = {name: _read(Family, f"families/{name}.json") for name in FAMILIES}
    return with_families(_read(Catalog, "common.json"), families)

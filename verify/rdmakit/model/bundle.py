"""The list of what a support bundle holds. Every released version of this format must stay readable."""

from typing import Literal, Optional

from ..base.frozen import frozen
from .facts import Line

SNAPSHOT = "snapshot.json"
HISTORY = "history.json"

Ending = Literal["done", "timed-out", "too-long", "absent", "needs-root", "not-run", "failed"]


@frozen
class Entry:
    """One command that was to be run, or one thing that was to be read."""

    command: str = ""  # The command line, or what was read.
    file: str = ""  # The member that has its output and errors. Empty if it gave none.
    ending: Ending = "done"  # After `timed-out` or `too-long`, the file has the output so far.
    code: Optional[int] = None  # The exit code of a command that ended by itself.
    problem: str = ""  # Why it `failed` or was `not-run`.


@frozen
class Manifest:
    """What is in the bundle, and what the checks need besides the snapshot."""

    day: str = ""  # The day of the check, in UTC. Waivers are judged as of then.
    redacted: bool = False  # Names, addresses and serial numbers were replaced.
    memlock_origin: Optional[Line] = None  # The line that gave the process too low a memlock limit.
    entries: tuple[Entry, ...] = ()  # The commands and readings, whether they worked or not.

"""What is found out after a failure: which causes were suspected, and which of them held."""

from __future__ import annotations

from typing import Literal

from ..base.frozen import field, frozen
from .facts import Line
from .probes import Outcome

CHANNEL = "channel"  # A step of a retry: load librdmacm, and open its device. It sends nothing.


@frozen
class Surroundings:
    """What a process is given by whatever starts it."""

    limits: dict[str, tuple[int, int]] = field(default_factory=dict)  # Soft and hard, by their names in limits.conf.
    variables: dict[str, str] = field(default_factory=dict)
    cgroups: dict[str, str] = field(default_factory=dict)  # By controller. That of version 2 has an empty name.
    uid: int = 0
    groups: tuple[int, ...] = ()  # The primary group comes first.


@frozen
class Suspect:
    """Something that a child process can be run without, while the node stays as it is.

    | kind         | name                    | value                                       |
    | limit        | as in limits.conf       | the soft limit                              |
    | variable     | its name                | its value                                   |
    | setting      | a unit's key            | its value                                   |
    | cgroup       | the limit's file        | what it holds; empty for the whole cgroup   |
    | mount-option | the mount point         | nodev or noexec                             |
    | mount        | the mount point         | its source and type                         |
    | shadow       | a library that is found | the system's copy, which it hides           |
    | file         | one that RDMA can spare | the package that it differs from, if any    |
    """

    kind: Literal["limit", "variable", "setting", "cgroup", "mount-option", "mount", "shadow", "file"]
    name: str
    value: str = ""
    origin: Line | None = None  # The line that set it.


@frozen
class Defect:
    """Something that is certainly wrong and in the failed program's way, though no child can be run without it."""

    kind: Literal["altered", "folder", "mode", "acl", "security", "sysctl", "route"]
    name: str  # The file, the sysctl or the interface.
    words: str  # What is wrong with it, as words that follow its name.
    package: str = ""  # The package that has the right file. `site` restores one that is altered, and moves no folder.
    origin: Line | None = None


@frozen
class Inquiry:
    """All that was found out about the failures of one identity."""

    again: tuple[Outcome, ...] = ()  # The probes, run once more in a fresh process with nothing taken away.
    started: bool = True  # That process got as far as its first probe.
    without: tuple[Outcome, ...] = ()  # The probes, run without the `causes`.
    causes: tuple[Suspect, ...] = ()  # The fewest suspects without which more probes pass.
    untried: tuple[Suspect, ...] = ()  # Where no retry could decide: the suspects that the kernel's rules convict.
    cleared: tuple[Suspect, ...] = ()  # It fails without all of these too.
    defects: tuple[Defect, ...] = ()
    intact: tuple[str, ...] = ()  # The files that are as their packages have them.
    messages: tuple[str, ...] = ()  # What the kernel logged during the first retry.
    memlock: int | None = None  # The limit in KiB that was seen.
    memlock_origin: Line | None = None
    memlock_by_profile: bool = False  # A shell's profile set it, after pam_limits.

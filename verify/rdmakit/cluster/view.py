"""What a node's result carries for the cluster's report. A pair takes one character, so that all pairs fit."""

from dataclasses import dataclass, field
from typing import Optional

PASSED, FAILED, UNKNOWN, UNTESTED = ".", "x", "?", "-"
UNUSABLE = "p"  # One of the two ports has a fault that its own node names.


@dataclass(frozen=True)
class PortView:
    """One port's traffic. The strings have a character for each of the node's peers."""

    name: str
    marks: str
    partners: str  # The position of the peer's port among its own, counted from the character 0.
    guid: Optional[str] = None


@dataclass(frozen=True)
class View:
    """A node's part of the matrix."""

    peers: tuple[str, ...]
    ports: tuple[PortView, ...]


@dataclass(frozen=True)
class Profile:
    """What should be the same on like nodes, and what applications need to be told."""

    traits: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)

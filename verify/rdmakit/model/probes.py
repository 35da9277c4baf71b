"""What probes are asked to do, and what came of it."""

from typing import Literal, Optional

from ..base.frozen import frozen
from .facts import Device, Gid, Port

LARGE_REGION_BYTES = 32 << 20

# The kinds of failure that are judged differently from the rest.
Failure = Literal[
    "damage",  # A payload arrived, but not as it was sent.
    "silence",  # None of the peer's datagrams arrived.
    "loss",  # Too few of them did.
    "no-echo",  # A multicast group was joined, but our own message to it did not come back.
    "join-refused",  # A multicast group could not be joined.
    "came-back",  # A datagram for the peer arrived at its sender.
    "hang",  # The probe's process fell silent.
    "crash",  # A signal ended it.
    "peer-gave-up",  # This side was still waiting, so the peer's outcome says more.
]


@frozen
class Target:
    """A port to probe, and the source that its packets take."""

    device: Device
    port: Port
    gid: Optional[Gid] = None
    ip: Optional[str] = None
    probes: tuple[str, ...] = ()
    exchanges: int = 100
    traffic_class: int = 0
    service_level: int = 0


@frozen
class Outcome:
    """How one probe on one port ended."""

    probe: str
    port: str
    result: Literal["ok", "unsupported", "untested", "unlisted", "failed", "hung", "late"]
    detail: str = ""
    status: Optional[int] = None  # Of the completion that failed.
    errno: Optional[int] = None
    failure: Optional[Failure] = None


@frozen
class Pyverbs:
    """How importing pyverbs went."""

    state: Literal["ok", "absent", "broken", "bundled", "crashed", "late"]
    detail: str = ""
    blames_the_stack: bool = False  # It is `broken`, and the loader names libibverbs or librdmacm.


@frozen
class Probed:
    """All that one run of probes found."""

    pyverbs: Optional[Pyverbs] = None  # None if it was not tried.
    outcomes: tuple[Outcome, ...] = ()
    verbs: str = ""  # What the probes ran through: pyverbs or ctypes.

    def outcome(self, probe: str, port: str) -> Optional[Outcome]:
        return next((found for found in self.outcomes if (found.probe, found.port) == (probe, port)), None)


class ProbeError(Exception):
    """A probe did not get what it should have."""

    def __init__(self, detail: str, status: Optional[int] = None, *, failure: Optional[Failure] = None) -> None:
        super().__init__(detail)
        self.status, self.failure = status, failure


class DamageError(ProbeError):
    """A payload arrived, but not as it was sent."""

    def __init__(self, detail: str) -> None:
        super().__init__(f"payload damaged: {detail}", failure="damage")


class UnsupportedError(Exception):
    """The device refused an optional feature."""


class UnlistedError(Exception):
    """libibverbs does not list the device."""


class UntestedError(Exception):
    """The node has nothing to run the probe with."""

"""An identity that runs RDMA jobs, with limits and device access of its own."""

from typing import Literal

from ..base.frozen import frozen


@frozen
class Workload:
    """A user, a systemd unit by its full name, or a running process by its number."""

    kind: Literal["user", "unit", "process"]
    name: str

    def __str__(self) -> str:
        """Return `user NAME`, `unit NAME` or `process PID`, as results state it."""
        return f"{self.kind} {self.name}"

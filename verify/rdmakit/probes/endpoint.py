"""One end of a connection: a queue pair with its buffers. RC, UC and UD differ in a few lines."""

from __future__ import annotations

import errno
import time
from collections import deque

from ..knowledge.verbs import GRH_BYTES, completion_name, vendor_error
from ..model.addressing import Handle, Path, first_psn, local_address, path_to
from ..model.probes import ProbeError, Target, UnlistedError, UnsupportedError
from .binding import verbs
from .verbs import constants
from .verbs.interface import Capacity, Domain, Post, Poster, Remote, Span, errno_of

PATIENCE_SECONDS = 5.0
INLINE_BYTES = 40

_TYPES = {"rc": constants.IBV_QPT_RC, "uc": constants.IBV_QPT_UC, "ud": constants.IBV_QPT_UD}
_SEND_ID = 1 << 16  # A receive's id is its slot.
_SPINS = 20


def require_success(which: str, status: int, vendor: int) -> None:
    """Raise if a completion has an error status. `which` says whether it is of a send or a receive."""
    if status:
        raise ProbeError(f"a {which} completed with {completion_name(status)}, {vendor_error(vendor)}", status)


class OpenPort:
    """A port of an open device."""

    def __init__(self, target: Target) -> None:
        domain = verbs().open_device(target.device.name)
        if domain is None:
            raise UnlistedError(f"libibverbs does not list {target.device.name}")
        self.target, self.domain = target, domain
        state = domain.port(target.port.number)
        grh_required = bool(state.flags & constants.IBV_QPF_GRH_REQUIRED)
        self.address = local_address(target, state.lid, 128 << state.mtu_code, grh_required)


class Queues:
    """A queue pair's registered buffers, with waits that always end. The send buffer comes first, then the slots."""

    def __init__(
        self, domain: Domain, poster: Poster, size: int, *, datagram: bool, access: int = 0, slots: int = 2
    ) -> None:
        self._poster, self._size = poster, size
        self._header = GRH_BYTES if datagram else 0
        slot_bytes = size + self._header
        self.region = domain.register(size + slots * slot_bytes, constants.IBV_ACCESS_LOCAL_WRITE | access)
        self._slots = [Span(self.region, size + slot * slot_bytes, slot_bytes) for slot in range(slots)]
        self._receives = [poster.prepare_receive(slot, span) for slot, span in enumerate(self._slots)]
        self._sends: dict[tuple[int, bool], Post] = {}
        self._arrived: deque[bytes] = deque()
        self._sending = False

    def post_receives(self) -> None:
        for post in self._receives:
            post()

    def _poll(self) -> None:
        for work_id, status, vendor, received in self._poster.poll():
            if status:
                require_success({None: "request", _SEND_ID: "send"}.get(work_id, "receive"), status, vendor)
            if work_id == _SEND_ID:
                self._sending = False
            elif work_id is not None:  # Only a request that failed has no id.
                length = max(0, min(received - self._header, self._size))  # pyverbs checks no bounds.
                self._arrived.append(self.region.read(length, self._slots[work_id].offset + self._header))
                self._receives[work_id]()

    def _wait(self, seconds: float, *, for_send: bool) -> bool:
        deadline, polls = time.monotonic() + seconds, 0
        while self._sending if for_send else not self._arrived:
            expired = time.monotonic() > deadline  # Read first: a starved process still gets its last look.
            self._poll()
            if expired:
                return not self._sending if for_send else bool(self._arrived)
            polls += 1
            if polls > _SPINS:  # Software devices need the processor that a spin would hold.
                time.sleep(min(0.002, polls * 1e-5))
        return True

    def _start(self, post: Post) -> None:
        self._sending = True
        post()

    def finish_send(self) -> None:
        """Wait for the last send to complete."""
        if not self._wait(PATIENCE_SECONDS, for_send=True):
            raise ProbeError(f"a send did not complete within {PATIENCE_SECONDS:.0f} s")

    def send(self, payload: bytes, *, inline: bool = False) -> None:
        self.finish_send()
        self.region.write(payload)
        kind = (len(payload), inline)
        if kind not in self._sends:
            flags = constants.IBV_SEND_SIGNALED | (constants.IBV_SEND_INLINE if inline else 0)
            self._sends[kind] = self._poster.prepare_send(_SEND_ID, Span(self.region, 0, len(payload)), flags)
        self._start(self._sends[kind])

    def send_from(self, source: Span) -> None:
        """Send what another region holds, and wait for that to complete."""
        self._start(self._poster.prepare_send(_SEND_ID, source, constants.IBV_SEND_SIGNALED))
        self.finish_send()

    def receive(self, seconds: float) -> bytes | None:
        """Return the next message, or None if none came in time."""
        return self._arrived.popleft() if self._wait(seconds, for_send=False) else None


class Endpoint(Queues):
    """A queue pair of the kind `rc`, `uc` or `ud` that we connect by hand."""

    def __init__(
        self, port: OpenPort, kind: str, size: int, *, inline: int = 0, access: int = 0, slots: int = 2
    ) -> None:
        self.kind = kind
        self._port, self._access = port, access
        try:
            self.qp = port.domain.queue_pair(_TYPES[kind], Capacity(slots + 2, inline))
        except Exception as error:
            if (kind == "uc" or inline) and errno_of(error) in (errno.EOPNOTSUPP, errno.EINVAL, errno.ENOSYS):
                raise UnsupportedError(f"the device offers no {'inline data' if inline else 'UC'}") from error
            raise
        if self.qp.inline < inline:
            raise UnsupportedError(f"the device grants {self.qp.inline} bytes of inline data")
        super().__init__(port.domain, self.qp, size, datagram=kind == "ud", access=access, slots=slots)
        self.handle = Handle(port.address, self.qp.number, first_psn())

    def connect(self, remote: Handle) -> Path:
        """Make the queue pair ready to send to a peer, and to receive from it."""
        path = path_to(self._port.target, self._port.address, remote.address)
        self.qp.connect(path, self.handle.psn, remote, self._access)
        self.post_receives()
        return path

    def perform(self, opcode: int, length: int, other: Endpoint, operands: tuple[int, int] | None = None) -> None:
        """Run a one-sided operation between the starts of two ends' buffers, and wait for it to complete."""
        remote = Remote(other.region.address, other.region.rkey, operands)
        self._start(self.qp.prepare_one_sided(_SEND_ID, opcode, Span(self.region, 0, length), remote))
        self.finish_send()


def connected_pair(
    port: OpenPort, kind: str, size: int, *, inline: int = 0, access: int = 0
) -> tuple[Endpoint, Endpoint]:
    """Return two queue pairs on one port, connected to each other."""
    first, second = (Endpoint(port, kind, size, inline=inline, access=access) for _ in range(2))
    first.connect(second.handle)
    second.connect(first.handle)
    return first, second

"""What a node's result carries for the cluster's report. A pair takes one character, so that all pairs fit."""

from typing import Optional

from ..base.frozen import field, frozen, replace

PASSED, UNKNOWN, UNTESTED = ".", "?", "-"
UNUSABLE, PEER_UNUSABLE = "p", "q"  # The port has a fault that its own node names.
FAILED, NOT_SENT, NOT_RECEIVED, LOSS, LARGE, DAMAGED, NO_CM, NO_MULTICAST, CLASS_DROPPED = FAILURES = tuple("x><lmdcgt")
MARKS = frozenset((PASSED, UNKNOWN, UNTESTED, UNUSABLE, PEER_UNUSABLE, *FAILURES))
BAD_PATH = "n"  # Loss on some paths only. A result has it as LOSS, and in `bad_paths`.

_WIRE = "look at the cable, switch port, route, partition and firewall"
# Mark -> the cause and the fix, said of the port that has the mark.
SYMPTOMS = {
    FAILED: ("Packets do not get through.", _WIRE),
    NOT_SENT: ("It receives, but nothing that it sends arrives.", _WIRE),
    NOT_RECEIVED: ("What it sends arrives, but it receives nothing.", _WIRE),
    LOSS: ("Packets are lost on the way.", "look at the cable, and at the error and drop counters on both its ends"),
    BAD_PATH: (
        "Some paths between the same two ports lose packets while others do not, so the fault is in the network.",
        "look at the links between switches: their error and drop counters, MTU and routes",
    ),
    LARGE: (
        "Small messages pass and large ones do not: something on the way has a smaller MTU than the ports.",
        "give the switch ports the nodes' MTU, or lower the nodes'",
    ),
    CLASS_DROPPED: (
        "Nothing arrives in the expected traffic class, while class 0 passes: something on the way drops that DSCP.",
        "look at the switches' QoS maps, queues and filters for that DSCP, and at `traffic_class` in the expectation",
    ),
    DAMAGED: (
        "Data was changed on its way: suspect the adapter, its PCIe link or the memory.",
        "take the node out of service, and have its kernel's log explained",
    ),
    NO_CM: (
        "Queue pairs pass when connected by hand, but not through rdma_cm.",
        "look at the IP addresses and routes and, on InfiniBand, at the subnet manager",
    ),
    NO_MULTICAST: (
        "Unicast passes, but multicast is not delivered.",
        "look for a firewall rule on 224.0.0.0/4, and at the switch's IGMP snooping or the subnet manager's groups",
    ),
}


@frozen
class Speed:
    """A port's best figures over its peers, in Gb/s and microseconds."""

    sent: float  # The highest bandwidth at which it sent.
    received: float  # The highest bandwidth at which it received.
    latency: Optional[float] = None  # The lowest latency.
    line_rate: Optional[float] = None  # The rate of its link.
    gpu: bool = False  # The data was in a GPU's memory.


@frozen
class BadFlows:
    """The flows from a port to one peer that lost packets. A flow is the packets that have one UDP source port."""

    peer: str  # The host that they went to.
    failed: int  # How many flows lost packets.
    tried: int  # How many were sent.
    udp_ports: tuple[int, ...]  # The source ports of the first few that failed. Empty if the driver does not tell.
    source: str  # Their source address.
    destination: str  # Their destination address.
    interface: str  # The interface that they left by.
    traffic_class: int  # Their traffic class.
    size: int  # The bytes of payload in the smallest datagram that the first of them lost.


@frozen
class PortView:
    """One port's traffic. The strings have a character for each of the node's peers."""

    name: str  # The port, as DEVICE:NUMBER.
    marks: str  # The outcome with each peer: `.` passed, `-` not tested, `?` unknown; the others are under View.
    partners: str  # The position of the peer's port among its own, counted from the character 0.
    guid: Optional[str] = None  # The port's GUID.
    expected: bool = False  # The node's expectation lists the port, and not as only a limited member.
    speed: Optional[Speed] = None  # What --bandwidth measured.
    fabric: Optional[str] = None  # Its fabric: as the expectation names it, or its link layer.
    rail: Optional[str] = None  # Its rail, if the expectation names it.
    bad_paths: str = ""  # Empty, or `marks` again with `n` where only some paths to the peer lose packets.
    bad_flows: Optional[BadFlows] = None  # An example of such paths.

    @property
    def failed(self) -> bool:
        return any(mark in self.marks for mark in (*FAILURES, BAD_PATH))

    def with_path_marks(self) -> "PortView":
        """Return the form for laying blame, in which `marks` tells a bad path from other loss."""
        return replace(self, marks=self.bad_paths, bad_paths="") if self.bad_paths else self

    def as_stored(self) -> "PortView":
        """Return the form that a result has."""
        if BAD_PATH not in self.marks:
            return self
        return replace(self, marks=self.marks.replace(BAD_PATH, LOSS), bad_paths=self.marks)


@frozen
class Earlier:
    """What earlier runs saw of the pairs that the latest did not settle. It is kept while one of them is failed."""

    peers: tuple[str, ...]  # The hosts of those pairs.
    ports: tuple[PortView, ...]  # Each local port's outcomes with those hosts.


@frozen
class View:
    """A node's traffic with its peers.

    A failed pair's mark is `x` (nothing gets through), `>` (nothing that this port sends arrives), `<` (it receives
    nothing), `l` (loss), `m` (large messages fail), `d` (damaged data), `c` (rdma_cm fails), `g` (multicast fails)
    or `t` (the expected traffic class fails, and class 0 passes).
    `p` and `q` say that this port, or the peer's, has a fault of its own.
    """

    peers: tuple[str, ...]  # The other hosts, in the order of the characters in `marks`.
    ports: tuple[PortView, ...]  # Each local port's outcomes with those hosts.
    seconds: float = 0.0  # From the meeting of the nodes to the end of their traffic.
    earlier: Optional[Earlier] = None  # What earlier runs saw of pairs that this run did not settle.


@frozen
class Attachment:
    """Where an adapter's port is cabled to."""

    guid: str  # The port's GUID.
    switch: str  # The switch's name.
    port: int  # The number of the switch's port.
    adapter: str = ""  # What the port calls itself, such as `gpu01 mlx5_0:1`.


@frozen
class PortState:
    """A port, for comparing it with its like on other nodes."""

    name: str  # The port, as DEVICE:NUMBER.
    link_layer: Optional[str] = None  # InfiniBand or Ethernet.
    pci: Optional[str] = None  # Its adapter's PCI address.
    counts: bool = False  # The node itself has evidence that it is meant for RDMA.
    active: bool = False  # Its state is ACTIVE.
    observed: str = ""  # For a port that does not count: the fault that would fail the node if it did.
    cause: str = ""  # Why that fault matters.
    fix: str = ""  # What to type to mend that fault.
    fabric: Optional[str] = None  # Its fabric, if the expectation names it.

    @property
    def works(self) -> bool:
        return self.counts and self.active

    @property
    def slot(self) -> Optional[str]:
        return self.pci and f"{self.pci} port {self.name.rpartition(':')[2]}"


@frozen
class Census:
    """A node's ports."""

    ports: tuple[PortState, ...] = ()  # Each port that the node looks at.
    listed: bool = False  # The node was told which ports to look at, so it misses no other.
    excused: tuple[str, ...] = ()  # Patterns of the devices and ports that it ignores, or misses by itself.
    gpus: bool = False  # The node has a GPU.


@frozen
class LinkTrouble:
    """What is wrong with a link that is not clean, for ranking it among the cluster's."""

    port: str  # The port, as DEVICE:NUMBER.
    flaps: int = 0  # How often it lost its link in the last day, without an excuse such as a boot.
    hours: float = 0.0  # How much of the last day the history covers.
    per_hour: dict[str, float] = field(default_factory=dict)  # Its mean rate of errors in that time, by their kind.
    bit_error_rate: Optional[float] = None  # After FEC. Null unless it was measured, and is 1e-12 or more.
    serial: str = ""  # The serial number of its cable or module, if that was read.


@frozen
class Profile:
    """What should be the same on like nodes, and what applications need to be told."""

    traits: dict[str, str] = field(default_factory=dict)  # What is compared, such as `kernel` or `mtu mlx5_0:1`.
    settings: dict[str, str] = field(default_factory=dict)  # Environment variables for NCCL, UCX and Open MPI.
    census: Optional[Census] = None  # The node's ports, to find one that only its peers have.
    remarks: tuple[str, ...] = ()  # On `settings`, such as a rail that was left out because it is down.
    addresses: dict[str, str] = field(default_factory=dict)  # Its IP addresses and GIDs, each with its device or "".
    lids: dict[str, int] = field(default_factory=dict)  # The LID of each InfiniBand port.
    links: tuple[LinkTrouble, ...] = ()  # Its links that are not clean.

"""What nodes tell each other through the exchange, after their Hello."""

from ..base.frozen import frozen
from ..model.addressing import Address


@frozen
class Inbox:
    """What the peers need to send datagrams to a port."""

    position: int  # Among the node's ports.
    address: Address  # Its only P_Key is that of the queue pairs.
    qpn: int
    nonce: str
    flows: int  # How many it would like to have with each peer.
    peers: int


@frozen
class Inboxes:
    """A node's ports that take datagrams."""

    ports: tuple[Inbox, ...] = ()
    crowded: bool = False  # Its neighbour table cannot hold its peers, so it sweeps only with a few.


@frozen
class Heard:
    """What a port did not get from a peer."""

    position: int
    missing: tuple[int, ...] = ()  # The probes to send again.
    total: int = 0  # How many it misses from all its peers, which sets their pace.
    mark: str = ""  # After the last pass, or once the port has given up.


@frozen
class Wishes:
    """The sessions that a node asks for, beyond those that follow from the plan."""

    cover: tuple[int, ...] = ()  # Peers for the ports that have no working partner in the sample. These are granted.
    lost: tuple[int, ...] = ()  # The nearest peers with which datagrams were lost. Both must ask.
    sessions: int = 0  # About how many it will have.

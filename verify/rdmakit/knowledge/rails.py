"""What rails on one subnet need, beside a routing table for each."""

# Under net/ipv4/conf: answer ARP for the interface's own addresses, ask with them, and take packets from any way.
RAIL_SETTINGS = (("arp_ignore", 1), ("arp_announce", 2), ("rp_filter", 2))

"""rdmakit, except that the 50th message of each queue pair goes out with one byte changed.

A byte changed on the wire would fail the packet's checksum and look like loss. This one is really delivered.
"""

import sys

from rdmakit.cli import main
from rdmakit.probes.endpoint import Queues

send = Queues.send


def send_wrongly(self, payload, **options):
    self.sent = getattr(self, "sent", 0) + 1
    if self.sent == 50 and getattr(self, "kind", "") == sys.argv[1] and len(payload) > 700:
        payload = payload[:700] + bytes([payload[700] ^ 1]) + payload[701:]
    send(self, payload, **options)


Queues.send = send_wrongly
sys.exit(main(sys.argv[2:]))

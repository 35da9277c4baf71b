"""Receives a 40-byte inline send with one mistake made on purpose, and prints the completions that result."""

import sys
import time

from pyverbs.pd import PD

from rdmakit.checks.case import Case
from rdmakit.facts.gather import gather
from rdmakit.facts.tree import Tree
from rdmakit.model.expectation import Expectation
from rdmakit.model.probes import ProbeError
from rdmakit.node.probing import target
from rdmakit.probes import binding
from rdmakit.probes.endpoint import Endpoint, OpenPort
from rdmakit.probes.verbs.constants import IBV_ACCESS_LOCAL_WRITE
from rdmakit.probes.verbs.interface import Span

case = Case(gather(Tree(), Expectation(), time.monotonic() + 60), level="quick")
binding.choose("pyverbs")
port = OpenPort(target(case, *case.ports[0], ()))

for mistake in sys.argv[1:]:
    sender, receiver = (Endpoint(port, "ud" if mistake == "ud-no-grh" else "rc", 40, inline=40) for _ in range(2))
    domain = (
        type(port.domain)(port.domain.context, PD(port.domain.context)) if mistake == "mr-wrong-pd" else port.domain
    )
    region = domain.register(4096, 0 if mistake == "mr-no-local-write" else IBV_ACCESS_LOCAL_WRITE)
    if mistake == "mr-wrong-lkey":
        region.lkey ^= 1
    into = Span(region, 0, 16 if mistake == "buffer-too-short" else 40)
    receiver._receives = [receiver.qp.prepare_receive(0, into)] * 2
    sender.connect(receiver.handle)
    receiver.connect(sender.handle)
    if mistake == "mr-deregistered":
        region.deregister()
    sender.send(bytes(40), inline=True)
    for wait in (lambda end=receiver: end.receive(3), sender.finish_send):
        try:
            wait()
        except ProbeError as error:
            print(mistake, error)

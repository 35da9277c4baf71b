"""Runs a probe that two nodes go through in step, and stops both at the first step that fails on either."""

from collections.abc import Generator
from contextlib import closing
from typing import Optional

from ..base.frozen import frozen
from ..model.addressing import Address, Handle
from ..model.probes import Outcome
from ..probes.worker import attempt
from .channel import Channel


@frozen
class StepMessage:
    """What one side tells the other at a step."""

    handle: Optional[Handle] = None
    address: str = ""
    number: int = 0
    figure: float = 0.0
    port_address: Optional[Address] = None


@frozen
class Step:
    """How one side's part of a step went."""

    outcome: Outcome
    word: Optional[StepMessage] = None  # None after the last step.


@frozen
class PairOutcome:
    """One probe between two ports, as both ends saw it."""

    own: Outcome
    theirs: Outcome

    @property
    def results(self) -> set[str]:
        return {self.own.result, self.theirs.result}


# It yields its message, is sent the peer's, and returns what it did. Both sides must yield equally often.
Script = Generator[StepMessage, StepMessage, str]


def perform(channel: Channel, probe: str, port: str, script: Script) -> PairOutcome:
    heard: Optional[StepMessage] = None
    said: list[StepMessage] = []

    def advance() -> str:
        try:
            said.append(next(script) if heard is None else script.send(heard))
        except StopIteration as finished:
            return str(finished.value)
        return ""

    with closing(script):
        while True:
            own = Step(attempt(probe, port, advance), said.pop() if said else None)
            theirs = channel.swap(own)
            heard = theirs.word
            if own.word is None or heard is None:
                return PairOutcome(own.outcome, theirs.outcome)

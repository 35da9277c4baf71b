"""`rdmakit diff`: what changed since a snapshot."""

from __future__ import annotations

import time
from argparse import Namespace

from .. import changes, expectation, snapshot
from ..errors import InputError, suggestion
from ..facts.gather import gather
from ..facts.tree import Tree
from .output import emit
from .source import GATHER_SECONDS


def run(arguments: Namespace) -> int:
    known = [f"diff.{kind}" for kind in changes.REGRESSIONS]
    for name in arguments.accept:
        if name not in known:
            raise InputError(f"--accept {name} is no kind of regression: {suggestion(name, known)}")
    before = snapshot.read(arguments.before)[0]
    if arguments.after is None:
        after, source = gather(Tree(), expectation.read(None), time.monotonic() + GATHER_SECONDS), "live"
    else:
        after, source = snapshot.read(arguments.after)[0], "snapshot"
    return emit(changes.compare(before, after, source, tuple(arguments.accept)), arguments)

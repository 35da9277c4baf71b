"""`rdmakit check`: is this node ready, and if not, why?"""

from __future__ import annotations

import time
from argparse import Namespace
from dataclasses import replace

from .. import expectation, snapshot
from ..examine import examine
from .output import emit
from .source import case_from


def run(arguments: Namespace) -> int:
    deadline = time.monotonic() + arguments.timeout
    baseline = None if arguments.baseline is None else snapshot.read(arguments.baseline)[0]
    case = case_from(arguments, deadline, None if arguments.expect is None else expectation.read(arguments.expect))
    level = arguments.level or ("full" if case.source == "live" else "passive")
    case = replace(case, level=level, selection=tuple(arguments.device), baseline=baseline)
    return emit(examine(case, deadline, strict=arguments.strict), arguments)

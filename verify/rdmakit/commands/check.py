"""`rdmakit check`: is this node ready, and if not, why?"""

from __future__ import annotations

import time
from argparse import Namespace

from .. import expectation
from ..checks.case import Case
from ..examine import examine
from ..facts.gather import gather
from ..facts.tree import Tree
from .output import emit


def run(arguments: Namespace) -> int:
    deadline = time.monotonic() + arguments.timeout
    wanted = expectation.read(arguments.expect)
    case = Case(
        gather(Tree(), wanted, deadline),
        wanted,
        arguments.level or "full",
        selection=tuple(arguments.device),
        own_expectation=not arguments.expect,
    )
    return emit(examine(case, deadline, strict=arguments.strict), arguments)

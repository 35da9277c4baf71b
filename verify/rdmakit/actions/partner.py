"""One side of the mesh between an upgraded node and its partner. Only the upgraded node's view counts."""

from __future__ import annotations

import time
from typing import Any

from ..checks.case import Case
from ..facts.gather import gather
from ..facts.tree import Tree
from ..model import expectation
from .verify import expectation_for, start_detached, take_part

_SECONDS = 60


def answer(request: dict[str, Any]) -> dict[str, Any]:
    # The request's settings are the upgraded node's, so the partner goes by its own file.
    wanted = expectation.read(None) if request["detach"] else expectation_for(request)
    case = Case(gather(Tree(), wanted, time.monotonic() + _SECONDS), wanted)
    if not request["detach"]:
        return take_part(case, request["mesh"])
    start_detached(lambda: take_part(case, request["mesh"]))
    return {}

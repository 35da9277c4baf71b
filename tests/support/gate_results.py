"""Results of a quick check on made-up nodes, for the gates to act on."""

from rdmakit.base.frozen import replace
from rdmakit.model.facts import LogLine
from rdmakit.model.probes import Outcome, Probed

from .nodes import facts, infiniband, judge, module

PASSED = Outcome("rc", "mlx5_0:1", "ok")
FLAPS = tuple(LogLine(f"mlx5_0: Link {way}", 60) for way in ("up", "down", "up", "down", "up"))


def checked(node=None, outcome=PASSED, **expected):
    wanted, probed = {"ports": [{"device": "mlx5_0"}], **expected}, Probed(outcomes=(outcome,) if outcome else ())
    return judge(node or facts(infiniband()), wanted, level="quick", probed=probed)


READY, UNKNOWN = checked(), checked(outcome=None)
BROKEN, NO_MANAGER = (checked(facts(infiniband(state=state)), None) for state in ("DOWN", "INIT"))
NO_VERBS = checked(facts(infiniband(), modules=[module("ib_uverbs", loaded=False, path="")]), None)
DAMAGED = checked(outcome=replace(PASSED, result="failed", detail="payload damaged", failure="damage"))
FLAPPING = checked(facts(infiniband(), kernel_log=FLAPS))
HARMLESS = checked(facts(infiniband(), modules=[module("rpcrdma", loaded=False)]), modules=["rpcrdma"])

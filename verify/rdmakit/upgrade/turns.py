"""The controller's rule for a host that `site` would disturb: go ahead, give it a turn of its own, or refuse."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..base.errors import InputError
from ..plans import disruption


def wants_draining(plan: disruption.Plan, values: Mapping[str, Any]) -> bool:
    """An idle node that takes jobs is drained too, where that is allowed, so that none starts half way."""
    return bool(values["allow_drain"] and (plan.takes_jobs or plan.jobs or plan.mounts or plan.unfinished))


def require_way_out(plan: disruption.Plan, way: str, values: Mapping[str, Any]) -> None:
    """Refuse unless the node is idle, or draining it in this `way` makes it so."""
    users = disruption.disturbed(plan.changes, plan.jobs, plan.mounts)
    if not users:
        return
    if not values["allow_drain"]:
        advice = "Wait until it is idle, or set rdmakit_allow_drain to have it drained first."
    elif not way:
        advice = (
            "It cannot be drained in Slurm: set rdmakit_upgrade_drain and rdmakit_upgrade_resume, "
            "or rdmakit_upgrade_kubeconfig."
        )
    elif disruption.disturbed(plan.changes, [], plan.mounts) and not values["upgrade_before"]:
        advice = "Draining ends no mount: unmount first, or set rdmakit_upgrade_before and rdmakit_upgrade_after."
    else:
        return
    raise InputError(f"{disruption.in_words(plan.changes, users)} {advice} Nothing was changed.")

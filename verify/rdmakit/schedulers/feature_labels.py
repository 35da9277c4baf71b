"""A result as a feature file, from which node-feature-discovery makes node labels."""

from __future__ import annotations

from ..knowledge.paths import MARK
from ..model.findings import Result, timestamp
from . import conditions

FILE = "rdmakit"
_PREFIX = "feature.node.kubernetes.io/rdmakit."
_LIFE_SECONDS = 900  # Labels that no gate has renewed for so long lapse.
_LINK_LAYERS = {"InfiniBand": "infiniband", "Ethernet": "ethernet"}


def labels(result: Result, damage: str = "") -> dict[str, str]:
    found = {"ready": conditions.of_whole(result, damage).status.lower()}
    if result.profile and result.profile.census:
        working = [port for port in result.profile.census.ports if port.works]
        found["ports"] = str(len(working))
        found.update({_LINK_LAYERS[port.link_layer]: "true" for port in working if port.link_layer in _LINK_LAYERS})
    return {_PREFIX + name: value for name, value in found.items()}


def as_file(result: Result, damage: str, now: float) -> str:
    """The expiry holds for the lines after it."""
    lines = "".join(f"{name}={value}\n" for name, value in labels(result, damage).items())
    return f"{MARK}# +expiry-time={timestamp(now + _LIFE_SECONDS)}\n{lines}"

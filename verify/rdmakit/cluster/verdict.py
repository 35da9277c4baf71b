"""One verdict for each host, from every host's own check and its view of the mesh."""

from __future__ import annotations

from collections.abc import Mapping

from ..findings import Finding, Result


def _others(finding: Finding, host: str) -> list[str]:
    return [name for name in finding.hosts if name != host]


def reasons_against(host: str, check: Result | None, meshes: Mapping[str, Result | None]) -> list[str]:
    """Return why a host is not ready, or nothing if it is. `meshes` is empty if the host is alone.

    A failed pair is not held against a host that passes with others while its partner passes with none.
    """
    if check is None:
        return ["it could not be checked"]
    counted = ("fail", "warn") if check.strict else ("fail",)
    reasons = [found.cause or found.observed for found in check.findings if found.status in counted]
    if check.verdict == "unknown":
        reasons += [
            f"could not tell: {found.check} {found.subject}: {found.observed}"
            for found in check.findings
            if found.status == "unknown" and not found.advisory
        ]
    if reasons or not meshes:
        return list(dict.fromkeys(reasons))

    def passes(name: str, kind: str | None = None) -> bool:
        view = meshes.get(name)
        return view is not None and any(
            found.status == "pass" and kind in (None, found.check) for found in view.findings
        )

    view = meshes.get(host)
    for found in view.findings if view else ():
        if found.status == "fail" and host in found.hosts:
            partners = _others(found, host)
            if not partners or not passes(host, found.check) or any(passes(name, found.check) for name in partners):
                reasons.append(f"{found.check} {found.subject}: {found.observed}")
        elif found.status == "unknown" and all(passes(name) for name in _others(found, host)):
            reasons.append(f"could not tell: {found.check} {found.subject}: {found.observed}")
    if not reasons and not passes(host):
        seen = [found.observed for found in (view.findings if view else ()) if found.status in ("fail", "unknown")]
        reasons.append(f"could not tell: its own check passes, but it exchanged data with no peer: {''.join(seen[:1])}")
    return reasons

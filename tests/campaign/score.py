"""Counts a campaign's results."""

from collections import Counter

# What a case can be held against `check` for, each with its test.
MISSES = {
    '"ready" although the tools fail': lambda case: case["broken"] and case["verdict"] == "ready",
    "Failed although the tools pass": lambda case: (
        not case["broken"] and case["verdict"] == "not-ready" and not case["policy"]
    ),
    "`unknown` although the tools pass": lambda case: not case["broken"] and case["verdict"] == "unknown",
    "No result": lambda case: case["verdict"] == "crashed",
    "Broken, and the damaged thing is not named": lambda case: case["broken"] and not case["named"],
    "Commands that do not mend it": lambda case: case["not_mended"],
}


def misses(case):
    return [name for name, holds in MISSES.items() if holds(case)]


def table(cases):
    """Return the score as Markdown."""
    broken = [case for case in cases if case["broken"]]
    named = sum(case["named"] for case in broken)
    rows = {
        "Cases": len(cases),
        "Pairs among them": sum(len(case["layers"]) > 1 for case in cases),
        "RDMA broke": len(broken),
        "The damaged thing is named": f"{named} ({named / max(1, len(broken)):.0%})",
        "Commands were offered, and run": sum(case["offered"] for case in broken),
        "Failed by policy although the tools pass": sum(
            not case["broken"] and case["verdict"] == "not-ready" and bool(case["policy"]) for case in cases
        ),
        **{name: sum(bool(holds(case)) for case in cases) for name, holds in MISSES.items()},
    }
    lines = ["| | |", "|---|---|", *(f"| {name} | {value} |" for name, value in rows.items())]
    drawn, broke = (Counter(case["layers"][0] for case in some) for some in (cases, broken))
    found = Counter(case["layers"][0] for case in broken if case["named"])
    lines += ["", "| Damaged | Cases | Broke RDMA | Named |", "|---|---|---|---|"]
    return "\n".join(
        [*lines, *(f"| {layer} | {drawn[layer]} | {broke[layer]} | {found[layer]} |" for layer in sorted(drawn))]
    )

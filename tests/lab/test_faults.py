"""Every fault gets its one root cause, and every repairable one is mended. Two faults run at once, one on each node."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from support.faults import FAULTS, PRELUDE
from support.lab import ROOT, Play, Report

pytestmark = pytest.mark.slow

PINGPONG = "timeout 12 ibv_rc_pingpong -g 1 -n 100 -e"
STOCK_TOOLS = {
    "ibv_devinfo": "ibv_devinfo",
    "ibv_rc_pingpong": f"{PINGPONG} & sleep 1; {PINGPONG} localhost && wait $!",
}


@dataclass
class Trial:
    report: Report
    stock: dict
    repair: Play | None = None
    after: Report | None = None
    afterwards: int = 0


def stock_verdict(lab, node, fault, script):
    """Return what a stock tool, run by root as an admin would run it, makes of the node."""
    done = lab.ssh(node, f"{fault.wrapper} sh -c '{script}'")
    said = [line for line in done.stderr.splitlines() if line.strip()]
    if "PORT_DOWN" in done.stdout:
        return "shows `PORT_DOWN`"
    if done.returncode == 0:
        return "passes, with a warning" if said else "passes"
    return f"`{said[0].replace('libibverbs: Warning: ', '')[:48].strip()}`" if said else "hangs"


def try_out(lab, node, fault):
    lab.sh(node, PRELUDE + fault.injection)
    report = lab.check(node, *fault.arguments, command=f"{fault.wrapper} rdmakit")
    trial = Trial(
        report,
        {name: stock_verdict(lab, node, fault, script) for name, script in STOCK_TOOLS.items() if fault.catalogue},
    )
    if fault.tags:
        trial.repair = lab.play("site", "--limit", node, "--tags", fault.tags, variables=fault.variables)
        trial.after = lab.check(node, *fault.arguments)
        trial.afterwards = lab.ssh(node, PRELUDE + fault.afterwards).returncode
    return trial


@pytest.fixture(scope="module")
def trials():
    """Yield the trials by name. Afterwards, write the score table that docs/score.md shows."""
    done = {}
    yield done
    rows = ["| Fault | rdmakit check | Mended by | " + " | ".join(STOCK_TOOLS) + " |", "|---|---|---|---|---|"]
    for fault in FAULTS:
        if fault.catalogue and fault.name in done and not done[fault.name].exception():
            trial = done[fault.name].result()
            verdict = ", ".join(f"`{name}`" for name in trial.report.checks("fail")) or trial.report.document["verdict"]
            mended = f"`{fault.tags}`" if trial.after and trial.after.code == 0 else ""
            rows.append("| " + " | ".join([fault.name, verdict, mended, *trial.stock.values()]) + " |")
    (ROOT / "dist").mkdir(exist_ok=True)
    (ROOT / "dist/score.md").write_text("\n".join(rows) + "\n")


@pytest.fixture
def trial(fault, trials, request):
    if fault.name not in trials:
        lab = request.getfixturevalue("installed")
        selected = [item.callspec.params["fault"] for item in request.session.items if item.path == request.path]
        waiting = [other for other in selected if other.name not in trials and other is not fault]
        partner = sorted(waiting, key=lambda other: bool(other.tags) != bool(fault.tags))[:1]
        with ThreadPoolExecutor(2) as pool:
            for node, one in zip(("n1", "n2"), (fault, *partner), strict=False):
                trials[one.name] = pool.submit(try_out, lab, node, one)
    return trials[fault.name].result()


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_check_names_exactly_the_root_cause_and_site_mends_it(fault, trial):
    report = trial.report
    assert (report.code, report.checks("fail")) == (int(bool(fault.causes)), sorted(fault.causes)), report
    for finding in report.having("fail"):
        assert fault.causes[finding["check"]] in json.dumps(finding), report
        assert finding["cause"]
        assert finding["fix"]
    assert fault.mentions in json.dumps(report.document), report
    if fault.causes or fault.tags:
        carried = {finding.get("repair_tag") for finding in report.having("fail" if fault.causes else "warn")}
        assert ",".join(sorted(filter(None, carried))) == fault.tags, report
    if fault.tags:
        trial.repair.succeeded()
        assert (trial.after.code, trial.afterwards) == (0, 0), f"{trial.after}\n{trial.repair.output}"

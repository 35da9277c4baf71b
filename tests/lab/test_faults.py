"""Every fault gets its one root cause. One that can be repaired is mended by its printed commands, and by `site`.

Two faults run at once, one on each node.
"""

import json
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from support.faults import FAULTS, PRELUDE, printed_commands
from support.lab import ROOT, Play, Report

from rdmakit.model.result_file import from_document
from rdmakit.output.text import as_text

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
    typing: subprocess.CompletedProcess | None = None
    after_typing: Report | None = None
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
    if fault.tags or fault.typed:
        lines = printed_commands(as_text(from_document(report.document)))
        script = "\n".join([*lines, *lines, PRELUDE, f"{{ {fault.afterwards}; }} || exit 99"])
        trial.typing = lab.ssh(node, f"sh -exc {shlex.quote(script)} 2>&1")
        trial.after_typing = lab.check(node, *fault.arguments, "--wait", "20")
    return trial


def repair(lab, node, fault, typed):
    """Go on with a trial, on a node that is as it was before the fault."""
    trial = typed.result()
    if fault.tags:
        lab.sh(node, PRELUDE + fault.injection)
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
        pair = dict(zip(("n1", "n2"), (fault, *partner), strict=False))
        with ThreadPoolExecutor(2) as pool:
            typed = {node: pool.submit(try_out, lab, node, one) for node, one in pair.items()}
        if any(one.tags for one in pair.values()):
            lab("restore", "installed")
        with ThreadPoolExecutor(2) as pool:
            for node, one in pair.items():
                trials[one.name] = pool.submit(repair, lab, node, one, typed[node])
    return trials[fault.name].result()


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_check_names_exactly_the_root_cause_and_both_its_commands_and_site_mend_it(fault, trial):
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
    if fault.tags or fault.typed:
        assert any("commands" in finding for finding in report.document["findings"]), report
        assert all("commands" in finding for finding in report.having("fail")), report
        assert trial.typing.returncode == 0, trial.typing.stdout
        left = [finding for finding in trial.after_typing.document["findings"] if "commands" in finding]
        assert (trial.after_typing.code, left) == (0, []), f"{trial.after_typing}\n{trial.typing.stdout}"
    if fault.tags:
        trial.repair.succeeded()
        assert (trial.after.code, trial.afterwards) == (0, 0), f"{trial.after}\n{trial.repair.output}"

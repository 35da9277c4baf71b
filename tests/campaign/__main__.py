"""Runs a campaign, or goes on with it: `make fault-campaign SEED=word CASES=300`."""

import argparse
import hashlib
import json
import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from support.lab import ROOT, Lab, export_verifier

from . import damage, score, touched, trying

_ON_THE_NODE = "/usr/local/lib/rdmakit"
_RESULTS = ROOT / ".test-results/campaign"


def _arguments():
    parser = argparse.ArgumentParser(prog="campaign", description=__doc__)
    parser.add_argument("--seed", required=True, help="any word; the same one gives the same cases")
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--only", type=int, nargs="+", metavar="N", help="run these cases, also if they have results")
    parser.add_argument("--release", metavar="COMMIT", help="score that commit's verifier, on cases that have run")
    parser.add_argument("--lanes", type=int, default=os.cpu_count(), help="how many one-node labs run side by side")
    return parser.parse_args()


def _verifier(scratch, release):
    """Return a folder with the verifier under test, and a name for its version."""
    folder = export_verifier(scratch / "verifier", release)
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("rdmakit/**/*.py")))
    return folder, release or hashlib.sha256(sources).hexdigest()[:8]


def _prepared(home, verifier, release):
    """Return a lab whose saved state `campaign` has the verifier under test."""
    lab = Lab(home).boot("--nodes", 1)
    lab.state("tools", lambda lab: trying.prepare(lab.installed(), "n1"))
    lab.sh("n1", f"rm -r {_ON_THE_NODE}/rdmakit")
    lab.send_folder("n1", verifier, _ON_THE_NODE)
    if release:  # An earlier release refuses the keys that it does not know.
        lab.sh("n1", 'sed -i -z -E \'s/,\\s*"software": "rxe"//\' /etc/rdmakit/expect.json')
    lab.sh("n1", "rdmakit check --user u --before-reboot; rdmakit check --unit job")
    lab("save", "campaign")
    return lab


def _traced(lab):
    path = lab.home / "touched.json"
    if not path.exists():
        path.write_text(json.dumps(asdict(touched.trace(lab, "n1")), indent=1))
    return touched.Touched(**json.loads(path.read_text()))


def _read(path):
    return {case["number"]: case for case in map(json.loads, path.read_text().splitlines())} if path.exists() else {}


def _run(arguments, labs, results):
    traced, writing = _traced(labs[0]), threading.Lock()
    earlier = [_read(path) for path in _RESULTS.glob(f"{arguments.seed}.*.jsonl")] if arguments.release else []
    answers = {number: case["broken"] for cases in earlier for number, case in cases.items()}
    waiting = iter(arguments.only or [number for number in range(arguments.cases) if number not in _read(results)])

    def work(lab):
        for number in waiting:
            lab("restore", "campaign")
            trial = damage.trial(arguments.seed, number, traced)
            case = trying.try_out(
                lab, "n1", trial, broken=answers.get(number), fix_is_a_command=bool(arguments.release)
            )
            with writing, results.open("a") as file:
                print(json.dumps({"number": number, **case}), file=file)
            state = "broken" if case["broken"] else "works"
            print(number, trial.viewpoint, *case["layers"], state, case["verdict"], *score.misses(case), flush=True)

    with ThreadPoolExecutor(len(labs)) as pool:
        list(pool.map(work, labs))


def main():
    arguments = _arguments()
    _RESULTS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        verifier, version = _verifier(Path(scratch), arguments.release)
        results = _RESULTS / f"{arguments.seed}.{version}.jsonl"
        homes = [Path(os.environ.get("RDMAKIT_TEST_LAB", _RESULTS)) / f"lane-{lane}" for lane in range(arguments.lanes)]
        try:
            with ThreadPoolExecutor(len(homes)) as pool:
                labs = list(pool.map(lambda home: _prepared(home, verifier, arguments.release), homes))
            _run(arguments, labs, results)
        finally:
            for home in homes:
                Lab(home)("down")
    cases = list(_read(results).values())
    print(f"\n{score.table(cases)}\n\nEach case is in {results}")


main()

"""`rdmakit check` on a lab node, against the stock tools, against its floor, with 8 devices, and on broken nodes."""

import shlex
import statistics
import sys

from support.faults import FAULTS, PRELUDE
from support.lab import Lab, kept_or_new

from rdmakit.probes.worker import PROBE_SECONDS

ROUNDS = 9
FULL, QUICK = "rdmakit check", "rdmakit check --level quick"
THROUGH_CTYPES = f"RDMAKIT_VERBS=ctypes {QUICK}"
FLOOR = "python3 -I -c 'import pyverbs.device, pyverbs.qp'"
# Each does what the one before it does, and the part that it is named for.
PROFILE = {
    "starting Python": "python3 -I -c pass",
    "importing rdmakit and its share of the standard library": (
        'python3 -I -c \'import gc, sys; gc.disable(); sys.path.insert(0, "/usr/local/lib/rdmakit"); '
        "import rdmakit.cli, rdmakit.commands.check, rdmakit.facts.gather; "
        "rdmakit.checks.registry.in_order(); gc.freeze()'"
    ),
    "reading and judging the node": "rdmakit check --level passive",
    "opening the device and sending": THROUGH_CTYPES,
}
STOCK = """ibv_devinfo; ibstat
pair() { $1 & until $2; do kill -0 $!; done; wait $!; }
for kind in rc uc ud; do
    tool="ibv_${kind}_pingpong -d rxe0 -g 1 -n 100 -e -s $([ $kind = ud ] && echo 1024 || echo 4096)"
    pair "$tool" "$tool 127.0.0.1"
done
pair "rping -s -a 192.168.77.1 -C 100 -S 4096" "rping -c -a 192.168.77.1 -C 100 -S 4096"
"""
SEVEN_MORE = """for n in 1 2 3 4 5 6 7; do
    ip link add d$n type dummy; ip addr add 10.$n.0.1/24 dev d$n; ip link set d$n up
    rdma link add rxe$n type rxe netdev d$n
done
rdmakit expect --output /root/eight.json
"""


def seconds(lab: Lab, command: str, code: int = 0, node: str = "n1") -> float:
    """Time a command inside the guest."""
    done = lab.ssh(node, f"TIMEFORMAT=%R; time bash -ec {shlex.quote(command)} >/dev/null 2>&1")
    if done.returncode != code:
        sys.exit(f"{command} exited with {done.returncode}")
    return float(done.stderr.split()[-1])


def medians(lab: Lab, *commands: str) -> list[float]:
    rounds = [[seconds(lab, command) for command in commands] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds)]


def show(work: str, ours: float, against: str, theirs: float, target: float) -> None:
    print(
        f"{work}: {ours:.2f} s; {against}: {theirs:.2f} s; ratio {ours / theirs:.2f}, target {target:.2f}", flush=True
    )


def slowest_fault(lab: Lab) -> tuple[float, str]:
    times = []
    for fault in FAULTS:
        if fault.catalogue and fault.causes:
            lab.installed().sh("n1", PRELUDE + fault.injection)
            times.append((seconds(lab, f"{fault.wrapper} {FULL} {shlex.join(fault.arguments)}", 1), fault.name))
    return max(times)


def main() -> None:
    with kept_or_new(nodes=2) as lab:
        full, stock, quick, binding, floor = medians(lab, FULL, STOCK, QUICK, THROUGH_CTYPES, FLOOR)
        show("check", full, "the stock tools", stock, 2)
        show("check --level quick", quick, "importing pyverbs", floor, 2)
        show("the same through ctypes", binding, "importing pyverbs", floor, 1.5)
        totals = medians(lab, *PROFILE.values())
        for part, before, after in zip(PROFILE, [0.0, *totals], totals):
            print(f"  {(after - before) / totals[-1]:4.0%}  {part}", flush=True)
        lab.sh("n1", SEVEN_MORE)
        rounds = [
            (seconds(lab, f"{QUICK} --expect /root/eight.json"), seconds(lab, QUICK, node="n2")) for _ in range(ROUNDS)
        ]
        eight, one = map(statistics.median, zip(*rounds))
        show("quick with 8 devices", eight, "on the other node, with one", one, 2)
        slowest, name = slowest_fault(lab)
        show(f"the slowest fault ({name})", slowest, "healthy", full, 2 + PROBE_SECONDS / full)


if __name__ == "__main__":
    main()

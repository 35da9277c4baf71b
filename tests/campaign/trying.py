"""One case from end to end: damage a node, ask `check` and the stock tools, and run the commands that were offered."""

import json
import re
import shlex
import time

from . import oracle

_ARGUMENTS = {"user": "--user u", "unit": "--unit job", "boot": "--before-reboot"}
_VERDICTS = {0: "ready", 1: "not-ready", 3: "unknown"}
_TEXTS = ("subject", "observed", "cause", "fix")


def prepare(lab, node):
    """Give an installed node the tools for tracing and for doing damage, and the workloads."""
    lab.sh(node, "apt-get -qq update; apt-get -qq install --no-install-recommends strace acl apparmor")
    oracle.install(lab, node, f"192.168.77.{node[1:]}")


def _check(lab, node, trial, prefix, program):
    line = f"{prefix} {program} check --format json {_ARGUMENTS.get(trial.viewpoint, '')}"
    done = lab.ssh(node, f"sh -c {shlex.quote(line)}")
    try:
        findings = json.loads(done.stdout)["findings"]
    except ValueError:
        return "crashed", [{"status": "unknown", "check": "", "observed": done.stderr[-1500:]}]
    decisive = [one for one in findings if one["status"] in ("fail", "unknown") and not one.get("advisory")]
    return _VERDICTS.get(done.returncode, "crashed"), decisive


def _offered(lab, node, finding, fix_is_a_command):
    """The first release had no `commands`. Its `fix` counts as one where it starts with a program and parses."""
    if not fix_is_a_command:
        return finding.get("commands", [])
    fix = finding.get("fix", "")
    if not fix or re.search(
        r", (and|or|then) |; (or|if) |^(dmesg|ulimit|nft list|ethtool|set|install|let) |systemctl edit", fix
    ):
        return []
    test = f"command -v {shlex.quote(fix.split()[0])} && sh -n -c {shlex.quote(fix)}"
    return [fix] if lab.ssh(node, test).returncode == 0 else []


def _mends(lab, node, trial, prefix, program, commands, findings):
    """Run the commands. One damage must then be gone. Of several faults, those that had commands must be."""
    done = lab.ssh(node, f"DEBIAN_FRONTEND=noninteractive sh -ec {shlex.quote(chr(10).join(commands))} </dev/null 2>&1")
    if done.returncode:
        return f"they fail: {done.stdout[-300:]}"
    if trial.viewpoint == "boot":
        oracle.reboot(lab, node)
    said = oracle.ask(lab, node, trial.viewpoint, prefix)
    if not said or len(trial.damages) == 1:
        return said
    verdict, left = _check(lab, node, trial, prefix, program)
    return said if verdict == "ready" or any(one in left and one.get("commands") for one in findings) else ""


def try_out(lab, node, trial, program="rdmakit", *, broken=None, fix_is_a_command=False):
    """Return what came of a case. `broken` spares the oracle's first run, where an earlier campaign has its answer."""
    began = time.monotonic()
    prefix = " ".join(damage.prefix for damage in trial.damages)
    lab.ssh(node, "\n".join(f"( {damage.script} )" for damage in trial.damages))
    verdict, findings = _check(lab, node, trial, prefix, program)
    checked = time.monotonic()
    offered = [
        line for one in findings if one["status"] == "fail" for line in _offered(lab, node, one, fix_is_a_command)
    ]
    if broken is None:
        if trial.viewpoint == "boot":
            oracle.reboot(lab, node)
        broken = oracle.ask(lab, node, trial.viewpoint, prefix)
    text = "\n".join(one.get(key, "") for one in findings for key in _TEXTS)
    return {
        "viewpoint": trial.viewpoint,
        "layers": [damage.layer for damage in trial.damages],
        "scripts": [f"{damage.script} {damage.prefix}".strip() for damage in trial.damages],
        "policy": "".join({damage.policy for damage in trial.damages}),
        "broken": broken,
        "verdict": verdict,
        "findings": findings,
        "named": any(name in text for damage in trial.damages for name in damage.names),
        "offered": bool(offered),
        "not_mended": _mends(lab, node, trial, prefix, program, offered, findings) if broken and offered else "",
        "seconds": [round(checked - began), round(time.monotonic() - checked)],
    }

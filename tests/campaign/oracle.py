"""The stock tools, run as the workload. They alone decide whether RDMA works."""

import shlex
import subprocess
import time

from support.lab import run

# A client is started again until its server listens. A server that has ended makes that pointless.
SCRIPT = """\
pair() {
    timeout 14 $1 & server=$!
    for try in 1 2 3 4 5 6; do
        sleep 0.5
        timeout 9 $2; code=$?
        case $code in 0) wait $server; return;; 124) kill $server; return 1;; esac
        kill -0 $server || return 1
    done
    kill $server; return 1
}
large="ucmatose -S 33554432 -C 1"
pingpong="ibv_rc_pingpong -d rxe0 -g 1 -n 10 -e"
pair "$large -b ADDRESS" "$large -s ADDRESS" || exit 1
[ -e /opt/no-tcp ] || pair "$pingpong" "$pingpong ADDRESS"
"""
PATH = "/opt/oracle"
COMMAND = f"""/bin/sh -c 'eval "$(cat {PATH})"'"""  # To read a script's file, dash needs eleven descriptors.
UNIT = f"""\
[Service]
User=u
LimitMEMLOCK=infinity
TimeoutStartSec=30
ExecStart=/bin/sleep infinity
ExecReload={COMMAND.replace("$", "$$")}
"""
_SECONDS = 30
_TIDY = "pkill -KILL -x 'ucmatose|ibv_rc_pingpong'"


def install(lab, node, address):
    lab.sh(node, f"cat >{PATH}", stdin=SCRIPT.replace("ADDRESS", address))
    lab.sh(node, "cat >/etc/systemd/system/job.service; systemctl daemon-reload", stdin=UNIT)


def _after_a_login(lab, node):
    """Without a command, sshd starts a login shell, which reads the profiles."""
    command = ("ssh", "-F", lab.home / "ssh_config", "-S", "none", "-T", f"u@{node}")
    try:
        return run(*command, stdin=f"exec {COMMAND}\n", timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 124, "", "they hang")


def ask(lab, node, viewpoint, prefix=""):
    """Return nothing if RDMA works, or else the tools' last words."""
    if viewpoint == "unit":
        said = "journalctl -u job -n 8 -o cat >&2"
        done = lab.ssh(node, f"systemctl start job && systemctl reload job 2>/dev/null || ! {said}")
    elif viewpoint == "shell":
        line = f"{prefix} sh {PATH} >/dev/null 2>/run/said"
        done = lab.ssh(node, f"sh -c {shlex.quote(line)} || ! cat /run/said >&2")
    else:
        done = _after_a_login(lab, node)
    if done.returncode == 0:
        return ""
    lab.ssh(node, _TIDY)
    return done.stderr.strip()[:200] or f"exit {done.returncode}"


def reboot(lab, node):
    """The old system leaves a mark in /run. A login that is tried too early would wait for a minute."""
    soon = "systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1ms"
    lab.sh(node, f"touch /run/old; {soon} systemctl reboot -f")
    ssh = ("ssh", "-F", lab.home / "ssh_config")
    run(*ssh, "-O", "exit", node)
    time.sleep(5)
    deadline = time.monotonic() + 400
    while run(*ssh, "-o", "ConnectTimeout=4", "-o", "ServerAliveInterval=3", node, "test ! -e /run/old").returncode:
        assert time.monotonic() < deadline, f"{node} did not come back"
        time.sleep(1)
    lab.ssh(node, "timeout 60 systemctl is-system-running --wait; udevadm settle; sleep 1")

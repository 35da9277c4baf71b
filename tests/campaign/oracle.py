"""The stock tools, run as the workload. They alone decide whether RDMA works."""

import shlex
import subprocess
import time

from support.lab import run

# A client is started again until its server listens. A server that has ended makes that pointless.
SCRIPT = """\
pair() {
    $1 & server=$!
    for try in 1 2 3 4 5 6; do
        sleep 0.5
        if $2; then wait $server; return; fi
        kill -0 $server 2>&- || return 1
    done
    return 1
}
large="ucmatose -S 33554432 -C 1"
pingpong="ibv_rc_pingpong -d rxe0 -g 1 -n 10 -e"
pair "$large -b ADDRESS" "$large -s ADDRESS" || exit 1
[ -e /opt/no-tcp ] || pair "$pingpong" "$pingpong ADDRESS"
"""
PATH = "/opt/oracle"
UNIT = f"""\
[Service]
User=u
LimitMEMLOCK=infinity
TimeoutStartSec=30
ExecStart=/bin/sleep infinity
ExecReload=/bin/sh {PATH}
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
        return run(*command, stdin=f"exec /bin/sh {PATH}\n", timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 124, "", "they hang")


def ask(lab, node, viewpoint, prefix=""):
    """Return nothing if RDMA works, or else the tools' last words."""
    if viewpoint == "unit":
        done = lab.ssh(node, "systemctl start job && systemctl reload job")
    elif viewpoint == "shell":
        done = lab.ssh(
            node,
            f"sh -c {shlex.quote(f'{prefix} timeout {_SECONDS} sh {PATH} >/dev/null 2>/run/said')} || ! cat /run/said >&2",
        )
    else:
        done = _after_a_login(lab, node)
    if done.returncode == 0:
        return ""
    lab.ssh(node, _TIDY)
    return done.stderr.strip()[:200] or f"exit {done.returncode}"


def reboot(lab, node):
    boot_id = "cat /proc/sys/kernel/random/boot_id"
    old = lab.sh(
        node, f"{boot_id}; systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1ms systemctl reboot -f"
    )
    time.sleep(2)
    run("ssh", "-F", lab.home / "ssh_config", "-O", "exit", node)
    deadline = time.monotonic() + 400
    while lab.ssh(node, boot_id).stdout in ("", old):
        assert time.monotonic() < deadline, f"{node} did not come back"
        time.sleep(2)
    lab.ssh(node, "timeout 60 systemctl is-system-running --wait; udevadm settle; sleep 1")

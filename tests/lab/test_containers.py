"""`check --pid` on real containers, whose images have no Python and another C library than the host."""

import pytest
from support import containers
from support.containers import DEVICES, FIT

pytestmark = pytest.mark.slow
LOW = f"--network host {DEVICES} --ulimit memlock=65536"
LIBRARIES = "/usr/lib/*-linux-gnu"


@pytest.fixture
def node(labs):
    return labs().state("containers", lambda lab: containers.install(lab.installed()))


def check(node, pid, *arguments):
    return node.check("n1", "--pid", pid, "--timeout", "240", *arguments)


@pytest.mark.parametrize("suite", containers.SUITES)
def test_a_fit_container_moves_data_through_its_own_libraries_and_is_left_as_it_was(node, suite):
    pid = containers.start(node, f"{FIT} --read-only --user 1234:1234", suite)
    node.sh("n1", f"rm {LIBRARIES}/libibverbs.so.1*")  # The host's must not matter.
    state = f"podman diff -l; cat /sys/fs/cgroup$(cut -d: -f3 /proc/{pid}/cgroup)/cgroup.procs"
    before = node.sh("n1", state)
    report = check(node, pid)
    assert (report.code, report.document["host"]) == (0, "n1"), report
    assert {"traffic.rc", "traffic.register", "traffic.rdma_cm"} <= set(report.checks("pass"))
    assert node.sh("n1", state) == before


@pytest.mark.parametrize(
    ("options", "first", "failed", "named"),
    [
        ("--network host --ulimit memlock=-1", ":", "device.node", "/dev/infiniband/uverbs0 is missing"),
        (LOW, ":", "limits.memlock", "memlock is 64 KiB"),
        (FIT, f"busybox rm {LIBRARIES}/libibverbs/librxe-*", "provider.loadable", "librxe-rdmav"),
        (FIT, "busybox rm /etc/libibverbs.d/rxe.driver", "provider.listed", "driver rxe"),
        # In a user namespace, the kernel does not honour the capability.
        (f"{LOW} --cap-add IPC_LOCK --uidmap 0:100000:65536", ":", "limits.memlock", "memlock is 64 KiB"),
        (
            f"{FIT} --env LD_LIBRARY_PATH=/opt",
            "busybox mkdir -p /opt; : >/opt/libibverbs.so.1",
            "library.loadable",
            "LD_LIBRARY_PATH picks /opt/libibverbs.so.1",
        ),
    ],
    ids=["device-node", "memlock", "provider", "driver-file", "user-namespace", "variable"],
)
def test_a_containers_fault_is_named_and_gets_no_command_for_the_host(node, options, first, failed, named):
    pid = containers.start(node, options, first=first)
    report = check(node, pid)
    assert (report.code, report.checks("fail")) == (1, [failed]), report
    [finding] = report.having("fail")
    assert named in finding["observed"]
    assert (finding["workload"], finding.get("commands", [])) == (f"process {pid}", [])


def test_a_container_with_ipc_lock_needs_no_higher_limit(node):
    report = check(node, containers.start(node, f"{LOW} --cap-add IPC_LOCK"))
    assert report.code == 0, report
    assert "traffic.register" in report.checks("pass")


def test_a_container_without_an_interface_of_the_device_is_not_ready(node):
    report = check(node, containers.start(node, f"--network none {DEVICES} --ulimit memlock=-1"))
    assert (report.code, report.checks("fail")) == (1, ["device.namespace"]), report


def test_a_container_that_is_short_of_memory_is_not_entered(node):
    pid = containers.start(node, f"{FIT} --memory 32m")
    report = check(node, pid)
    assert report.code == 3, report
    assert "MiB of memory to spare" in report.having("unknown")[0]["observed"]
    assert node.sh("n1", f"cat /proc/{pid}/comm") == "busybox\n"


def test_the_targets_libraries_run_with_the_targets_rights_and_nothing_of_the_host(node):
    """The loader opens a preloaded library before any other code runs. A FIFO holds it there, to be looked at."""
    options = f"{FIT} --user 1234:1234 --group-add 77 --cap-add NET_RAW --env LD_PRELOAD=/dev/shm/stop.so"
    pid = containers.start(node, options, first="busybox mkfifo /dev/shm/stop.so")
    traits = (
        "grep -E '^(Uid|Gid|Groups|CapEff|CapPrm)' /proc/$1/status; cat /proc/$1/cgroup /proc/$1/limits; "
        "cd /proc/$1; readlink ns/mnt ns/net ns/pid ns/ipc ns/uts ns/cgroup ns/user; stat -Lc %d:%i root"
    )
    node.sh("n1", f"SECRET=1 rdmakit check --pid {pid} --timeout 240 >/dev/null 2>&1 &")
    visitor = node.sh("n1", "timeout 200 sh -c 'until pgrep -f \"[-]X utf8\"; do sleep 1; done'").strip()
    assert node.sh("n1", f"set -- {visitor}; {traits}") == node.sh("n1", f"set -- {pid}; {traits}")
    assert b"SECRET" not in node.sh("n1", f"cat /proc/{visitor}/environ").encode()
    held = node.sh("n1", f"readlink /proc/{visitor}/fd/*").splitlines()
    assert [one for one in held if not one.startswith(("pipe:", "/memfd:"))] == []


def test_a_job_outside_a_container_is_judged_by_its_own_limit(node):
    start = "systemd-run --unit {0} -p User=u -p LimitMEMLOCK={1} -p Type=exec sleep 9999 >&2; systemctl show -P MainPID {0}"
    low, high = (node.sh("n1", start.format(*job)).strip() for job in (("low", "64K"), ("high", "infinity")))
    assert check(node, low).checks("fail") == ["limits.memlock"]
    assert check(node, high).code == 0


def test_a_process_that_cannot_be_judged_is_bad_usage(node):
    gone, as_user = (
        node.ssh("n1", "rdmakit check --pid 999999"),
        node.ssh("n1", "runuser -u u -- rdmakit check --pid 1"),
    )
    assert (gone.returncode, "there is no process 999999" in gone.stderr) == (2, True)
    assert (as_user.returncode, "needs root" in as_user.stderr) == (2, True)

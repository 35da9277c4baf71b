"""Faults that no check lists. Each is named by what the node really does, and no advice is a guess."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from campaign import damage, score, touched, trying
from support.faults import PRELUDE

RDMA_MAX = "/sys/fs/cgroup/job/rdma.max"
# The damage, the command that checks, and the words that its one failure must have.
FAULTS = {
    "a profile's ulimit": (
        "echo 'ulimit -l 64' >/etc/profile.d/site.sh",
        "rdmakit check --user u",
        "`ulimit -l 64` in /etc/profile.d/site.sh, line 1",
    ),
    "a module's option": (
        "echo 'options ib_core netns_mode=maybe' >/etc/modprobe.d/site.conf",
        "rdmakit check --level quick --before-reboot",
        "`options ib_core netns_mode=maybe` in /etc/modprobe.d/site.conf, line 1",
    ),
    "a mount with nodev": (
        "mount --bind /dev/infiniband /dev/infiniband; mount -o remount,bind,nodev /dev/infiniband",
        "rdmakit check",
        "The mount /dev/infiniband has the option nodev. A retry passed without it.",
    ),
    "a driver line with a path": (
        "echo 'driver /opt/gone/librxe' >/etc/libibverbs.d/rxe.driver",
        "rdmakit check",
        "/etc/libibverbs.d/rxe.driver says 'driver /opt/gone/librxe' in line 1",
    ),
    "a tiny MTU": ("ip link set eth1 mtu 200", "rdmakit check", "eth1 has MTU 200"),
    "a cgroup's limit": (
        f"echo +rdma >/sys/fs/cgroup/cgroup.subtree_control; mkdir /sys/fs/cgroup/job; echo 'rxe0 hca_object=3' >{RDMA_MAX}",
        "echo $$ >/sys/fs/cgroup/job/cgroup.procs; rdmakit check",
        f"{RDMA_MAX} is `rxe0 hca_handle=max hca_object=3`",
    ),
    "a profile's ulimit, with no option": (
        "echo 'ulimit -l 64' >/etc/profile.d/site.sh",
        "rdmakit check",
        "/etc/profile.d/site.sh, line 1",
    ),
    "one harmful variable among harmless ones": (
        "mkdir /opt/x; echo >/opt/x/libnl-3.so.200; printf '%s\\n' TOKEN=secret LD_LIBRARY_PATH=/opt/x IBV_FORK_SAFE=1 >>/etc/environment",
        "rdmakit check --user u",
        "`LD_LIBRARY_PATH=/opt/x` in /etc/environment, line 2. A retry passed without it.",
    ),
    "another adapter's provider that crashes as a program ends": (
        "f=$(realpath $P/libefa-*.so); dd if=/dev/zero of=$f bs=$(($(stat -c %s $f) / 8 + 1)) seek=2 count=4 conv=notrunc",
        "rdmakit check",
        "libefa",
    ),
    "an access control list on the nodes' folder": (
        "apt-get -qq update; apt-get -qq install --no-install-recommends acl; setfacl -m u:u:- /dev/infiniband",
        "rdmakit check --level quick --user u",
        "/dev/infiniband has mode 0755, owner 0 and group 0, yet an access control list",
    ),
}
PAIRS = list(zip(list(FAULTS)[::2], list(FAULTS)[1::2], strict=True))


def failures(lab, node, command):
    done = lab.ssh(node, f"{command} --format json")
    assert "secret" not in done.stdout
    return done.returncode, [found for found in json.loads(done.stdout)["findings"] if found["status"] == "fail"]


def named_and_mended(lab, node, name):
    injection, command, words = FAULTS[name]
    lab.sh(node, PRELUDE + injection)
    code, found = failures(lab, node, command)
    assert (code, len(found)) == (1, 1), found
    assert words in f"{found[0]['observed']} {found[0]['cause']}", found
    if lines := found[0].get("commands"):
        assert failures(lab, node, command) == (code, found)  # The retries have mended nothing.
        lab.sh(node, "\n".join(lines * 2))
        assert failures(lab, node, command) == (0, [])


@pytest.mark.parametrize("pair", PAIRS, ids=" and ".join)
def test_the_damaged_thing_is_named_and_any_commands_mend_it(installed, pair):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(named_and_mended, [installed] * 2, ("n1", "n2"), pair))


@pytest.mark.parametrize("verbs", ["pyverbs", "ctypes"])
def test_a_provider_that_crashes_only_a_program_that_is_linked_against_libibverbs_is_found(installed, verbs):
    """A second copy of libnl binds to the symbols of the first, if those are global."""
    installed.sh("n1", PRELUDE + "cp -L $P/../libnl-route-3.so.200 $(realpath $P/libmlx4-*.so)")
    assert installed.ssh("n1", "ibv_devices").returncode != 0
    code, found = failures(installed, "n1", f"RDMAKIT_VERBS={verbs} rdmakit check")
    assert (code, [one["check"] for one in found]) == (1, ["traffic.exit"]), found


def test_a_failure_that_no_suspect_explains_gets_its_evidence_and_no_fix(installed):
    command = f"RDMAV_FORK_SAFE=1 {installed.put('n1', 'sicken.py')} crash check"
    _, (found,) = failures(installed, "n1", command)
    assert "No cause was confirmed." in found["cause"]
    assert "in a fresh process it passed" in found["observed"]
    assert not {"fix", "commands"} & {key for key, value in found.items() if value}


def test_a_few_generated_faults_are_named(installed):
    nodes = ("n1", "n2")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(trying.prepare, [installed] * 2, nodes))
        traced = touched.trace(installed, "n1")
        assert any("librdmacm" in path for path in traced.libraries)
        installed("save", "campaign")
        trials = (damage.trial("make test", number, traced) for number in range(100))
        waiting = iter([trial for trial in trials if trial.viewpoint != "boot"][:6])
        cases = []
        for pair in zip(waiting, waiting, strict=True):
            installed("restore", "campaign")
            cases += pool.map(trying.try_out, [installed] * 2, nodes, pair)
    assert [case for case in cases if score.misses(case)] == []
    assert any(case["broken"] for case in cases)

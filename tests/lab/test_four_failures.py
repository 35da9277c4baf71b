"""The four failures that the project exists for, each from the fault to the diagnosis and the repair."""

import json

import pytest
from support.faults import PRELUDE, blacklist

MISTAKES = ("mr-deregistered", "mr-wrong-pd", "mr-wrong-lkey", "mr-no-local-write", "buffer-too-short", "ud-no-grh")


def explain(lab, log, *arguments, wrapper=""):
    """Return the causes that `explain` gives for a log, by id, and all that it said."""
    output = lab.sh("n1", f"{wrapper} rdmakit explain --format json {' '.join(arguments)} -", stdin=log)
    return {
        cause["id"]: cause for match in reversed(json.loads(output)["matches"]) for cause in match["causes"]
    }, output


def confirmed(causes):
    return sorted(name for name, cause in causes.items() if cause["state"] == "confirmed")


@pytest.mark.parametrize(
    ("injection", "check", "tag"),
    [
        (blacklist("rdma_ucm"), "module.loadable", "modules"),
        ("rm /dev/infiniband/rdma_cm; mknod -m 666 /dev/infiniband/rdma_cm c 10 99", "device.cm", "limits"),
    ],
    ids=["module cannot load", "no driver behind the node"],
)
def test_a_library_in_the_plugin_folder_and_no_connection_manager_are_two_causes(installed, injection, check, tag):
    installed.sh("n1", f"{PRELUDE} mv $L/librdmacm.so.1* $P/; ldconfig; {injection}")
    report = installed.check()
    assert report.checks("fail") == sorted([check, "library.loadable"]), report
    causes, _ = explain(installed, "libucm: Error <-1:6> couldn't open IB cm device </dev/infiniband/ucm>")
    assert confirmed(causes) == ["cm-unavailable", "library-misplaced"]

    assert {finding["repair_tag"] for finding in report.having("fail")} == {tag, "userspace"}
    play = installed.play("site", "--limit", "n1", "--tags", f"{tag},userspace").succeeded()
    assert "librdmacm.so.1, which is in the wrong folder, to /" in play.output
    assert "traffic.rdma_cm" in installed.check("n1", "--strict").checks("pass")


def opensm_log(lab, options="", wrapper=""):
    script = f"rm -f /tmp/osm.log; {wrapper} timeout 60 opensm -o -f /tmp/osm.log {options} 2>&1; cat /tmp/osm.log"
    return lab.ssh("n1", script).stdout


@pytest.fixture
def with_opensm(installed):
    """opensm and ibsim, unpacked only: Debian's package would start opensm on every port."""
    packages = " ".join(
        f"/srv/packages/{name}*.deb" for name in ("opensm", "libopensm", "libosm", "ibsim", "libumad2sim")
    )
    unpack = "dpkg-deb --fsys-tarfile $file | tar -xC / --keep-directory-symlink"
    installed.sh("n1", f"for file in {packages}; do {unpack}; done; ldconfig; mkdir -p /var/cache/opensm")
    return installed


def test_opensm_that_cannot_bind_because_ib_umad_cannot_load(with_opensm):
    with_opensm.sh("n1", blacklist("ib_umad"))
    log = opensm_log(with_opensm)
    assert "Error from osm_opensm_bind (0x2A)" in log
    for text in (log, "Error from osm_opensm_bind (0x2A)"):
        causes, _ = explain(with_opensm, text)
        assert confirmed(causes) == ["umad-module"]
        assert "x.conf" in causes["umad-module"]["evidence"]
    with_opensm.play("site", "--limit", "n1", "--tags", "modules").succeeded()
    assert with_opensm.check().code == 0


def test_opensm_that_cannot_bind_because_the_umad_node_is_closed_or_missing(with_opensm):
    as_user = "runuser -u u -- env OSM_CACHE_DIR=/tmp"
    assert confirmed(explain(with_opensm, opensm_log(with_opensm, wrapper=as_user), wrapper=as_user)[0]) == [
        "umad-node"
    ]
    with_opensm.sh("n1", "rm /dev/infiniband/umad0")
    assert confirmed(explain(with_opensm, opensm_log(with_opensm))[0]) == ["umad-node"]
    assert with_opensm.check().checks("fail") == ["device.umad"]
    with_opensm.play("site", "--limit", "n1", "--tags", "limits").succeeded()
    assert with_opensm.check().code == 0


def test_opensm_that_cannot_bind_to_a_foreign_guid_or_an_ethernet_port(with_opensm):
    assert confirmed(explain(with_opensm, opensm_log(with_opensm, "-g 0x0002c90300001234"))[0]) == ["guid-not-local"]
    assert confirmed(explain(with_opensm, opensm_log(with_opensm))[0]) == ["port-ethernet"]


SIMULATED = "env LD_PRELOAD=$(ls /usr/lib/*/umad2sim/libumad2sim.so)"
ASK = "from rdmakit.probes.sminfo import ask_subnet_manager as ask; print(ask('ibsim0', 1).result)"


def test_another_subnet_manager_that_really_runs_is_named_and_a_dead_one_is_noticed(with_opensm):
    """The running manager is a real opensm, on a simulated subnet: the lab has no InfiniBand port."""
    lab, ask = with_opensm, f'cd /tmp; {SIMULATED} PYTHONPATH=/usr/local/lib/rdmakit python3 -c "{ASK}"'
    lab.sh("n1", "cat >/tmp/net", stdin='Hca 1 "H1"\n[1] "S1"[1]\n\nSwitch 4 "S1"\n[1] "H1"[1]\n')
    lab.sh("n1", "systemd-run -u sim -p WorkingDirectory=/tmp ibsim -s -n /tmp/net; sleep 3")
    lab.sh("n1", f"systemd-run -u sm -p WorkingDirectory=/tmp {SIMULATED} opensm -d2 -f /tmp/first.log")
    lab.sh("n1", "timeout 120 sh -c 'until grep -qs \"SUBNET UP\" /tmp/first.log; do sleep 1; done'")
    causes, _ = explain(lab, opensm_log(lab))
    assert confirmed(causes) == ["another-manager"]
    assert lab.sh("n1", "systemctl show -P MainPID sm").strip() in causes["another-manager"]["evidence"]
    assert lab.sh("n1", ask).split()[-1] == "ok"
    lab.sh("n1", "systemctl stop sm")
    assert lab.sh("n1", ask).split()[-1] == "failed"


def test_multicast_by_a_route_without_rdma_is_told_which_address_to_bind(installed):
    installed.sh("n1", "ip route add default dev eth0; ping -c1 192.168.77.2")
    failed = installed.ssh("n1", "timeout 30 mckey -m 224.0.0.0 -s 2>&1")
    assert "error: -19" in failed.stdout
    for log in (f"mckey -m 224.0.0.0 -s\n{failed.stdout}", "mckey -m 224.0.0.0\nmckey: event: 1, error: -19"):
        causes, said = explain(installed, log)
        assert confirmed(causes) == ["route-no-rdma"]
        assert "eth0" in causes["route-no-rdma"]["evidence"]
        assert "192.168.77.1" in causes["route-no-rdma"]["fix"]
        assert "reserved" in said
    assert installed.check("n1", "--strict").code == 0
    installed.sh("n1", PRELUDE + """expect '{"multicast": true}'""")
    report = installed.check()
    assert (report.code, report.checks("warn")) == (0, ["address.multicast"])
    assert "mckey -b 192.168.77.1" in report.having("warn")[0]["fix"]
    installed.sh("n1", "timeout 30 mckey -m 224.0.0.0 -s -b 192.168.77.1")


def test_each_memory_mistake_is_reached_from_the_status_that_it_causes(installed):
    assert "traffic.inline" in installed.check().checks("pass")
    lines = installed.sh("n1", f"{installed.put('n1', 'misuse_memory.py')} {' '.join(MISTAKES)}").splitlines()
    results = [line.split(" ", 1) for line in lines]
    assert {mistake for mistake, said in results if "a receive completed" in said} == set(MISTAKES)
    explained = {said: explain(installed, said, "--no-node")[0] for said in {said for _, said in results}}
    assert [(mistake, said) for mistake, said in results if mistake not in explained[said]] == []

    causes, said = explain(installed, "IBV_WC_LOC_PROT_ERROR, status 4 vendor_err 52")
    assert {causes[mistake]["state"] for mistake in MISTAKES} == {"possible"}
    assert [words for words in ("application", "0x52", "82", "0x34") if words not in said] == []

import pytest

LEFTOVERS = "pgrep -a 'python|rdmakit|runuser' || true; rdma resource show qp | grep -v ib_core || true"


@pytest.mark.parametrize(("how", "words"), [("hang", "hung for"), ("crash", "SIGSEGV")])
def test_a_probe_that_hangs_or_crashes_gives_a_finding(installed, how, words):
    report = installed.check(command=f"timeout 70 env {installed.put('n1', 'sicken.py')} {how}")
    assert (report.code, report.checks("fail")) == (1, ["traffic.rc"]), report
    assert words in report.having("fail")[0]["observed"]
    assert installed.sh("n1", LEFTOVERS) == ""


def test_a_timeout_shorter_than_the_hang_says_could_not_tell(installed):
    report = installed.check("n1", "--timeout", "8", command=f"timeout 16 env {installed.put('n1', 'sicken.py')} hang")
    assert (report.code, report.checks("fail")) == (3, []), report


def test_ctrl_c_leaves_no_process(installed):
    command = installed.put("n1", "sicken.py")
    done = installed.ssh("n1", f"timeout --foreground --preserve-status -s INT 10 env {command} hang check")
    assert (done.returncode, done.stderr) == (130, "rdmakit: interrupted\n")
    assert installed.sh("n1", LEFTOVERS) == ""


def test_two_checks_at_once_do_not_disturb_each_other(installed):
    installed.sh("n1", "rdmakit check --strict & rdmakit check --strict; wait $!")
    assert installed.sh("n1", LEFTOVERS) == ""


def test_an_expectation_written_from_one_node_and_its_snapshot_fit_the_next(installed):
    installed.sh("n2", "cat >/root/e.json", stdin=installed.sh("n1", "rdmakit expect"))
    installed.sh("n2", "rdmakit check --strict --level quick --expect /root/e.json; rm /dev/infiniband/uverbs0")
    installed.sh("n1", "cat >/root/s.json", stdin=installed.sh("n2", "rdmakit snapshot"))
    report = installed.check("n1", "--from", "/root/s.json")
    assert (report.document["host"], report.document["source"], report.checks("fail")) == (
        "n2",
        "snapshot",
        ["device.node"],
    )


@pytest.mark.slow
def test_the_zipapp_serves_an_ordinary_user_and_carries_itself_into_a_session(installed, dist):
    installed.send("n1", dist / "rdmakit.pyz", "/root/rdmakit.pyz")
    installed.sh("n1", "install -m 755 /root/rdmakit.pyz /tmp/")
    for report in (
        installed.check(command="runuser -u u -- /tmp/rdmakit.pyz"),
        installed.check("n1", "--user", "u", command="python3 /root/rdmakit.pyz"),
    ):
        assert (report.code, "traffic.register" in report.checks("pass")) == (0, True), report

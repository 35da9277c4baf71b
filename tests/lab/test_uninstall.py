import pytest

pytestmark = pytest.mark.slow

# The loader's cache is rebuilt, and the account files' backups are the tools' own.
STATE = (
    "dpkg-query -W; find /etc /usr/local | sort; "
    "find /etc -type f ! -name ld.so.cache ! -name '*-' -exec md5sum {} + | sort"
)
SITES_OWN = "echo 'blacklist ib_umad' >/etc/modprobe.d/site.conf; echo 'int ibv_x;' >/usr/local/include/verbs.h"
KILL_THE_INSTALL = (
    "systemd-run -u killer sh -c 'until test -e /usr/bin/ibv_devinfo; do sleep 0.2; done; "
    'pkill -KILL -x "dpkg|apt-get|python3"\''
)


def test_a_killed_run_converges_and_uninstall_then_leaves_the_node_as_it_was(bare):
    bare.sh("n1", SITES_OWN)
    before = bare.sh("n1", STATE).splitlines()
    bare.sh("n1", KILL_THE_INSTALL)
    assert bare.play("site", "--limit", "n1").code != 0
    assert bare.sh("n1", "dpkg --audit || true") != ""

    assert "n1: READY" in bare.play("site", "--limit", "n1").succeeded().output
    bare.sh("n1", "test -e /usr/local/include/infiniband/verbs.h; grep -q '^#' /etc/modprobe.d/site.conf")
    bare("save", "before-uninstall")

    bare.play("uninstall", "--limit", "n1").succeeded()
    assert set(bare.sh("n1", STATE).splitlines()) ^ set(before) == set()


def test_uninstall_refuses_a_node_whose_rdma_is_in_use(installed):
    installed.sh("n1", "systemd-run ibv_rc_pingpong -g 1")
    play = installed.play("uninstall", "--limit", "n1")
    assert (play.code != 0, "RDMA is in use by ibv_rc_pingpong" in play.output) == (True, True)
    assert installed.host("n1").package("ibverbs-providers").is_installed

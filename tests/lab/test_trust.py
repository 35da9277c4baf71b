"""Many runs on healthy nodes, and rdma-core's own tests on a node that the roles installed."""

import pytest

pytestmark = pytest.mark.slow

NODES = ("n1", "n2")
STATE = """
for kind in qp cq mr pd ctx cm_id; do rdma resource show $kind | wc -l; done
ps -eo comm= | grep -E 'rdmakit|python' || true
find /tmp /var/tmp /run /dev/shm /root /etc /usr/local -xdev ! -path '/run/systemd/*' ! -path '/run/log/*' | sort
"""
FIFTY = "for _ in $(seq 50); do timeout 70 rdmakit check --strict >/dev/null 2>&1; echo $?; done"
LOAD = """
systemd-run --unit cpu-load sh -c 'while :; do :; done'
bw='ib_write_bw -d rxe0 -x 1 -F -t 2 --run_infinitely'
systemd-run --unit rdma-server $bw; sleep 3; systemd-run --unit rdma-client $bw 127.0.0.1
"""


def test_two_hundred_checks_half_of_them_under_load_raise_no_alarm_and_leave_nothing(installed):
    def on_both(script):
        return [done.stdout for done in installed.together(dict.fromkeys(NODES, script)).values()]

    before = on_both(STATE)
    assert on_both(FIFTY) == ["0\n" * 50] * 2
    on_both(LOAD)
    assert on_both(FIFTY) == ["0\n" * 50] * 2
    assert on_both("systemctl is-active cpu-load rdma-client") == ["active\n" * 2] * 2
    on_both("systemctl stop cpu-load rdma-client rdma-server")
    assert on_both(STATE) == before

"""Many runs on healthy nodes, and rdma-core's own tests on a node that the roles installed."""

import re

import pytest

pytestmark = pytest.mark.slow

NODES = ("n1", "n2")
STATE = """
for kind in qp cq mr pd ctx cm_id; do rdma resource show $kind | wc -l; done
ps -eo comm= | grep -E 'rdmakit|python' || true
find /tmp /var/tmp /run /dev/shm /root /etc /usr/local -xdev ! -path '/run/systemd/*' ! -path '/run/log/*' | sort
"""
FIFTY = 'for _ in $(seq 50); do said=$(timeout 70 rdmakit check --strict 2>&1) && echo 0 || echo "$? $said"; done'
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


def test_rdma_cores_own_tests_pass_but_for_what_this_kernels_rxe_lacks(installed):
    said = installed.ssh(
        "n1",
        (
            "cp -r /usr/share/doc/rdma-core/tests .; gunzip tests/*.gz; PYTHONPATH=. "
            "python3 tests/run_tests.py -v --dev rxe0 --gid 1 2>&1"
        ),
    ).stdout
    assert len(re.findall(r"(?m)\.\.\. ok$", said)) > 50, said[-3000:]
    assert re.findall(r"(?m)^(?:ERROR|FAIL): (\w+)", said) == ["test_qp_ex_rc_atomic_write"]
    assert installed.ssh("n1", "grep -c ATOMIC_WRITE $(modinfo -n rdma_rxe)").stdout == "0\n"

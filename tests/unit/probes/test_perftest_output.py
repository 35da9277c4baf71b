"""The figures in perftest's output. The tables are from perftest 4.5 on a lab node."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rdmakit.probes.perftest import BANDWIDTH, LATENCY, figure

HEADS = {
    BANDWIDTH: " #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]\n",
    LATENCY: (
        " #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]    t_stdev[usec]   "
        "99% percentile[usec]   99.9% percentile[usec] \n"
    ),
}


@pytest.mark.parametrize(
    ("tool", "row", "expected"),
    [
        (BANDWIDTH, " 65536      738              0.00               0.19   \t\t   0.000368", 0.19),
        (BANDWIDTH, " 65536      144           0.000000            0.037537            0.000072", 0.037537),
        (BANDWIDTH, " 65536      143           0.000000            0.000000            0.000000", 0.0375),
        (
            LATENCY,
            (
                " 8       200          inf            inf          inf      \t       inf         \t-nan   \t\tinf     "
                "\t\tinf    "
            ),
            0,
        ),
    ],
    ids=["timed", "timed and slow", "bandwidth without a clock", "latency without a clock"],
)
def test_a_run_that_perftest_could_not_time_is_neither_slow_nor_broken(tool, row, expected):
    assert figure(tool, f"{HEADS[tool]}{row}\n") == pytest.approx(expected, rel=0.02)


def test_the_bandwidth_is_the_count_of_messages_over_two_seconds():
    row = " 65536      144           0.000000            0.037537            0.000072"
    assert figure(BANDWIDTH, f"{HEADS[BANDWIDTH]}{row}\n") == pytest.approx(0.037748736)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.sampled_from(list(HEADS)),
    st.lists(st.sampled_from(["0", "8", "65536", "0.00", "1.5", "inf", "-inf", "nan", "-nan", ".", "1.2.3", "x"])),
)
def test_any_row_gives_a_finite_figure_or_none(tool, words):
    found = figure(tool, f"{HEADS[tool]} {' '.join(words)}\n")
    assert found is None or 0 <= found < math.inf

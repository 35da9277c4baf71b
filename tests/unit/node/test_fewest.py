"""The search for causes names none too many and none too few. Each question costs a retry, so it asks few."""

from math import ceil, log2

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rdmakit.node.inquiry import fewest


def search(count, cures):
    """Return the answer and the questions, where it is enough to lift all the suspects of any one cure."""
    asked = []

    def enough(lifted):
        asked.append(lifted)
        return any(cure <= set(lifted) for cure in cures)

    return fewest(range(count), enough), asked


@st.composite
def faults(draw):
    count = draw(st.integers(1, 200))
    cure = st.sets(st.integers(0, count - 1), min_size=1, max_size=4)
    return count, draw(st.lists(cure, min_size=1, max_size=4))


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(faults())
def test_the_causes_are_enough_with_none_to_spare_and_take_few_questions(fault):
    count, cures = fault
    causes, asked = search(count, cures)
    assert set(causes) in cures
    assert not any(cure < set(causes) for cure in cures)
    assert list(causes) == sorted(set(causes))
    assert len(asked) <= 2 * len(causes) * ceil(log2(count))


def test_a_lone_suspect_takes_no_question():
    assert search(1, [{0}]) == ((0,), [])


@pytest.mark.parametrize(("cause", "questions"), [(0, 7), (127, 14)])
def test_one_cause_among_128_takes_7_to_14_questions(cause, questions):
    causes, asked = search(128, [{cause}])
    assert (causes, len(asked)) == ((cause,), questions)


def test_of_two_cures_the_earlier_is_named():
    assert search(10, [{7}, {2}])[0] == (2,)


def test_what_is_known_already_is_never_asked():
    causes, asked = search(9, [set(range(9))])
    assert causes == tuple(range(9))
    assert all(0 < len(lifted) < 9 for lifted in asked)

"""Host lists as people keep them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rdmakit.base.errors import InputError
from rdmakit.base.hostlist import expand, selects_itself, spelt_as

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffn0\nn1",
        "# rack 1 [old\nn0 # new, n7\n#n8\nn1\n",
        "n0 slots=8 max_slots=16\r\nn1\tslots=8\r\n",
        "n0\rn1\r",
        "n0, n1,",
    ],
)
def test_a_host_file_gains_no_invented_hosts(text):
    assert expand(text) == ["n0", "n1"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("@hosts.txt", "cat FILE"),
        ("n0;n1", "'n0;n1', which is no host name"),
        ("n0:8", "'n0:8'"),
        ("n0 ansible_host=192.0.2.1", "'ansible_host=192.0.2.1'"),
        ("- n0\n- n1", "'-'"),
        ('"n0","n1"', "no host name"),
        ("/etc/hosts.txt", "no host name"),
        ("# rack 1,n0,n1", "one line with a comment"),
        (",".join(f"n[{first}-60000]" for first in range(5000)), "limit of 65536"),
    ],
    ids=range(9),
)
def test_what_is_no_list_of_names_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        expand(text)


def test_addresses_are_hosts():
    assert expand("192.0.2.[1-2] 2001:db8::1") == ["192.0.2.1", "192.0.2.2", "2001:db8::1"]


@seeded
@given(st.text("n01[]-,# \n\r=;@.\ufeff", max_size=20))
def test_any_text_gives_names_or_a_refusal(text):
    try:
        hosts = expand(text)
    except InputError:
        return
    assert all(map(selects_itself, hosts))
    assert expand(",".join(hosts)) == hosts


@pytest.mark.parametrize(
    ("listed", "known", "meant"),
    [
        (["N0", "n1.example.org", "n2"], ["n0", "n1", "n2.example.org"], ["n0", "n1", "n2.example.org"]),
        (["n0.a", "n0.b"], ["n0"], ["n0.a", "n0.b"]),
        (["n0", "n0.b"], ["n0"], ["n0", "n0.b"]),
        (["n0"], ["n0.a", "n0.b"], ["n0"]),
        (["n0.a"], ["n0.b"], ["n0.a"]),
    ],
)
def test_another_spelling_is_taken_only_where_it_can_mean_one_host(listed, known, meant):
    assert spelt_as(listed, known) == meant

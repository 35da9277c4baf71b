"""What the kernel answers about interfaces and routes, in a network namespace that the test makes for itself."""

import json
import os
import shutil
import struct
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rdmakit.base import records
from rdmakit.facts import rtnetlink
from rdmakit.model.facts import Network

READ = (
    "import json; from rdmakit.base import records; from rdmakit.facts import network; "
    "print(json.dumps(records.dump(network.from_kernel())))"
)
LINKS = (
    "for n in 0 1; do ip link add rail$n type veth peer name far$n; ip link set rail$n up; ip link set far$n up; done"
)


def seen(script, reader='"$0" -c "$1"'):
    """Return the network that a script sets up. A kernel or a sandbox that refuses it skips the test."""
    if not (shutil.which("unshare") and shutil.which("ip")):
        pytest.skip("it needs unshare and ip")
    command = ["unshare", "-Urn", "sh", "-ec", f"{LINKS}; {script}; echo made; {reader}", sys.executable, READ]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=60, check=False)
    if not done.stdout.startswith("made"):
        pytest.skip(f"such a network cannot be made here: {done.stderr.strip()}")
    assert done.returncode == 0, done.stderr
    return records.load(Network, json.loads(done.stdout.splitlines()[-1]), "the network")


def test_kinds_masters_and_parents_are_read():
    found = seen("ip link add br0 type bridge; ip link set rail0 master br0; ip link add net1 link rail1 type macvlan")
    assert (found.netdev("br0").kind, found.netdev("rail0").master, found.netdev("lo").kind) == ("bridge", "br0", "")
    assert (found.netdev("net1").kind, found.netdev("net1").parent) == ("macvlan", "rail1")


def test_a_parent_in_another_namespace_is_not_taken_for_the_interface_with_its_number():
    inside = 'ip link add name eth0 type veth; nsenter -t "$2" -n ip link add net1 link far0 netns $$ type macvlan'
    reader = f"""unshare -n sh -ec '{inside}; "$0" -c "$1"' "$0" "$1" $$; true"""
    found = seen("ip link add probe link far0 type macvlan; ip link del probe", reader)
    assert (found.netdev("net1").kind, found.netdev("net1").parent) == ("macvlan", None)


@pytest.mark.parametrize(
    ("route", "routed"),
    [
        ("true", [False, False]),
        ("ip route add 224.0.0.0/4 dev rail0", [False, False]),
        ("ip route add 10.9.0.0/16 via 10.0.0.0 table 7", [True, False]),
        ("ip route add default nexthop via 10.0.0.0 nexthop via 10.1.0.0 dev rail1 onlink", [True, True]),
    ],
)
def test_a_rail_without_a_subnet_shows_whether_it_has_a_route(route, routed):
    found = seen(f"ip addr add 10.0.0.1/31 dev rail0; ip addr add 10.1.0.1/32 dev rail1; {route}")
    first, second = (found.netdev(name).addresses[0] for name in ("rail0", "rail1"))
    assert ([first.routed, second.routed], first.leaves_by, second.leaves_by) == (routed, "rail0", None)


def test_the_route_of_an_interface_in_a_vrf_is_looked_up_in_its_table():
    found = seen(
        "ip link add red up type vrf table 7; ip link set rail1 master red; "
        "ip addr add 10.0.0.1/24 dev rail0; ip addr add 10.0.0.2/24 dev rail1"
    )
    assert (found.vrf("rail1"), found.netdev("rail1").addresses[0].leaves_by) == ("red", "rail1")


def test_the_kernel_takes_an_interface_with_the_question():
    ask = """"$0" -c 'import json; from rdmakit.facts.rtnetlink import route
print(json.dumps({"multicast_route": route("10.0.0.9") + " " + route("10.0.0.9", "10.0.0.2", "rail1")}))'"""
    found = seen("ip addr add 10.0.0.1/24 dev rail0; ip addr add 10.0.0.2/24 dev rail1", ask)
    assert found.multicast_route == "rail0 rail1"


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(st.dictionaries(st.integers(1, 60), st.binary(max_size=9)), st.sampled_from([0, 0x8000]))
def test_attributes_are_read_back_whatever_their_padding_and_flags(attributes, nested):
    packed = b"".join(
        struct.pack("=HH", 4 + len(value), kind | nested) + value + bytes(-len(value) % 4)
        for kind, value in attributes.items()
    )
    assert rtnetlink._attributes(packed) == attributes

"""A support bundle from a real node, read on the controller."""

import base64
import json

import pytest
from support import captures, leaks

IDENTITY = """
hostname; ip -j address show | tr -d '\\n'; echo
cat /sys/class/infiniband/*/node_guid /sys/class/infiniband/*/sys_image_guid
"""


def fetch(lab, path, options="", prefix=""):
    path.write_bytes(base64.b64decode(lab.sh("n1", f"{prefix} rdmakit bundle {options} --output - | base64")))
    return path


def identity(lab):
    """Return the node's names, its addresses, and its MACs and GUIDs."""
    host, listing, *guids = lab.sh("n1", IDENTITY.strip()).splitlines()
    links = [link for link in json.loads(listing) if link["link_type"] == "ether"]
    addresses = [held["local"] for link in links for held in link["addr_info"]]
    return [host], addresses, [*(link["address"] for link in links), *(guid for guid in guids if guid.strip("0:"))]


def all_text(path):
    return "\n".join(f"{name}\n{text}" for name, text in leaks.texts_of(path).items())


def statuses(findings):
    return sorted((found["check"], found["status"]) for found in findings)


def test_a_bundle_gives_the_nodes_findings_and_a_redacted_one_hides_the_node(installed, tmp_path):
    healthy, secrets = fetch(installed, tmp_path / "healthy"), identity(installed)
    assert captures.check("--root", healthy) == installed.check("n1", "--level", "passive").document["findings"]
    texts = leaks.texts_of(healthy)
    assert "PORT_ACTIVE" in texts["tools/ibv_devinfo_-v.txt"]
    assert "state ACTIVE" in texts["tools/rdma_-d_link_show.txt"]
    assert "Linux version" in texts["dmesg.txt"]
    assert len(leaks.found_in(all_text(healthy), *secrets)) == sum(map(len, secrets))

    installed.sh("n1", "ip link set eth1 down")
    live = installed.check("n1", "--level", "passive")
    assert live.checks("fail"), live
    redacted = fetch(installed, tmp_path / "redacted", "--redact")
    assert statuses(captures.check("--root", redacted)) == statuses(live.document["findings"])
    assert not leaks.found_in(all_text(redacted), *secrets)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "prefix"),
    [
        ("ip link set eth1 down", ""),
        ("rdma link show | awk -F'[ /]' '{print $2}' | xargs -n1 rdma link delete; rmmod rdma_rxe", ""),
        ("true", "prlimit --memlock=65536 setpriv --reuid=65534 --regid=65534 --clear-groups"),
    ],
)
def test_the_bundle_of_a_broken_node_gives_its_findings_word_for_word(installed, tmp_path, fault, prefix):
    installed.sh("n1", fault)
    live = installed.check("n1", "--level", "passive", command=f"{prefix} rdmakit")
    assert live.checks("fail") or live.checks("warn"), live
    path = fetch(installed, tmp_path / "bundle", prefix=prefix)
    assert captures.check("--root", path) == live.document["findings"]
    assert ("Root would add" in leaks.texts_of(path)["README.txt"]) == bool(prefix)


@pytest.mark.slow
def test_a_healthy_node_is_still_healthy_once_redacted(installed, tmp_path):
    path = fetch(installed, tmp_path / "bundle", "--redact")
    live = installed.check("n1", "--level", "passive").document["findings"]
    assert statuses(captures.check("--root", path)) == statuses(live)
    assert not leaks.found_in(all_text(path), *identity(installed))

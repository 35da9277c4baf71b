"""The page of a large site: its links, its rows and its heat maps."""

import base64
import re
import struct
import zlib
from html import unescape

import pytest
from support import large_site
from support.lab import succeed

from rdmakit.cluster.summary import NodeResults, summarise
from rdmakit.output import html


@pytest.fixture(scope="module")
def summary():
    return summarise({**large_site.results(), "gpu300": NodeResults()}, {})


@pytest.fixture(scope="module")
def page(summary):
    return html.as_html(summary)


def section(page, fabric):
    return page.partition(f"<h3>Fabric: {fabric}</h3>")[2].partition("<details>")[0]


def colour(page, fabric, row, column):
    """Return the words of the page's key for one cell of a fabric's map."""
    png = base64.b64decode(re.search(r'base64,([^"]+)', section(page, fabric))[1])
    (side,) = struct.unpack(">I", png[16:20])
    index = zlib.decompressobj().decompress(png.partition(b"IDAT")[2])[row * (side + 1) + 1 + column]
    shade = png.partition(b"PLTE")[2][3 * index : 3 * index + 3].hex()
    return re.search(rf'background:#{shade}"></i>([^<]+)', page)[1]


def test_each_host_that_is_not_ready_is_linked_from_a_fault_and_every_link_has_its_target(summary, page):
    linked = set(re.findall(r'href="#node-([^"]+)"', page.partition("<h2>Pairs")[0]))
    assert linked == {host for host, verdict in summary.verdicts.items() if verdict != "ready"}
    targets = re.findall(r' id="([^"]+)"', page)
    assert (set(re.findall(r'href="#([^"]+)"', page)) - set(targets), len(targets)) == (set(), len(set(targets)))


def test_a_closed_row_says_why_its_node_is_not_ready(summary, page):
    rows = dict(re.findall(r"<summary><b>(\w+)</b> <span[^>]*>[^<]*</span> ([^<]*)</summary>", page))
    assert {host: bool(why) for host, why in rows.items()} == {
        host: verdict != "ready" for host, verdict in summary.verdicts.items()
    }
    assert rows["gpu102"].startswith("mlx5_6:1: The port has no link")
    assert (rows["gpu060"].count("28.41.1000"), "unreachable" in rows["gpu300"]) == (1, True)


def test_one_bad_port_does_not_look_like_a_dead_node(page):
    assert colour(page, "InfiniBand", 43, 0) == "no rail passes"
    assert colour(page, "InfiniBand", 100, 0) == "a port is unusable"
    assert colour(page, "Ethernet", 200 - 129, 0) == "a rail fails"
    assert colour(page, "Ethernet", 5, 0) == "passed"


def test_the_maps_name_the_bad_hosts(page):
    def named(fabric):
        return re.findall(r">([^<]+)</a>", section(page, fabric))

    assert named("InfiniBand") == ["gpu044", "gpu088", "gpu[101-102]"]
    assert named("Ethernet") == ["gpu[161-192]", "gpu200"]
    assert "<summary>Rail mlx5_5:1: bad on gpu200</summary>" in page


def test_only_commands_are_set_as_code(summary, page):
    lines = {
        line for block in re.findall(r"(?s)<pre>(?:<code>)?(.*?)</", page) for line in unescape(block).splitlines()
    }
    commands = {line for found in summary.result.findings for line in (*found.commands, *found.look)}
    assert {line for line in lines if not line.startswith(("scontrol ", "export "))} == commands


@pytest.mark.slow
def test_in_chromium_a_link_opens_the_row_of_its_node(page, tmp_path):
    (tmp_path / "page.html").write_text(page)
    options = ("--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path}/profile")
    dom = succeed("chromium", *options, "--dump-dom", f"file://{tmp_path}/page.html#node-gpu200", timeout=120)
    assert re.findall(r'<details open=""><summary><b>(\w+)', dom) == ["gpu200"]

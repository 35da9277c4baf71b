"""Commands are shown apart from the advice, for the hosts and ports that they are right for, and as text only."""

import json
from xml.etree import ElementTree

import pytest
from support.faults import printed_commands

from rdmakit.base.frozen import replace
from rdmakit.cluster.summary import NodeResults, summarise
from rdmakit.model import result_file
from rdmakit.model.findings import Finding, Result
from rdmakit.output import cluster, html, junit, text

DOWN = Finding("fail", "p1", "down", "It is down.", "set it up", check="port.state", commands=("up a", "sync"))


def result(*findings, host="n1"):
    return Result("check", host, "full", "live", findings)


def summary(**findings):
    return summarise({host: NodeResults(result(found, host=host)) for host, found in findings.items()}, {})


def test_ports_that_are_said_once_keep_each_their_commands_in_order():
    second = replace(DOWN, subject="p2", commands=("up b", "sync"), until_reboot=True)
    shown = text.as_text(result(DOWN, second, replace(DOWN, subject="p3")))
    assert (shown.count("FAIL"), printed_commands(shown)) == (1, ["up a", "sync", "up b", "sync"])
    assert "does not outlast a reboot" in shown
    assert "reboot" not in text.as_text(result(DOWN))


def test_hosts_are_grouped_only_if_their_commands_are_the_same():
    found = summary(a=DOWN, b=replace(DOWN, commands=("up b",)), c=DOWN)
    assert cluster.as_text(found).partition("set it up\n")[2].splitlines()[:5] == [
        "  run    on a,c, as root:",
        "         up a",
        "         sync",
        "  run    on b, as root:",
        "         up b",
    ]
    cases = ElementTree.fromstring(cluster.as_junit(found)).iter("failure")
    assert [case.text.splitlines()[4:] for case in cases] == [["up a", "sync"], ["up b"], ["up a", "sync"]]


def test_a_nodes_command_cannot_add_a_line_an_escape_or_an_element():
    hostile = replace(DOWN, commands=("a\nb\x1b[2K</code><script>",))
    harmless = r"a\nb\x1b[2K</code><script>"
    assert printed_commands(text.as_text(result(hostile))) == [harmless]
    assert printed_commands(cluster.as_text(summary(a=hostile))) == [harmless]
    assert ElementTree.fromstring(junit.as_junit(result(hostile))).find(".//failure").text.endswith(f"\n{harmless}")
    assert r"<pre><code>a\nb\x1b[2K&lt;/code&gt;&lt;script&gt;</code></pre>" in html.as_html(summary(a=hostile))


def test_commands_are_stored_and_a_finding_without_any_has_neither_key():
    findings = (replace(DOWN, until_reboot=True), replace(DOWN, commands=()))
    document = json.loads(result_file.as_json(result(*findings)))
    assert result_file.sound_result(document).findings == findings
    assert not {"commands", "until_reboot"} & document["findings"][1].keys()


@pytest.mark.parametrize("damage", [{"commands": "ls"}, {"commands": [1]}, {"commands": None}, {"until_reboot": "no"}])
def test_commands_of_another_type_are_refused(damage):
    document = json.loads(result_file.as_json(result(DOWN)))
    document["findings"][0].update(damage)
    with pytest.raises(ValueError, match=r"must be|cannot be"):
        result_file.sound_result(document)

"""What a cluster's report tells somebody to do, and that its short form loses nothing that matters."""

import json
import random
import re
import shlex
from argparse import ArgumentParser
from xml.etree import ElementTree

import pytest
from support import large_site
from support.clusters import GOOD, passes, results_of
from support.faults import printed_commands

from rdmakit.base import hostlist
from rdmakit.base.frozen import replace
from rdmakit.cluster.faults import faults_of
from rdmakit.cluster.summary import NodeResults, summarise
from rdmakit.commands.output import add_verbose, emit_cluster
from rdmakit.model.findings import Finding, Result
from rdmakit.model.matrix import Attachment, Profile
from rdmakit.model.result_file import as_document, sound_result
from rdmakit.output import cluster, drain_line, html, junit

HOSTS = [f"n{number}" for number in range(6)]
DOWN = Finding("fail", "mlx5_0:1", "DOWN", "The cable is out.", "reseat it", check="port.state")
OLD = Finding("fail", "mlx5_0", "1.0", "It is old.", "flash it", check="device.firmware", effect="spares-jobs")
SLOW = Finding("fail", "mlx5_0:1", "100 Gb/s", "It is slow.", check="port.rate")
WARNING = Finding("warn", "mlx5_0:1", "it dropped once", "The link flaps.", check="port.flaps")
PLANTED = [
    ("mesh.node", "gpu044", "Packets do not get through"),
    ("port.state", "gpu101 mlx5_1:1; gpu102 mlx5_6:1", "has no link"),
    ("port.rate", "gpu017 mlx5_3:1", "400 Gb/s"),
    ("pci.link", "gpu023 0000:68:00.0", "PCIe"),
    ("device.present", "gpu088 mlx5_7", "does not exist"),
    ("port.mtu", "gpu140 mlx5_0:1", "ip link set dev rail0 mtu 9000"),
    ("mesh.port", "gpu200 mlx5_5:1", "Packets do not get through"),
    ("mesh.partition", "gpu[161-192] mlx5_2:1", "smaller MTU"),
    ("port.counters", "gpu071 mlx5_2:1", "physical errors"),
    ("device.firmware", "gpu[060-063,097] mlx5_[0-7]", "28.41.1000"),
]


def stored(result):
    return sound_result(json.loads(json.dumps(as_document(result))))


def summary_of(own=None, hosts=HOSTS, outcome=passes, traits=None, strict_check=False, cables=None, **options):
    """The results go through JSON, as those of real nodes do."""
    nodes = {}
    for number, host in enumerate(hosts):
        peers = [other for other in range(len(hosts)) if other != number]
        check, mesh = results_of(hosts, number, peers, 2, outcome, (GOOD, *(own or {}).get(host, ())))
        usual = {"devices": "mlx5_0:1 mlx5_1:1", "rate mlx5_0:1": "400", "rate mlx5_1:1": "400"}
        check = replace(check, strict=strict_check, profile=Profile({**usual, **(traits or {}).get(host, {})}))
        nodes[host] = NodeResults(stored(check), stored(mesh))
    return summarise(nodes, cables or {}, **options)


def drained(text):
    lines = [shlex.split(line) for line in text.splitlines() if line.startswith("scontrol")]
    assert all(
        words[:2] + words[3:] == ["scontrol", "update", "State=DRAIN", "Reason=rdmakit-report"] for words in lines
    )
    return [host for words in lines for host in hostlist.expand(words[2].removeprefix("NodeName="))]


def faults(text):
    """Return each fault's lines as one."""
    return [" ".join(block.split()) for block in re.findall(r"(?m)^(?:FAIL|WARN|UNKNOWN) .*\n(?: .*\n)*", text)]


def at(*hosts, mark="x"):
    return lambda one, other, rail: mark if {one, other} & set(hosts) else "."


@pytest.fixture(scope="module")
def site():
    nodes = large_site.results()
    return summarise({host: replace(node, check=stored(node.check)) for host, node in nodes.items()}, {})


def test_ten_faults_of_256_nodes_fit_one_screen_each_once_and_the_worst_first(site):
    text = cluster.as_text(site)
    assert len(text.splitlines()) <= 40, text
    assert max(map(len, text.splitlines())) <= 100, text
    for said, (check, where, words) in zip(faults(text), PLANTED, strict=True):
        assert (said.startswith(f"FAIL {check} {where}: "), words in said, " fix " in said) == (True,) * 3, said
    assert drained(text) == [f"gpu{number:03}" for number in (17, 23, 44, 88, 101, 102, 140, 200)]


def test_bad_hosts_still_has_every_host_with_a_fault_of_its_own(site):
    numbers = (17, 23, 44, 60, 61, 62, 63, 88, 97, 101, 102, 140, 200)
    assert cluster.hosts_of(site, good=False) == [f"gpu{number:03}" for number in numbers]


@pytest.mark.parametrize("form", ["verbose", "json", "junit", "html"])
def test_the_long_forms_keep_every_finding(site, form):
    text = {
        "verbose": lambda: cluster.as_text(site, verbose=True),
        "json": lambda: " ".join(found["observed"] for found in json.loads(cluster.as_json(site))["findings"]),
        "junit": lambda: " ".join(ElementTree.fromstring(cluster.as_junit(site)).itertext()),
        "html": lambda: html.as_html(site),
    }[form]()
    found = [one for one in site.result.findings if one.status != "pass"]
    assert {"drift.firmware", "drift.rate", "drift.mtu", "drift.devices"} <= {one.check for one in found}
    assert [one for one in found if one.observed not in " ".join(text.split())] == []


def test_verbose_is_read_from_the_arguments_and_may_be_absent(site, capsys):
    parser = ArgumentParser()
    parser.set_defaults(format="text", output=None)
    without = parser.parse_args([])
    add_verbose(parser)
    for arguments, has_drift in ((without, False), (parser.parse_args(["--verbose"]), True)):
        assert (emit_cluster(site, arguments), "drift.rate" in capsys.readouterr().out) == (1, has_drift)


def test_broken_nodes_silent_nodes_and_victims_are_told_apart():
    nodes = dict(summary_of({"n2": [DOWN], "n3": [OLD]}, outcome=lambda a, b, _: ".x"[(a < 2) != (b < 2)]).nodes)
    text = cluster.as_text(summarise({**nodes, "n9": NodeResults()}, {}))
    sections = re.findall(r"(?m)^== (\w+).*\n(?:scontrol.*\n)?\w+ \S+  (\S+)", text)
    assert sections == [("Broken", "n2"), ("Faults", "n[0-1]"), ("Silent", "n9"), ("Jobs", "n3")]
    assert drained(text) == ["n2"]


@pytest.mark.parametrize(
    "options",
    [
        {"own": {"n1": [OLD]}},
        {"own": {"n1": [replace(DOWN, scope="fabric")]}},
        {"own": {"n1": [replace(DOWN, status="unknown")]}},
        {"own": {"n1": [WARNING]}, "strict": True},
        {"own": {"n1": [WARNING]}, "strict_check": True},
        {"outcome": lambda one, other, _: "x" if {one, other} == {1, 2} else "."},
    ],
    ids=["spares jobs", "fabric", "unknown", "strict report", "strict check", "pair"],
)
def test_a_host_that_is_not_ready_is_not_drained_unless_its_own_fault_stops_jobs(options):
    summary = summary_of(**options)
    assert summary.verdicts["n1"] != "ready"
    assert ("scontrol" in cluster.as_text(summary), "scontrol" in html.as_html(summary)) == (False, False)


def test_a_fault_that_spares_jobs_does_not_hide_that_the_node_passes_no_traffic():
    text = cluster.as_text(summary_of({"n1": [OLD]}, outcome=at(1)))
    assert ([said.split()[1] for said in faults(text)], drained(text)) == (["mesh.node", "device.firmware"], ["n1"])


def test_damaged_data_comes_first_and_no_other_fault_explains_it():
    own = {"n1": [replace(DOWN, scope="fabric")], "n2": [SLOW], "n3": [SLOW]}
    text = cluster.as_text(summary_of(own, outcome=at(1, mark="d")))
    assert ("Data was changed" in faults(text)[0], drained(text)) == (True, ["n1", "n2", "n3"])


@pytest.mark.parametrize("name", ["ALL", "all", "a,b", "n[1-9]", "$(reboot)", "a'b", "a b", "a\nreboot", "-x", "é"])
def test_a_name_that_could_mean_more_than_one_node_is_not_in_the_command(name):
    text = cluster.as_text(summary_of({name: [DOWN], "n1": [DOWN]}, hosts=[name, *HOSTS]))
    assert (drained(text), "Drain by hand" in text, "\nreboot" in text) == (["n1"], True, False)


def test_the_command_has_no_range_inside_a_name_which_slurm_would_refuse():
    assert "NodeName='n[1-2],r1.x,r2.x' " in drain_line.command(["r1.x", "r2.x", "n1", "n2"])


def of_checks(own, size):
    """Return the summary of n0, n1 and so on. `own` has the findings by the host's number."""
    results = (Result("check", f"n{one}", "full", "live", (GOOD, *own.get(one, ()))) for one in range(size))
    return summarise({result.host: NodeResults(result) for result in results}, {})


@pytest.mark.parametrize(("size", "cap"), [(1, 1), (2, 1), (4, 2), (16, 3), (256, 12), (1024, 51)])
def test_no_more_nodes_are_drained_than_the_cap_allows(size, cap):
    assert len(drained(cluster.as_text(of_checks(dict.fromkeys(range(cap), (SLOW,)), size)))) == cap
    if size > cap:
        summary = of_checks(dict.fromkeys(range(cap + 1), (SLOW,)), size)
        for text in (cluster.as_text(summary), cluster.as_text(summary, verbose=True), html.as_html(summary)):
            assert ("scontrol" in text, ": drain them" in text) == (False, False)
            assert f"Do not drain n[0-{cap}] yet: that would drain more than {cap} node(s)" in text


def test_the_cap_is_for_all_faults_together_and_damaged_data_gets_its_room_first():
    own = {one: [replace(SLOW, check=f"port.fault{one // 2}")] for one in range(16)}
    text = cluster.as_text(of_checks({**own, 15: [replace(SLOW, effect="damages-data")]}, 16))
    assert drained(text) == ["n0", "n1", "n15"]


def test_a_fault_that_all_nodes_share_does_not_keep_a_node_with_another_from_being_drained():
    assert drained(cluster.as_text(of_checks({**dict.fromkeys(range(64), (SLOW,)), 7: (SLOW, DOWN)}, 64))) == ["n7"]


def test_the_nodes_behind_a_switch_that_is_off_are_not_drained_although_the_cap_has_room():
    own = {**dict.fromkeys(range(32), (DOWN,)), 700: [replace(DOWN, subject="mlx5_3:1")]}
    text = cluster.as_text(of_checks(own, 1024))
    assert (drained(text), "Do not drain n[0-31] yet: the same port is dead" in text) == (["n700"], True)


def test_the_limit_of_whoever_ran_the_check_drains_no_node_and_that_of_slurmd_does():
    low = Finding("fail", "this process", "memlock is 8 MiB", check="limits.memlock")
    assert drained(cluster.as_text(of_checks({1: [low], 2: [replace(low, subject="unit slurmd.service")]}, 64))) == [
        "n2"
    ]


def test_drift_is_folded_only_for_the_host_and_the_port_that_have_the_fault():
    slow = {"rate mlx5_0:1": "100"}
    traits = {"n1": {**slow, "rate mlx5_1:1": "200"}, "n2": slow}
    said = faults(cluster.as_text(summary_of({"n1": [SLOW]}, traits=traits)))
    assert len(said) == 2
    assert said[1].startswith("WARN drift.rate n1 rate mlx5_1:1; n2 rate mlx5_0:1 seen")


def test_folded_drift_still_names_a_host_that_only_it_fails():
    options = {"own": {"a1": [SLOW]}, "hosts": ["a1", "a2"], "traits": {"a1": {"rate mlx5_0:1": "100"}}}
    assert "a2" not in cluster.as_text(summary_of(**options))
    assert "hits a[1-2] (warn)" in faults(cluster.as_text(summary_of(**options, strict=True)))[0]


def test_the_hosts_behind_a_dead_rail_are_named_under_it():
    (said,) = faults(cluster.as_text(summary_of(outcome=lambda one, other, rail: ".x"[rail])))
    assert (said.startswith("FAIL mesh.rail"), "hits n[0-5] (unknown)" in said) == (True, True)


def test_the_hosts_behind_a_switch_are_all_named_even_if_they_form_no_range():
    hosts = [f"rack{number}-first-node" for number in range(40)]
    summary = summary_of(hosts=hosts, outcome=lambda a, b, rail: ".x"[rail and (a < 16) != (b < 16)])
    assert "rack[0-15]-first-node mlx5_1:1" in faults(cluster.as_text(summary))[0]
    hosts = [f"{letter * 12}1" for letter in "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMN"]
    summary = summary_of(hosts=hosts, outcome=lambda a, b, rail: ".x"[rail and (a < 16) != (b < 16)])
    assert len(summary.result.findings[0].subject) < 250
    assert [host for host in hosts if host in faults(cluster.as_text(summary))[0]] == hosts[:16]


@pytest.mark.parametrize("seed", range(12))
def test_while_there_is_room_each_host_is_shown_with_its_own_port_and_cause(seed):
    pick, hosts = random.Random(seed), [f"h{letter}x" for letter in "abcdefghijklm"]
    own = {
        host: [
            Finding(
                pick.choice(["fail", "unknown", "warn"]),
                f"p{host}",
                f"seen-{host}",
                pick.choice(["", f"cause-{host}"]),
                pick.choice(["", "one", "other"]),
                check=pick.choice(["port.state", "port.rate", "pci.link"]),
                scope=pick.choice(["node", "fabric"]),
                effect=pick.choice(["stops-jobs", "spares-jobs"]),
            )
        ]
        for host in hosts
    }
    summary = summary_of(own, hosts, strict=bool(seed % 2))
    text = " ".join(cluster.as_text(summary).split())
    assert "--verbose" in text
    for host in (host for host, verdict in summary.verdicts.items() if verdict != "ready"):
        assert f"{host} p{host}: {own[host][0].cause or own[host][0].observed}" in text


@pytest.mark.parametrize("count", [9, 20, 60, 400])
@pytest.mark.parametrize("seed", range(3))
def test_however_many_faults_there_are_the_report_fits_and_counts_those_that_it_leaves_out(seed, count):
    pick, own = random.Random(seed), {}
    for number in range(count):
        found = Finding(
            pick.choice(["fail", "unknown", "warn"]),
            "",
            "seen",
            "a cause " * pick.choice([1, 10, 400]),
            "a fix " * pick.choice([1, 10, 400]),
            check=f"port.fault{number}",
            scope=pick.choice(["node", "fabric"]),
            effect=pick.choice(["stops-jobs", "spares-jobs"]),
        )
        for one in pick.sample(range(256), pick.choice([1, 1, 3, 100])):
            own.setdefault(one, []).append(replace(found, subject=f"mlx5_{pick.randrange(8)}:1"))
    summary = replace(of_checks(own, 256), not_tested={"a gap " * 900: []})
    text = cluster.as_text(summary)
    left_out = sum(map(int, re.findall(r"(?m)^And (\d+) more faults", text)))
    assert (len(text.splitlines()) <= 40, len(faults(text)) + left_out) == (True, len(faults_of(summary))), text
    assert bool(left_out) == (count > 20)


def test_further_faults_cost_the_256_nodes_no_line_and_no_fault(site):
    more = tuple(replace(WARNING, check=f"port.odd{number}", hosts=("gpu001",)) for number in range(3))
    text = cluster.as_text(replace(site, result=replace(site.result, findings=(*site.result.findings, *more))))
    assert (len(text.splitlines()) <= 40, len(faults(text)), " fix " in faults(text)[0]) == (True, 13, True)
    assert [where for said, (_, where, _) in zip(faults(text), PLANTED, strict=False) if where not in said] == []


def test_a_fault_in_too_many_places_to_list_keeps_its_cause_and_its_fix():
    own = {one: [replace(DOWN, subject=f"port-of-{one}x")] for one in range(0, 1024, 2)}
    assert faults(cluster.as_text(of_checks(own, 1024))) == [
        "FAIL port.state 512 host(s): The cable is out. fix reseat it"
    ]


def test_the_shortest_form_keeps_the_switch_port_and_leaves_out_long_lists_of_commands():
    many = [replace(SLOW, fix=f"way {number}") for number in range(12)]
    down = [replace(DOWN, subject=f"mlx5_{rail}:1", commands=(f"up {rail}", "a", "b")) for rail in (0, 1)]
    summary = summary_of({"n0": down, "n1": many}, cables={"0x0000000000000001": Attachment("", "leaf4", 2)})
    text = cluster.as_text(summary)
    assert ("n0 mlx5_0:1 (leaf4 port 2), mlx5_1:1: " in text, printed_commands(text)) == (True, [])
    assert len(printed_commands(cluster.as_text(summary, verbose=True))) == 6


def test_a_command_that_tells_more_is_shown_for_the_host_that_it_is_right_for():
    summary = summary_of({host: [replace(DOWN, look=(f"lspci -s {host}",))] for host in ("n1", "n2")})
    assert "look on n1, as root; likewise for the others: lspci -s n1" in faults(cluster.as_text(summary))[0]
    full = faults(cluster.as_text(summary, verbose=True))
    assert [re.search(r"hosts (\S+) .* lspci -s (\S+)", said).groups() for said in full] == [("n1", "n1"), ("n2", "n2")]


def test_junit_keeps_warnings_and_faults_that_name_no_host():
    scan = Result("fabric", "sm", "full", "live", (Finding("fail", "spine1", "gone", check="fabric.cabling"),))
    summary = summary_of({"n1": [WARNING]}, scans=[scan])
    suite = ElementTree.fromstring(cluster.as_junit(summary))
    assert "it dropped once" in suite.find(".//testcase[@name='n1']/system-out").text
    assert [case.get("name") for case in suite.findall(".//testcase[failure]")] == ["fabric.cabling spine1"]
    of_node = ElementTree.fromstring(junit.as_junit(summary.nodes["n1"].check))
    assert ["it dropped once" in out.text for out in of_node.iter("system-out")] == [True]


def test_a_stored_effect_must_be_a_known_one_and_without_one_a_failure_stops_jobs():
    document = as_document(Result("check", "n1", "full", "live", (OLD,)))
    document["findings"][0]["effect"] = "mild"
    with pytest.raises(ValueError, match="effect cannot be"):
        sound_result(document)
    del document["findings"][0]["effect"]
    assert sound_result(document).findings[0].effect == "stops-jobs"

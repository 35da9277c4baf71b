"""A link's troubles, from a node's facts to the cluster's ranking and to Prometheus."""

import json
import re
import subprocess
import time
import urllib.request

import pytest
import yaml
from support import debian
from support.captures import run, unpack
from support.lab import ROOT, succeed
from support.nodes import facts, infiniband

from rdmakit.model import snapshot_file
from rdmakit.model.adapter_health import AdapterHealth, HealthReporter, PciErrors
from rdmakit.model.history import Flap, History, PortHistory, Window
from rdmakit.model.link_health import BitErrors, Cable, Link, Sensor, Transceiver
from rdmakit.output.monitoring import METRICS
from rdmalab.ssh import free_ports

FILES = ROOT / "roles/verifier/files"
PORT = "mlx5_0:1"
HOSTILE = '<b>"\\\x1b\n'


def node(host="n1", flaps=(), growth=None, effective=1.5e-254, serial="MT01", age=30, corrected=0):
    """Return a node with two recorded hours, of which the last had the growth."""
    growth = {"port_rcv_packets": 10**9, **(growth or {})}
    windows = (Window(3630, 3600), Window(30, 3600, growth, dict.fromkeys(growth, 30)))
    sensors = (Sensor("temperature", (61,)), Sensor("rx_power", (1.5, -0.5)))
    cable = Cable(PORT, True, "RS", BitErrors(5e-10, effective, None, 600), Transceiver(serial, "A 1", sensors))
    pci = PciErrors("0000:01:00.0", correctable={"total": corrected})
    reporters = tuple(HealthReporter(f"pci/0000:01:00.0/{port}", "tx", True, 2, 2) for port in (1, 2))
    found = facts(
        infiniband(),
        history=History((PortHistory(PORT, windows, flaps, 7200, age),), age=age),
        links=(Link(PORT, cables=(cable,)),),
        adapter_health=(AdapterHealth("mlx5_0", (pci,), uptime=10**8, reporters=reporters),),
    )
    return snapshot_file.as_json(found, "live").replace('"n1"', json.dumps(host))


@pytest.fixture
def check(tmp_path):
    def output(form, **changes):
        (tmp_path / "snapshot").write_text(node(**changes))
        _, out, errors = run("check", "--from", tmp_path / "snapshot", "--format", form)
        assert not errors
        return out

    return output


@pytest.fixture
def report(check, tmp_path):
    def output(form, *nodes):
        (tmp_path / "results").mkdir(exist_ok=True)
        for number, changes in enumerate(nodes):
            (tmp_path / f"results/n{number}.check.json").write_text(check("json", host=f"n{number}", **changes))
        _, out, errors = run("report", tmp_path / "results", "--format", form, "--verbose")
        assert not errors
        return out

    return output


def test_links_are_ranked_by_flaps_then_damage_then_loss(report):
    nodes = (
        {"growth": {"packet_seq_err": 10**7}},
        {"growth": {"symbol_error": 500}},
        {"growth": {"packet_seq_err": 10**7, "out_of_buffer": 10**7}},
        {"flaps": (Flap(age=99, drops=3), Flap(age=50, excuse="boot")), "serial": "MT03"},
        {"effective": 2e-9},
        {"flaps": (Flap(age=99),)},
    )
    ranked = json.loads(report("json", *nodes))["worst_links"]
    assert [link["host"] for link in ranked] == ["n3", "n5", "n4", "n1", "n0"]
    assert ranked[3]["per_hour"] == {"physical": 250}
    lines = report("text").partition("Worst links\n")[2].splitlines()
    assert lines[0] == "  n3 mlx5_0:1  3 flap(s) in the last day; cable MT03"
    assert lines[3] == "  n1 mlx5_0:1  250 physical errors an hour; cable MT01"
    assert ">n4</a><td>mlx5_0:1<td>bit error rate 2e-09 after FEC<td>MT01" in report("html")


def test_clean_links_leave_no_trace(report, check):
    noise = {"symbol_error": 2, "packet_seq_err": 900, "local_ack_timeout_err": 50, "rx_corrected_bits_phy": 10**8}
    clean = {"growth": noise, "flaps": (Flap(excuse="change"),)}
    assert "links" not in json.loads(check("json", **clean))["profile"]
    for form in ("text", "json", "html"):
        assert not re.search("(?i)worst.links", report(form, clean, {}))


def test_a_long_list_is_cut_and_a_serial_stays_text(report):
    text = report("text", *[{"effective": 1e-9, "serial": HOSTILE}] * 12)
    assert "Worst links (10 of 12 that are not clean)" in text
    assert (text.count("after FEC; cable"), "\x1b" in text, '<b>"' in report("html")) == (10, False, False)
    assert len(json.loads(report("json"))["worst_links"]) == 12


def samples(text):
    return dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))


def test_the_metrics_have_the_facts_figures(check):
    found = samples(check("prometheus", flaps=(Flap(drops=2),), growth={"symbol_error": 7, "port_rcv_errors": 1}))
    port = 'device="mlx5_0",port="1"'
    assert found[f"rdmakit_link_flaps{{{port}}}"] == "2"
    assert found[f'rdmakit_link_errors{{{port},kind="physical"}}'] == "8"
    assert found[f'rdmakit_link_bit_error_ratio{{{port},cable="{PORT}",stage="raw"}}'] == "5e-10"
    assert found[f'rdmakit_module_receive_power_dbm{{{port},cable="{PORT}"}}'] == "-0.5"
    assert found['rdmakit_health_errors_total{device="mlx5_0",reporter="tx"}'] == "4"
    assert {f"rdmakit_{name}" for name in METRICS} <= {name.partition("{")[0] for name in found}


@pytest.mark.slow
def test_promtool_accepts_the_metrics_and_each_rule_fires_alone(check, promtool, tmp_path):
    succeed(promtool, "check", "metrics", stdin=check("prometheus", serial=HOSTILE))

    def case(alert, text, growing=None):
        """Verdicts and findings are left out, since test_monitoring.py has their rules."""
        values = {name: f"{value}+0x20" for name, value in samples(text).items() if name[8:].startswith((*METRICS,))}
        values.update(growing or {})
        firing = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "20m"}
        expected = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
        return {
            "input_series": [{"series": name, "values": value} for name, value in values.items()],
            "interval": "1m",
            "promql_expr_test": [{**firing, "exp_samples": expected}],
        }

    healthy = check("prometheus", corrected=5000)
    (pcie,) = (name for name in samples(healthy) if "correctable" in name)
    symbols = 'node_infiniband_symbol_error_total{device="mlx5_0",port="1"}'
    cases = [
        case("", healthy, {symbols: "9000+1x20"}),
        case("RdmaSymbolErrors", healthy, {symbols: "0+20x20"}),
        case("RdmaPcieErrors", healthy, {pcie: "0+20x20"}),
        case("RdmaLinkFlapped", check("prometheus", flaps=(Flap(),))),
        case("RdmaBitErrors", check("prometheus", effective=1e-9)),
        case("RdmaHistoryStopped", check("prometheus", age=4000)),
    ]
    (tmp_path / "t.yml").write_text(json.dumps({"rule_files": [str(FILES / "alerts.yml")], "tests": cases}))
    assert "SUCCESS" in succeed(promtool, "test", "rules", tmp_path / "t.yml")


def node_exporters_metrics(folder):
    """Return what the real node_exporter makes of a real node's adapters."""
    sysfs = unpack("gpud-h100-sysfs/sysfs.tar.gz", folder / "node") / "sys"
    program = debian.unpack(folder, "bookworm", "prometheus-node-exporter") / "usr/bin/prometheus-node-exporter"
    address = f"127.0.0.1:{free_ports(1)[0]}"
    options = ("--collector.disable-defaults", "--collector.infiniband", f"--path.sysfs={sysfs}")
    with subprocess.Popen([program, *options, f"--web.listen-address={address}"]) as exporter:
        try:
            for _ in range(100):
                try:
                    return urllib.request.urlopen(f"http://{address}/metrics", timeout=30).read().decode()
                except OSError:
                    time.sleep(0.2)
        finally:
            exporter.terminate()
    raise AssertionError("node_exporter did not answer")


@pytest.mark.slow
def test_each_query_parses_and_names_only_metrics_that_exist(check, promtool, tmp_path):
    panels = json.loads((FILES / "dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$instance", ".+") for panel in panels for target in panel["targets"]]
    rules = [{"record": f"panel:query{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "r.yml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"{len(queries)} rules found" in succeed(promtool, "check", "rules", tmp_path / "r.yml")
    queries += [rule["expr"] for rule in yaml.safe_load((FILES / "alerts.yml").read_text())["groups"][0]["rules"]]
    exported = set(re.findall(r"(?m)^# TYPE (\S+)", check("prometheus") + node_exporters_metrics(tmp_path)))
    for query in queries:
        bare = re.sub(r"\{.*?\}|\[.*?\]|by \(.*?\)|\w+\(|\b(?:sum|count|or|bool)\b", " ", query)
        named = set(re.findall(r"\b[a-z_]\w+", bare))
        assert named
        assert named <= exported, query

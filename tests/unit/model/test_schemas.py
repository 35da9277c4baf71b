"""The JSON Schemas, judged by the jsonschema library. test_docs.py sees to it that docs/schemas has these."""

import json
from contextlib import suppress
from types import UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints

import pytest
import schemas
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from support import inventory
from support.captures import run
from support.clusters import run_mesh, write_cluster
from support.fabrics import fat_tree
from support.lab import ROOT
from support.nodes import facts, infiniband, roce

from rdmakit.base.errors import InputError
from rdmakit.base.frozen import defaults_of, is_record
from rdmakit.model import expectation, snapshot_file
from rdmakit.model.expectation import Expectation

SCHEMAS = schemas.all_schemas()
SAMPLES = ROOT / "tests/unit/samples"
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def closed(schema):
    """Return a schema that also refuses the keys that it does not describe."""
    if isinstance(schema, list):
        return list(map(closed, schema))
    if not isinstance(schema, dict):
        return schema
    inner = {key: closed(value) for key, value in schema.items()}
    return {**inner, "additionalProperties": False} if "properties" in schema else inner


def errors(schema, document):
    return [f"{error.json_path}: {error.message}" for error in Draft202012Validator(schema).iter_errors(document)]


def assert_described(kind, text):
    assert errors(closed(SCHEMAS[kind]), json.loads(text)) == []


@pytest.mark.parametrize("name", SCHEMAS)
def test_each_is_a_json_schema_and_only_an_expectation_may_be_empty(name):
    Draft202012Validator.check_schema(SCHEMAS[name])
    assert bool(errors(SCHEMAS[name], {})) == (name != "expectation")


@pytest.mark.parametrize("sample", ["check-1", "mesh-1", "expectation-1", "installed-expectation-1"])
def test_what_earlier_releases_stored_fits(sample):
    assert_described(sample.split("-")[-2], (SAMPLES / f"{sample}.json").read_text())


def test_what_check_diff_and_expect_write_fits(tmp_path):
    good, bad = tmp_path / "good", tmp_path / "bad"
    good.write_text(snapshot_file.as_json(facts(infiniband()), "live"))
    bad.write_text(snapshot_file.as_json(facts(infiniband(state="DOWN")), "live"))
    for snapshot in (good, bad, SAMPLES / "snapshot-1.json"):
        assert_described("check", run("check", "--from", snapshot, "--format", "json")[1])
        assert_described("diff", run("diff", good, snapshot, "--format", "json")[1])
    assert_described("expectation", run("expect", "--from", good)[1])


def test_what_fabric_and_report_write_fits(tmp_path):
    (tmp_path / "scan").write_text(fat_tree(2, 2, 2)[0])
    assert_described("fabric", run("fabric", "--topology", tmp_path / "scan", "--format", "json")[1])
    hosts = ["n1", "n2", "n3", "n4"]
    folder = write_cluster(tmp_path / "r", hosts, outcome=lambda *pair: "x" if 2 in pair[:2] else ".", absent=["n4"])
    trouble = {"links": [{"port": "mlx5_0:1", "flaps": 3, "hours": 24}]}
    result = json.loads((folder / "0.check.json").read_text())
    (folder / "0.check.json").write_text(json.dumps({**result, "profile": {**result["profile"], **trouble}}))
    report = run("report", folder, "--hosts", "n[1-4]", "--format", "json")[1]
    assert json.loads(report)["worst_links"]
    assert_described("report", report)


@pytest.mark.integration
def test_what_mesh_writes_fits():
    for _, output, _ in run_mesh({"n1": facts(roce()), "n2": facts(roce())}).values():
        assert_described("mesh", output)


@pytest.mark.parametrize("change", [{"verdict": "fine"}, {"kind": "mesh"}, {"schema": 2}, {"findings": [{}]}])
def test_a_damaged_result_does_not_fit(change):
    assert errors(SCHEMAS["check"], {**json.loads((SAMPLES / "check-1.json").read_text()), **change})


# Values that the reader's rules let through, by the key.
PLAUSIBLE = {
    **dict.fromkeys(("schema", "port", "count", "mtu", "min_width", "service_level", "traffic_class"), 1),
    "device": "mlx5_[0-7]",
    "expires": "2027-01-31",
    "library_folder": "/opt",
    "pci": "0000:0c:00.0",
    "address": "10.0.0.1/24",
    "gateway": "10.0.0.9",
    "via": "10.0.0.9",
    "to": "10.0.0.0/8",
    "pkeys": "0x8001",
}


def values(kind, key=""):
    origin, inner = get_origin(kind), get_args(kind)
    if origin is Literal:
        return st.sampled_from(inner)
    if origin in (Union, UnionType):
        return st.one_of(values(option, key) for option in inner)
    if origin is tuple:
        return st.lists(values(inner[0], key), max_size=2)
    if origin is dict:
        return st.dictionaries(st.sampled_from(["26", "MT_0000000838"]), values(inner[1], key), max_size=1)
    if is_record(kind):
        fields = {name: values(hint, name) for name, hint in get_type_hints(kind).items()}
        optional = {name: fields.pop(name) for name in defaults_of(kind)}
        return st.fixed_dictionaries(fields, optional=optional)
    if key in PLAUSIBLE and isinstance(PLAUSIBLE[key], kind):
        return st.just(PLAUSIBLE[key])
    return st.sampled_from({str: ["a", "b"], int: [0, 3], float: [400, 2.5], bool: [True, False]}.get(kind, [None]))


ANY_JSON = st.recursive(
    st.sampled_from([None, True, 0, 1, 1.0, -1, "", "a", "unlimited"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["device", "name", "pfc"]), inner),
    max_leaves=3,
)
# A key at a time, since the reader refuses most wholes for one key or another.
EXPECTATIONS = st.one_of(
    st.fixed_dictionaries({key: values(kind, key) | ANY_JSON})
    for key, kind in {**get_type_hints(Expectation), "$schema": str}.items()
)


def test_the_schema_takes_what_the_reader_takes():
    taken = set()

    @settings(seeded, max_examples=600)
    @given(EXPECTATIONS)
    def compare(document):
        with suppress(InputError):
            expectation.parse(document, "it")
            assert errors(SCHEMAS["expectation"], document) == []
            taken.update(document)

    compare()
    assert taken == set(SCHEMAS["expectation"]["properties"])


WHOLE = {
    "ports": [{"device": "mlx5_0", "min_rate": 400}],
    "interfaces": [{"name": "e0", "address": "10.0.0.1/24", "routes": [{"to": "10.1.0.0/16", "via": "10.0.0.9"}]}],
    "qos": {"pfc": [3]},
    "waivers": [{"check": "port.state", "subject": "*", "reason": "RMA", "expires": "2027-01-31"}],
}


def records_in(value):
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from records_in(item)
    if isinstance(value, dict):
        yield value


@seeded
@given(st.data())
def test_the_schema_refuses_a_misspelt_key_at_any_depth(data):
    document = json.loads(json.dumps(WHOLE))
    assert errors(SCHEMAS["expectation"], document) == []
    record = data.draw(st.sampled_from(list(records_in(document))))
    key = data.draw(st.sampled_from(sorted(record)))
    at = data.draw(st.integers(0, len(key)))
    record[f"{key[:at]}z{key[at:]}"] = record[key]
    assert errors(SCHEMAS["expectation"], document)


def test_an_expectation_may_name_its_schema_in_a_file_and_in_the_inventory(tmp_path):
    linked = {"$schema": "expectation.schema.json", **WHOLE}
    (tmp_path / "expect.json").write_text(json.dumps(linked))
    assert expectation.read(str(tmp_path / "expect.json")) == expectation.parse(WHOLE, "it")
    assert inventory.settings(expect=linked) == inventory.settings(expect=WHOLE)


def test_ansible_doc_has_each_key_of_the_expectation_and_an_example_that_loads():
    spec = yaml.safe_load((ROOT / "roles/verifier/meta/argument_specs.yml").read_text())
    text = " ".join(spec["argument_specs"]["main"]["options"]["rdmakit_expect"]["description"])
    keys = {*get_type_hints(Expectation), *get_type_hints(expectation.ExpectedPort)}
    assert {key for key in keys if f"`{key}`" not in text} == {"schema", "managed", "software"}  # The roles set those.
    assert expectation.parse(yaml.safe_load(text.split("Example: `")[1].split("`")[0]), "it").ports[0].count == 8

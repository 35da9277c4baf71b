"""Files that cannot be read are refused with the cause, and soon."""

import gzip
import lzma
import time

import pytest
from support.captures import run

from rdmakit.base.files import MIB

READERS = {
    "snapshot": ("check", "--from"),
    "topology": ("fabric", "--topology"),
    "expectation": ("check", "--root", "FOLDER", "--expect"),
}


def refusal(folder, what, data):
    (folder / "sys/class/infiniband").mkdir(parents=True)
    (folder / "file").write_bytes(data)
    code, _, err = run(*(folder if word == "FOLDER" else word for word in READERS[what]), folder / "file")
    assert code == 2
    return err


@pytest.mark.parametrize("what", READERS)
@pytest.mark.parametrize(("pack", "command"), [(gzip.compress, "zcat"), (lzma.compress, "xzcat")])
def test_a_packed_file_is_refused_with_what_to_type(tmp_path, what, pack, command):
    assert f"Unpack it first: {command} FILE" in refusal(tmp_path, what, pack(b"{}"))


@pytest.mark.parametrize("title", [b"Node 7", b"[root@n1 ~]# rdmakit snapshot", b"$ cat a\r\n"])
def test_a_title_above_json_is_named_as_the_cause(tmp_path, title):
    assert "title or prompt above" in refusal(tmp_path, "snapshot", title + b'\n{"kind": "snapshot"}')


def test_an_endless_number_is_refused_in_our_words(tmp_path):
    assert "limit of 100 digits" in refusal(tmp_path, "expectation", b'{"traffic_class": %s}' % (b"9" * 100_000))


@pytest.mark.parametrize(
    ("what", "start", "filler", "words"),
    [
        ("snapshot", b'{"kind":"snapshot","schema":1,"facts":[', b"{},", "limit of 2,000,000"),
        ("topology", b"", b"\n", "has no links"),
        ("topology", b"", b"devid=\n", "has no links"),
    ],
)
def test_a_large_malformed_file_is_refused_without_being_parsed(tmp_path, what, start, filler, words):
    began = time.process_time()
    assert words in refusal(tmp_path, what, start + filler * (30 * MIB // len(filler)))
    assert time.process_time() - began < 3

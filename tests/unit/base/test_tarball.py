"""Unpacking a tarball from elsewhere."""

import gzip
import io
import lzma
import os
import subprocess
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rdmakit.base import tarball
from rdmakit.base.errors import InputError


def member(name, kind=tarfile.REGTYPE, data=b"", form=tarfile.GNU_FORMAT, **fields):
    header = tarfile.TarInfo(name)
    header.type, header.size = kind, len(data)
    for key, value in fields.items():
        setattr(header, key, value)
    return header.tobuf(form) + data + bytes(-len(data) % 512)


def unpack(folder, *members, pack=gzip.compress, end=bytes(1024)):
    (folder / "in").mkdir()
    (folder / "archive").write_bytes(pack(b"".join(members) + end))
    tarball.unpack(str(folder / "archive"), str(folder / "in"), lambda parts: parts[:1] != ("logs",))
    return folder / "in"


@pytest.mark.parametrize(("form", "packer"), [("gnu", "-z"), ("posix", "-J"), ("ustar", "--no-auto-compress")])
def test_what_tar_packs_comes_out_the_same(tmp_path, form, packer):
    deep = tmp_path / "tree" / ("d" * 90) / ("é" * 20)
    deep.mkdir(parents=True)
    (deep / "file").write_bytes(os.urandom(3 << 19))
    (deep / "absolute").symlink_to("/etc/hostname")
    (deep / "upward").symlink_to("../../../..")
    (tmp_path / "tree/one").write_text("1")
    os.link(tmp_path / "tree/one", tmp_path / "tree/two")
    subprocess.run(["tar", "-c", packer, f"--format={form}", "-f", "../packed", "."], cwd=tmp_path / "tree", check=True)
    (tmp_path / "out").mkdir()
    tarball.unpack(str(tmp_path / "packed"), str(tmp_path / "out"), lambda _: True)
    assert subprocess.run(["diff", "-r", "--no-dereference", "tree", "out"], cwd=tmp_path, check=False).returncode == 0


UP = member("link", tarfile.SYMTYPE, linkname="..")
TO_FILE = member("link", tarfile.SYMTYPE, linkname="../precious")
PAX = tarfile.PAX_FORMAT
REFUSED = {
    "upward": ([member("a/../../precious", data=b"x")], "leads out"),
    "upward in pax": ([member("a", form=PAX, pax_headers={"path": "../precious"})], "leads out"),
    "upward among logs": ([member("logs/../../precious")], "leads out"),
    "absolute": ([member("/rdmakit-no-such-folder/file")], "leads out"),
    "through a linked folder": ([UP, member("link/precious", data=b"x")], "through a link"),
    "a folder over a link": ([UP, member("link", tarfile.DIRTYPE), member("link/new")], "through a link"),
    "through a linked file": ([TO_FILE, member("link", data=b"x")], "through a link"),
    "through a hard link": ([member("a"), member("b", tarfile.LNKTYPE, linkname="a"), member("b")], "through a link"),
    "hard link upward": ([member("b", tarfile.LNKTYPE, linkname="../precious")], "leads out"),
    "hard link by a link": ([UP, member("b", tarfile.LNKTYPE, linkname="link/precious")], "none of its files"),
    "device": ([member("etc/disk", tarfile.BLKTYPE)], "device node 'etc/disk'"),
    "sparse": ([member("a", tarfile.GNUTYPE_SPARSE)], "sparse file"),
    "sparse in pax": ([member("a", form=PAX, pax_headers={"GNU.sparse.major": "1"})], "sparse file"),
    "bomb": ([member("logs/zeros", size=1 << 30)], "more than 256 MiB"),
    "bomb in pax": ([member("a", form=PAX, pax_headers={"size": str(1 << 40)})], "more than 256 MiB"),
    "negative size": ([member("a", size=-512)], "negative size"),
    "huge header": ([member("a", tarfile.XHDTYPE, size=100 << 20)], "extended header above the limit"),
    "huge name": ([member("n" * 100_000)], "extended header above the limit"),
    "endless headers": ([member("a", tarfile.XHDTYPE)] * 100, "without a member"),
    "header of no length": ([member("a", tarfile.XHDTYPE, b"0 a=b\n"), member("a")], "cannot be read"),
    "deep": ([member("a/" * 65)], "deeper than the limit"),
    "no tarball": ([b"CA 'mlx5_0'\n" * 99], "not a folder or a tarball"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_harmful_archive_is_refused_and_touches_nothing_outside(tmp_path, name):
    members, words = REFUSED[name]
    (tmp_path / "precious").write_text("kept")
    with pytest.raises(InputError, match=words):
        unpack(tmp_path, *members)
    assert sorted(os.listdir(tmp_path)) == ["archive", "in", "precious"]
    assert ((tmp_path / "precious").read_text(), (tmp_path / "precious").stat().st_nlink) == ("kept", 1)


@pytest.mark.parametrize("members", [[member("logs/a")] * 101, [member(f"{top}/" + "a/" * 60 + "a") for top in "xy"]])
def test_members_are_counted_and_so_are_the_folders_that_they_imply(tmp_path, monkeypatch, members):
    monkeypatch.setattr(tarball, "LEAST_MEMBERS", 100)
    with pytest.raises(InputError, match="more than 100 members"):
        unpack(tmp_path, *members)


def test_only_what_is_written_counts_against_the_limit_for_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(tarball, "MOST_KEPT_BYTES", 10)
    with pytest.raises(InputError, match="logs apart"):
        unpack(tmp_path, member("logs/a", data=bytes(99)), member("a", data=bytes(10)), member("b", data=b"x"))
    assert os.listdir(tmp_path / "in") == ["a"]


def test_the_nodes_that_sos_copies_are_passed_over_and_no_mode_is_dangerous(tmp_path):
    nodes = member("sos/dev/null", tarfile.CHRTYPE), member("sos/var/pipe", tarfile.FIFOTYPE)
    folder = unpack(tmp_path, *nodes, member("shut", tarfile.DIRTYPE, mode=0), member("shut/a", mode=0o6077))
    assert [path.name for path in folder.rglob("*")] == ["shut", "a"]
    assert (folder / "shut/a").stat().st_mode & 0o7622 == 0o600


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, bytes])
@pytest.mark.parametrize("name", ["a", "logs/a"])
def test_an_archive_that_is_cut_short_is_refused(tmp_path, compress, name):
    with pytest.raises(InputError, match="cut short"):
        unpack(tmp_path, member(name, data=os.urandom(9000)), pack=lambda data: compress(data)[:5000])


def test_an_archive_that_is_cut_between_two_members_is_refused(tmp_path):
    with pytest.raises(InputError, match="cut short"):
        unpack(tmp_path, member("a"), pack=bytes, end=b"")


def test_a_wrong_checksum_is_noticed(tmp_path):
    with pytest.raises(InputError, match="damaged"):
        unpack(tmp_path, member("a"), pack=lambda data: gzip.compress(data)[:-8] + bytes(8))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from([gzip.compress, lzma.compress, bytes]), st.integers(0, 4000), st.binary(min_size=1, max_size=4))
def test_damage_anywhere_gives_the_files_or_a_clear_error(tmp_path_factory, compress, place, junk):
    def damaged(data):
        packed = io.BytesIO(compress(data))
        packed.seek(place % len(packed.getvalue()))
        packed.write(junk)
        return packed.getvalue()

    folder = tmp_path_factory.mktemp("damage")
    try:
        unpack(folder, member("é" * 60, data=b"x", form=PAX), UP, pack=damaged)
    except InputError as error:
        assert "archive" in str(error)  # noqa: PT017
    assert sorted(os.listdir(folder)) == ["archive", "in"]

"""What a repair moves or changes is kept, and comes back."""

import json
import os

import pytest
from support.captures import write

from rdmakit.actions.originals import Originals


def described(path):
    status = os.lstat(path)
    return path.read_text(), status.st_uid, status.st_gid, oct(status.st_mode)


@pytest.fixture
def file(tmp_path):
    path = write(tmp_path, {"usr/astray/verbs.h": "theirs"}) / "usr/astray/verbs.h"
    if os.geteuid() == 0:
        os.chown(path, 1234, 4321)
    path.chmod(0o4750)
    return path


@pytest.fixture
def originals(tmp_path):
    return Originals(str(tmp_path / "quarantine"))


def test_a_moved_file_keeps_its_owner_and_mode_there_and_back(file, originals, tmp_path):
    before, home = described(file), tmp_path / "usr/home/verbs.h"
    originals.move(str(file), str(home))
    assert (described(home), file.exists()) == (before, False)
    assert (originals.put_back(), described(file), home.exists()) == ([], before, False)


@pytest.mark.parametrize("edited_again", [False, True])
def test_a_changed_file_comes_back_unless_the_site_has_changed_it_since(file, originals, edited_again):
    before = described(file)
    with originals.changing([str(file)]):
        file.write_text("ours")
    if edited_again:
        file.write_text("theirs again")
    left = originals.put_back()
    assert (len(left), file.read_text()) == ((1, "theirs again") if edited_again else (0, "theirs"))
    assert edited_again or described(file) == before


def test_a_repair_that_fails_gives_the_file_back(file, originals):
    def repair():
        with originals.changing([str(file)]):
            file.unlink()
            raise OSError

    before = described(file)
    with pytest.raises(OSError, match=r"^$"):
        repair()
    assert described(file) == before


def test_a_mode_that_was_opened_is_closed_again(file, originals):
    originals.open_up(str(file))
    assert file.stat().st_mode & 0o7777 == 0o4755
    originals.put_back()
    assert file.stat().st_mode & 0o7777 == 0o4750


def test_the_quarantine_of_the_first_release_is_put_back(tmp_path, originals):
    path, folder = tmp_path / "usr/local/lib/libibverbs.so.1", "quarantine/20260101T000000-x"
    write(tmp_path, {f"{folder}{path}": "old", f"{folder}/moves.jsonl": json.dumps([str(path), ""]) + "\n"})
    assert (originals.put_back(), path.read_text()) == ([], "old")

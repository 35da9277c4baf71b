"""One lab for the whole run. It is installed once; every test starts from a saved state."""

import os
import shutil
from pathlib import Path

import pytest
from support.lab import Lab


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    # RDMAKIT_TEST_LAB names a lab folder to keep, so that its `bare` and `installed` states serve the next run too.
    kept = os.environ.get("RDMAKIT_TEST_LAB")
    lab = Lab(Path(kept) if kept else tmp_path_factory.mktemp("lab"))
    try:
        if not (lab.home / "saved/bare").exists():
            lab("up", "--nodes", "2")
            lab("save", "bare")
        yield lab
    finally:
        lab("down")
        if not kept:
            shutil.rmtree(lab.home)


@pytest.fixture(scope="session")
def first_site(lab):
    lab("restore", "bare")
    play = lab.play("site").succeeded()
    lab("save", "installed")
    return play


@pytest.fixture
def bare(lab):
    lab("restore", "bare")
    return lab


@pytest.fixture
def installed(lab, request):
    if not (lab.home / "saved/installed").exists():
        request.getfixturevalue("first_site")
    lab("restore", "installed")
    return lab

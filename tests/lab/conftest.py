"""One lab for the whole run. It is installed once; every test starts from a saved state."""

import os
import shutil
from pathlib import Path

import pytest
from support.lab import Lab


@pytest.fixture(scope="session")
def lab_folder(tmp_path_factory):
    """RDMAKIT_TEST_LAB names a folder to keep, so that the saved states in it serve the next run too."""
    kept = os.environ.get("RDMAKIT_TEST_LAB")
    folder = Path(kept) if kept else tmp_path_factory.mktemp("labs")
    folder.mkdir(exist_ok=True)
    yield folder
    if not kept:
        shutil.rmtree(folder)


@pytest.fixture(scope="session")
def labs(lab_folder):
    """Yield a function that gives the lab of a shape, with a saved state `bare`. Only one lab runs at a time."""
    made = {}

    def get(suite="bookworm", nodes=2, rails=1, system=()):
        lab = made.setdefault((suite, nodes, rails), Lab(lab_folder / f"{suite}-{nodes}x{rails}"))
        for other in made.values():
            if other is not lab:
                other("down")
        return lab.boot(*(system or ("--suite", suite)), "--nodes", nodes, "--rails", rails)

    try:
        yield get
    finally:
        for lab in made.values():
            lab("down")


@pytest.fixture(scope="session")
def first_site(labs):
    lab = labs()
    lab("restore", "bare")
    play = lab.play("site").succeeded()
    lab("save", "installed")
    return play


@pytest.fixture
def bare(labs):
    lab = labs()
    lab("restore", "bare")
    return lab


@pytest.fixture
def installed(labs, request):
    lab = labs()
    if not (lab.home / "saved/installed").exists():
        request.getfixturevalue("first_site")
    lab("restore", "installed")
    return lab

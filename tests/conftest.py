import sys

import pytest
from support import artefacts, debian
from support.lab import ROOT, succeed


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    succeed(sys.executable, ROOT / "scripts/dist.py", folder)
    return folder


@pytest.fixture(scope="session", params=artefacts.WAYS)
def installation(request, dist, tmp_path_factory):
    return request.param, *artefacts.install(request.param, dist, tmp_path_factory.mktemp(request.param))


def pytest_collection_modifyitems(items):
    """Quick tests first, so that a slip shows before any guest has booted."""
    items.sort(key=lambda item: "tests/lab" in str(item.path))


@pytest.fixture(scope="session")
def promtool(tmp_path_factory):
    """Unpacked, since installing Debian 12's package would start a server."""
    return debian.unpack(tmp_path_factory.mktemp("prometheus"), "bookworm", "prometheus") / "usr/bin/promtool"

"""The suite, and the fixture `rdma`: the result of `rdmakit check` on a testinfra host."""

from __future__ import annotations

import base64
import json
import textwrap
from typing import Any

import pytest

from ..base import pyz
from ..checks.registry import LAYERS
from ..model.findings import Result
from ..model.result_file import sound_result
from ..output.text import as_text

__all__ = ["rdma", "test_rdma_is_ready", "test_rdma_layer"]

_ARGUMENT_CHARACTERS = 60000  # A command must fit into one argument of the shell's.
_CHECK = "check --format json"


def _run(host: Any) -> Any:
    if host.run("test -x /usr/local/bin/rdmakit").rc == 0:
        return host.run(f"/usr/local/bin/rdmakit {_CHECK}")
    folder = host.check_output("mktemp -d")
    try:
        for part in textwrap.wrap(base64.b64encode(pyz.zipapp()).decode(), _ARGUMENT_CHARACTERS):
            host.check_output("printf %%s %s | base64 -d >>%s/rdmakit.pyz", part, folder)
        return host.run(f"/usr/bin/python3 -I %s/rdmakit.pyz {_CHECK}", folder)
    finally:
        host.run("rm -rf %s", folder)


@pytest.fixture(scope="module")
def rdma(host: Any) -> Result:
    """A host without rdmakit gets a copy for the time of the check."""
    done = _run(host)
    try:
        return sound_result(json.loads(done.stdout))
    except ValueError:
        raise RuntimeError(f"rdmakit check gave no result (exit {done.rc}): {done.stderr.strip()}") from None


def test_rdma_is_ready(rdma: Result) -> None:
    assert rdma.verdict == "ready", as_text(rdma)


@pytest.mark.parametrize("layer", LAYERS)
def test_rdma_layer(rdma: Result, layer: str) -> None:
    findings = [found for found in rdma.findings if found.layer == layer]
    faults = [
        found for found in findings if found.status == "fail" or (found.status == "unknown" and not found.advisory)
    ]
    assert not faults, "\n".join(
        "\n".join((f"{found.check} {found.subject}: {found.cause or found.observed} {found.fix}", *found.commands))
        for found in faults
    )
    if not any(found.status in ("pass", "warn") for found in findings):
        pytest.skip("it does not apply, or a fault in a lower layer blocks it")

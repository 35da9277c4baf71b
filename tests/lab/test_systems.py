"""The scenario on the other Debian releases. Each run also takes another artefact, installed outside the checkout."""

import pytest
from support import artefacts
from support.lab import succeed

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("suite", "way", "ansible"), [("bullseye", "galaxy", "ansible-core~=2.16.0"), ("trixie", "git", "ansible-core")]
)
def test_site_converges_and_lasts_across_a_reboot(labs, suite, way, ansible, dist, tmp_path):
    commands, env = artefacts.install(way, dist, tmp_path, ansible)
    lab = labs(suite, nodes=1)
    lab("restore", "bare")
    play = lab.play("site", bin_folder=commands, env=env)
    lab("save", "installed")
    assert "n1: READY  (check" in play.succeeded().output
    assert (
        lab.play("site", "--skip-tags", "verify", bin_folder=commands, env=env).succeeded().count("n1", "changed") == 0
    )
    lab.reboot("n1")
    report = lab.check("n1", "--strict", "--user", "u")
    assert (report.code, report.checks("skip")) == (0, []), report
    if way != "galaxy":
        assert "READY" in succeed(
            commands / "rdmalab", "ssh", "n1", "--", "rdmakit", "check", env=lab.env, cwd=tmp_path
        )

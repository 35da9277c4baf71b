import pytest
from support.nodes import facts, having, judge, only, roce

from rdmakit.checks.limits import governing_rule
from rdmakit.facts import limits
from rdmakit.facts.model import UNLIMITED, Account, Unit
from rdmakit.facts.tree import Tree
from rdmakit.frozen import replace

ANNA = Account("anna", 1200, {"anna": 1200, "hpc": 500})


def read(tmp_path, text, sshd="@include common\n"):
    for name, content in {
        "security/limits.conf": text,
        "pam.d/sshd": sshd,
        "pam.d/common": "session required pam_limits.so",
    }.items():
        (tmp_path / "etc" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "etc" / name).write_text(content)
    return replace(limits.read(Tree(str(tmp_path))), inherited=8192, exempt=True)


@pytest.mark.parametrize(
    ("text", "kib"),
    [
        ("anna - memlock 64\n* - memlock unlimited", 64),
        ("* - memlock 1\n@hpc - memlock 2\n* - memlock 3", 2),
        ("* - memlock 1\r\n* - memlock infinity # why not\r\n", UNLIMITED),
        ("* soft memlock unlimited\n* hard memlock 128", 128),
        ("* - memlock 5\n1000:2000 - memlock 7\nbob - memlock 1\nanna - nofile 1", 7),
    ],
)
def test_the_rule_that_pam_would_apply_is_found(tmp_path, text, kib):
    assert governing_rule(read(tmp_path, text).rules, ANNA).kib == kib


def test_the_systems_default_for_logins_is_a_warning_until_more_is_expected(tmp_path):
    found = facts(roce(), limits=read(tmp_path, ""))
    assert only(judge(found), "warn").check == "limits.memlock"
    assert only(judge(found, {"min_memlock_kib": "unlimited"}), "fail").repair_tag == "limits"


def test_a_hard_limit_alone_does_not_raise_a_login(tmp_path):
    assert (
        judge(facts(roce(), limits=read(tmp_path, "* hard memlock unlimited")), {"min_memlock_kib": 65536}).verdict
        == "not-ready"
    )


def test_rules_that_sshd_never_applies_do_not_count(tmp_path):
    found = facts(roce(), limits=read(tmp_path, "* - memlock unlimited", sshd="session required pam_unix.so"))
    assert "pam_limits" in only(judge(found, {"min_memlock_kib": "unlimited"}), "fail").fix


def test_a_unit_that_still_runs_with_its_old_limit_is_not_ready():
    unit = Unit("slurmd.service", True, UNLIMITED, 77, 8192)
    assert "prlimit --pid 77" in only(judge(facts(roce(), units=(unit,)), {"units": ["slurmd"]}), "fail").fix


def waived(expires, level="passive"):
    waiver = {"check": "port.state", "subject": "mlx5_*", "reason": "cable on order", "expires": expires}
    return judge(facts(roce(state="DOWN")), {"waivers": [waiver]}, today="2027-01-31", level=level)


def test_a_waiver_holds_through_its_last_day_and_stays_visible():
    assert "cable on order" in only(waived("2027-01-31"), "warn").observed
    assert not having(waived("2027-01-31"), "fail")
    assert "expired on 2027-01-30" in only(waived("2027-01-30"), "fail").observed


def test_no_waiver_makes_a_node_ready_on_which_no_data_moved():
    assert waived("2027-01-31", "quick").verdict == "unknown"

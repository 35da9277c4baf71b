import pytest

from rdmakit.base.errors import InputError
from rdmakit.facts import rdma_users
from rdmakit.facts.tree import Tree
from rdmakit.model.upgrade_progress import Package
from rdmakit.upgrade.rollout import Host, arrange, partner
from rdmakit.upgrade.steps import is_diskless, stack_of

MANAGERS = [Host("sm1", "planned", True), Host("sm2", "planned", True)]


def test_subnet_managers_go_one_by_one_and_are_no_canary():
    hosts = [*MANAGERS, Host("a", None), Host("b", "planned"), Host("c", "planned"), Host("d", "planned")]
    assert arrange(hosts, last_manager=False) == {"canary": ["b"], "alone": ["sm1", "sm2"], "batches": ["c", "d"]}


def test_the_only_subnet_manager_is_refused():
    with pytest.raises(InputError, match="sm1 runs the only subnet manager"):
        arrange([MANAGERS[0], Host("a", "planned")], last_manager=False)
    assert arrange(MANAGERS[:1], last_manager=True)["canary"] == ["sm1"]


def test_a_manager_of_another_fabric_is_no_standby_and_one_on_a_switch_is():
    with pytest.raises(InputError, match="sm1 runs the only subnet manager"):
        arrange([Host("sm1", "planned", True, standby=False), MANAGERS[1]], last_manager=False)
    assert arrange([Host("sm1", "planned", True, standby=True)], last_manager=False)["canary"] == ["sm1"]


def test_only_whole_names_are_the_stacks():
    strangers = ("opensmtpd", "passwordmaker-cli", "site-rdma-tool", "libibus-1.0-5", "docker.io")
    own = ["ibverbs-providers", "libibnetdisc5t64", "librdmacm-utils", "opensm-libs", "rdma-core-devel"]
    assert stack_of([Package(name, "1") for name in (*strangers, *own)]) == own


def test_what_an_earlier_run_left_comes_first():
    hosts = [Host("a", "planned"), Host("b", "rolled-back"), Host("c", "upgrading")]
    assert arrange(hosts, last_manager=False) == {"canary": ["c"], "alone": ["b"], "batches": ["a"]}


def test_the_partner_is_among_the_most_trusted_outside_the_batch():
    trust = {"a": 3, "b": 3, "c": 2, "x": 3, "y": 0}
    assert [partner(host, ["x", "y"], trust, trust.get) for host in "xy"] == ["a", "b"]
    assert partner("x", ["x"], "xy", {"x": 3, "y": 0}.get) is None


def test_the_firmware_updater_is_never_upgraded_unasked():
    installed = [Package(name, "1") for name in ("bash", "libibverbs1", "mlnx-fw-updater", "mlnx-ofed-kernel-dkms")]
    assert stack_of(installed) == ["libibverbs1", "mlnx-ofed-kernel-dkms"]


def test_mounts_over_rdma_and_a_root_in_memory_are_seen(tmp_path):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/mounts").write_text(
        "tmpfs / tmpfs rw 0 0\n10.0.0.9@o2ib:/fs /scratch lustre rw 0 0\n10.0.0.9@tcp:/fs /old lustre rw 0 0\n"
        "s:/home /home nfs4 rw,proto=rdma,port=20049 0 0\ns:/rdma /opt nfs4 rw,proto=tcp 0 0\n"
        "cgroup /sys/fs/cgroup/rdma cgroup rw,rdma 0 0\n"
    )
    tree = Tree(str(tmp_path))
    assert (rdma_users.find(tree), is_diskless(tree)) == (["the lustre mount /scratch", "the nfs4 mount /home"], True)

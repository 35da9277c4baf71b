"""What a process is given is read as the kernel shows it, and only what is unusual becomes a suspect."""

import os
import resource
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rdmakit.facts import mounts, surroundings
from rdmakit.facts.tree import Tree
from rdmakit.knowledge.processes import RESOURCES
from rdmakit.model.facts import UNLIMITED, Line
from rdmakit.model.inquiry import Surroundings, Suspect

SEEDED = settings(derandomize=True, deadline=None, max_examples=50, database=None)
NODE, LIBRARY = "/dev/infiniband/uverbs0", "/usr/lib64/libibverbs.so.1"
USUAL_MOUNTS = """\
/dev/sda1 / xfs rw,relatime 0 0
sysfs /sys sysfs rw,nosuid,nodev,noexec,relatime 0 0
devtmpfs /dev devtmpfs rw,nosuid,noexec,mode=755 0 0
tmpfs /dev/shm tmpfs rw,nosuid,nodev 0 0
/dev/sda2 /usr xfs ro,nodev 0 0
server:/apps /opt/apps nfs4 ro,nosuid,nodev 0 0
"""


def cat(variables, before=()):
    done = subprocess.run([*before, "/bin/cat", *surroundings.FILES], env=variables, capture_output=True, check=True)
    return done.stdout.decode(errors="surrogateescape")


def tree_of(folder, files):
    for path, text in files.items():
        file = folder / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return Tree(str(folder))


@pytest.fixture(scope="module")
def printed():
    return cat({"MLX5_SHUT_UP_BF": "1"})


def test_cat_shows_the_user_limits_and_cgroups_that_it_inherits(printed):
    seen = surroundings.parse(printed)
    assert (seen.uid, seen.groups) == (os.geteuid(), (os.getegid(), *os.getgroups()))
    assert seen.limits == {name: resource.getrlimit(getattr(resource, f"RLIMIT_{name.upper()}")) for name in RESOURCES}
    assert seen.variables == {"MLX5_SHUT_UP_BF": "1"}
    with open("/proc/self/cgroup") as listed:
        assert set(seen.cgroups.values()) == {line.rstrip("\n").split(":", 2)[2] for line in listed}


def test_a_limit_that_a_shell_lowered_is_a_suspect():
    seen = surroundings.parse(cat({}, ["/bin/sh", "-c", 'ulimit -S -n 20; exec "$@"', "sh"]))
    assert seen.limits["nofile"] == (20, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    assert Suspect("limit", "nofile", "20") in surroundings.suspects(seen)


@SEEDED
@given(
    st.dictionaries(
        st.text("ABLMax_%", min_size=1, max_size=6),
        st.lists(st.sampled_from(("=", "\n", " ", "é", "\udcff", "Uid:\t1\t1", "Max open files 1 1", "0::/"))).map(
            "".join
        ),
        max_size=4,
    )
)
def test_any_variables_come_back_whole_and_change_nothing_else(printed, variables):
    seen, plain = surroundings.parse(cat(variables)), surroundings.parse(printed)
    assert seen.variables == variables
    assert (seen.uid, seen.limits, seen.cgroups) == (plain.uid, plain.limits, plain.cgroups)


@SEEDED
@given(st.text())
def test_what_a_profile_prints_first_is_passed_over(printed, greeting):
    assert surroundings.parse(greeting + printed) == surroundings.parse(printed)


@SEEDED
@given(st.floats(0, 1))
def test_output_that_is_cut_short_gives_no_other_user_or_variable(printed, share):
    seen = surroundings.parse(printed[: int(len(printed) * share)])
    assert seen is None or (seen.uid == os.geteuid() and seen.variables in ({}, {"MLX5_SHUT_UP_BF": "1"}))


def test_a_login_that_is_refused_has_no_surroundings():
    assert surroundings.parse("This account is currently not available.\n") is None


def test_usual_limits_and_variables_are_no_suspects():
    seen = Surroundings(
        limits={"memlock": (65536, 65536), "nofile": (1024, 4096), "as": (UNLIMITED, UNLIMITED)},
        variables={"PATH": "/bin", "LC_ALL": "C", "LD_LIBRARY_PATH": "/opt/lib"},
    )
    assert list(surroundings.suspects(seen)) == [Suspect("variable", "LD_LIBRARY_PATH", "/opt/lib")]


def test_rdma_limits_of_a_cgroup_and_those_above_come_lowest_first(tmp_path):
    """The lines are those of the kernel's cgroup-v2.rst."""
    job, above = "/sys/fs/cgroup/slurm/job_1/rdma.max", "/sys/fs/cgroup/slurm/rdma.max"
    files = {
        job: "mlx5_0 hca_handle=max hca_object=max \nocrdma1 hca_handle=3 hca_object=max \n",
        above: "mlx4_0 hca_handle=2 hca_object=2000 \n",
        "/sys/fs/cgroup/slurm/job_2/rdma.max": "mlx4_0 hca_handle=0 hca_object=0 \n",
    }
    assert list(surroundings.cgroup_limits(tree_of(tmp_path, files), {"": "/slurm/job_1"}, "rdma")) == [
        Suspect("cgroup", above, "mlx4_0 hca_handle=2 hca_object=2000"),
        Suspect("cgroup", job, "ocrdma1 hca_handle=3 hca_object=max"),
    ]


@pytest.mark.parametrize(
    ("cgroups", "file", "unlimited"),
    [
        ({"": "/job"}, "/sys/fs/cgroup/job/memory.max", "max"),
        ({"": "/other", "memory": "/job"}, "/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "9223372036854771712"),
    ],
)
def test_a_memory_limit_is_told_from_none_in_either_version(tmp_path, cgroups, file, unlimited):
    assert not list(surroundings.cgroup_limits(tree_of(tmp_path, {file: unlimited}), cgroups, "memory"))
    limited = tree_of(tmp_path, {file: "8388608\n"})
    assert list(surroundings.cgroup_limits(limited, cgroups, "memory")) == [Suspect("cgroup", file, "8388608")]


def mount_suspects(folder, line, library=LIBRARY, fstab=""):
    tree = tree_of(folder, {"/proc/self/mounts": USUAL_MOUNTS + line, "/etc/fstab": fstab})
    return list(mounts.suspects(tree, [NODE], [library], ["/etc/libibverbs.d", "/sys/class/infiniband"]))


@pytest.mark.parametrize("library", [LIBRARY, "/opt/apps/lib/libibverbs.so.1"])
def test_the_usual_mounts_and_a_sites_software_tree_are_no_suspects(tmp_path, library):
    assert mount_suspects(tmp_path, "tmpfs /dev/infini tmpfs rw,nodev 0 0", library) == []


def test_nodev_over_a_node_is_a_suspect_with_its_line_of_fstab(tmp_path):
    entry = "devtmpfs /dev devtmpfs nodev 0 0"
    assert mount_suspects(tmp_path, entry, fstab=f"# hardening\n{entry}\n") == [
        Suspect("mount-option", "/dev", "nodev", Line("/etc/fstab", 2, entry))
    ]


def test_noexec_is_found_where_the_mount_point_has_a_space(tmp_path):
    found = mount_suspects(tmp_path, r"/dev/sdb /srv/my\040apps ext4 rw,noexec 0 0", "/srv/my apps/libibverbs.so.1")
    assert found == [Suspect("mount-option", "/srv/my apps", "noexec")]


@pytest.mark.parametrize("point", ["/dev/infiniband", "/etc/libibverbs.d", "/sys/class/infiniband", LIBRARY])
def test_a_mount_that_covers_a_path_is_a_suspect(tmp_path, point):
    assert mount_suspects(tmp_path, f"none {point} tmpfs rw 0 0") == [Suspect("mount", point, "none, tmpfs")]

"""The parts of `check --pid` that need no container. tests/lab/test_containers.py enters real ones."""

import ast
import fcntl
import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

import rdmakit
from rdmakit.base.errors import InputError
from rdmakit.facts.tree import Tree
from rdmakit.node.process import becoming, judging, target, visit

COPY_AND_ASK = """
import sys
from rdmakit.node.process import python_copy, visit
visit.import_all_that_may_be_needed()
python_copy.PythonCopy().run("rdmakit.node.workload", sys.argv[1], {"RDMAV_DRIVERS": "rxe"})
"""
COPY_AND_LOOK_INSIDE = """
import os, sys
vars(os).pop("memfd_create", None)  # As in conda's Python.
sys.path.insert(0, sys.argv[1])
import inside
from rdmakit.node.process import python_copy, visit
visit.import_all_that_may_be_needed()
python_copy.PythonCopy().run("inside", "", {})
"""
INSIDE = """
def answer(request):
    import ctypes, sys
    import rdmakit.node.neighbours, rdmakit.node.workload, rdmakit.probes.sminfo, rdmakit.probes.worker
    import rdmakit.probes.verbs.through_ctypes
    from rdmakit.knowledge import distros
    print(hasattr(ctypes.CDLL(None), "OPENSSL_init_crypto"), "hashlib" in sys.modules, bool(distros.families()))
"""


def tree_of(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return Tree(str(folder))


def test_every_late_import_of_the_standard_library_is_made_before_the_host_is_out_of_sight():
    late = set()
    for folder in visit.FOLDERS:
        for path in (Path(rdmakit.__file__).parent / folder).rglob("*.py"):
            functions = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.FunctionDef)]
            for node in (node for function in functions for node in ast.walk(function)):
                if isinstance(node, ast.Import):
                    late.update(alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    late.add(node.module)
    assert "subprocess" in late
    assert late <= set(visit.LATE_IMPORTS)


@pytest.mark.integration
def test_the_copy_of_python_reads_the_node_with_no_file_of_its_own_installation():
    asked = {"expectation": {}, "level": "passive", "selection": [], "seconds": 60, "verbs": "ctypes"}
    request = json.dumps({**asked, "workload": {"kind": "process", "name": "1"}})
    done = subprocess.run([sys.executable, "-c", COPY_AND_ASK, request], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    facts = json.loads(done.stdout)["facts"]
    assert (facts["problems"], facts["system"]["kernel"]) == ({}, os.uname().release)


@pytest.mark.integration
@pytest.mark.skipif("_hashlib" in sys.builtin_module_names, reason="this Python cannot start without OpenSSL")
def test_the_copy_of_python_can_probe_without_openssl_and_needs_no_memfd_create_in_os(tmp_path):
    (tmp_path / "inside.py").write_text(INSIDE)
    command = [sys.executable, "-c", COPY_AND_LOOK_INSIDE, str(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stdout == "False False True\n", done.stderr


def test_only_another_root_folder_makes_a_container(tmp_path):
    roots = {"self": "8:1 /", "job": "8:1 /", "enroot": "8:1 /data/image", "pod": "0:77 /"}
    files = {
        f"proc/{name}/mountinfo": f"{at} 1 {root} / rw - ext4 /dev/sda1 rw\n9{at} {at} 0:{at} / /tmp rw - tmpfs none rw"
        for at, (name, root) in enumerate(roots.items(), 20)
    }
    tree = tree_of(tmp_path, files)
    like_ours = [name for name in roots if judging.root_mount(tree, name) == judging.root_mount(tree, "self")]
    assert like_ours == ["self", "job"]


def test_a_process_is_read_with_its_own_limits_and_variables():
    def lower():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (4096, 8192))

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"MLX5_DEBUG_MASK": "1"}, preexec_fn=lower) as child:
        found = target.read(child.pid)
    assert fcntl.fcntl(found.root, fcntl.F_GETFL) & os.O_PATH  # FUSE would refuse root any other way to open it.
    os.close(found.root)
    assert found.limits[resource.RLIMIT_MEMLOCK] == (4096, 8192)
    assert (found.given.variables, found.given.uid, found.namespaces) == ({"MLX5_DEBUG_MASK": "1"}, os.geteuid(), {})
    with pytest.raises(InputError, match="has ended"):
        target.read(child.pid)


def test_spare_memory_is_the_least_of_a_cgroup_and_those_above_it_and_counts_idle_cache_as_free(tmp_path):
    pod = {"memory.max": "1000", "memory.current": "900", "memory.stat": "active_file 7\ninactive_file 50\n"}
    files = {f"sys/fs/cgroup/pod/{name}": text for name, text in pod.items()}
    files.update({"sys/fs/cgroup/pod/job/memory.max": "800", "sys/fs/cgroup/pod/job/memory.current": "100"})
    tree = tree_of(tmp_path, {**files, "sys/fs/cgroup/free/memory.max": "max"})
    assert target.spare_memory(tree, {"": "/pod/job"}) == 150
    assert target.spare_memory(tree, {"": "/free"}) is None


def test_each_hierarchy_of_cgroups_is_joined_and_one_out_of_sight_is_refused(tmp_path):
    mounts = (
        "tmpfs /sys/fs/cgroup tmpfs ro 0 0\ncgroup2 /sys/fs/cgroup/unified cgroup2 rw 0 0\n"
        "cgroup /sys/fs/cgroup/cpu,cpuacct cgroup rw,cpu,cpuacct 0 0\ncgroup /run/other cgroup rw,devices 0 0\n"
    )
    folders = ["/sys/fs/cgroup/unified/a", "/sys/fs/cgroup/cpu,cpuacct/b"]
    tree = tree_of(tmp_path, {"proc/self/mounts": mounts, **{f"{one[1:]}/cgroup.procs": "" for one in folders}})
    assert list(becoming.cgroup_folders(tree, {"": "/a", "cpu": "/b", "cpuacct": "/b"})) == folders
    with pytest.raises(InputError, match="run this on the host"):
        list(becoming.cgroup_folders(tree, {"cpu": "/b"}))

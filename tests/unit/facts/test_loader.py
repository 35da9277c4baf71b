"""The load test, on libraries that a real compiler has built."""

import subprocess
import sys

import pytest
from support.lab import succeed

LOAD = "import sys; from rdmakit.facts.loader import load; print(*(error for error, _ in load(sys.argv[1:])))"


def library(folder, version):
    folder.mkdir()
    (folder / "map").write_text(f"{version} {{ global: *; }};")
    options = [f"-Wl,--version-script={folder}/map"] if version else []
    source = "int getpid(void); int rdma_create_id(void) { return getpid(); }"
    path = folder / "librdmacm.so.1"
    succeed("gcc", "-shared", "-fPIC", "-Wl,-soname,librdmacm.so.1", *options, "-xc", "-", "-o", path, stdin=source)
    return path


@pytest.mark.parametrize("version", ["RDMACM_1.0", "OTHER_1.0", ""])
def test_a_library_loads_only_if_a_program_that_was_linked_against_the_usual_one_starts(tmp_path, version):
    usual, picked = library(tmp_path / "usual", "RDMACM_1.0"), library(tmp_path / "picked", version)
    source = "int rdma_create_id(void); int main(void) { return !rdma_create_id(); }"
    succeed("gcc", "-xc", "-", "-xnone", usual, "-o", tmp_path / "job", stdin=source)
    job = subprocess.run([tmp_path / "job"], env={"LD_LIBRARY_PATH": picked.parent}, capture_output=True, check=False)
    error = succeed(sys.executable, "-c", LOAD, picked).strip()
    assert (job.returncode == 0) == (version != "OTHER_1.0")
    assert error == "" if job.returncode == 0 else "RDMACM_1.0" in error

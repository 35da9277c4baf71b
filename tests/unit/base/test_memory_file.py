"""Files in memory."""

import os
from pathlib import Path

import pytest

from rdmakit.base import memory_file, pyz


@pytest.mark.parametrize("inherited", [False, True])
def test_a_file_has_its_content_and_reaches_the_next_program_only_if_asked(inherited):
    content = os.urandom(3 << 20)
    descriptor = memory_file.create(content, inherited=inherited)
    try:
        assert Path(f"/proc/self/fd/{descriptor}").read_bytes() == content
        assert os.get_inheritable(descriptor) == inherited
    finally:
        os.close(descriptor)


def test_only_the_programs_that_unpack_the_package_name_the_call_that_condas_python_lacks():
    callers = [name for name, source in pyz.sources().items() if b"os.memfd_create" in source]
    assert callers == ["rdmakit/audit/errand.py", "rdmakit/node/launch.py"]

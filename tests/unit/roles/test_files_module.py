"""The module that writes the roles' files, run by the real Ansible in a scratch folder."""

import json
import sys

import pytest
from support.lab import BIN, succeed

from rdmakit.knowledge.paths import MARK

pytestmark = pytest.mark.integration


def test_whatever_an_ansible_makes_of_an_empty_template_leaves_no_file(tmp_path):
    content = {}
    for number, nothing in enumerate((None, "", "\n")):
        (tmp_path / f"old{number}").write_text(MARK)
        content.update({f"{tmp_path}/{name}{number}": nothing for name in ("old", "new")})
    arguments, python = json.dumps({"content": content}), f"ansible_python_interpreter={sys.executable}"
    succeed(BIN / "ansible", "localhost", "-m", "rdmakit.stack.files", "-a", arguments, "-e", python)
    assert list(tmp_path.iterdir()) == []

"""A connection that executes nothing. Each module gets the host's next answer from its file, or its only one."""

import json
import os
from pathlib import Path

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.connection import ConnectionBase

DOCUMENTATION = """
name: canned
short_description: Answers from a file
description: Answers from a file.
author: The rdmakit contributors
options:
  host:
    description: The host's name.
    vars: [{name: inventory_hostname}]
"""


class Connection(ConnectionBase):
    transport = "canned"
    has_pipelining = always_pipeline_modules = True

    def _connect(self):
        return self

    def is_pipelining_enabled(self, wrap_async=False):
        return True

    def exec_command(self, cmd, in_data=None, sudoable=True):
        host = self.get_option("host")
        given = Path(os.environ["CANNED_ANSWERS"], f"{host}.json")
        if not given.exists():
            raise AnsibleConnectionFailure("it does not answer")
        if not in_data:  # Not a module, but a plain command, or Ansible making a folder to put files in.
            return 0, b"/tmp/x=/tmp/x\n", b""
        with Path(os.environ["CANNED_ASKED"], host).open("a") as asked:
            count = asked.tell()
            asked.write(".")
        Path(os.environ["CANNED_ASKED"], f"{host}.{count}").write_bytes(in_data)
        answers = json.loads(given.read_text())
        if isinstance(answers, dict):
            return 0, json.dumps(answers).encode(), b""
        if count >= len(answers):
            raise AnsibleConnectionFailure("it does not answer")
        return 0, json.dumps(answers[count]).encode(), b""

    def put_file(self, in_path, out_path):
        with Path(os.environ["CANNED_ASKED"], "files").open("a") as sent:
            print(in_path, file=sent)

    def fetch_file(self, in_path, out_path):
        raise AnsibleConnectionFailure("it has no files")

    def close(self):
        pass

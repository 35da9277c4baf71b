"""Runs a task of rdmakit's own Python package on a node, without installing it."""

from __future__ import annotations

DOCUMENTATION = r"""
module: node
short_description: Run a task of rdmakit's Python package on a node
description:
  - Used by the roles; its options may change. It changes nothing and leaves nothing, so it also runs in check mode.
  - It uses the installed package if that is the same as the collection's, and else a copy in a temporary folder.
author: The rdmakit contributors
options:
  request:
    description: The task and its arguments, as JSON. It may hold the mesh's token.
    type: str
    required: true
  bundle:
    description: The package as a zip file, in base 64.
    type: str
    required: true
  python:
    description: The interpreter that the distribution's pyverbs serves.
    type: path
    required: true
  installed:
    description: The folder in which the package may be installed.
    type: path
    required: true
"""

import base64
import io
import json
import os
import zipfile

from ansible.module_utils.basic import AnsibleModule

_START = "import sys; sys.path.insert(0, sys.argv[1]); import rdmakit.deploy.__main__"


def _is_installed(bundle: bytes, folder: str) -> bool:
    try:
        with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
            for name in archive.namelist():
                if "/" in name:
                    with open(os.path.join(folder, name), "rb") as file:
                        if file.read() != archive.read(name):
                            return False
    except OSError:
        return False
    return True


def main() -> None:
    text, path = {"type": "str", "required": True}, {"type": "path", "required": True}
    arguments = {"request": {**text, "no_log": True}, "bundle": text, "python": path, "installed": path}
    module = AnsibleModule(arguments, supports_check_mode=True, no_log=True)
    python, source = module.params["python"], module.params["installed"]
    if not os.access(python, os.X_OK):
        module.fail_json(msg=f"{python} does not exist: install Python 3.9 or newer, or set rdmakit_python.")
    bundle = base64.b64decode(module.params.pop("bundle"))
    if not _is_installed(bundle, source):
        source = os.path.join(module.tmpdir, "rdmakit.zip")
        with open(source, "wb") as file:
            file.write(bundle)
    code, output, errors = module.run_command(
        [python, "-I", "-B", "-c", _START, source], data=module.params["request"], expand_user_and_vars=False
    )
    if code:
        module.fail_json(
            msg=f"rdmakit stopped under {python}, which must be Python 3.9 or newer: {errors.strip()[-2000:]}"
        )
    module.exit_json(changed=False, **json.loads(output))


if __name__ == "__main__":
    main()

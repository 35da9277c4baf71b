"""Moves misplaced files without ever losing one."""

from __future__ import annotations

DOCUMENTATION = r"""
module: relocate
short_description: Move files to their right place, or to a quarantine folder
description:
  - Used by the roles; its options may change.
  - Each file is first copied into a dated folder of the quarantine, under its old path. Nothing is overwritten.
author: The rdmakit contributors
options:
  moves:
    description: Each has C(src), C(why) and C(dest). With an empty C(dest) the file stays in the quarantine only.
    type: list
    elements: dict
    required: true
  quarantine:
    description: The quarantine folder.
    type: path
    required: true
"""

import os
import shutil
import tempfile
import time

from ansible.module_utils.basic import AnsibleModule


def _copy(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    shutil.copy2(source, target, follow_symlinks=False)


def main() -> None:
    arguments = {
        "moves": {"type": "list", "elements": "dict", "required": True},
        "quarantine": {"type": "path", "required": True},
    }
    module = AnsibleModule(arguments, supports_check_mode=True)
    moves = [move for move in module.params["moves"] if os.path.lexists(move["src"])]
    folder, done = module.params["quarantine"], []
    os.umask(0o022)
    try:
        if moves and not module.check_mode:
            os.makedirs(folder, exist_ok=True)
            folder = tempfile.mkdtemp(prefix=time.strftime("%Y%m%dT%H%M%S-"), dir=folder)
        for move in moves:
            source = move["src"]
            home = "" if os.path.lexists(move["dest"]) else move["dest"]
            if not module.check_mode:
                _copy(source, folder + source)
                if home:
                    _copy(source, home)
                    module.set_default_selinux_context(home, False)
                os.unlink(source)
            done.append(f"{source} {move['why']}: moved to {home or folder + source}")
    except OSError as error:
        module.fail_json(msg=f"Cannot move {error.filename}: {error.strerror}.", moved=done)
    module.exit_json(changed=bool(done), moved=done)


if __name__ == "__main__":
    main()

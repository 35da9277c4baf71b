"""Moves misplaced files without ever losing one."""

DOCUMENTATION = r"""
module: relocate
short_description: Move files to their right place, or to a quarantine folder
description:
  - Used by the roles; its options may change.
  - Each file is first copied into a dated folder of the quarantine, under its old path. Nothing is overwritten.
author: The rdmakit contributors
options:
  moves:
    description: >-
      Each has C(src), C(why) and C(dest). With an empty C(dest) the file stays in the quarantine only.
      C(packaged) says that a package owns C(dest), so that C(put_back) leaves it there.
    type: list
    elements: dict
    default: []
  put_back:
    description: Undo earlier moves, the latest first. A file whose old place is taken stays in the quarantine.
    type: bool
    default: false
  quarantine:
    description: The quarantine folder.
    type: path
    required: true
"""

import filecmp
import glob
import json
import os
import shutil
import tempfile
import time
from typing import List

from ansible.module_utils.basic import AnsibleModule

_RECORD = "moves.jsonl"


def _copy(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    shutil.copy2(source, target, follow_symlinks=False)


def _same(first: str, second: str) -> bool:
    if os.path.islink(first) or os.path.islink(second):
        return os.path.islink(first) and os.path.islink(second) and os.readlink(first) == os.readlink(second)
    return os.path.isfile(second) and filecmp.cmp(first, second, shallow=False)


def _put_back(module: AnsibleModule, done: List[str]) -> None:
    for record in sorted(glob.glob(os.path.join(module.params["quarantine"], "*", _RECORD)), reverse=True):
        folder, left = os.path.dirname(record), False
        with open(record) as lines:
            moves = [json.loads(line) for line in lines]
        for source, home in moves:
            kept = folder + source
            if os.path.lexists(source):
                left = left or not _same(kept, source)
                continue
            done.append(f"{source} is back")
            if not module.check_mode:
                _copy(kept, source)
                if home and _same(kept, home):
                    os.unlink(home)
                    if home.startswith("/usr/local/include/") and not os.listdir(os.path.dirname(home)):
                        os.rmdir(os.path.dirname(home))
        if left:
            module.warn(f"{folder} still holds files whose old places are taken.")
        elif not module.check_mode:
            shutil.rmtree(folder)


def main() -> None:
    arguments = {
        "moves": {"type": "list", "elements": "dict", "default": []},
        "put_back": {"type": "bool", "default": False},
        "quarantine": {"type": "path", "required": True},
    }
    module = AnsibleModule(arguments, supports_check_mode=True)
    moves = [move for move in module.params["moves"] if os.path.lexists(move["src"])]
    folder = module.params["quarantine"]
    done: List[str] = []
    os.umask(0o022)
    try:
        if module.params["put_back"]:
            _put_back(module, done)
        if moves and not module.check_mode:
            os.makedirs(folder, exist_ok=True)
            folder = tempfile.mkdtemp(prefix=time.strftime("%Y%m%dT%H%M%S-"), dir=folder)
        for move in moves:
            source = move["src"]
            home = "" if os.path.lexists(move["dest"]) else move["dest"]
            if not module.check_mode:
                _copy(source, folder + source)
                with open(os.path.join(folder, _RECORD), "a") as record:
                    record.write(json.dumps([source, "" if move.get("packaged") else home]) + "\n")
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

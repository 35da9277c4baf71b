"""Keeps a set of files as wanted, in one round trip."""

DOCUMENTATION = r"""
module: files
short_description: Write a role's files and remove its stale ones in one task
description:
  - Used by the roles; its options may change. Each file is replaced atomically, and belongs to root.
  - It replaces or removes only a file that says C(Managed by rdmakit), and never a link.
author: The rdmakit contributors
options:
  content:
    description: Text by path. Text that starts with C(#!) is made executable. Blank text removes the file.
    type: dict
    default: {}
  private:
    description: Make the files readable by root alone.
    type: bool
    default: false
  owned:
    description: Glob patterns. A file that matches one and is not wanted is removed.
    type: list
    elements: str
    default: []
  own_folder:
    description: A folder in which every file is ours, whatever it says.
    type: path
"""

import glob
import os
import re
import tempfile
from typing import Dict, Optional

from ansible.module_utils.basic import AnsibleModule

_MARK = "Managed by rdmakit"


def _text(path: str) -> Optional[str]:
    try:
        with open(path, encoding="utf-8", errors="replace", newline="") as file:
            return file.read()
    except FileNotFoundError:
        return None


def _is_the_sites(module: AnsibleModule, path: str) -> bool:
    if module.params["own_folder"] and path.startswith(module.params["own_folder"] + "/"):
        return False
    return os.path.lexists(path) and (
        os.path.islink(path) or not os.path.isfile(path) or _MARK not in (_text(path) or "")
    )


def _shown(text: Optional[str]) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text or "")  # A URL may hold a password.


def _mode(module: AnsibleModule, text: str) -> int:
    return 0o600 if module.params["private"] else 0o755 if text.startswith("#!") else 0o644


def _write(module: AnsibleModule, path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    descriptor, draft = tempfile.mkstemp(prefix=".rdmakit", dir=os.path.dirname(path))
    module.add_cleanup_file(draft)
    with open(descriptor, "w", encoding="utf-8", newline="") as file:
        file.write(text)
        file.flush()
        os.fchmod(descriptor, _mode(module, text))
        os.fsync(descriptor)
    os.replace(draft, path)
    module.set_default_selinux_context(path, False)


def _remove(path: str) -> None:
    os.unlink(path)
    folder = os.path.dirname(path)
    if folder.endswith((".service.d", ".socket.d", ".network.d")) and not os.listdir(
        folder
    ):  # It was made for this drop-in.
        os.rmdir(folder)


def main() -> None:
    arguments = {
        "content": {"type": "dict", "default": {}},
        "private": {"type": "bool", "default": False},
        "owned": {"type": "list", "elements": "str", "default": []},
        "own_folder": {"type": "path"},
    }
    module = AnsibleModule(arguments, supports_check_mode=True, no_log=True)
    wanted: Dict[str, Optional[str]] = {
        path: None for pattern in module.params["owned"] for path in glob.glob(pattern, recursive=True)
    }
    # A template that leaves nothing gives a line break before ansible-core 2.19, and None since.
    wanted.update(
        {path: text if text and text.strip() else None for path, text in module.params.pop("content").items()}
    )
    os.umask(0o022)
    diff = []
    for path in [path for path in wanted if _is_the_sites(module, path)]:
        if wanted.pop(path):
            module.fail_json(msg=f"{path} was not written by rdmakit, and would be replaced. Move it away first.")
    for path, after in sorted(wanted.items()):
        try:
            before = _text(path)
            if before == after and (after is None or os.stat(path).st_mode & 0o7777 == _mode(module, after)):
                continue
            diff.append({"before_header": path, "after_header": path, "before": _shown(before), "after": _shown(after)})
            if module.check_mode:
                continue
            if after is None:
                _remove(path)
            else:
                _write(module, path, after)
        except OSError as error:
            module.fail_json(msg=f"Cannot write {path}: {error.strerror}.")
    module.exit_json(
        changed=bool(diff), paths=[change["after_header"] for change in diff], diff=diff if module._diff else []
    )


if __name__ == "__main__":
    main()

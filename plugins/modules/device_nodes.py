"""Makes RDMA device nodes again. devtmpfs makes each only once, and udev never does."""

DOCUMENTATION = r"""
module: device_nodes
short_description: Give RDMA device nodes the kernel's numbers and the wanted access
description:
  - Used by the roles; its options may change. Programs that have a node open are not disturbed.
author: The rdmakit contributors
options:
  nodes:
    description: Each has C(path), C(number) as major:minor, C(mode) and C(gid).
    type: list
    elements: dict
    required: true
"""

import os
import stat
from contextlib import suppress

from ansible.module_utils.basic import AnsibleModule


def _make(module: AnsibleModule, path: str, number: str, mode: int, gid: int) -> None:
    folder, draft = os.path.dirname(path), f"{path}.rdmakit"
    os.makedirs(folder, exist_ok=True)
    os.chmod(folder, 0o755)
    with suppress(FileNotFoundError):
        os.unlink(draft)
    major, minor = map(int, number.split(":"))
    if os.path.exists(path) and os.lstat(path).st_rdev == os.makedev(major, minor):
        draft = path  # The kernel removes only the nodes that it made itself, so a right one is kept.
    else:
        os.mknod(draft, stat.S_IFCHR | 0o600, os.makedev(major, minor))
    os.chown(draft, 0, gid)
    os.chmod(draft, mode)
    os.replace(draft, path)
    module.set_default_selinux_context(path, False)


def main() -> None:
    module = AnsibleModule({"nodes": {"type": "list", "elements": "dict", "required": True}}, supports_check_mode=True)
    nodes = module.params["nodes"]
    for node in () if module.check_mode else nodes:
        try:
            _make(module, node["path"], node["number"], int(node["mode"]), int(node["gid"]))
        except OSError as error:
            module.fail_json(msg=f"Cannot make {node['path']}: {error.strerror}.")
    module.exit_json(changed=bool(nodes), paths=[node["path"] for node in nodes])


if __name__ == "__main__":
    main()

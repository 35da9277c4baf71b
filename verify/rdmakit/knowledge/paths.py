"""Where rdmakit keeps things on a node, and how it marks its files."""

MARK = "# Managed by rdmakit.\n"  # Only a file that bears it is ours to replace or remove.
STATE_FOLDER = "/var/lib/rdmakit"
QUARANTINE = f"{STATE_FOLDER}/quarantine"  # Where a repair keeps what it moves or changes, in a folder for each run.
QUARANTINE_LIST = "moves.jsonl"  # In such a folder, what it holds.
KEPT_BY_HAND = f"{QUARANTINE}/by-hand"  # Where a finding's commands keep what they move or change.
COMMAND = "/usr/local/bin/rdmakit"
COMMAND_FOR_SUDO = "/usr/bin/rdmakit"  # A copy, where sudo does not look in /usr/local/bin.
DROP_IN_FOR_OPENSM = "/etc/systemd/system/opensm.service.d/rdmakit.conf"
HISTORY_FOLDER = f"{STATE_FOLDER}/history"  # A node keeps a history if this folder is there.
HISTORY_STORE = "history.db"  # In that folder, the readings.
HISTORY_CHANGES = "changes"  # In that folder, when the roles changed the node.
BUNDLE_MANIFEST = "bundle.json"  # At the top of a support bundle. It tells one from a captured tree.

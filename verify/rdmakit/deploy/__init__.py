"""The node's side of the roles: plans their changes, verifies, and runs the steps of an upgrade."""

MARK = "# Managed by rdmakit.\n"  # Only a file that bears it is ours to remove.

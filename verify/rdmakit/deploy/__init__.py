"""The node's side of the roles: works out what to change, and runs the verification. It changes nothing itself."""

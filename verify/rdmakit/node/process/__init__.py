"""`check --pid`: the node as a running process has it, such as a container's or a job's."""

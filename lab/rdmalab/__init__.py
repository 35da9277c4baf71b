"""QEMU nodes with Debian's own kernel, for trying RDMA changes before a cluster sees them."""

"""Proves that a node's RDMA stack works, or names the cause and the fix.

This package runs on nodes: Python 3.9, the standard library and the distribution's pyverbs, if it has one.
It is also imported from inside the Ansible collection, so all its imports are relative.
"""

__version__ = "0.1.0"

"""Gates any testinfra host on RDMA. It runs on the controller, and needs the extra `rdmakit[testinfra]`.

pytest --pyargs rdmakit.testinfra --hosts ssh://node1
from rdmakit.testinfra.test_rdma import *   # in a Molecule scenario or a suite of your own
"""

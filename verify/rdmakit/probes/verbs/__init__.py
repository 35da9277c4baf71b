"""The few verbs and rdma_cm calls that the probes use, behind one interface with two implementations."""

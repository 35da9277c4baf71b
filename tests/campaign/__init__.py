"""The fault campaign: the lab invents faults, the stock tools say whether RDMA broke, and `check` is scored."""

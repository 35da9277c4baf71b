"""The InfiniBand subnet: its topology, subnet managers and error counters."""

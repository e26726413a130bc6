"""The generation workloads."""

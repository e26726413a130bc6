"""The embedding workload."""

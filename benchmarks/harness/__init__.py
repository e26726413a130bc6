"""What every workload needs: the peers' environments, timed processes, the machine's limits, tables."""

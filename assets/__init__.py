"""The Dagster assets of a workload."""

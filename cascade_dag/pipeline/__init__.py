"""What each step of a workload does, and what is out of date. No Dagster here."""

"""cascade.yaml: its shape, and reading it."""

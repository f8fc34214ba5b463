"""The calling engine."""

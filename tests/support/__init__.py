"""Servers and fixtures that the tests and benchmarks share."""

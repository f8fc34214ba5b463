"""Plain functions on typed values and frames: no Dagster, HTTP or SQL."""

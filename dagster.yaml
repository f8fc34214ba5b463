# For `dagster dev` in this folder. `cascade ui` writes an instance of its own.
telemetry: {enabled: false}
nux: {enabled: false}

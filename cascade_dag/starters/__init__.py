"""The projects that `cascade init` and `cascade demo` write."""

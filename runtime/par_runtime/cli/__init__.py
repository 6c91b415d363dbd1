"""The `par-run` and `par-bench` commands, and the options that all commands share."""

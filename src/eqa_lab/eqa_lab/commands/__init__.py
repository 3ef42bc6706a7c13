"""The subcommands of `eqa`. Each imports its heavy modules late, so that `--help` is quick."""

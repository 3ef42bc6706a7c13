"""Training, evaluation, reports and the `eqa` command."""

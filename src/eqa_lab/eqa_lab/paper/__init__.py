"""The PEMR paper's experiments, tables and figures."""

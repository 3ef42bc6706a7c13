"""The paper's learned policies: PEMR and its baselines."""

"""The PEMR navigator."""

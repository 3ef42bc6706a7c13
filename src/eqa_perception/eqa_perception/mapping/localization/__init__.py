"""Scan matching, relocalisation and loop closure."""

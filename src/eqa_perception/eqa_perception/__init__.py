"""Perception that the navigator and the answerer share."""

"""Answering from real images, without a map."""

"""The answerer."""

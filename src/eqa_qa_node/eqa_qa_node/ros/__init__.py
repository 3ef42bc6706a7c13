"""The `answerer` node."""

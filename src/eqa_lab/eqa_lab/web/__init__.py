"""`eqa web`: a live page for a simulation or a robot."""

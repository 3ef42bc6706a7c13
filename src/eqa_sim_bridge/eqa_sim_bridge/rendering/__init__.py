"""A software renderer that needs no GPU, OpenGL or display."""

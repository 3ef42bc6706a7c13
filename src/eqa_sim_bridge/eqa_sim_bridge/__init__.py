"""Houses, the renderer, the simulator and episodes."""

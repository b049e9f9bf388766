"""From a frame and a formula to clean arrays."""

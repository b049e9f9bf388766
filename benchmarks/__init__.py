"""Scripts that measure calibration and speed, and reproduce published results."""

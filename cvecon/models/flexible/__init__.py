"""Kernels, learners, and models built on the user's own code."""

"""Generalised linear models, and other likelihoods."""

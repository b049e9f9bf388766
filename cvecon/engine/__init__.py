"""Runs an estimator over splits and scores it."""

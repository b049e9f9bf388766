"""Turns a model that the user has fitted into a problem to cross-validate."""

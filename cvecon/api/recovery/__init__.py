"""Turns a model that the user has fitted into a task to cross-validate."""

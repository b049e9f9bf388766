"""Fits a model on every training fold, and returns its predictions as plain data."""

"""Least squares, IV and GLMs with absorbed effects."""
